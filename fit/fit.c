#include "fit/fit.h"

#include "scan/poses.h"

#include <stdlib.h>

void fit_free(struct fit *fit)
{
    free(fit->view_residuals);
    free(fit->faults);
    *fit = (struct fit){0};
}

uint64_t fit_held_bytes(const struct scan *scan)
{
    const struct coarse_spec spec = coarse_spec_default(scan);
    const uint64_t image_bytes = (uint64_t)spec.size[0] * (uint64_t)spec.size[1] * sizeof(float);
    /* The stack and its reprojection; and the volume, twice, which may be twice as wide and tall as an image.
     */
    return image_bytes * (2 * (uint64_t)scan->view_count + 16 * (uint64_t)spec.size[0]);
}

bool fit_open(struct fit_scan *checked, struct fit *fit, struct error *error)
{
    const struct scan *scan = checked->scan;
    const size_t count = (size_t)scan->view_count;
    *fit = (struct fit){scan->view_count, .view_residuals = calloc(count, sizeof *fit->view_residuals),
                        .faults = calloc(count, sizeof *fit->faults)};
    struct coarse_spec spec = coarse_spec_default(scan);
    spec.rows_read = checked->reads_all_rows ? spec.bin[1] : spec.rows_read;
    checked->is_left_out = calloc(count, sizeof *checked->is_left_out);
    const bool ok =
        ((fit->view_residuals && fit->faults && checked->is_left_out) || OUT_OF_MEMORY(error, "the check")) &&
        coarse_load(&checked->context, scan, checked->calibration, spec, &checked->stack, error) &&
        geometry_orbit_of_scan(&checked->config->geometry, scan, &checked->poses, &checked->orbit, error);
    for (size_t view = 0; ok && view < count; view++)
        checked->poses[view] = coarse_pose(&checked->stack, checked->poses[view]);
    return ok && fit_update(checked, fit, error);
}

bool fit_update(struct fit_scan *checked, struct fit *fit, struct error *error)
{
    const struct coarse_stack *stack = &checked->stack;
    if (!checked->reprojected)
        checked->reprojected = malloc(coarse_pixels(stack) * (size_t)stack->view_count * sizeof(float));
    if (!checked->reprojected)
        return OUT_OF_MEMORY(error, "the coarse projections");
    if (reproject(&checked->context, stack, checked->poses, checked->is_left_out, checked->reprojected,
                  error))
        return residual_measure(stack, checked->reprojected, checked->is_left_out, &fit->residual,
                                fit->view_residuals, error);
    /* If the scan itself is no orbit, stating its problem will say so in the user's terms. */
    free(checked->reprojected);
    checked->reprojected = NULL;
    return error->kind == ERROR_REFUSED;
}

bool fit_leave_out_faults(struct fit_scan *checked, struct fit *fit, struct error *error)
{
    bool is_changed = false;
    fit->fault_count = 0;
    for (int view = 0; view < fit->view_count; view++) {
        const bool is_bad = fit->faults[view] != VIEW_GOOD;
        is_changed |= is_bad != checked->is_left_out[view];
        checked->is_left_out[view] = is_bad;
        fit->fault_count += is_bad;
    }
    return !is_changed || fit_update(checked, fit, error);
}

void fit_close(struct fit_scan *checked)
{
    coarse_free(&checked->stack);
    orbit_free(&checked->orbit);
    free(checked->poses);
    free(checked->is_left_out);
    free(checked->reprojected);
}
