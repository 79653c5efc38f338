#include "io/file/file_set.h"

#include "core/size.h"
#include "io/file/file.h"
#include "io/file/scan_folder.h"
#include "io/image/image.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { INVENTED_DIGITS = 5 };

char *pattern_of_literal(const char *text, size_t length)
{
    char *pattern = calloc(3 * length + 1, 1), *end = pattern;
    for (size_t i = 0; pattern && i < length; i++) {
        const bool is_wildcard = strchr(WILDCARDS, text[i]);
        end = stpcpy(end, is_wildcard ? "[" : "");
        *end++ = text[i];
        end = stpcpy(end, is_wildcard ? "]" : "");
    }
    return pattern;
}

/* How much of an entry's path is taken letter for letter: the base folder, and every further folder that
 * exists under that very name. */
static size_t literal_length(char *path, const char *entry)
{
    size_t length = strlen(path) - strlen(entry);
    for (char *slash = strchr(path + length, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const bool is_literal = slash == path || path_is_folder(path);
        *slash = '/';
        if (!is_literal)
            break;
        length = (size_t)(slash - path) + 1;
    }
    return length;
}

/* A lone raw file among images is more likely a volume or a detector's map than a projection. Where raw files
 * are the majority they stay, so that the user is asked for their layout. */
static void drop_raw_minority(struct text_list *paths)
{
    int raw_count = 0, kept = 0;
    for (int i = 0; i < paths->count; i++)
        raw_count += image_is_named_as_raw(paths->items[i]);
    if (raw_count > paths->count / 2)
        return;
    for (int i = 0; i < paths->count; i++) {
        if (image_is_named_as_raw(paths->items[i]))
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
    }
    paths->count = kept;
}

static bool is_named_as_thumbnail(const char *path)
{
    static const char *const words[] = {"thumb", "preview"};
    for (const char *at = path_name(path); *at; at++)
        for (int i = 0; i < COUNT_OF(words); i++)
            if (strncasecmp(at, words[i], strlen(words[i])) == 0)
                return true;
    return false;
}

/* Drops files with "thumb" or "preview" in their names. The name alone proves nothing, since the sample may
 * be a thumb, so they must also be at most half of the files, and smaller than the largest other. */
static void drop_thumbnails(struct text_list *paths)
{
    int named_count = 0, kept = 0;
    for (int i = 0; i < paths->count; i++)
        named_count += is_named_as_thumbnail(paths->items[i]);
    if (named_count == 0 || named_count > paths->count / 2)
        return;
    uint64_t largest_bytes = 0;
    for (int i = 0; i < paths->count; i++)
        if (!is_named_as_thumbnail(paths->items[i]))
            largest_bytes = size_max(largest_bytes, file_stamp_of(paths->items[i]).bytes);
    for (int i = 0; i < paths->count; i++) {
        if (is_named_as_thumbnail(paths->items[i]) && file_stamp_of(paths->items[i]).bytes < largest_bytes)
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
    }
    paths->count = kept;
}

/* Drops the files in which the listed headers, such as .mhd, keep their pixels. A header that cannot be read
 * is refused here, or its data file would be taken for a stray. */
static bool drop_data_files(struct text_list *paths, struct error *error)
{
    bool has_candidate = false;
    for (int i = 0; i < paths->count; i++)
        has_candidate |= !image_is_named_as_image(paths->items[i]);
    struct text_list data_paths = {0};
    bool ok = true;
    for (int i = 0; ok && has_candidate && i < paths->count; i++) {
        char *data_path = NULL;
        ok = image_find_data_file(paths->items[i], &data_path, error) &&
             (!data_path || text_list_take(&data_paths, data_path, error));
    }
    ok = ok && file_set_exclude(paths, &data_paths, error);
    text_list_free(&data_paths);
    return ok;
}

static bool drop_extras(struct text_list *paths, struct error *error)
{
    drop_thumbnails(paths);
    return drop_data_files(paths, error);
}

static bool list_folder(const char *path, bool takes_raw, struct text_list *paths, struct error *error)
{
    if (!scan_folder_list_images(path, paths, error) || !drop_extras(paths, error))
        return false;
    if (!takes_raw)
        drop_raw_minority(paths);
    if (paths->count == 0 && !scan_folder_check_files(path, error))
        return false;
    return paths->count > 0 ||
           REFUSE(error, "the folder %s holds no %s files; name the folder that does, or give a pattern",
                  path, image_endings().text);
}

static bool refuse_unmatched(const char *path, size_t literal, struct error *error)
{
    const char *rest = path + literal;
    if (strchr(rest, '\\'))
        return REFUSE(error, "no file matches %s; folders are separated by /, not \\", path);
    if (strchr(rest, '/') && strcspn(rest, "/") < strcspn(rest, WILDCARDS))
        return REFUSE(error, "no file matches %s: there is no folder %.*s", path,
                      (int)(literal + strcspn(rest, "/")), path);
    return REFUSE(error, "no file matches %s; check its spelling, including upper and lower case", path);
}

static bool list_matches(const char *path, size_t literal, struct text_list *paths, struct error *error)
{
    return scan_folder_match(path, literal, paths, error) && drop_extras(paths, error) &&
           (paths->count > 0 || refuse_unmatched(path, literal, error));
}

/* `paths` starts empty. */
static bool list_entry(const char *base_folder, const char *entry, bool takes_raw, struct text_list *paths,
                       struct error *error)
{
    if (!entry[0])
        return REFUSE(error, "an empty name; give a file, a folder or a pattern");
    char *path = path_within(base_folder, entry);
    if (!path)
        return OUT_OF_MEMORY(error, "a path");
    struct path_facts facts;
    bool ok;
    if (!path_examine(path, &facts, error))
        ok = false;
    else if (facts.is_folder)
        ok = list_folder(path, takes_raw, paths, error);
    else if (facts.exists)
        ok = text_list_take(paths, strdup(path), error);
    else if (!os_status(path, &(struct file_status){0}) && errno == EACCES)
        ok = FILE_ERROR(error, EACCES, "look for", path);
    else
        ok = list_matches(path, literal_length(path, entry), paths, error);
    free(path);
    return ok && numbering_sort(paths->items, paths->count, error);
}

bool file_set_append(struct text_list *paths, struct text_list *others, struct error *error)
{
    bool ok = true;
    for (int i = 0; ok && i < others->count; i++) {
        ok = text_list_take(paths, others->items[i], error);
        others->items[i] = NULL;
    }
    return ok;
}

static bool list_entries(const struct file_set *set, bool takes_raw, struct text_list *paths,
                         struct error *error)
{
    bool ok = true;
    for (int i = 0; ok && i < set->count; i++) {
        struct text_list found = {0};
        ok = list_entry(set->base_folder, set->entries[i], takes_raw, &found, error) &&
             file_set_append(paths, &found, error);
        text_list_free(&found);
    }
    return ok;
}

bool file_set_list(const struct file_set *set, struct text_list *paths, struct error *error)
{
    return list_entries(set, false, paths, error);
}

bool file_set_list_with_raw(const struct file_set *set, struct text_list *paths, struct error *error)
{
    return list_entries(set, true, paths, error);
}

/* Files are compared by resolved path and not by inode, since hard links to one file are different members of
 * a series. */
static char *canonical_path(const char *path)
{
    char *canonical = path_resolve(path);
    return canonical || errno == ENOMEM ? canonical : strdup(path);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool file_identities_of(const struct text_list *paths, struct file_identities *identities,
                        struct error *error)
{
    struct text_list *sorted = &identities->sorted;
    *sorted = (struct text_list){0};
    for (int i = 0; i < paths->count; i++)
        if (!text_list_take(sorted, canonical_path(paths->items[i]), error))
            return false;
    if (sorted->count > 1)
        qsort(sorted->items, (size_t)sorted->count, sizeof(char *), compare_texts);
    return true;
}

void file_identities_free(struct file_identities *identities)
{
    text_list_free(&identities->sorted);
}

bool file_identities_exclude(const struct file_identities *identities, struct text_list *paths,
                             struct error *error)
{
    const struct text_list *unwanted = &identities->sorted;
    if (unwanted->count <= 0)
        return true;
    bool ok = true;
    int kept = 0;
    for (int i = 0; i < paths->count; i++) {
        char *canonical = ok ? canonical_path(paths->items[i]) : NULL;
        ok = ok && (canonical || OUT_OF_MEMORY(error, "a path"));
        if (ok &&
            bsearch(&canonical, unwanted->items, (size_t)unwanted->count, sizeof(char *), compare_texts))
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
        free(canonical);
    }
    paths->count = kept;
    return ok;
}

bool file_set_exclude(struct text_list *paths, const struct text_list *others, struct error *error)
{
    struct file_identities identities = {0};
    const bool ok = paths->count == 0 || (file_identities_of(others, &identities, error) &&
                                          file_identities_exclude(&identities, paths, error));
    file_identities_free(&identities);
    return ok;
}

/* The length of the wildcard at `text` if a digit can stand for it, else 0. */
static size_t digit_wildcard_length(const char *text)
{
    if (strncmp(text, "[0-9]", 5) == 0)
        return 5;
    return text[0] == '*' || text[0] == '?';
}

/* The first run of wildcards, which starts at `run`, becomes the number. Later stars match nothing. */
static bool invent_from_pattern(const char *path, const char *run, int count, struct text_list *paths,
                                struct error *error)
{
    int digits = 0;
    bool has_star = false;
    const char *rest = run;
    for (; digit_wildcard_length(rest); rest += digit_wildcard_length(rest)) {
        has_star |= *rest == '*';
        digits += *rest != '*';
    }
    if (strpbrk(rest, "?["))
        return REFUSE(error, "cannot make up names that match %s; use one * or one run of ?", path);
    const int needed_digits = snprintf(NULL, 0, "%d", int_max(count - 1, 0));
    if (has_star)
        digits = int_max(digits, int_max(INVENTED_DIGITS, needed_digits));
    if (digits < needed_digits)
        return REFUSE(error, "%s leaves too few digits to number %d files; use * instead", path, count);

    for (int i = 0; i < count; i++) {
        char *name = text_format("%.*s%0*d%s", (int)(run - path), path, digits, i, rest);
        for (char *star = name ? name + (run - path) : NULL; star && (star = strchr(star, '*'));)
            memmove(star, star + 1, strlen(star));
        if (!text_list_take(paths, name, error))
            return false;
    }
    return true;
}

static bool invent_in_folder(const char *folder, int count, struct text_list *paths, struct error *error)
{
    char *path = path_within(folder, "proj_*.tif");
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) &&
                    invent_from_pattern(path, strrchr(path, '*'), count, paths, error);
    free(path);
    return ok;
}

static bool invent_entry(const struct file_set *set, const char *entry, int count, struct text_list *paths,
                         struct error *error)
{
    char *path = path_within(set->base_folder, entry);
    if (!path)
        return OUT_OF_MEMORY(error, "a path");
    struct path_facts facts;
    if (!path_examine(path, &facts, error)) {
        free(path);
        return false;
    }
    const bool is_folder = text_ends_with(path, "/") || facts.is_folder;
    const char *wildcard = facts.exists ? NULL : strpbrk(path + literal_length(path, entry), WILDCARDS);
    bool ok;
    if (!is_folder && !wildcard)
        ok = text_list_take(paths, strdup(path), error);
    else if (set->count > 1)
        ok = REFUSE(error, "%s is a folder or a pattern; to write a scan, give it alone or list every file",
                    path);
    else if (is_folder)
        ok = invent_in_folder(path, count, paths, error);
    else
        ok = invent_from_pattern(path, wildcard, count, paths, error);
    free(path);
    return ok;
}

bool file_set_invent(const struct file_set *set, int count, struct text_list *paths, struct error *error)
{
    if (set->count != 1 && set->count != count)
        return REFUSE(error, "%d files are listed for %d images; list one for each, or give a pattern",
                      set->count, count);
    for (int i = 0; i < set->count; i++)
        if (!invent_entry(set, set->entries[i], count, paths, error))
            return false;
    return true;
}
