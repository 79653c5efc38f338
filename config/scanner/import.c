#include "config/scanner/import.h"

#include "config/scanner/box.h"
#include "config/scanner/listing.h"
#include "config/scanner/revisions.h"
#include "io/file/file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct importer *const IMPORTERS[] = {&nikon_importer,   &skyscan_importer,
                                                   &phoenix_importer, &rx_solutions_importer,
                                                   &rtk_importer,     &plastimatch_importer};

#define KNOWN_FILES                                                                                          \
    "a Nikon .xtekct, a SkyScan .log, a phoenix .pca, RX Solutions' unireconstruction.xml or geom.csv, an "  \
    "RTK geometry .xml, or one of Plastimatch's matrix files"

static bool has_ending_of(const struct importer *importer, const char *path)
{
    for (const char *const *ending = importer->endings; *ending; ending++)
        if (text_ends_with(path, *ending))
            return true;
    return false;
}

static bool has_known_ending(const char *path)
{
    for (int i = 0; i < COUNT_OF(IMPORTERS); i++)
        if (has_ending_of(IMPORTERS[i], path))
            return true;
    return false;
}

static const struct importer *importer_of(const char *text)
{
    for (int i = 0; i < COUNT_OF(IMPORTERS); i++)
        if (IMPORTERS[i]->recognises(text))
            return IMPORTERS[i];
    return NULL;
}

/* NULL also for a file that cannot be read. */
static const struct importer *importer_of_file(const char *path)
{
    struct error ignored;
    char *text = NULL;
    if (!has_known_ending(path) || !words_read_file(path, &text, &ignored))
        return NULL;
    const bool is_json = text[strspn(text, " \t\n")] == '{';
    const struct importer *importer = is_json ? NULL : importer_of(text);
    free(text);
    return importer;
}

bool import_is_scanner_file(const char *path)
{
    return text_ends_with(path, ".txt") ? importer_of_file(path) != NULL : has_known_ending(path);
}

/* A vendor's reconstruction leaves a copy of the scan's file, with "_rec" or "_recon" after its name. */
static size_t scan_name_length(const char *name)
{
    static const char *const MARKS[] = {"_recon", "_rec"};
    const size_t length = name_stem_length(name);
    for (int i = 0; i < COUNT_OF(MARKS); i++) {
        const size_t mark = strlen(MARKS[i]);
        if (length > mark && strncasecmp(name + length - mark, MARKS[i], mark) == 0)
            return length - mark;
    }
    return length;
}

static bool are_named_as_one_scan(const struct importer *importer, const char *a, const char *b)
{
    size_t lengths[2] = {scan_name_length(a), scan_name_length(b)};
    if (importer == &plastimatch_importer) {
        lengths[0] = name_unnumbered_length(a, lengths[0]);
        lengths[1] = name_unnumbered_length(b, lengths[1]);
    }
    /* SkyScan's "a_.log" becomes "a__rec.log" or "a_rec.log". */
    lengths[0] -= lengths[0] && a[lengths[0] - 1] == '_';
    lengths[1] -= lengths[1] && b[lengths[1] - 1] == '_';
    return importer == &rx_solutions_importer || (lengths[0] == lengths[1] && strncmp(a, b, lengths[0]) == 0);
}

/* Adds the entry to `paths` if it is a scanner's file, but not one more file of the scan that `paths` starts
 * with. Revisions are all added. */
static bool add_candidate(const char *folder, const char *name, const struct importer **first,
                          struct text_list *paths, struct error *error)
{
    if (*first && !(*first)->has_revisions && has_ending_of(*first, name) &&
        are_named_as_one_scan(*first, path_name(paths->items[0]), name))
        return true;
    char *path = path_within(folder, name);
    const struct importer *importer = path ? importer_of_file(path) : NULL;
    if (path && !importer) {
        free(path);
        return true;
    }
    *first = *first ? *first : importer;
    return text_list_take(paths, path, error);
}

bool import_find_in_folder(const char *folder, char **path, struct error *error)
{
    struct text_list names = {0}, paths = {0};
    const struct importer *importer = NULL;
    bool ok = listing_read(folder, &names, error);
    for (int i = 0; ok && i < names.count && (paths.count < 2 || (importer && importer->has_revisions)); i++)
        ok = add_candidate(folder, names.items[i], &importer, &paths, error);
    int chosen = 0, rival = paths.count > 1;
    if (ok && rival && importer && importer->has_revisions)
        ok = revisions_choose(&paths, &chosen, &rival, error);
    if (ok && rival)
        ok = REFUSE(error, "%s holds more than one scan (%s, %s); name the scanner's file that you mean",
                    folder, path_name(paths.items[0]), path_name(paths.items[rival]));
    *path = ok && paths.count ? strdup(paths.items[chosen]) : NULL;
    ok = ok && (*path || !paths.count || OUT_OF_MEMORY(error, "a path"));
    text_list_free(&paths);
    text_list_free(&names);
    return ok;
}

static bool locate(const char *path, struct import *import, struct error *error)
{
    char *parent = path_parent(path);
    import->stem = strndup(path_name(path), scan_name_length(path_name(path)));
    import->folder = parent ? path_resolve(parent) : NULL;
    const bool ok = ((parent && import->stem) || OUT_OF_MEMORY(error, "a path")) &&
                    (import->folder || FILE_ERROR(error, errno, "look for", parent));
    free(parent);
    return ok;
}

bool import_read(const char *path, struct import *import, struct error *error)
{
    *import = (struct import){.stated = {NAN, NAN, NAN, NAN, DIRECTION_AUTO, false}};
    snprintf(import->name, sizeof import->name, "%s", path_name(path));
    char *text = NULL;
    if (!words_read_file(path, &text, error))
        return false;
    import->importer = importer_of(text);
    const bool ok = import->importer
                        ? locate(path, import, error) && import->importer->read(text, import, error)
                        : REFUSE(error, "not a scanner's file; expected " KNOWN_FILES);
    free(text);
    if (!ok)
        return WITHIN(error, "%s", path);
    if (import->unused[0])
        import_remark(import, NOTE_WARNING,
                      "these fields may bear on the geometry, but are not understood and not applied: %s",
                      import->unused);
    return true;
}

void import_free(struct import *import)
{
    free(import->folder);
    free(import->stem);
    free(import->angles_deg);
    free(import->shifts_px);
    free(import->poses);
    text_list_free(&import->names);
    text_list_free(&import->files);
}

void import_tell(const struct import *import, const struct observer *observer)
{
    for (int i = 0; i < import->remark_count; i++)
        observer_note(observer, import->remarks[i].level, "%s: %s", import->name, import->remarks[i].text);
    for (int i = 0; i < import->open_key_count; i++)
        observer_note(observer, NOTE_WARNING, "%s: %s", import->name, import->open_keys[i].cause);
}

void import_remark(struct import *import, enum note_level level, const char *format, ...)
{
    if (import->remark_count == MOST_REMARKS)
        return;
    struct remark *remark = &import->remarks[import->remark_count++];
    remark->level = level;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remark->text, sizeof remark->text, format, arguments);
    va_end(arguments);
}

void import_report_unused(struct import *import, const char *key, const char *value)
{
    text_append(import->unused, sizeof import->unused, "%s%.60s=%.24s", import->unused[0] ? ", " : "", key,
                value);
}

void import_obstruct(struct import *import, const char *format, ...)
{
    if (import->obstacle[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(import->obstacle, sizeof import->obstacle, format, arguments);
    va_end(arguments);
}

void import_require_key(struct import *import, const char *name, const char *format, ...)
{
    for (int i = 0; i < import->open_key_count; i++)
        if (strcmp(import->open_keys[i].name, name) == 0)
            return;
    if (import->open_key_count == MOST_OPEN_KEYS)
        return;
    struct open_key *key = &import->open_keys[import->open_key_count++];
    key->name = name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key->cause, sizeof key->cause, format, arguments);
    va_end(arguments);
}

bool import_obstruct_with(struct import *import, double start_deg, struct error *error)
{
    if (error->kind != ERROR_REFUSED)
        return false;
    import_obstruct(import, "%s", error->message);
    return import_step_angles(import, start_deg, error);
}

bool import_check_size(struct import *import, const struct image_page *image, struct error *error)
{
    const struct image_format *format = &image->format;
    if (import->columns == 0 || (format->columns == import->columns && format->rows == import->rows))
        return true;
    if (import->user_pixel_mm[0] == 0 ||
        fabs(import->user_pixel_mm[0] / import->scanner.pixel_mm[0] - 1) < 1e-9)
        return REFUSE(error,
                      "it states images of %d x %d pixels, but %s has %d x %d. If they were binned since, "
                      "give their pitch as geometry.pixel_mm",
                      import->columns, import->rows, image->path, format->columns, format->rows);
    const double scale = import->scanner.pixel_mm[0] / import->user_pixel_mm[0];
    import->stated.axis_offset_px *= scale;
    import->scanner.row_offset_px *= import->scanner.pixel_mm[1] / import->user_pixel_mm[1];
    for (int i = 0; import->shifts_px && i < import->entry_count; i++)
        import->shifts_px[i] *= scale;
    for (int side = 0; side < 4; side++)
        import->crop[side] = (int)fmin(ceil(import->crop[side] * scale), MOST_VIEWS);
    if (import->volume.size[0])
        box_coarsen(&import->volume, 1 / scale);
    return true;
}

bool import_reserve(struct import *import, int entry_count, bool with_poses, struct error *error)
{
    free(import->angles_deg);
    free(import->poses);
    import->entry_count = entry_count;
    import->angles_deg = calloc((size_t)entry_count, sizeof *import->angles_deg);
    import->poses = with_poses ? calloc((size_t)entry_count, sizeof *import->poses) : NULL;
    return (import->angles_deg && (import->poses || !with_poses)) || OUT_OF_MEMORY(error, "the views");
}

bool import_step_angles(struct import *import, double start_deg, struct error *error)
{
    if (!import_reserve(import, import->view_count + 1, false, error))
        return false;
    for (int i = 0; i < import->entry_count; i++)
        import->angles_deg[i] = start_deg + i * import->step_deg;
    return true;
}

void import_follow_sources(struct import *import)
{
    const struct pose *poses = import->poses;
    const int last = import->entry_count - 1;
    double lowest_mm = INFINITY, highest_mm = -INFINITY;
    for (int i = 0; i <= last; i++) {
        const double angle_deg = to_degrees(atan2(poses[i].source.x, -poses[i].source.y));
        const double before_deg = i ? import->angles_deg[i - 1] : 179.5; /* so a start just below 0 stays */
        import->angles_deg[i] = angle_deg + 360 * round((before_deg - angle_deg) / 360);
        lowest_mm = fmin(lowest_mm, poses[i].source.z);
        highest_mm = fmax(highest_mm, poses[i].source.z);
    }
    import->step_deg = (import->angles_deg[last] - import->angles_deg[0]) / int_max(last, 1);

    /* A gantry that sags comes back to where it started, and sags less. */
    const double climb_mm = fabs(poses[last].source.z - poses[0].source.z);
    if (climb_mm > 0.004 * pose_radius_mm(poses) && climb_mm > 0.9 * (highest_mm - lowest_mm))
        import_obstruct(import,
                        "the source climbs %.4g mm along the axis: this is a helical scan, and FDK needs a "
                        "circular orbit",
                        climb_mm);
}

bool import_find_sibling(const struct import *import, const char *stem, const char *ending, char **path,
                         struct error *error)
{
    char *name = text_format("%s%s", stem, ending), *decoded = name ? words_decode(name) : NULL;
    *path = NULL;
    const bool ok =
        decoded ? listing_find(import->folder, decoded, path, error) : OUT_OF_MEMORY(error, "a path");
    free(decoded);
    free(name);
    return ok;
}
