#include "job/drift.h"

#include "core/finding.h"
#include "correct/corrections.h"
#include "fit/drift.h"
#include "fit/slow_shifts.h"
#include "job/repairs.h"
#include "scan/poses.h"

#include <stdlib.h>

/* A change of the tilt counts if it moves the detector's edge by this many binned pixels. */
static const double LEAST_TILT_PX = 0.25;

/* Shifts are refused if their uncertainty exceeds both this many binned pixels and this share of the width.
 */
static const double GROSS_PX = 1, GROSS_SHARE = 0.01;

/* Rounded, so that the saved config is short. Adding zero turns a negative zero into a plain one. */
static double in_thousandths(double value)
{
    return round(value * 1000) / 1000 + 0.0;
}

/* In unbinned pixels. A projection that is not used gets the shift of the last one that is. */
static cJSON *setting_of(const struct drift *drift, const struct scan *scan)
{
    cJSON *list = cJSON_CreateArray();
    for (int image = 0, view = 0; image < scan->projections.count; image++) {
        view += view + 1 < scan->view_count && scan_image_of(scan, view + 1) == image;
        const double shift_px[2] = {in_thousandths(drift->shifts_px[0][view] * scan->transform.bin),
                                    in_thousandths(drift->shifts_px[1][view] * scan->transform.bin)};
        list = json_with(list, NULL, json_numbers(shift_px, 2));
    }
    return json_with(cJSON_CreateObject(), "shifts_px", list);
}

static bool report(const struct drift *drift, const struct job *job, struct error *error)
{
    static const char *const DIRECTIONS[] = {"across the rotation axis", "along the rotation axis"};
    const int count = job->scan.view_count, bin = job->scan.transform.bin;
    char text[256] = "";
    for (int side = 0; side < 2; side++) {
        double least = INFINITY, most = -INFINITY;
        for (int view = 0; view < count; view++) {
            const double shift_px = drift->shifts_px[side][view] * bin;
            least = fmin(least, shift_px);
            most = fmax(most, shift_px);
        }
        const double rms_px = shifts_rms(drift->shifts_px[side], count) * bin;
        if (rms_px >= 0.005)
            text_append(text, sizeof text, "%s%.2f px RMS %s (%.1f px between the extremes)",
                        text[0] ? " and by " : "", rms_px, DIRECTIONS[side], most - least);
    }
    if (drift->uncertainty_px > fmax(GROSS_PX, GROSS_SHARE * job->scan.transform.columns))
        return finding_refuse(job->observer, job->config.accept, FINDING_DRIFT, error,
                              "the sample's image moved during the scan, by %s, and its shifts can only be "
                              "measured to about %.1f px, so the volume stays blurred. Fix the sample, let "
                              "it settle, and scan again; or list the shifts in corrections.drift.shifts_px",
                              text, drift->uncertainty_px * bin);
    finding_repair(job->observer, FINDING_DRIFT,
                   "the sample's image moved during the scan, by %s; each projection's shift is corrected",
                   text);
    return true;
}

/* The calibration depends on the axis, and must be the one that a run with this tilt in its config gets. */
static bool refit_tilt(struct job *job, const struct geometry_config *given, double change_deg,
                       struct error *error)
{
    const struct image_transform *transform = &job->scan.transform;
    const double least_deg = to_degrees(2 * LEAST_TILT_PX / int_max(transform->columns, transform->rows));
    double *tilt_deg = &job->config.geometry.scanner.axis_tilt_deg;
    if (fabs(change_deg) < least_deg)
        return true;
    const double found_deg = in_thousandths(*tilt_deg + change_deg), start_deg = given->scanner.axis_tilt_deg;
    *tilt_deg = fabs(found_deg - start_deg) < least_deg ? start_deg : found_deg;
    const struct observer *observer = job->observer, silent = observer_silenced(observer);
    observer_note(observer, NOTE_NOTICE, "with the drift corrected, found geometry.axis_tilt_deg = %g",
                  *tilt_deg);
    calibration_free(&job->calibration);
    return calibration_measure(&job->config, &job->scan, job->resources.pool,
                               budget_host_bytes(&job->resources), &silent, &job->calibration, error);
}

bool job_follow_drift(struct job *job, struct fit_scan *checked, struct error *error)
{
    if (!job->config.corrections.drift.has_shifts && !job->config.corrections.stack.has_offsets)
        return true;
    struct pose *poses = NULL;
    bool ok = geometry_poses_of_scan(&job->config.geometry, &job->scan, &poses, error) &&
              poses_follow_corrections(&job->config.corrections, &job->scan, poses, error);
    for (int view = 0; ok && view < job->scan.view_count; view++)
        checked->poses[view] = coarse_pose(&checked->stack, poses[view]);
    free(poses);
    return ok && fit_update(checked, &job->fit, error);
}

bool job_correct_drift(struct job *job, const struct geometry_config *given, struct fit_scan *checked,
                       struct error *error)
{
    const struct corrections_config *corrections = &job->config.corrections;
    const enum correction_mode mode = corrections->drift.mode;
    if (mode != CORRECTION_OFF && !corrections->drift.has_shifts && !job->is_settled) {
        struct drift drift;
        const struct drift_request request = {
            mode == CORRECTION_ON, !geometry_has_poses(given) && given->axis_tilt_origin == ORIGIN_AUTO};
        bool ok = drift_measure(checked, request, &drift, error);
        if (ok && drift.shifts_px[0]) {
            ok = report(&drift, job, error) &&
                 job_change_key(job, "corrections.drift", setting_of(&drift, &job->scan), error) &&
                 refit_tilt(job, given, drift.tilt_deg, error);
        } else if (ok && mode == CORRECTION_ON) {
            observer_note(
                job->observer, NOTE_NOTICE,
                "corrections.drift: the projections show no shift beyond the uncertainty of measuring it");
        }
        free(drift.shifts_px[0]);
        if (!ok)
            return false;
    }
    return job_follow_drift(job, checked, error);
}
