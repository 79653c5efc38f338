#include "config/scanner/images/groups.h"

#include "config/json_value.h"
#include "config/scanner/images/listing.h"
#include "io/file/file.h"
#include "io/file/file_set.h"
#include "io/file/scan_folder.h"
#include "io/image/image.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *const ROLE_WORDS[] = {
    [ROLE_UNKNOWN] = "",
    [ROLE_VIEWS] = " proj projs projection projections view views radio radios radiograph radiographs tomo ",
    [ROLE_FLATS] =
        " flat flats flatfield flatfields ff white whites whitefield bright brights brightfield gain "
        "air ob openbeam beam io ref refs reference blank empty ",
    [ROLE_DARKS] = " dark darks darkfield darkfields darkcurrent df di dc black offset ",
    [ROLE_OTHER] =
        " rec reco recon reconstruction reconstructed slice slices vol volume fdk preview previews "
        "thumb thumbnail thumbnails spr arc mask pixmask defect defects sweep sino sinogram "};

/* Copies the next word in lower case, with a space on each side as in ROLE_WORDS, and moves `*at` past it. A
 * capital starts a new word, as in "DarkField". */
static bool next_word(const char **at, const char *end, char word[32])
{
    while (*at < end && !isalpha((unsigned char)**at))
        ++*at;
    int length = 0;
    word[length++] = ' ';
    for (; *at < end && isalpha((unsigned char)**at); ++*at) {
        if (length > 1 && isupper((unsigned char)**at) && islower((unsigned char)(*at)[-1]))
            break;
        if (length < 30)
            word[length++] = (char)tolower((unsigned char)**at);
    }
    memcpy(word + length, " ", 2);
    return length > 1;
}

static const char *stem_end(const char *path)
{
    return path_name(path) + name_stem_length(path_name(path));
}

static bool has_word(const char *name, const char *wanted)
{
    char word[32];
    for (const char *at = name; next_word(&at, stem_end(name), word);)
        if (strcmp(word, wanted) == 0)
            return true;
    return false;
}

/* The last word with a role decides, since the sample's name comes first and may contain any word. A word for
 * projections never overrides another role, so "flats/proj_1.tif" is a flat field. */
enum image_role role_of_name(const char *name, const char *sample_name)
{
    enum image_role found = ROLE_UNKNOWN;
    char word[32];
    for (const char *at = name; next_word(&at, stem_end(name), word);)
        for (enum image_role role = ROLE_VIEWS; role <= ROLE_OTHER; role++)
            if (strstr(ROLE_WORDS[role], word) && !has_word(sample_name, word) &&
                (role != ROLE_VIEWS || found == ROLE_UNKNOWN))
                found = role;
    return found;
}

/* Compares names as if every run of digits were the same. */
static int compare_without_digits(const char *a, const char *b)
{
    for (;;) {
        const size_t digits[2] = {strspn(a, DIGITS), strspn(b, DIGITS)};
        const int difference = (digits[0] ? '0' : (unsigned char)*a) - (digits[1] ? '0' : (unsigned char)*b);
        if (difference || !*a)
            return difference;
        a += size_max(digits[0], 1);
        b += size_max(digits[1], 1);
    }
}

static int compare_paths(const void *a, const void *b)
{
    const char *left = path_name(*(char *const *)a), *right = path_name(*(char *const *)b);
    const int order = compare_without_digits(left, right);
    return order ? order : text_compare_naturally(left, right);
}

/* Fills in a group from its first file. If that is unreadable the size stays 0, and the run reports the cause
 * later. */
static bool measure(struct image_group *group, const char *first, size_t root_length, struct error *error)
{
    struct page_list list = {0};
    group->name = first + root_length + (first[root_length] == '/');
    group->role = role_of_name(group->name, "");
    group->image_count = group->paths.count;
    const bool is_read = image_index(first, &list, error);
    if (is_read && list.count > 0) {
        group->image_count *= list.count;
        group->columns = list.pages[0].format.columns;
        group->rows = list.pages[0].format.rows;
    }
    page_list_free(&list);
    return is_read || error->kind == ERROR_REFUSED;
}

static bool add_groups(struct text_list *paths, size_t root_length, struct image_groups *groups,
                       struct error *error)
{
    qsort(paths->items, (size_t)paths->count, sizeof *paths->items, compare_paths);
    struct image_group *items =
        realloc(groups->items, ((size_t)groups->count + (size_t)paths->count) * sizeof *items);
    if (!items)
        return OUT_OF_MEMORY(error, "a list of files");
    groups->items = items;
    for (int i = 0; i < paths->count;) {
        struct image_group *group = &items[groups->count++];
        *group = (struct image_group){0};
        /* The group takes ownership of the paths. */
        const char *first = paths->items[i];
        for (; i < paths->count && compare_without_digits(path_name(first), path_name(paths->items[i])) == 0;
             i++) {
            char *path = paths->items[i];
            paths->items[i] = NULL;
            if (!text_list_take(&group->paths, path, error))
                return false;
        }
        if (!measure(group, first, root_length, error))
            return false;
    }
    return true;
}

/* A folder that has no images, or that cannot be read, adds nothing. */
static bool add_folder(const char *folder, size_t root_length, struct image_groups *groups,
                       struct error *error)
{
    const struct file_set set = {.entries = &folder, .count = 1};
    struct text_list paths = {0};
    const bool ok = file_set_list(&set, &paths, error) ? add_groups(&paths, root_length, groups, error)
                                                       : error->kind == ERROR_REFUSED;
    text_list_free(&paths);
    return ok;
}

/* Lists the folder itself, and then its subfolders. */
static bool list_folders(const char *folder, struct text_list *folders, struct error *error)
{
    struct text_list names = {0};
    bool ok = listing_read(folder, &names, error) && text_list_take(folders, strdup(folder), error);
    for (int i = 0; ok && i < names.count; i++) {
        if (image_is_named_as_image(names.items[i]))
            continue;
        char *path = path_within(folder, names.items[i]);
        struct path_facts facts;
        ok = (path || OUT_OF_MEMORY(error, "a path")) && path_examine(path, &facts, error) &&
             (!facts.is_folder || text_list_take(folders, strdup(path), error));
        free(path);
    }
    text_list_free(&names);
    return ok;
}

static bool has_series(const struct image_groups *groups)
{
    for (int i = 0; i < groups->count; i++)
        if (groups->items[i].image_count > 1)
            return true;
    return false;
}

bool image_groups_find(const char *folder, struct image_groups *groups, struct error *error)
{
    *groups = (struct image_groups){0};
    struct text_list folders = {0};
    bool ok = list_folders(folder, &folders, error);
    for (int i = 0; ok && i < folders.count; i++)
        ok = add_folder(folders.items[i], strlen(folder), groups, error);
    for (int i = 0; ok && !has_series(groups) && i < folders.count; i++)
        ok = scan_folder_check_series(folders.items[i], error);
    for (int i = 0; ok && groups->count == 0 && i < folders.count; i++)
        ok = scan_folder_check_files(folders.items[i], error);
    text_list_free(&folders);
    return ok;
}

bool image_groups_find_scan(const char *folder, struct image_groups *groups, struct error *error)
{
    return image_groups_find(folder, groups, error) &&
           (groups->count > 0 ||
            REFUSE(error, "%s holds neither a scanner file nor images, and neither do its subfolders",
                   folder));
}

void image_groups_free(struct image_groups *groups)
{
    for (int i = 0; i < groups->count; i++)
        text_list_free(&groups->items[i].paths);
    free(groups->items);
    *groups = (struct image_groups){0};
}

static bool lists_exactly(const char *pattern, char *const *paths, int count)
{
    const struct file_set set = {.entries = &pattern, .count = 1};
    struct text_list found = {0};
    struct error ignored;
    bool is_same = file_set_list(&set, &found, &ignored) && found.count == count;
    for (int i = 0; is_same && i < count; i++)
        is_same = strcmp(found.items[i], paths[i]) == 0;
    text_list_free(&found);
    return is_same;
}

/* Builds a pattern from what the first and last names share before and after their numbers. It tries "[0-9]*"
 * for the number, then one "[0-9]" for each digit, and succeeds if the pattern matches exactly these files.
 */
static bool find_pattern(char *const *paths, int count, char *pattern, size_t capacity)
{
    const char *first = path_name(paths[0]), *last = path_name(paths[count - 1]);
    size_t start = 0, end = strlen(first);
    while (first[start] && first[start] == last[start])
        start++;
    for (size_t other = strlen(last); end > start && other > start && first[end - 1] == last[other - 1];
         other--)
        end--;
    start = name_unnumbered_length(first, start);
    end += strspn(first + end, DIGITS);

    char *before = pattern_of_literal(first, start),
         *after = pattern_of_literal(first + end, strlen(first + end));
    bool is_found = false;
    for (int is_strict = 0; before && after && !is_found && is_strict < 2; is_strict++) {
        pattern[0] = '\0';
        text_append(pattern, capacity, "%.*s%s", (int)(first - paths[0]), paths[0], before);
        for (size_t i = 0; i < (is_strict ? end - start : 1); i++)
            text_append(pattern, capacity, is_strict ? "[0-9]" : "[0-9]*");
        text_append(pattern, capacity, "%s", after);
        is_found = lists_exactly(pattern, paths, count);
    }
    free(before);
    free(after);
    return is_found;
}

cJSON *files_to_json(char *const *paths, int count)
{
    char pattern[4096];
    if (count == 1)
        return cJSON_CreateString(paths[0]);
    return find_pattern(paths, count, pattern, sizeof pattern)
               ? cJSON_CreateString(pattern)
               : cJSON_CreateStringArray((const char *const *)paths, count);
}
