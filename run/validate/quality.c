#include "run/validate/quality.h"

#include <stdlib.h>

/* The relative error allowed in a mean, in addition to what noise, the cone angle and quantisation
 * explain. */
static const double VALUE_TOLERANCE = 0.01;

/* Aliasing of sharp edges leaves streaks of up to this fraction of the highest contrast. */
static const double STREAKS = 0.06;

/* In a volume that is mostly air, that allowance would excuse any error. So for the RMS error, the streaks
 * are limited to this fraction of the truth's RMS. */
static const double MAX_STREAKS = 0.5;

/* The errors of the axis and of the size that a validation should detect. It warns if it cannot. */
static const double AXIS_ERROR_PX = 0.5, SIZE_ERROR = 0.03;

static const double MARKER_TOLERANCE_PX = 0.2;

enum { MIN_VOXELS = 12, SIGMAS = 4 };

const char *figure_name(enum figure_kind kind)
{
    static const char *const NAMES[FIGURE_KINDS] = {
        "rms_error_percent", "flat_error_percent",  "insert_error_percent", "uniformity_percent",
        "noise_percent",     "mtf_50_per_mm",       "mtf_10_per_mm",        "edge_shift_px",
        "marker_error_px",   "cone_falloff_percent"};
    return NAMES[kind];
}

struct evaluator {
    const struct measurement *measurement;
    const struct prediction *prediction;
    const struct sums *sums;
    struct quality *quality;
    double streaks_per_mm;
    double scatter_per_mm; /* the largest RMS error per voxel that noise, streaks and rounding explain */
};

/* Records a figure, with the config's limit if it gives one. Returns the limit that applies. */
static double add_figure(const struct evaluator *evaluator, enum figure_kind kind, int shape, double value,
                         double limit)
{
    struct quality *quality = evaluator->quality;
    const double given = evaluator->measurement->job->config.validation.limits[kind];
    limit = given > 0 ? given : limit;
    const bool has_passed = figure_has_lower_limit(kind) ? value >= limit : fabs(value) <= limit;
    quality->figures[quality->count++] = (struct figure_result){kind, shape, value, limit, has_passed};
    quality->missed_count += !has_passed;
    quality->left_out[kind] = NULL;
    return limit;
}

static struct moments sum_zones(const struct shape_sums *shape)
{
    struct moments sum = {0};
    for (const struct moments *zone = shape->zones; zone < shape->zones + ZONES; zone++)
        sum = (struct moments){sum.count + zone->count, sum.clipped_count + zone->clipped_count,
                               sum.truth + zone->truth, sum.truth_squares + zone->truth_squares,
                               sum.error + zone->error, sum.error_squares + zone->error_squares,
                               sum.cone + zone->cone,   sum.cone_squares + zone->cone_squares};
    return sum;
}

/* The allowance for the error of a mean: noise, streaks, quantisation, cone-beam artefacts, the logarithm's
 * bias and clipping. Streaks repeat from slice to slice, so more slices do not average them out. */
static double mean_allowance(const struct evaluator *evaluator, const struct moments *moments, double slices)
{
    const struct prediction *prediction = evaluator->prediction;
    const double cells = fmax(moments->count / prediction->voxels_per_sample, 1),
                 noise = prediction->noise_per_mm;
    const double streaks = 0.35 * STREAKS * evaluator->measurement->max_contrast_per_mm;
    return SIGMAS * noise / sqrt(cells) + streaks / sqrt(fmax(cells / slices, 1)) / prediction->blur +
           prediction->step_per_mm / 2 +
           (moments->cone + prediction->log_bias * moments->truth +
            moments->clipped_count * evaluator->scatter_per_mm) /
               moments->count;
}

static void evaluate_rms_errors(const struct evaluator *evaluator)
{
    const struct moments *all = &evaluator->sums->all, *flat = &evaluator->sums->flat;
    const double scatter = evaluator->scatter_per_mm,
                 max_contrast = evaluator->measurement->max_contrast_per_mm;
    const double streak_squares = all->count * pow(evaluator->streaks_per_mm, 2);
    const double noise_squares = all->count * scatter * scatter - streak_squares;
    /* A blurred step is off by about a fifth of its height within the margin. */
    const double allowed = 0.035 * evaluator->sums->near_squares + all->cone_squares + noise_squares +
                           fmin(streak_squares, MAX_STREAKS * MAX_STREAKS * all->truth_squares);
    evaluator->quality->rms_error_per_mm = sqrt(all->error_squares / all->count);
    add_figure(evaluator, FIGURE_RMS_ERROR, -1, 100 * sqrt(all->error_squares / all->truth_squares),
               100 * sqrt(allowed / all->truth_squares));
    if (flat->count >= MIN_VOXELS)
        add_figure(evaluator, FIGURE_FLAT_ERROR, -1,
                   100 * sqrt(flat->error_squares / flat->count) / max_contrast,
                   100 * sqrt(scatter * scatter + flat->cone_squares / flat->count) / max_contrast);
}

static void evaluate_uniformity(const struct evaluator *evaluator, int main_shape, double level)
{
    const struct shape_sums *shape = &evaluator->sums->shapes[main_shape];
    double lowest = INFINITY, highest = -INFINITY, allowance = 0;
    for (const struct moments *zone = shape->zones; zone < shape->zones + ZONES; zone++) {
        if (zone->count < MIN_VOXELS)
            return;
        lowest = fmin(lowest, zone->error / zone->count);
        highest = fmax(highest, zone->error / zone->count);
        allowance = fmax(allowance, mean_allowance(evaluator, zone, shape->zone_slices));
    }
    add_figure(evaluator, FIGURE_UNIFORMITY, main_shape, 100 * (highest - lowest) / level,
               100 * (VALUE_TOLERANCE + 1.5 * allowance / level));
}

static void evaluate_values(const struct evaluator *evaluator)
{
    const int count = evaluator->measurement->phantom->count;
    int main_shape = -1;
    struct moments main_moments = {0};
    double best = 0;
    /* The main material is the shape with the most voxels, discounted by its allowance for cone-beam
     * artefacts. */
    for (int i = 0; i < count; i++) {
        const struct moments own = sum_zones(&evaluator->sums->shapes[i]);
        if (own.count < MIN_VOXELS ||
            own.truth < 1e-3 * own.count * evaluator->measurement->max_contrast_per_mm)
            continue;
        const double merit = own.count / (1 + 10 * own.cone / own.truth);
        if (merit > best) {
            best = merit;
            main_moments = own;
            main_shape = i;
        }
    }
    const double level = main_shape < 0 ? evaluator->measurement->max_contrast_per_mm
                                        : main_moments.truth / main_moments.count;
    for (int i = 0; i < count; i++) {
        const struct moments own = sum_zones(&evaluator->sums->shapes[i]);
        if (own.count < MIN_VOXELS)
            continue;
        const double scale = fmax(own.truth / own.count, level);
        add_figure(evaluator, FIGURE_INSERT_ERROR, i, 100 * own.error / own.count / scale,
                   100 * (VALUE_TOLERANCE +
                          mean_allowance(evaluator, &own, evaluator->sums->shapes[i].zone_slices) / scale));
    }
    if (main_shape < 0)
        return;
    evaluate_uniformity(evaluator, main_shape, level);
    const double variance =
        main_moments.error_squares / main_moments.count - pow(main_moments.error / main_moments.count, 2);
    add_figure(evaluator, FIGURE_NOISE, main_shape, 100 * sqrt(fmax(variance, 0)) / level,
               100 * hypot(evaluator->scatter_per_mm, sqrt(main_moments.cone_squares / main_moments.count)) /
                   level);
}

/* Notes whether this MTF limit would detect an axis error d. That error smears each point into a circle,
 * which multiplies the MTF by about cos(2 pi f d). */
static void note_mtf_limit(const struct evaluator *evaluator, double limit_per_mm)
{
    const double frequency = fmin(limit_per_mm * evaluator->prediction->pixel_mm, 0.5);
    evaluator->quality->tests_axis |=
        prediction_mtf(evaluator->prediction, frequency) * cos(2 * M_PI * frequency * AXIS_ERROR_PX) < 0.5;
}

/* The voxels per slice and per pixel of distance from the wall. Further slices of a vertical wall repeat the
 * same distances, so they do not count. */
static double edge_density(const struct evaluator *evaluator, const struct edge_sums *edge)
{
    return edge->count / edge->slices * evaluator->prediction->pixel_mm /
           (2 * evaluator->measurement->edge_half_width_mm);
}

static bool is_well_sampled(const struct evaluator *evaluator, const struct edge_sums *edge)
{
    return edge->count >= 8 * EDGE_KNOTS && edge_density(evaluator, edge) >= 10 && edge_coverage(edge) >= 0.4;
}

static void evaluate_edge(const struct evaluator *evaluator)
{
    const struct edge_sums *edge = is_well_sampled(evaluator, &evaluator->sums->edge)
                                       ? &evaluator->sums->edge
                                       : &evaluator->sums->centred_edge;
    const struct prediction *prediction = evaluator->prediction;
    struct quality *quality = evaluator->quality;
    if (!is_well_sampled(evaluator, edge))
        return;
    const double reach_mm = evaluator->measurement->edge_half_width_mm,
                 reach_px = reach_mm / prediction->pixel_mm;
    /* The standard deviation of the edge spread function's mean over one pixel. */
    const double uncertainty = prediction->noise_per_mm *
                               sqrt(2 * reach_px * prediction->voxels_per_sample / edge->contrast_squares);
    /* From 0 to 1, which means that the wall has the same sub-pixel phase in every projection. That phase
     * sharpens or softens the edge, and shifts it. */
    const double phase_coherence = hypot(edge->phases[0], edge->phases[1]) / edge->count;
    const double sampling = 0.5 / edge_density(evaluator, edge) + 0.27 * phase_coherence / prediction->blur;
    const bool is_clipped = edge->clipped_count > 0.02 * edge->count;
    quality->has_edge = edge_fit(edge, quality->profile);
    for (enum figure_kind kind = FIGURE_MTF_50; kind <= FIGURE_MTF_10; kind++) {
        const double level = kind == FIGURE_MTF_50 ? 0.5 : 0.1,
                     expected = prediction_frequency_at(prediction, level);
        const double allowance =
            SIGMAS * uncertainty * 2 * M_PI * expected * sqrt(reach_px) / (kind == FIGURE_MTF_50 ? 1.4 : 0.7);
        quality->left_out[kind] =
            is_clipped ? "output.range clips the edges" : "the scan is too noisy for it";
        if (is_clipped || allowance >= 0.4)
            continue;
        const double limit = add_figure(
            evaluator, kind, -1,
            quality->has_edge ? edge_frequency_at(quality->profile, level) / reach_mm : NAN,
            ((kind == FIGURE_MTF_50 ? 0.91 : 0.8) - sampling - allowance) * expected / prediction->pixel_mm);
        if (kind == FIGURE_MTF_50)
            note_mtf_limit(evaluator, limit / (1 + 0.18 * phase_coherence));
    }
    quality->left_out[FIGURE_EDGE_SHIFT] = "output.range clips the edges";
    if (is_clipped)
        return;
    const double limit_px = add_figure(
        evaluator, FIGURE_EDGE_SHIFT, -1, quality->has_edge ? edge_shift(quality->profile) * reach_px : NAN,
        0.15 + 0.07 * prediction->blur + 0.1 * phase_coherence + SIGMAS * uncertainty * sqrt(reach_px));
    quality->tests_size |=
        SIZE_ERROR * edge->radii_mm / edge->contrast_squares > limit_px * prediction->pixel_mm;
}

/* Whether an ellipsoid's total attenuation is grossly wrong, as when a mirrored volume has swapped it with
 * another. */
static bool has_wrong_mass(const struct evaluator *evaluator, int index)
{
    const struct prediction *prediction = evaluator->prediction;
    const struct marker_sums *any = &evaluator->sums->shapes[index].any;
    const struct shape *shape = &evaluator->measurement->phantom->shapes[index];
    /* Coarse voxels may hit or miss a small shape. */
    for (int axis = 0; axis < 3; axis++)
        if (evaluator->measurement->job->parameters.grid.voxel_mm[axis] >
            fmax(shape->radii_mm[axis], 1.1 * (axis == 2 ? prediction->row_mm : prediction->pixel_mm)))
            return false;
    const double allowance =
        SIGMAS * prediction->noise_per_mm * sqrt(any->count * prediction->voxels_per_sample) +
        evaluator->scatter_per_mm * sqrt(any->count) + 0.06 * any->near_contrast + any->cone +
        0.3 * any->spill + prediction->step_per_mm * any->count / 2;
    return shape->kind == SHAPE_ELLIPSOID && evaluator->sums->all.clipped_count == 0 && any->mass != 0 &&
           fabs(any->error) > 0.15 * fabs(any->mass) + allowance;
}

/* A marker is a shape that is clear of other edges, and well above the noise. */
struct marker {
    const struct marker_sums *sums;
    bool is_whole;        /* otherwise only its central slices count, and z is not measured */
    double resolution_mm; /* a pixel or a voxel, whichever is larger */
    double lever_mm;      /* the typical distance of its voxels from its centre */
    double uncertainty;   /* the total error of a correct FDK, as a fraction of its mass */
};

static bool find_marker(const struct evaluator *evaluator, int index, struct marker *found)
{
    const struct measurement *measurement = evaluator->measurement;
    const struct prediction *prediction = evaluator->prediction;
    const struct solid *solid = &measurement->solids[index];
    const struct shape *shape = solid->shape;
    const struct shape_sums *sums = &evaluator->sums->shapes[index];
    const double *voxel_mm = measurement->job->parameters.grid.voxel_mm, pixel_mm = prediction->pixel_mm;
    const double across_mm = fmax(pixel_mm, fmax(voxel_mm[0], voxel_mm[1])),
                 along_mm = fmax(prediction->row_mm, voxel_mm[2]);
    const double half_mm = shape->radii_mm[2] + prediction->margin.along_mm;
    const bool is_whole = shape->kind == SHAPE_ELLIPSOID && sums->obstructed_slices == 0 &&
                          shape->radii_mm[2] > 1.5 * along_mm &&
                          shape->center_mm[2] - half_mm > measurement->z_range_mm[0] &&
                          shape->center_mm[2] + half_mm < measurement->z_range_mm[1];
    const struct marker_sums *marker = is_whole ? &sums->whole : &sums->central;
    const double mass = fabs(marker->mass), max_contrast = measurement->max_contrast_per_mm;
    if (mass == 0 || solid->least_radius_mm < 1.5 * across_mm)
        return false;
    const double lever_mm = (fmax(shape->radii_mm[0], shape->radii_mm[1]) + prediction->margin.across_mm) / 2;
    const double uncertainty =
        (SIGMAS * prediction->noise_per_mm * sqrt(marker->count * prediction->voxels_per_sample) +
         0.3 * STREAKS * max_contrast * sqrt(marker->count * marker->slices) + 0.3 * marker->cone +
         0.5 * prediction->step_per_mm * marker->count) /
        mass;
    *found =
        (struct marker){marker, is_whole, fmax(across_mm, is_whole ? along_mm : 0), lever_mm, uncertainty};
    return uncertainty <= 0.3;
}

static bool is_present(const struct marker_sums *sums)
{
    return (sums->mass + sums->error) / sums->mass > 0.4;
}

/* A marker's centroid is shifted by the error's first moment about its centre, divided by its mass. */
static void evaluate_marker(const struct evaluator *evaluator, int index)
{
    struct marker marker;
    if (!find_marker(evaluator, index, &marker))
        return;
    const struct marker_sums *sums = marker.sums;
    const double *center_mm = evaluator->measurement->phantom->shapes[index].center_mm;
    const double mass = fabs(sums->mass), pixel_mm = evaluator->prediction->pixel_mm;
    const double off_mm =
        hypot(hypot(sums->moments_mm[0], sums->moments_mm[1]), marker.is_whole ? sums->moments_mm[2] : 0) /
        mass;
    const double limit_px =
        add_figure(evaluator, FIGURE_MARKER_ERROR, index, is_present(sums) ? off_mm / pixel_mm : NAN,
                   (MARKER_TOLERANCE_PX * marker.resolution_mm +
                    (marker.uncertainty + 0.3 * sums->spill / mass) * marker.lever_mm) /
                       pixel_mm);
    evaluator->quality->tests_size |= SIZE_ERROR * hypot(center_mm[0], center_mm[1]) > limit_px * pixel_mm;
}

/* Estimates the MTF without a wall. Blurring adds the point spread function's variance to a shape's own. The
 * growth beyond what the filter explains is treated as an additional Gaussian blur. */
static void evaluate_spread(const struct evaluator *evaluator, int index)
{
    const struct prediction *prediction = evaluator->prediction;
    const double *voxel_mm = evaluator->measurement->job->parameters.grid.voxel_mm,
                 pixel_mm = prediction->pixel_mm;
    const struct shape *shape = &evaluator->measurement->phantom->shapes[index];
    struct marker marker;
    if (!find_marker(evaluator, index, &marker) || evaluator->sums->all.clipped_count > 0 ||
        fmax(voxel_mm[0], voxel_mm[1]) > 1.1 * pixel_mm || prediction_is_centred(prediction, shape) ||
        !(marker.is_whole || shape->kind == SHAPE_CYLINDER))
        return;
    const struct marker_sums *sums = marker.sums;
    const double allowed_px2 =
        0.1 * prediction->blur + 0.7 * marker.uncertainty * pow(marker.lever_mm / pixel_mm, 2);
    if (allowed_px2 > 0.5 * prediction->blur)
        return;
    const double growth_mm2 = (sums->error_spread_mm2 - sums->error * sums->mass_spread_mm2 / sums->mass) /
                              (2 * (sums->mass + sums->error));
    /* The truth is itself blurred by the mean over a voxel, which has the variance width^2 / 12. */
    const double excess_px2 = (growth_mm2 + voxel_mm[0] * voxel_mm[1] / 12) / (pixel_mm * pixel_mm) -
                              prediction_variance_px2(prediction);
    const double limit =
        add_figure(evaluator, FIGURE_MTF_50, index,
                   is_present(sums) ? prediction_blurred_mtf_50(prediction, excess_px2) / pixel_mm : NAN,
                   prediction_blurred_mtf_50(prediction, allowed_px2) / pixel_mm);
    evaluator->quality->tests_axis |=
        limit > prediction_blurred_mtf_50(prediction, AXIS_ERROR_PX * AXIS_ERROR_PX) / pixel_mm;
}

static void evaluate_falloff(const struct evaluator *evaluator)
{
    const struct orbit *orbit = &evaluator->measurement->job->problem.orbit;
    const double *z_range_mm = evaluator->measurement->z_range_mm;
    const double slices = fmax((z_range_mm[1] - z_range_mm[0]) /
                                   evaluator->measurement->job->parameters.grid.voxel_mm[2] / HEIGHT_BINS,
                               1);
    struct quality *quality = evaluator->quality;
    double worst = 0, limit = 0;
    for (int i = 0; i < HEIGHT_BINS; i++) {
        const struct moments *bin = &evaluator->sums->heights[i];
        if (bin->count < 10 * MIN_VOXELS)
            continue;
        const double percent = 100 * bin->error / bin->truth,
                     height_mm = evaluator->sums->height_sums_mm[i] / bin->count;
        quality->cone_deg[quality->height_count] =
            to_degrees(atan((height_mm - orbit->height_mm) / orbit->radius_mm));
        quality->falloff_percent[quality->height_count++] = percent;
        worst = fabs(percent) > fabs(worst) ? percent : worst;
        limit = fmax(limit, 100 * (VALUE_TOLERANCE +
                                   1.4 * mean_allowance(evaluator, bin, slices) * bin->count / bin->truth));
    }
    if (quality->height_count > 1 && quality->cone_deg[quality->height_count - 1] - quality->cone_deg[0] > 1)
        add_figure(evaluator, FIGURE_CONE_FALLOFF, -1, worst, limit);
}

static void warn_of_untested(const struct quality *quality, const struct observer *observer)
{
    if (!quality->tests_axis)
        observer_note(observer, NOTE_WARNING,
                      "the centre of rotation is not fully tested: with this phantom, volume and noise, it "
                      "could be half a pixel "
                      "off or more and still pass");
    if (!quality->tests_size)
        observer_note(observer, NOTE_WARNING,
                      "the size is not fully tested: with this phantom, volume and noise, it could be 3%% "
                      "off or more and still pass");
    if (quality->left_out[FIGURE_INSERT_ERROR])
        observer_note(observer, NOTE_WARNING,
                      "the values are not fully tested: no shape has enough voxels clear of all edges, so "
                      "they could be 3%% off or more and still pass");
}

bool quality_evaluate(const struct measurement *measurement, struct quality *quality, struct error *error)
{
    static const char NO_INSIDE[] = "no shape has enough voxels clear of all edges";
    static const char NO_WALL[] =
        "too few voxels lie across a wide, vertical wall; a larger volume or finer voxels may help";
    const int count = measurement->phantom->count;
    *quality = (struct quality){
        .figures = calloc(FIGURE_KINDS + 3 * (size_t)count, sizeof *quality->figures),
        .left_out = {
            [FIGURE_FLAT_ERROR] = "every voxel is near an edge",
            [FIGURE_INSERT_ERROR] = NO_INSIDE,
            [FIGURE_UNIFORMITY] =
                "the volume does not contain the middle and all four sides of the main material",
            [FIGURE_NOISE] = NO_INSIDE,
            [FIGURE_MTF_50] = NO_WALL,
            [FIGURE_MTF_10] = NO_WALL,
            [FIGURE_EDGE_SHIFT] = NO_WALL,
            [FIGURE_MARKER_ERROR] = "no shape in the volume is clear of other edges and well above the noise",
            [FIGURE_CONE_FALLOFF] = "the material in the volume spans less than one degree of cone angle"}};
    if (!quality->figures)
        return OUT_OF_MEMORY(error, "the validation");
    if (!(measurement->sums->all.truth_squares > 0))
        return FAIL(error,
                    "there is nothing to measure: no voxel in the field of view lies in the phantom; check "
                    "simulation.phantom and the volume's size and centre");
    const struct prediction *prediction = &measurement->prediction;
    const double streaks =
        STREAKS * measurement->max_contrast_per_mm * (prediction->lacks_redundancy ? 1.4 : 1);
    const struct evaluator evaluator = {
        measurement,
        prediction,
        measurement->sums,
        quality,
        streaks,
        hypot(hypot(1.4 * prediction->noise_per_mm, streaks), prediction->step_per_mm / 2)};
    evaluate_rms_errors(&evaluator);
    evaluate_values(&evaluator);
    evaluate_edge(&evaluator);
    if (!quality->tests_axis)
        for (int i = 0; i < count; i++)
            evaluate_spread(&evaluator, i);
    for (int i = 0; i < count; i++)
        if (has_wrong_mass(&evaluator, i))
            add_figure(&evaluator, FIGURE_MARKER_ERROR, i, NAN, MARKER_TOLERANCE_PX);
        else
            evaluate_marker(&evaluator, i);
    evaluate_falloff(&evaluator);
    warn_of_untested(quality, measurement->job->observer);
    /* A limit that the user has set counts as missed if its figure could not be measured. */
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++) {
        const char *reason = quality->left_out[kind];
        if (reason && measurement->job->config.validation.limits[kind] > 0)
            add_figure(&evaluator, kind, -1, NAN, 0);
        quality->left_out[kind] = reason;
    }
    return true;
}

void quality_free(struct quality *quality)
{
    free(quality->figures);
    quality->figures = NULL;
}
