#include "fit/orbits/axis.h"

#include "correct/subset.h"
#include "fit/orbits/bands.h"
#include "fit/orbits/trials.h"
#include "scan/poses.h"

#include <stdlib.h>

enum { OFFSET, TILT, DIRECTION };

enum { MOST_PARTS_TRIED = 3, HELIX_ROWS = 24, LAMINOGRAPHY_ROWS = 128 };

/* A direction is decided if the other one's misfit is larger by this many standard errors, and by that
 * factor. */
static const double DIRECTION_SIGMAS = 5, DIRECTION_GAIN = 1.01;

static bool locate_in_stack(const struct align_request *request, const struct orbit *orbit, struct pool *pool,
                            const struct observer *observer, struct location *location, struct error *error)
{
    bool ok = true;
    /* The middle part is the likeliest to hold the sample. */
    for (int i = 0;
         ok && i < int_min(orbit->part_count, MOST_PARTS_TRIED) && isinf(location->offset_uncertainty_px);
         i++) {
        const int part = orbit->part_count / 2 + (i % 2 ? -(i + 1) / 2 : i / 2);
        struct scan_subset subset;
        ok = scan_subset_create(request->scan, request->calibration, &subset, error);
        for (int view = 0; ok && view < orbit->view_count; view++)
            if (orbit->views[view].part == part)
                scan_subset_add(&subset, request->scan, request->calibration, view);
        struct align_request circle = *request;
        circle.scan = &subset.scan;
        circle.calibration = &subset.calibration;
        ok = ok && locate_axis(&circle, pool, observer, location, error);
        scan_subset_free(&subset);
    }
    return ok;
}

struct scanner_family {
    const struct align_request *request;
    const struct bands *bands;
};

static int given_direction(const struct align_request *request)
{
    return request->geometry->direction == DIRECTION_REVERSED ? -1 : 1;
}

static struct pose pose_of_trial(const void *context, const double *values, int image)
{
    const struct scanner_family *family = context;
    const struct geometry_config *geometry = family->request->geometry;
    const struct scan *scan = family->request->scan;
    const struct pose *stated = &family->bands->poses[image];
    struct scanner scanner = geometry->scanner;
    const int stored = scan_image_of(scan, family->bands->stacks->views[image]);
    scanner.axis_offset_px =
        values[OFFSET] - (geometry->shifts_px ? geometry->shift_factor * geometry->shifts_px[stored] : 0);
    scanner.axis_tilt_deg = values[TILT];
    const struct pose pose = pose_of_scanner(&scanner, values[DIRECTION] * given_direction(family->request) *
                                                           to_degrees(pose_angle_rad(stated)));
    return pose_cropped(pose_moved(pose, (struct vector){0, 0, stated->source.z - pose.source.z}),
                        scan->transform.shift_px, scan->transform.bin);
}

static bool fit_direction(const struct pose_family *family, const struct align_request *request,
                          int direction, struct trial_fit *fit, struct error *error)
{
    const struct coarse_stack *stack = family->consistency->stacks[0];
    const struct scanner *given = &request->geometry->scanner;
    const double column_px = stack->spec.bin[0] * request->scan->transform.bin;
    const double units[MOST_UNKNOWNS] = {request->finds_offset ? column_px : 0,
                                         request->finds_tilt ? to_degrees(2.0 / stack->columns) : 0};
    *fit = (struct trial_fit){.trial.values = {given->axis_offset_px, given->axis_tilt_deg, direction}};
    return (!request->finds_offset ||
            trial_search(family, OFFSET, column_px, stack->columns / 2, &fit->trial, error)) &&
           trial_fit(family, units, fit, error);
}

static struct location location_of(const struct trial_fit *fit)
{
    const double *values = fit->trial.values, (*curvatures)[MOST_UNKNOWNS] = fit->curvatures;
    const bool has_both = isfinite(fit->uncertainties[OFFSET]) && isfinite(fit->uncertainties[TILT]);
    return (struct location){
        {values[OFFSET], values[TILT], (int)values[DIRECTION]},
        fit->uncertainties[OFFSET],
        fit->uncertainties[TILT],
        {has_both ? -curvatures[OFFSET][TILT] / curvatures[OFFSET][OFFSET] : 0, fit->alone[OFFSET]},
        .tilt_at_offset = {has_both ? -curvatures[OFFSET][TILT] / curvatures[TILT][TILT] : 0,
                           fit->alone[TILT]}};
}

static bool fit_bands(const struct align_request *request, const struct bands *bands, struct pool *pool,
                      const struct observer *observer, struct location *location, struct error *error)
{
    const struct pose_family family = {&bands->consistency, pose_of_trial,
                                       &(struct scanner_family){request, bands}, pool};
    struct trial_fit fits[2];
    const int count = request->finds_direction ? 2 : 1;
    for (int i = 0; i < count; i++) {
        if (!fit_direction(&family, request, (i ? -1 : 1) * given_direction(request), &fits[i], error) ||
            !observer_may_continue(observer, error))
            return false;
        observer_note(observer, NOTE_DETAIL,
                      "alignment: in direction %g, offset %.3f +- %.2g px and tilt %.3f +- %.2g degrees "
                      "leave a misfit of %.3g in %.0f terms",
                      fits[i].trial.values[DIRECTION], fits[i].trial.values[OFFSET],
                      fits[i].uncertainties[OFFSET], fits[i].trial.values[TILT], fits[i].uncertainties[TILT],
                      mismatch_misfit(&fits[i].trial.mismatch), fits[i].trial.mismatch.count);
    }
    int best = 0;
    bool is_decided = false;
    for (int i = 0; count == 2 && i < 2; i++) {
        const struct mismatch *own = &fits[i].trial.mismatch, *other = &fits[!i].trial.mismatch;
        if (trial_has_support(&fits[i].trial) && mismatch_lead(own, other) > DIRECTION_SIGMAS &&
            mismatch_misfit(other) > DIRECTION_GAIN * mismatch_misfit(own) + 1e-5)
            best = i, is_decided = true;
    }
    if (!trial_has_support(&fits[best].trial))
        return true;
    *location = location_of(&fits[best]);
    location->column_px = bands->stacks->spec.bin[0] * request->scan->transform.bin;
    location->is_direction_decided = is_decided;
    return true;
}

static bool locate_by_consistency(const struct align_request *request, const struct pose *poses,
                                  const struct orbit *orbit, struct pool *pool,
                                  const struct observer *observer, struct location *location,
                                  struct error *error)
{
    const double pitch_mm = orbit->helix.most_pitch_mm, spread = orbit->wide_fan_rad / M_PI;
    const struct bands_request wanted = {
        &(struct fit_context){pool, observer, request->memory_bytes},
        request->scan,
        request->calibration,
        poses,
        orbit,
        .least_mm = fabs(orbit->helix.pitch_mm) * (orbit->helix.is_even ? 0.5 - spread : 0),
        .most_mm = pitch_mm * (0.5 + spread),
        .most_columns = BAND_COLUMNS,
        .most_rows = orbit->kind == ORBIT_HELIX ? HELIX_ROWS : LAMINOGRAPHY_ROWS};
    struct bands bands;
    const bool ok =
        bands_load(&wanted, &bands, error) && fit_bands(request, &bands, pool, observer, location, error);
    bands_free(&bands);
    return ok;
}

static bool locate_on_orbit(const struct align_request *request, struct pool *pool,
                            const struct observer *observer, struct location *location, struct error *error)
{
    struct pose *poses = NULL;
    struct orbit orbit;
    *location = location_unknown();
    bool ok = geometry_orbit_of_scan(request->geometry, request->scan, &poses, &orbit, error);
    if (ok && orbit.kind == ORBIT_STACK && orbit.climb_mm == 0)
        ok = locate_in_stack(request, &orbit, pool, observer, location, error);
    else if (ok && orbit_has_consistency(&orbit))
        ok = locate_by_consistency(request, poses, &orbit, pool, observer, location, error);
    orbit_free(&orbit);
    free(poses);
    return ok;
}

bool orbit_axis_choose_locator(struct align_request *request, struct error *error)
{
    const struct geometry_config *geometry = request->geometry;
    if (!geometry->has_heights && geometry->feed_mm_per_turn == 0 && geometry->scanner.laminography_deg == 0)
        return true;
    struct pose *poses = NULL;
    struct orbit orbit;
    const bool ok = geometry_orbit_of_scan(geometry, request->scan, &poses, &orbit, error);
    if (!orbit_is_level_circle(&orbit) || orbit.view_count == 0)
        request->locate = locate_on_orbit;
    orbit_free(&orbit);
    free(poses);
    return ok;
}
