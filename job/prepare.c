#include "job/prepare.h"

#include "correct/corrections.h"
#include "geometry/orbit_analysis.h"
#include "job/autos.h"
#include "job/check.h"
#include "job/explain.h"
#include "job/memory_check.h"
#include "scan/poses.h"

#include <stdlib.h>

bool job_open_scan(struct job *job, struct error *error)
{
    return scan_open(&job->config, job->supplies.inputs, job->resources.pool, job->observer, &job->scan,
                     error) &&
           job_open_storage(job, error) && job_explain_files(job, error) &&
           observer_may_continue(job->observer, error);
}

/* An alignment reads the projections without `removes_rings`. Removing ring artefacts about a wrong centre
 * would also remove a round sample's layers, which are what shows the true centre. */
static bool measure(struct job *job, bool removes_rings, const struct observer *observer, struct error *error)
{
    struct config config = job->config;
    config.corrections.rings.mode = removes_rings ? config.corrections.rings.mode : CORRECTION_OFF;
    calibration_free(&job->calibration);
    return calibration_measure(&config, &job->scan, job->resources.pool, budget_host_bytes(&job->resources),
                               observer, &job->calibration, error);
}

/* The first calibration of a scan, which also judges the kind of its values. */
static bool calibrate(struct job *job, bool removes_rings, const struct observer *observer,
                      struct error *error)
{
    struct explanation explanation;
    const bool ok = measure(job, removes_rings, observer, error);
    explain_values(&job->config, &job->calibration, &explanation);
    if (!explanation_is_found(&explanation))
        return ok;
    const bool adopts = explanation_is_adoptable(&explanation, &job->config);
    return job_apply_explanation(job, &explanation, adopts, error) &&
           (adopts ? measure(job, removes_rings, observer, error) : ok);
}

bool job_calibrate(struct job *job, struct error *error)
{
    job->awaits_rings = job->config.corrections.rings.mode == CORRECTION_ON &&
                        geometry_seeks_alignment(&job->config.geometry);
    /* The second calibration will give the same notes. */
    const struct observer silent = observer_silenced(job->observer);
    return calibrate(job, !job->awaits_rings, job->awaits_rings ? &silent : job->observer, error) &&
           autos_resolve_shifts(job, error);
}

bool job_recalibrate(struct job *job, struct error *error)
{
    if (!job->awaits_rings) {
        if (!job->calibration.depends_on_axis)
            return true;
        struct axis_line axis;
        if (!axis_line_find(&job->config.geometry, &job->scan, &axis, error))
            return false;
        if (!job->calibration.has_undecided_pixels && axis.column == job->calibration.axis.column &&
            axis.slope == job->calibration.axis.slope)
            return true;
        observer_note(job->observer, NOTE_NOTICE,
                      "calibrating again with the centre of rotation that was found, which is needed to tell "
                      "detector faults from the sample");
    }
    job->awaits_rings = false;
    return measure(job, true, job->observer, error);
}

bool job_open(const struct config *config, struct job_supplies supplies, const struct observer *observer,
              struct job *job, struct error *error)
{
    /* What would spoil the volume's values does not keep an alignment from being found. */
    struct config lenient = *config;
    lenient.accept = FINDINGS_ALL;
    return job_start(&lenient, supplies, observer, job, error) && job_open_scan(job, error) &&
           calibrate(job, false, observer, error) && autos_resolve_shifts(job, error);
}

static bool calibrate_and_align(struct job *job, struct error *error)
{
    return job_calibrate(job, error) && autos_resolve_alignment(job, error) && job_recalibrate(job, error);
}

bool job_examine(struct job *job, struct error *error)
{
    return job_check_fit(job, calibrate_and_align, error);
}

/* An offset detector that has lost its full turn sees only the narrow side's field. That is a warning for a
 * scan that was made so, but a repair must not take over half of the field. */
static bool check_field_is_kept(const struct job *job, struct error *error)
{
    const struct orbit *left = &job->problem.orbit;
    if (!job->left_out[0] || left->is_closed || 2 * left->narrow_fan_rad > left->wide_fan_rad)
        return true;
    const struct image_transform *transform = &job->scan.transform;
    int count = job->scan.projections.count;
    struct pose *poses = NULL;
    struct orbit all = {0};
    const bool ok =
        geometry_poses(&job->config.geometry, &count, transform->whole_columns, transform->whole_rows, &poses,
                       error) &&
        orbit_analyse(poses, count, transform->whole_columns, transform->whole_rows, &all, error) &&
        (!all.is_closed ||
         finding_refuse(
             job->observer, job->config.accept, FINDING_ANGLE_GAPS, error,
             "the angles have a gap of %.4g degrees, and an offset detector needs a full turn. Only "
             "the middle of the field of view can be reconstructed; scan again",
             360 - to_degrees(left->arc_rad)));
    orbit_free(&all);
    free(poses);
    return ok;
}

/* The projections that the check has left may cover too little of the turn. */
static bool derive(struct job *job, struct error *error)
{
    return (job_derive(job, error) && check_field_is_kept(job, error)) ||
           (job->left_out[0] && error->kind == ERROR_REFUSED &&
            WITHIN(error, "without projections %s", job->left_out));
}

bool job_prepare_opened(struct job *job, struct error *error)
{
    /* With a step, the arc follows from the number of images, which the check of the fit may yet correct. */
    const bool knows_arc = job->config.geometry.angles.kind != ANGLES_STEP;
    return job_check_output_early(job, error) && (!knows_arc || job_check_angles_early(job, error)) &&
           job_check_memory_early(job, error) && job_examine(job, error) && derive(job, error) &&
           job_check_output(job, error) && job_plan(job, error);
}

bool job_prepare(const struct config *config, const struct observer *observer, struct job *job,
                 struct error *error)
{
    return job_start(config, (struct job_supplies){0}, observer, job, error) && job_open_scan(job, error) &&
           job_prepare_opened(job, error);
}
