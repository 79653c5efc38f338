#include "job/stack.h"

#include "config/json_value.h"
#include "core/finding.h"
#include "correct/subset.h"
#include "fit/orbits/consistency.h"
#include "fit/orbits/stack_offsets.h"
#include "job/repairs.h"

#include <stdlib.h>

static int part_with_most_contrast(const struct fit_scan *checked)
{
    const struct orbit *orbit = &checked->orbit;
    double most = -1;
    int best = 0;
    for (int part = 0; part < orbit->part_count; part++) {
        double mean = 0;
        for (int view = 0; view < orbit->view_count; view++)
            mean += orbit->views[view].part == part
                        ? coarse_contrast(&checked->stack, view) / (double)orbit->parts[part].view_count
                        : 0;
        best = mean > most ? part : best;
        most = fmax(most, mean);
    }
    return best;
}

bool job_explain_circle(const struct fit_scan *checked,
                        bool (*explain)(const struct fit_scan *checked, struct explanation *explanation,
                                        struct error *error),
                        struct explanation *explanation, struct error *error)
{
    const struct orbit *orbit = &checked->orbit;
    *explanation = (struct explanation){0};
    if (orbit->kind != ORBIT_STACK || orbit->climb_mm != 0)
        return !orbit_is_level_circle(orbit) || explain(checked, explanation, error);
    struct scan_subset subset;
    bool ok = scan_subset_create(checked->scan, checked->calibration, &subset, error);
    for (int view = 0, part = part_with_most_contrast(checked); ok && view < orbit->view_count; view++)
        if (orbit->views[view].part == part && !checked->is_left_out[view])
            scan_subset_add(&subset, checked->scan, checked->calibration, view);
    struct fit_scan circle = {checked->context, checked->config, &subset.scan, &subset.calibration,
                              .reads_all_rows = checked->reads_all_rows};
    struct fit fit = {0};
    ok = ok && (subset.scan.view_count < 2 ||
                (fit_open(&circle, &fit, error) && explain(&circle, explanation, error)));
    fit_close(&circle);
    fit_free(&fit);
    scan_subset_free(&subset);
    return ok;
}

/* Rounded to a thousandth of a row, so that the saved config is short. */
static cJSON *setting_of(double (*offsets_mm)[3], const struct orbit *orbit)
{
    const double scale = pow(10, 3 - floor(log10(orbit_row_mm(orbit))));
    cJSON *list = cJSON_CreateArray();
    for (int part = 0; part < orbit->part_count; part++) {
        for (int axis = 0; axis < 3; axis++)
            offsets_mm[part][axis] = round(offsets_mm[part][axis] * scale) / scale + 0.0;
        list = json_with(list, NULL, json_numbers(offsets_mm[part], 3));
    }
    return json_with(cJSON_CreateObject(), "offsets_mm", list);
}

bool job_refine_stack(struct job *job, const struct fit_scan *checked, struct error *error)
{
    const struct orbit *orbit = &checked->orbit;
    const struct corrections_config *corrections = &job->config.corrections;
    if (orbit->kind != ORBIT_STACK || !orbit_has_consistency(orbit) ||
        corrections->stack.mode == CORRECTION_OFF || corrections->stack.has_offsets || job->is_settled)
        return true;
    double(*offsets_mm)[3] = calloc((size_t)orbit->part_count, sizeof *offsets_mm), along_mm = 0,
    across_mm = 0;
    bool ok = (offsets_mm || OUT_OF_MEMORY(error, "the parts of the stack")) &&
              stack_offsets_measure(checked, offsets_mm, error);
    for (int part = 1; ok && part < orbit->part_count; part++) {
        const double *own = offsets_mm[part], *below = offsets_mm[part - 1];
        across_mm = fmax(across_mm, hypot(own[0] - below[0], own[1] - below[1]));
        along_mm = fmax(along_mm, fabs(own[2] - below[2]));
    }
    if (ok && along_mm + across_mm > 0) {
        finding_repair(
            job->observer, FINDING_STACK_OFFSETS,
            "neighbouring parts of the stack lie up to %.3g mm along the axis and %.3g mm across it from "
            "their stated places; each part's offset is corrected",
            along_mm, across_mm);
        ok = job_change_key(job, "corrections.stack", setting_of(offsets_mm, orbit), error);
    }
    free(offsets_mm);
    return ok;
}
