#include "io/file/scan_folder.h"

#include "io/file/file_kind.h"
#include "io/file/numbering.h"
#include "io/image/image.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_PLACES_EXAMINED = 32, LEAST_SERIES_FILES = 3 };

/* Hidden files, and what file managers leave beside the data. */
static bool is_clutter(const char *name)
{
    return name[0] == '.' || text_ends_with(name, "Thumbs.db") || strcasecmp(name, "desktop.ini") == 0 ||
           text_ends_with(name, ":Zone.Identifier");
}

struct listing {
    const char *folder;
    bool wants_images; /* or else the other files */
    struct text_list *paths;
};

static bool keep_file(void *context, const char *name, bool is_regular, struct error *error)
{
    const struct listing *listing = context;
    const bool is_image = image_is_named_as_image(name) || image_is_named_as_raw(name);
    if (is_clutter(name) || is_image != listing->wants_images)
        return true;
    char *path = path_within(listing->folder, name);
    if (!path || is_regular || !path_is_folder(path))
        return text_list_take(listing->paths, path, error);
    free(path);
    return true;
}

bool scan_folder_list_images(const char *folder, struct text_list *paths, struct error *error)
{
    return folder_visit(folder, keep_file, &(struct listing){folder, true, paths}, error);
}

/* A pattern is matched one folder at a time. glob() is not used: even with GLOB_ERR it takes a read error for
 * the end of a folder, so a scan would seem to have fewer projections, and glibc's frees memory twice if an
 * allocation fails. */
struct level {
    const char *prefix; /* the path to this folder, empty or with a final slash */
    const char *pattern, *rest;
    struct text_list *paths;
};

static bool match_below(const char *prefix, const char *rest, struct text_list *paths, struct error *error);

static bool take_name(const struct level *level, const char *name, bool is_regular, struct error *error)
{
    const size_t slashes = strspn(level->rest, "/");
    char *path = text_format("%s%s%.*s", level->prefix, name, (int)slashes, level->rest);
    struct path_facts facts = {.exists = true};
    bool ok = (path || OUT_OF_MEMORY(error, "a path")) && (is_regular || path_examine(path, &facts, error));
    if (ok && !slashes && facts.exists && !facts.is_folder && !is_clutter(name))
        return text_list_take(level->paths, path, error);
    ok = ok && (!facts.is_folder || !level->rest[slashes] ||
                match_below(path, level->rest + slashes, level->paths, error));
    free(path);
    return ok;
}

static bool take_if_matching(void *context, const char *name, bool is_regular, struct error *error)
{
    const struct level *level = context;
    return !path_name_matches(level->pattern, name) || take_name(level, name, is_regular, error);
}

/* A folder that is absent or closed to this user has no matches. */
static bool match_below(const char *prefix, const char *rest, struct text_list *paths, struct error *error)
{
    const size_t length = strcspn(rest, "/");
    char *pattern = strndup(rest, length);
    if (!pattern)
        return OUT_OF_MEMORY(error, "a pattern");
    struct level level = {prefix, pattern, rest + length, paths};
    const bool ok = strpbrk(pattern, WILDCARDS)
                        ? folder_visit(prefix[0] ? prefix : ".", take_if_matching, &level, error) ||
                              error->kind == ERROR_REFUSED
                        : take_name(&level, pattern, false, error);
    free(pattern);
    return ok;
}

bool scan_folder_match(const char *path, size_t literal, struct text_list *paths, struct error *error)
{
    char *prefix = strndup(path, literal);
    const bool ok =
        (prefix || OUT_OF_MEMORY(error, "a pattern")) && match_below(prefix, path + literal, paths, error);
    free(prefix);
    return ok;
}

/* A file that cannot be opened for a reason in its path counts as of no known kind. */
static bool kind_of_path(const char *path, const struct file_kind **kind, struct error *error)
{
    struct input_file file;
    *kind = NULL;
    if (!input_open(path, &file, error))
        return error->kind == ERROR_REFUSED;
    const bool ok = file_kind_find(&file, kind, error);
    input_close(&file);
    return ok;
}

/* Files of no known kind count as a series only if they are numbered in a row and have one size. */
static bool is_numbered_alike(const struct text_list *paths)
{
    bool is_alike = numbering_is_one_run(paths);
    for (int i = 1; is_alike && i < paths->count; i++)
        is_alike = file_stamp_of(paths->items[i]).bytes == file_stamp_of(paths->items[0]).bytes;
    return is_alike;
}

/* Refuses the folder if these files are all of one kind. */
static bool check_files(const char *folder, const struct text_list *paths, struct error *error)
{
    const struct file_kind *kind = NULL, *other = NULL;
    if (!kind_of_path(paths->items[0], &kind, error))
        return false;
    for (int i = 1; i < paths->count; i++) {
        if (!kind_of_path(paths->items[i], &other, error))
            return false;
        if (other != kind)
            return true;
    }
    const char *name = path_name(paths->items[0]);
    if (kind && kind->advice)
        return REFUSE(error, "the folder %s holds no scan that can be read: %s is %s; %s", folder, name,
                      kind->name, kind->advice);
    if (kind)
        return REFUSE(
            error,
            "in the folder %s, %s is %s without the usual ending; rename such files, or give a pattern for "
            "them in projections.files",
            folder, name, kind->name);
    return paths->count == 1 || !is_numbered_alike(paths) ||
           REFUSE(error,
                  "the folder %s holds numbered files without a known header, such as %s; if they are raw "
                  "pixels, give "
                  "a pattern for them in projections.files, and describe them with projections.raw",
                  folder, name);
}

/* Checks `count` neighbouring files at a time, at positions spread over the sorted names. It starts in the
 * middle, since a scan's files outnumber the others. */
static bool check_neighbours(const char *folder, int count, struct error *error)
{
    struct text_list others = {0};
    bool ok = folder_visit(folder, keep_file, &(struct listing){folder, false, &others}, error)
                  ? numbering_sort(others.items, others.count, error)
                  : error->kind == ERROR_REFUSED;
    const int places = others.count - count + 1, examined = int_min(places, MOST_PLACES_EXAMINED);
    for (int i = 0; ok && i < examined; i++) {
        const int64_t first = (places / 2 + (int64_t)i * places / examined) % places;
        ok = check_files(folder, &(struct text_list){others.items + first, .count = count}, error);
    }
    text_list_free(&others);
    return ok;
}

bool scan_folder_check_series(const char *folder, struct error *error)
{
    return check_neighbours(folder, LEAST_SERIES_FILES, error);
}

bool scan_folder_check_files(const char *folder, struct error *error)
{
    return scan_folder_check_series(folder, error) && check_neighbours(folder, 1, error);
}
