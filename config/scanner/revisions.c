#include "config/scanner/revisions.h"

#include "config/scanner/import.h"

#include <stdlib.h>
#include <string.h>

/* A reconstruction may refine the distances by this share. */
static const double REFINED_SHARE = 0.01;

static bool is_near(double a, double b)
{
    return fabs(a - b) <= REFINED_SHARE * fabs(a);
}

static bool are_one_scan(const struct import *a, const struct import *b)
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

enum { FIGURE_COUNT = 12 };

static void list_figures(const struct import *import, double figures[FIGURE_COUNT])
{
    const struct scanner *scanner = &import->scanner;
    memcpy(figures,
           (double[FIGURE_COUNT]){
               scanner->source_to_axis_mm, scanner->source_to_detector_mm, scanner->pixel_mm[0],
               scanner->pixel_mm[1], scanner->row_offset_px, scanner->detector_pitch_deg,
               import->stated.axis_offset_px, import->stated.axis_tilt_deg, import->angles_deg[0],
               import->angles_deg[import->view_count - 1], import->air_level, import->open_key_count},
           FIGURE_COUNT * sizeof *figures);
}

static bool give_one_volume(const struct import *a, const struct import *b)
{
    double figures[2][FIGURE_COUNT];
    list_figures(a, figures[0]);
    list_figures(b, figures[1]);
    return are_equal(figures[0], figures[1], FIGURE_COUNT) &&
           are_equal(a->beam_hardening.coefficients, b->beam_hardening.coefficients, MOST_TERMS) &&
           are_equal(a->volume.voxel_mm, b->volume.voxel_mm, 3) &&
           are_equal(a->volume.center_mm, b->volume.center_mm, 3) &&
           memcmp(a->volume.size, b->volume.size, sizeof a->volume.size) == 0 &&
           memcmp(a->crop, b->crop, sizeof a->crop) == 0 && strcmp(a->obstacle, b->obstacle) == 0;
}

/* A later file that has lost the axis is no refinement. */
static bool supersedes(const struct import *later, const struct import *earlier)
{
    const bool loses_axis = later->stated.axis_offset_px == 0 && earlier->stated.axis_offset_px != 0;
    return !loses_axis && !give_one_volume(later, earlier);
}

bool revisions_choose(const struct text_list *paths, int *chosen, int *rival, struct error *error)
{
    *chosen = *rival = 0;
    struct import *imports = calloc(2, sizeof *imports), *best = imports;
    if (!imports)
        return OUT_OF_MEMORY(error, "a scanner's file");
    bool ok = import_read(paths->items[0], best, error);
    for (int i = 1; ok && !*rival && i < paths->count; i++) {
        struct import *next = &imports[best == imports], *loser = next;
        ok = import_read(paths->items[i], next, error);
        if (ok && !are_one_scan(best, next)) {
            *rival = i;
        } else if (ok && supersedes(next, best)) {
            *chosen = i;
            loser = best;
            best = next;
        }
        import_free(loser);
    }
    import_free(best);
    free(imports);
    return ok;
}
