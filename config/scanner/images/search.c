#include "config/scanner/images/search.h"

#include "config/scanner/images/groups.h"
#include "config/scanner/images/listing.h"
#include "config/scanner/import.h"
#include "io/file/file.h"
#include "io/text/text_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The names in a folder, both as stored and converted to UTF-8. */
struct entries {
    const char *folder;
    struct text_list names, decoded;
};

static bool read_entries(const char *folder, struct entries *entries, struct error *error)
{
    *entries = (struct entries){.folder = folder};
    bool ok = listing_read(folder, &entries->names, error);
    for (int i = 0; ok && i < entries->names.count; i++)
        ok = text_list_take(&entries->decoded, text_decode(entries->names.items[i]), error);
    return ok;
}

static void free_entries(struct entries *entries)
{
    text_list_free(&entries->names);
    text_list_free(&entries->decoded);
}

/* Gives the images' folder as a new path, or NULL. The scanner file may hold its full path on the scanner's
 * computer, so the last part of that is tried too. */
static bool find_image_folder(const struct import *import, char **folder, struct error *error)
{
    char name[sizeof import->image_folder];
    memcpy(name, import->image_folder, sizeof name);
    for (char *at = name; (at = strchr(at, '\\'));)
        *at = '/';
    for (size_t length = strlen(name); length && name[length - 1] == '/';)
        name[--length] = '\0';
    const char *const candidates[] = {name, path_name(name), import->names.count ? "Proj" : ""};
    *folder = NULL;
    for (int i = 0; !*folder && i < COUNT_OF(candidates); i++) {
        if (candidates[i][0] && !listing_find(import->folder, candidates[i], folder, error))
            return false;
        if (*folder && !path_is_folder(*folder)) {
            free(*folder);
            *folder = NULL;
        }
    }
    return true;
}

static bool is_tiff_ending(const char *ending)
{
    return strcasecmp(ending, ".tif") == 0 || strcasecmp(ending, ".tiff") == 0;
}

/* How many digits stand between the prefix and a TIFF's ending; 0 for any other name. */
static int digits_after(const char *name, const char *prefix)
{
    const size_t length = strlen(prefix);
    if (strncasecmp(name, prefix, length) != 0)
        return 0;
    const size_t digits = strspn(name + length, DIGITS);
    return digits < 16 && is_tiff_ending(name + length + digits) ? (int)digits : 0;
}

/* Takes the files PREFIX + number + ".tif", and stores their numbers. All must have the same count of digits,
 * the stated one or else the fewest, since the images of a scan "a2" differ from those of "a" only by one
 * more digit. A counter that has outgrown its digits is accepted. */
static bool take_numbered(const struct entries *entries, const char *prefix, struct import *import,
                          int *numbers, struct error *error)
{
    int width = 0;
    for (int i = 0; i < entries->decoded.count && width != int_max(import->numbered.digits, 1); i++) {
        const int digits = digits_after(entries->decoded.items[i], prefix);
        if (digits && (!width || digits < width || digits == import->numbered.digits))
            width = digits;
    }
    for (int i = 0; width && i < entries->decoded.count; i++) {
        const char *name = entries->decoded.items[i];
        const int digits = digits_after(name, prefix);
        const double number = digits ? strtod(name + strlen(prefix), NULL) : 0;
        const bool has_overflowed =
            digits > width && name[strlen(prefix)] != '0' && number <= import->view_count + 1;
        const bool is_far = width != import->numbered.digits && number > 2.0 * import->view_count + 1;
        if ((digits != width && !has_overflowed) || is_far || number > 2 * MOST_VIEWS)
            continue;
        const int count = import->files.count;
        if (count && number <= numbers[count - 1])
            return REFUSE(error, "%s and %s claim the same place in the series; remove one",
                          import->files.items[count - 1], entries->names.items[i]);
        numbers[count] = (int)number;
        if (!text_list_take(&import->files, path_within(entries->folder, entries->names.items[i]), error))
            return false;
    }
    return true;
}

static bool find_numbered(const struct entries *entries, struct import *import, int *places,
                          struct error *error)
{
    /* Prefixes to try, with the usual separators. "~00" is the first part of a multi-part SkyScan scan, whose
     * overall log names no part. */
    const char *stated = import->numbered.prefix;
    const char *const candidates[][2] = {{stated, ""},       {stated, "_"},       {stated, " "},
                                         {import->stem, ""}, {import->stem, "_"}, {stated, "~00"}};
    for (int i = 0; import->files.count == 0 && i < COUNT_OF(candidates); i++) {
        char *joined = text_format("%s%s", candidates[i][0], candidates[i][1]);
        char *prefix = joined ? text_decode(joined) : NULL;
        const bool ok =
            prefix ? take_numbered(entries, prefix, import, places, error) : OUT_OF_MEMORY(error, "a name");
        free(prefix);
        free(joined);
        if (!ok)
            return false;
    }
    const int count = import->files.count;
    if (count == 0)
        return true;
    /* File converters number from 0 or from 1, whatever the scanner does. */
    const bool is_whole_from_one =
        places[0] == 1 && places[count - 1] == count && count >= import->view_count;
    const int first = is_whole_from_one ? 1 : int_min(places[0], import->numbered.first_number);
    for (int i = 0; i < count; i++)
        places[i] -= first;
    return true;
}

static int compare_caseless(const void *a, const void *b)
{
    return strcasecmp(**(char **const *)a, **(char **const *)b);
}

/* Looks up each of import->names, ignoring case. */
static bool find_named(const struct entries *entries, struct import *import, int *places, struct error *error)
{
    const size_t count = (size_t)entries->decoded.count;
    char ***sorted = calloc(count + 1, sizeof *sorted);
    bool ok = sorted || OUT_OF_MEMORY(error, "a list of files");
    for (size_t i = 0; ok && i < count; i++)
        sorted[i] = &entries->decoded.items[i];
    if (ok)
        qsort(sorted, count, sizeof *sorted, compare_caseless);
    for (int view = 0; ok && view < import->entry_count; view++) {
        char *name = text_decode(import->names.items[view]), **wanted = &name;
        char ***found = name ? bsearch(&wanted, sorted, count, sizeof *sorted, compare_caseless) : NULL;
        ok = name || OUT_OF_MEMORY(error, "a name");
        if (found) {
            places[import->files.count] = view;
            ok = text_list_take(
                &import->files,
                path_within(entries->folder, entries->names.items[*found - entries->decoded.items]), error);
        }
        free(name);
    }
    free(sorted);
    return ok;
}

static bool search_folder(const char *folder, struct import *import, int **places, struct error *error)
{
    struct entries entries;
    bool ok = read_entries(folder, &entries, error);
    free(*places);
    *places = ok ? calloc((size_t)int_max(entries.names.count, import->entry_count), sizeof **places) : NULL;
    ok = ok && (*places || OUT_OF_MEMORY(error, "a list of files")) &&
         (import->names.count ? find_named(&entries, import, *places, error)
                              : find_numbered(&entries, import, *places, error));
    free_entries(&entries);
    return ok;
}

/* 0 for a group that cannot be this scan's images; otherwise higher the more likely it is. */
static int likelihood(const struct image_group *group, const struct import *import, bool has_names)
{
    const int64_t extra = group->image_count - import->view_count;
    if (extra < 0 || extra > has_names || (group->role != ROLE_UNKNOWN && group->role != ROLE_VIEWS) ||
        (has_names && (group->columns != import->columns || group->rows != import->rows)))
        return 0;
    const char *name = path_name(group->name);
    const bool has_scan_name = name_stem_length(name) == strlen(import->stem) &&
                               strncasecmp(name, import->stem, strlen(import->stem)) == 0;
    return 1 + (group->role == ROLE_VIEWS) + 2 * has_scan_name;
}

/* Takes the most likely group that has one image for each projection. A tie is refused. */
static bool find_by_count(struct import *import, bool has_names, struct error *error)
{
    struct image_groups groups;
    struct image_group *best = NULL, *second = NULL;
    bool ok = image_groups_find(import->folder, &groups, error);
    for (int i = 0, most = 1; ok && i < groups.count; i++) {
        const int score = likelihood(&groups.items[i], import, has_names);
        if (score >= most) {
            second = score == most ? best : NULL;
            best = &groups.items[i];
            most = score;
        }
    }
    if (ok && second)
        ok = REFUSE(
            error,
            "both %s and %s would match the file's %d projections; name the images in projections.files",
            second->name, best->name, import->view_count);
    if (ok && best) {
        import_note(import, has_names ? NOTE_WARNING : NOTE_NOTICE,
                    "%staking %s%s, which matches the file's %d projections",
                    has_names ? "no images have the names that the file states; " : "",
                    best->paths.count > 1 ? "the series of " : "", best->name, import->view_count);
        ok = file_set_append(&import->files, &best->paths, error);
    }
    image_groups_free(&groups);
    return ok;
}

/* Images that were renamed are accepted by their count only if the folder holds no other scan that they could
 * belong to. */
static bool is_only_scan(const struct import *import)
{
    struct error ignored;
    char *path = NULL;
    const bool is_only = import_find_in_folder(import->folder, &path, &ignored);
    free(path);
    return is_only;
}

static void name_image(const struct import *import, int view, char *name, size_t capacity)
{
    const struct numbered_names *numbered = &import->numbered;
    if (import->names.count)
        snprintf(name, capacity, "%s", import->names.items[view]);
    else
        snprintf(name, capacity, "%s%0*d.tif", numbered->prefix, int_min(numbered->digits, 15),
                 numbered->first_number + view);
}

/* Searches the stated folder, then the scanner file's own. For a copy called NAME_rec, which the vendor's
 * software may put in a subfolder, the parent folder is searched too. */
static bool search_by_name(struct import *import, int **places, struct error *error)
{
    const bool is_copy = import->names.count == 0 && strlen(import->stem) < name_stem_length(import->name);
    char *stated = NULL, *parent = path_parent(import->folder);
    bool ok = (parent || OUT_OF_MEMORY(error, "a path")) && find_image_folder(import, &stated, error);
    const char *const folders[] = {stated, import->folder, is_copy ? parent : NULL};
    for (int i = 0; ok && import->files.count == 0 && i < COUNT_OF(folders); i++)
        ok = !folders[i] || search_folder(folders[i], import, places, error);
    free(stated);
    free(parent);
    return ok;
}

static bool refuse_missing_images(const struct import *import, bool has_names, struct error *error)
{
    if (!has_names)
        return REFUSE(error,
                      "the file names no images, and no stack or series in %s has the stated %d projections; "
                      "name them in "
                      "projections.files",
                      import->folder, import->view_count);
    char name[512];
    name_image(import, 0, name, sizeof name);
    return REFUSE(error,
                  "the images (%s%s%s ...) are not in %s; put them there, or name them in projections.files",
                  import->image_folder, import->image_folder[0] ? "/" : "", name, import->folder);
}

bool search_images(struct import *import, int **places, struct error *error)
{
    const bool has_names = import->names.count || import->numbered.prefix[0];
    *places = NULL;
    if (has_names && !search_by_name(import, places, error))
        return false;
    if (import->files.count > 0)
        return true;
    free(*places);
    *places = NULL;
    return ((has_names && !is_only_scan(import)) || find_by_count(import, has_names, error)) &&
           (import->files.count > 0 || refuse_missing_images(import, has_names, error));
}

static char *expected_path(const struct import *import, const char *name)
{
    const char *folder = strpbrk(import->image_folder, "\\/") ? "" : import->image_folder;
    return text_format("%s/%s%s%s", import->folder, folder, folder[0] ? "/" : "", name);
}

bool search_expected_names(struct import *import, struct error *error)
{
    const bool has_names =
        import->names.count ? text_ends_with(import->names.items[0], ".tif") : import->numbered.prefix[0];
    for (int view = 0; has_names && view < import->entry_count; view++) {
        char name[512];
        name_image(import, view, name, sizeof name);
        if (!text_list_take(&import->files, expected_path(import, name), error))
            return false;
    }
    return true;
}

char *search_pattern(const struct import *import)
{
    const char *prefix = import->numbered.prefix;
    if (!prefix[0] || strpbrk(prefix, WILDCARDS))
        return NULL;
    char name[512];
    snprintf(name, sizeof name, "%s[0-9]*.tif", prefix);
    return expected_path(import, name);
}
