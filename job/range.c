#include "job/range.h"

#include "correct/calibrated_source.h"
#include "correct/subset.h"
#include "job/problem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The coarse pass filters the projections as for the real voxels, so that its voxels are as noisy as those.
 */
enum { LONGEST_COARSE_SIDE = 192, SHORTEST_HALVED_SIDE = 64, ENOUGH_VIEWS = 360 };

/* Added to both ends of a range, as fractions of its width. An exact range needs a margin only because a
 * resumed run may use another kind of device, which rounds differently. */
static const double ESTIMATE_MARGIN = 0.25, EXACT_MARGIN = 0.01;

/* A range is too wide if the voxels use fewer levels than this, half of uint8's. That can happen because the
 * coarse pass has fewer projections, and so more noise. */
static const double FEWEST_GREY_LEVELS = 128;

static bool discard_slices(void *context, struct span slices, const void *voxels, struct error *error)
{
    (void)context, (void)slices, (void)voxels, (void)error;
    return true;
}

/* Reconstructs a volume for its counters alone, and without a word: the real run says all there is to say.
 * Voxels that are coarser than the job's are filtered as the job's are. */
static bool count_volume(struct job *job, const struct config *config, const struct scan *scan,
                         const struct calibration *calibration, struct slab_counters *counters,
                         struct error *error)
{
    const struct observer silent = observer_silenced(job->observer);
    struct calibrated_source views;
    calibrated_source_init(scan, calibration, &views);
    struct problem problem;
    struct pipeline_report report = {0};
    bool ok =
        problem_from_config(config, scan, calibration, &job->resources.devices, &silent, &problem, error);
    problem.filter = job->problem.filter;
    ok = ok && engine_reconstruct(&problem, &views.source, &(struct sink){.write = discard_slices},
                                  &job->resources, &silent, &report, error);
    problem_free(&problem);
    *counters = report.counters;
    return ok;
}

static void coarsen_grid(struct grid *grid)
{
    for (int axis = 0; axis < 3; axis++) {
        const int size = grid->size[axis];
        grid->size[axis] = size < SHORTEST_HALVED_SIDE ? size : int_min(size / 2, LONGEST_COARSE_SIDE);
        grid->voxel_mm[axis] *= (double)size / grid->size[axis];
    }
}

/* From every few views, into fewer voxels. */
static bool count_coarse_volume(struct job *job, struct slab_counters *counters, struct error *error)
{
    const struct orbit *orbit = &job->problem.orbit;
    const double circles = orbit->kind == ORBIT_HELIX ? orbit->arc_rad / (2 * M_PI) : orbit->part_count;
    const int stride = int_max((int)(job->scan.view_count / fmax(circles, 1)) / ENOUGH_VIEWS, 1);
    struct scan_subset subset;
    bool ok = scan_subset_create(&job->scan, &job->calibration, &subset, error);
    for (int view = 0; ok && view < job->scan.view_count; view += stride)
        scan_subset_add(&subset, &job->scan, &job->calibration, view);
    /* Only the counters are wanted, so the voxels are made as small as can be. */
    struct config fine = job->config;
    fine.output.encoding = (struct encoding){VOXEL_UINT8, 0, {0, 1}};
    struct config coarse = fine;
    coarsen_grid(&coarse.volume.grid);
    /* It is refused if what little there was of the volume or the orbit has been thinned away. */
    ok = ok && (count_volume(job, &coarse, &subset.scan, &subset.calibration, counters, error) ||
                (error->kind == ERROR_REFUSED &&
                 count_volume(job, &fine, &job->scan, &job->calibration, counters, error)));
    scan_subset_free(&subset);
    return ok;
}

/* Rounds to a thousandth of the span or finer, so that the range prints with few digits. */
static double tidy(double value, double span)
{
    const int decimals = 3 - (int)floor(log10(span));
    char text[128];
    snprintf(text, sizeof text, "%.0fe%d", value * pow(10, decimals) + 0.0, -decimals);
    return strtod(text, NULL);
}

/* In the encoding's unit. Masked voxels are not among the extremes, but must be stored as air. A blank volume
 * has no extremes, and counts as air too. */
static void find_extremes(const struct encoding *encoding, const struct slab_counters *counters, bool has_air,
                          double values[2])
{
    for (int side = 0; side < 2; side++) {
        const double extreme = extremes_value(&counters->extremes, side);
        values[side] =
            encoding_value_of_attenuation(encoding, has_air ? (side ? fmax : fmin)(extreme, 0) : extreme);
    }
}

static void find_range(const struct encoding *encoding, const struct slab_counters *counters, bool has_air,
                       double margin, double range[2])
{
    double values[2];
    find_extremes(encoding, counters, has_air, values);
    /* A blank volume, or a single voxel, has no span of its own. */
    const double span = values[1] > values[0] ? values[1] - values[0] : values[0] != 0 ? fabs(values[0]) : 1;
    range[0] = tidy(values[0] - margin * span, span);
    range[1] = tidy(values[1] + margin * span, span);
}

static bool is_automatic(const struct encoding *encoding)
{
    return encoding_is_scaled(encoding) && !encoding_has_range(encoding);
}

/* Whether the encoding's range clips these voxels or wastes most of its levels. If so, `range` gets a better
 * one. */
static bool revise(const struct encoding *encoding, const struct slab_counters *counters, bool has_air,
                   const struct observer *observer, double range[2])
{
    double values[2], exact[2];
    find_extremes(encoding, counters, has_air, values);
    find_range(encoding, counters, has_air, EXACT_MARGIN, exact);
    const double levels = (values[1] - values[0]) / encoding_slope(encoding);
    const bool clips = counters->clipped[0] || counters->clipped[1],
               wastes = levels > 0 && levels < FEWEST_GREY_LEVELS;
    /* No range holds voxels that are not finite. */
    if (!(clips || wastes) || (exact[0] == encoding->range[0] && exact[1] == encoding->range[1]))
        return false;
    observer_note(observer, NOTE_NOTICE,
                  "the voxels run from %.4g to %.4g %s, for which the range from the coarse pass is too %s; "
                  "computing the volume again, which output.range = [%g, %g] would avoid",
                  values[0], values[1], encoding_unit(encoding), clips ? "narrow" : "wide", exact[0],
                  exact[1]);
    memcpy(range, exact, sizeof exact);
    return true;
}

static void settle_unscaled_range(struct job *job)
{
    struct encoding *encoding = &job->config.output.encoding;
    const struct encoding settled = encoding_settled(*encoding);
    const bool is_given = encoding->range[0] < encoding->range[1];
    if (is_given && encoding->type == VOXEL_FLOAT32)
        observer_note(job->observer, NOTE_NOTICE,
                      "output.range has no effect, since output.type is \"float32\"");
    if (is_given && (settled.range[0] != encoding->range[0] || settled.range[1] != encoding->range[1]))
        observer_note(job->observer, NOTE_NOTICE,
                      "output.range has no effect, since int16 holds whole Hounsfield units");
    *encoding = settled;
}

static bool settle_automatic_range(struct job *job, bool is_final, struct error *error)
{
    struct encoding *encoding = &job->config.output.encoding;
    struct slab_counters counters;
    const int worker_count = job->resources.devices.count;
    const bool has_air = !mask_holds_all(&job->parameters.mask, &job->parameters.grid);
    if (job->supplies.revised_range)
        memcpy(encoding->range, job->supplies.revised_range, sizeof encoding->range);
    else if (count_coarse_volume(job, &counters, error))
        find_range(encoding, &counters, has_air, ESTIMATE_MARGIN, encoding->range);
    else
        return false;
    if (is_final) {
        if (!count_volume(job, &job->config, &job->scan, &job->calibration, &counters, error))
            return false;
        revise(encoding, &counters, has_air, &(struct observer){0}, encoding->range);
    }
    /* These passes may have dropped a device that is short of memory. */
    return job->resources.devices.count == worker_count || job_plan(job, error);
}

static bool resolve(struct job *job, bool is_final, struct error *error)
{
    const struct encoding *encoding = &job->config.output.encoding;
    const struct observer *observer = job->observer;
    if (!encoding_is_scaled(encoding))
        settle_unscaled_range(job);
    if (is_automatic(encoding)) {
        if (!settle_automatic_range(job, is_final, error))
            return false;
        observer_note(observer, NOTE_NOTICE, "found output.range = [%g, %g], in %s", encoding->range[0],
                      encoding->range[1], encoding_unit(encoding));
    }
    job->parameters.encoding = job->problem.encoding = *encoding;
    if (job->config.output.path && volume_hides_scale(job->config.output.path, encoding))
        observer_note(
            observer, NOTE_NOTICE,
            "viewers show this format's stored numbers; the attenuation in 1/mm is %.7g + %.7g x number",
            encoding_intercept(encoding), encoding_slope(encoding));
    return true;
}

bool job_resolve_range(struct job *job, struct error *error)
{
    return resolve(job, false, error);
}

bool job_resolve_final_range(struct job *job, struct error *error)
{
    return resolve(job, true, error);
}

bool job_revise_range(const struct job *job, const struct config *given, const struct slab_counters *counters,
                      double range[2])
{
    const bool has_air = !mask_holds_all(&job->parameters.mask, &job->parameters.grid);
    return is_automatic(&given->output.encoding) &&
           revise(&job->config.output.encoding, counters, has_air, job->observer, range);
}
