#include "fit/orbits/stack_offsets.h"

#include "fit/orbits/bands.h"
#include "fit/orbits/trials.h"
#include "scan/poses.h"

#include <stdlib.h>

enum { Z, X, Y };

/* The distance of two parts is sought within this share of the height that a view sees. */
static const double SEARCHED_SHARE = 0.15;

enum { SEARCH_ROWS = 32, FIT_ROWS = 48 };

/* An offset counts if it exceeds this many standard errors, and that many of the scan's pixels. */
static const double LEAST_SIGMAS = 5, LEAST_PX = 0.35;

/* Chords that agree worse than this may have found another layer of a periodic sample. */
static const double MOST_MISFIT = 0.7;

struct seam {
    const struct bands *bands;
    const struct orbit *orbit;
    int lower_part;
};

static struct pose pose_of_trial(const void *context, const double *values, int image)
{
    const struct seam *seam = context;
    const double share =
        seam->orbit->views[seam->bands->stacks->views[image]].part == seam->lower_part ? -0.5 : 0.5;
    return pose_moved(seam->bands->poses[image],
                      vector_scale((struct vector){values[X], values[Y], values[Z]}, share));
}

/* Loads the rows for distances within `reach_mm` of the fit's, and improves that. */
static bool fit_seam(struct bands_request request, double reach_mm, bool searches, struct trial_fit *fit,
                     struct error *error)
{
    const struct orbit *orbit = request.orbit, *lower = &orbit->parts[request.lower_part];
    const double distance_mm = lower[1].height_mm - lower->height_mm + fit->trial.values[Z];
    request.least_mm = distance_mm - reach_mm;
    request.most_mm = distance_mm + reach_mm;
    request.most_rows = searches ? SEARCH_ROWS : FIT_ROWS;
    struct bands bands;
    bool ok = bands_load(&request, &bands, error);
    if (ok) {
        const struct pose_family family = {&bands.consistency, pose_of_trial,
                                           &(struct seam){&bands, orbit, request.lower_part},
                                           request.context->pool};
        const double row_mm = orbit_row_mm(orbit) * bands.stacks->spec.bin[1],
                     column_mm = vector_length(orbit->poses->column) / orbit->magnification *
                                 bands.stacks->spec.bin[0];
        ok = (!searches ||
              trial_search(&family, Z, row_mm, (int)ceil(reach_mm / row_mm), &fit->trial, error)) &&
             trial_fit(&family, (double[]){row_mm, column_mm, column_mm}, fit, error);
        if (ok && searches && bands.stacks->spec.bin[1] > bands.stacks->spec.bin[0] &&
            trial_has_support(&fit->trial)) {
            bands_free(&bands);
            return fit_seam(request, row_mm, false, fit, error);
        }
    }
    bands_free(&bands);
    return ok;
}

static void add_seam(const struct fit_scan *checked, const struct trial_fit *fit, int lower_part,
                     double (*offsets_mm)[3])
{
    const struct orbit *orbit = &checked->orbit;
    const double *values = fit->trial.values, *errors = fit->uncertainties,
                 misfit = mismatch_misfit(&fit->trial.mismatch);
    observer_note(checked->context.observer, NOTE_DETAIL,
                  "stack: part %d lies off by x %.4f +- %.2g, y %.4f +- %.2g and z %.4f +- %.2g mm, which "
                  "leaves a misfit of %.3g",
                  lower_part + 1, values[X], errors[X], values[Y], errors[Y], values[Z], errors[Z], misfit);
    for (int axis = 0; axis < 3; axis++) {
        const int unknown = (axis + 1) % 3;
        const bool counts =
            trial_has_support(&fit->trial) && misfit < MOST_MISFIT &&
            fabs(values[unknown]) > fmax(LEAST_SIGMAS * errors[unknown], LEAST_PX * orbit_row_mm(orbit));
        offsets_mm[lower_part + 1][axis] = offsets_mm[lower_part][axis] + (counts ? values[unknown] : 0);
    }
}

bool stack_offsets_measure(const struct fit_scan *checked, double (*offsets_mm)[3], struct error *error)
{
    const struct orbit *orbit = &checked->orbit;
    struct pose *poses = NULL;
    bool ok = geometry_poses_of_scan(&checked->config->geometry, checked->scan, &poses, error) &&
              poses_follow_drift(&checked->config->corrections, checked->scan, poses, error);
    double sums_mm[3] = {0};
    offsets_mm[0][0] = offsets_mm[0][1] = offsets_mm[0][2] = 0;
    for (int part = 0; ok && part + 1 < orbit->part_count; part++) {
        const struct bands_request request = {&checked->context,
                                              checked->scan,
                                              checked->calibration,
                                              poses,
                                              orbit,
                                              .lower_part = part,
                                              .most_columns = BAND_COLUMNS};
        struct trial_fit fit = {0};
        ok = fit_seam(request, SEARCHED_SHARE * (orbit->seen.top_mm - orbit->seen.bottom_mm), true, &fit,
                      error);
        if (ok)
            add_seam(checked, &fit, part, offsets_mm);
        for (int axis = 0; ok && axis < 3; axis++)
            sums_mm[axis] += offsets_mm[part + 1][axis];
    }
    for (int i = 0; ok && i < 3 * orbit->part_count; i++)
        offsets_mm[i / 3][i % 3] -= sums_mm[i % 3] / orbit->part_count;
    free(poses);
    return ok;
}
