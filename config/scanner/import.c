#include "config/scanner/import.h"

#include "config/scanner/images/listing.h"
#include "io/file/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The table of importers. ROW(x) stands for `x_importer`, which vendors/x.c defines. The first one that
 * recognises a file reads it. */
/* clang-format off */
#define EACH_IMPORTER(ROW) \
    ROW(nikon)             \
    ROW(skyscan)           \
    ROW(phoenix)           \
    ROW(rx_solutions)      \
    ROW(rtk)               \
    ROW(plastimatch)
/* clang-format on */

#define DECLARE(name) extern const struct importer name##_importer;
#define ADDRESS(name) &name##_importer,
EACH_IMPORTER(DECLARE)
static const struct importer *const IMPORTERS[] = {EACH_IMPORTER(ADDRESS)};

struct format_list import_formats(const char *row_break)
{
    struct format_list list = {""};
    for (int i = 0; i < COUNT_OF(IMPORTERS); i++)
        text_append(list.text, sizeof list.text, "%s%s %s",
                    i % 3 ? ", "
                    : i   ? row_break
                          : "",
                    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no row of the table is NULL */
                    IMPORTERS[i]->vendor, IMPORTERS[i]->file);
    return list;
}

static bool has_ending_of(const struct importer *importer, const char *path)
{
    return text_ends_with_any(path, importer->endings, COUNT_OF(importer->endings));
}

/* The first importer that claims the path's ending, or NULL. */
static const struct importer *importer_by_ending(const char *path)
{
    for (int i = 0; i < COUNT_OF(IMPORTERS); i++)
        if (has_ending_of(IMPORTERS[i], path))
            return IMPORTERS[i];
    return NULL;
}

static const struct importer *importer_by_content(struct scanner_file *file)
{
    for (int i = 0; i < COUNT_OF(IMPORTERS); i++)
        if (IMPORTERS[i]->recognises(file))
            return IMPORTERS[i];
    return NULL;
}

/* Needs both a known ending and known content. NULL also for a file that cannot be read, and for a JSON
 * config, whose notes might quote a scanner file. */
static const struct importer *importer_of_file(const char *path)
{
    struct scanner_file file = {.path = path};
    const struct importer *importer = importer_by_ending(path) ? importer_by_content(&file) : NULL;
    const bool is_json = file.text && file.text[strspn(file.text, " \t\n")] == '{';
    free(file.text);
    return is_json ? NULL : importer;
}

bool import_is_scanner_file(const char *path)
{
    const struct importer *importer = importer_by_ending(path);
    return importer && (!importer->has_generic_ending || importer_of_file(path));
}

/* The length of the scan's name within a file's. A vendor's reconstruction software leaves a copy of the
 * scanner file with "_rec" or "_recon" added to the name. */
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
    struct scanner_file file = {.path = path};
    import->importer = importer_by_content(&file);
    if (!import->importer && file.is_not_text) {
        *error = file.text_error;
        return false;
    }
    const bool ok = import->importer
                        ? locate(path, import, error) && import->importer->read(&file, import, error)
                        : REFUSE(error, "not a scanner file of a known kind: %s", import_formats(", ").text);
    free(file.text);
    if (!ok)
        return WITHIN(error, "%s", path);
    if (import->unused[0])
        import_note(import, NOTE_WARNING,
                    "these fields may affect the geometry, but are not understood and not applied: %s",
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
    for (int i = 0; i < import->note_count; i++)
        observer_note(observer, import->notes[i].level, "%s: %s", import->name, import->notes[i].text);
    for (int i = 0; i < import->required_key_count; i++)
        observer_note(observer, NOTE_WARNING, "%s: %s", import->name, import->required_keys[i].cause);
}

/* The vendor's software may refine the distances by up to this fraction between revisions. */
static const double REFINED_FRACTION = 0.01;

static bool is_near(double a, double b)
{
    return fabs(a - b) <= REFINED_FRACTION * fabs(a);
}

static bool are_same_scan(const struct import *a, const struct import *b)
{
    return a->importer == b->importer && strcasecmp(a->numbered.prefix, b->numbered.prefix) == 0 &&
           strcasecmp(a->image_folder, b->image_folder) == 0 && a->view_count == b->view_count &&
           a->columns == b->columns && a->rows == b->rows && is_near(a->step_deg, b->step_deg) &&
           is_near(a->scanner.source_to_axis_mm, b->scanner.source_to_axis_mm) &&
           is_near(a->scanner.source_to_detector_mm, b->scanner.source_to_detector_mm);
}

static bool are_equal(const double *a, const double *b, int count)
{
    for (int i = 0; i < count; i++)
        if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i])))
            return false;
    return true;
}

enum { VALUE_COUNT = 12 };

static void list_values(const struct import *import, double values[VALUE_COUNT])
{
    const struct scanner *scanner = &import->scanner;
    memcpy(values,
           (double[VALUE_COUNT]){
               scanner->source_to_axis_mm, scanner->source_to_detector_mm, scanner->pixel_mm[0],
               scanner->pixel_mm[1], scanner->row_offset_px, scanner->detector_pitch_deg,
               import->stated.axis_offset_px, import->stated.axis_tilt_deg, import->angles_deg[0],
               import->angles_deg[import->view_count - 1], import->air_level, import->required_key_count},
           VALUE_COUNT * sizeof *values);
}

static bool give_same_volume(const struct import *a, const struct import *b)
{
    double values[2][VALUE_COUNT];
    list_values(a, values[0]);
    list_values(b, values[1]);
    return are_equal(values[0], values[1], VALUE_COUNT) &&
           are_equal(a->beam_hardening.coefficients, b->beam_hardening.coefficients, MOST_TERMS) &&
           are_equal(a->volume.voxel_mm, b->volume.voxel_mm, 3) &&
           are_equal(a->volume.center_mm, b->volume.center_mm, 3) &&
           memcmp(a->volume.size, b->volume.size, sizeof a->volume.size) == 0 &&
           memcmp(a->crop, b->crop, sizeof a->crop) == 0 && strcmp(a->refusal, b->refusal) == 0;
}

/* A later revision is preferred if it changes the volume, unless it has reset the centre of rotation to 0. */
static bool supersedes(const struct import *later, const struct import *earlier)
{
    const bool loses_axis = later->stated.axis_offset_px == 0 && earlier->stated.axis_offset_px != 0;
    return !loses_axis && !give_same_volume(later, earlier);
}

/* Chooses among several files of an importer with LAYOUT_REVISIONS. `paths` are in natural order, which is
 * the order in which they were written. `*chosen` becomes the last one that changes anything, since that
 * holds the refined axis and the operator's last choices. `*other` becomes one that describes a different
 * scan, or 0. */
static bool revisions_choose(const struct text_list *paths, int *chosen, int *other, struct error *error)
{
    *chosen = *other = 0;
    struct import *imports = calloc(2, sizeof *imports), *best = imports;
    if (!imports)
        return OUT_OF_MEMORY(error, "a scanner file");
    bool ok = import_read(paths->items[0], best, error);
    for (int i = 1; ok && !*other && i < paths->count; i++) {
        struct import *next = &imports[best == imports], *unused = next;
        ok = import_read(paths->items[i], next, error);
        if (ok && !are_same_scan(best, next)) {
            *other = i;
        } else if (ok && supersedes(next, best)) {
            *chosen = i;
            unused = best;
            best = next;
        }
        import_free(unused);
    }
    import_free(best);
    free(imports);
    return ok;
}

static bool are_named_as_one_scan(const struct importer *importer, const char *a, const char *b)
{
    size_t lengths[2] = {scan_name_length(a), scan_name_length(b)};
    if (importer->layout == LAYOUT_FILE_PER_VIEW) {
        lengths[0] = name_unnumbered_length(a, lengths[0]);
        lengths[1] = name_unnumbered_length(b, lengths[1]);
    }
    /* SkyScan's "a_.log" becomes "a__rec.log" or "a_rec.log". */
    lengths[0] -= lengths[0] && a[lengths[0] - 1] == '_';
    lengths[1] -= lengths[1] && b[lengths[1] - 1] == '_';
    return importer->layout == LAYOUT_SCAN_PER_FOLDER ||
           (lengths[0] == lengths[1] && strncmp(a, b, lengths[0]) == 0);
}

/* Adds a folder's entry to `paths` if it is a scanner file, unless it belongs to the same scan as paths[0].
 * Revisions are all added, for revisions_choose() to compare. `*first` is the importer of paths[0]. */
static bool add_candidate(const char *folder, const char *name, const struct importer **first,
                          struct text_list *paths, struct error *error)
{
    if (*first && (*first)->layout != LAYOUT_REVISIONS && has_ending_of(*first, name) &&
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
    for (int i = 0;
         ok && i < names.count && (paths.count < 2 || (importer && importer->layout == LAYOUT_REVISIONS));
         i++)
        ok = add_candidate(folder, names.items[i], &importer, &paths, error);
    int chosen = 0, other = paths.count > 1;
    if (ok && other && importer && importer->layout == LAYOUT_REVISIONS)
        ok = revisions_choose(&paths, &chosen, &other, error);
    if (ok && other)
        ok = REFUSE(error, "%s holds more than one scan (%s, %s); name the scanner file that you mean",
                    folder, path_name(paths.items[0]), path_name(paths.items[other]));
    *path = ok && paths.count ? strdup(paths.items[chosen]) : NULL;
    ok = ok && (*path || !paths.count || OUT_OF_MEMORY(error, "a path"));
    text_list_free(&paths);
    text_list_free(&names);
    return ok;
}
