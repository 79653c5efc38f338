#include "run/validate/grade.h"

#include <stdlib.h>

/* A mean may be off by this share, beside what noise, the cone and the output's type explain. */
static const double VALUE_TOLERANCE = 0.01;

/* Sampling sharp edges leaves streaks of up to this share of the strongest contrast. */
static const double STREAKS = 0.06;

/* In a volume that is mostly air, that would excuse anything. So they count for at most this share of the
 * truth's RMS. */
static const double MOST_STREAKS = 0.5;

/* The faults that a validation should find. It warns if it cannot. */
static const double AXIS_FAULT_PX = 0.5, SIZE_FAULT = 0.03;

static const double MARKER_TOLERANCE_PX = 0.2;

enum { LEAST_VOXELS = 12, SIGMAS = 4 };

const char *figure_name(enum figure_kind kind)
{
    static const char *const NAMES[FIGURE_KINDS] = {
        "rms_error_percent", "flat_error_percent",  "insert_error_percent", "uniformity_percent",
        "noise_percent",     "mtf_50_per_mm",       "mtf_10_per_mm",        "edge_shift_px",
        "marker_error_px",   "cone_falloff_percent"};
    return NAMES[kind];
}

struct grader {
    const struct inspection *inspection;
    const struct expectation *expectation;
    const struct sums *sums;
    struct verdict *verdict;
    double streaks_per_mm;
    double scatter_per_mm; /* the most that noise, streaks and rounding should leave in a voxel */
};

/* Returns the limit that applies. */
static double add_grade(const struct grader *grader, enum figure_kind kind, int shape, double value,
                        double limit)
{
    struct verdict *verdict = grader->verdict;
    const double given = grader->inspection->job->config.validation.limits[kind];
    limit = given > 0 ? given : limit;
    const bool has_passed = figure_has_lower_limit(kind) ? value >= limit : fabs(value) <= limit;
    verdict->grades[verdict->count++] = (struct grade){kind, shape, value, limit, has_passed};
    verdict->missed_count += !has_passed;
    verdict->left_out[kind] = NULL;
    return limit;
}

static struct moments zones_together(const struct shape_sums *shape)
{
    struct moments sum = {0};
    for (const struct moments *zone = shape->zones; zone < shape->zones + ZONES; zone++)
        sum = (struct moments){sum.count + zone->count, sum.clipped_count + zone->clipped_count,
                               sum.truth + zone->truth, sum.truth_squares + zone->truth_squares,
                               sum.error + zone->error, sum.error_squares + zone->error_squares,
                               sum.cone + zone->cone,   sum.cone_squares + zone->cone_squares};
    return sum;
}

/* How far chance and the method may move a mean. Streaks repeat from slice to slice, so more slices do not
 * average them away. */
static double mean_slack(const struct grader *grader, const struct moments *moments, double slices)
{
    const struct expectation *expectation = grader->expectation;
    const double cells = fmax(moments->count / expectation->voxels_in_cell, 1),
                 noise = expectation->noise_per_mm;
    const double streaks = 0.35 * STREAKS * grader->inspection->strongest_per_mm;
    return SIGMAS * noise / sqrt(cells) + streaks / sqrt(fmax(cells / slices, 1)) / expectation->blur +
           expectation->step_per_mm / 2 +
           (moments->cone + expectation->log_bias * moments->truth +
            moments->clipped_count * grader->scatter_per_mm) /
               moments->count;
}

static void grade_errors(const struct grader *grader)
{
    const struct moments *all = &grader->sums->all, *flat = &grader->sums->flat;
    const double scatter = grader->scatter_per_mm, strongest = grader->inspection->strongest_per_mm;
    const double streak_squares = all->count * pow(grader->streaks_per_mm, 2);
    const double chance_squares = all->count * scatter * scatter - streak_squares;
    /* A blurred step is off by about a fifth of its height within the margin. */
    const double allowed = 0.035 * grader->sums->near_squares + all->cone_squares + chance_squares +
                           fmin(streak_squares, MOST_STREAKS * MOST_STREAKS * all->truth_squares);
    grader->verdict->rms_error_per_mm = sqrt(all->error_squares / all->count);
    add_grade(grader, FIGURE_RMS_ERROR, -1, 100 * sqrt(all->error_squares / all->truth_squares),
              100 * sqrt(allowed / all->truth_squares));
    if (flat->count >= LEAST_VOXELS)
        add_grade(grader, FIGURE_FLAT_ERROR, -1, 100 * sqrt(flat->error_squares / flat->count) / strongest,
                  100 * sqrt(scatter * scatter + flat->cone_squares / flat->count) / strongest);
}

static void grade_uniformity(const struct grader *grader, int bulk, double level)
{
    const struct shape_sums *shape = &grader->sums->shapes[bulk];
    double lowest = INFINITY, highest = -INFINITY, slack = 0;
    for (const struct moments *zone = shape->zones; zone < shape->zones + ZONES; zone++) {
        if (zone->count < LEAST_VOXELS)
            return;
        lowest = fmin(lowest, zone->error / zone->count);
        highest = fmax(highest, zone->error / zone->count);
        slack = fmax(slack, mean_slack(grader, zone, shape->zone_slices));
    }
    add_grade(grader, FIGURE_UNIFORMITY, bulk, 100 * (highest - lowest) / level,
              100 * (VALUE_TOLERANCE + 1.5 * slack / level));
}

static void grade_values(const struct grader *grader)
{
    const int count = grader->inspection->phantom->count;
    int bulk = -1;
    struct moments most = {0};
    double best = 0;
    /* The main material has the most voxels that the cone leaves alone. */
    for (int i = 0; i < count; i++) {
        const struct moments own = zones_together(&grader->sums->shapes[i]);
        if (own.count < LEAST_VOXELS || own.truth < 1e-3 * own.count * grader->inspection->strongest_per_mm)
            continue;
        const double merit = own.count / (1 + 10 * own.cone / own.truth);
        if (merit > best) {
            best = merit;
            most = own;
            bulk = i;
        }
    }
    const double level = bulk < 0 ? grader->inspection->strongest_per_mm : most.truth / most.count;
    for (int i = 0; i < count; i++) {
        const struct moments own = zones_together(&grader->sums->shapes[i]);
        if (own.count < LEAST_VOXELS)
            continue;
        const double scale = fmax(own.truth / own.count, level);
        add_grade(
            grader, FIGURE_INSERT_ERROR, i, 100 * own.error / own.count / scale,
            100 * (VALUE_TOLERANCE + mean_slack(grader, &own, grader->sums->shapes[i].zone_slices) / scale));
    }
    if (bulk < 0)
        return;
    grade_uniformity(grader, bulk, level);
    const double variance = most.error_squares / most.count - pow(most.error / most.count, 2);
    add_grade(grader, FIGURE_NOISE, bulk, 100 * sqrt(fmax(variance, 0)) / level,
              100 * hypot(grader->scatter_per_mm, sqrt(most.cone_squares / most.count)) / level);
}

/* An axis that is off smears each point into a ring, which multiplies the MTF by a cosine. */
static void note_mtf_limit(const struct grader *grader, double limit_per_mm)
{
    const double frequency = fmin(limit_per_mm * grader->expectation->pixel_mm, 0.5);
    grader->verdict->tests_axis |=
        expectation_mtf(grader->expectation, frequency) * cos(2 * M_PI * frequency * AXIS_FAULT_PX) < 0.5;
}

/* The voxels of one slice in a pixel's depth of wall. Further slices of an upright wall only repeat them. */
static double edge_density(const struct grader *grader, const struct edge_sums *edge)
{
    return edge->count / edge->slices * grader->expectation->pixel_mm /
           (2 * grader->inspection->edge_reach_mm);
}

static bool is_well_sampled(const struct grader *grader, const struct edge_sums *edge)
{
    return edge->count >= 8 * EDGE_KNOTS && edge_density(grader, edge) >= 10 && edge_coverage(edge) >= 0.4;
}

static void grade_edge(const struct grader *grader)
{
    const struct edge_sums *edge =
        is_well_sampled(grader, &grader->sums->edge) ? &grader->sums->edge : &grader->sums->centred_edge;
    const struct expectation *expectation = grader->expectation;
    struct verdict *verdict = grader->verdict;
    if (!is_well_sampled(grader, edge))
        return;
    const double reach_mm = grader->inspection->edge_reach_mm, reach_px = reach_mm / expectation->pixel_mm;
    /* Of the profile's mean over one pixel. */
    const double doubt =
        expectation->noise_per_mm * sqrt(2 * reach_px * expectation->voxels_in_cell / edge->contrast_squares);
    /* 1 if the wall always falls on one spot of a pixel. That spot sharpens or softens it, and moves it. */
    const double lock = hypot(edge->phases[0], edge->phases[1]) / edge->count;
    const double sampling = 0.5 / edge_density(grader, edge) + 0.27 * lock / expectation->blur;
    const bool is_clipped = edge->clipped_count > 0.02 * edge->count;
    verdict->has_edge = edge_fit(edge, verdict->profile);
    for (enum figure_kind kind = FIGURE_MTF_50; kind <= FIGURE_MTF_10; kind++) {
        const double level = kind == FIGURE_MTF_50 ? 0.5 : 0.1,
                     expected = expectation_frequency_at(expectation, level);
        const double slack =
            SIGMAS * doubt * 2 * M_PI * expected * sqrt(reach_px) / (kind == FIGURE_MTF_50 ? 1.4 : 0.7);
        verdict->left_out[kind] =
            is_clipped ? "output.range clips the edges" : "the scan is too noisy for it";
        if (is_clipped || slack >= 0.4)
            continue;
        const double limit = add_grade(
            grader, kind, -1, verdict->has_edge ? edge_frequency_at(verdict->profile, level) / reach_mm : NAN,
            ((kind == FIGURE_MTF_50 ? 0.91 : 0.8) - sampling - slack) * expected / expectation->pixel_mm);
        if (kind == FIGURE_MTF_50)
            note_mtf_limit(grader, limit / (1 + 0.18 * lock));
    }
    verdict->left_out[FIGURE_EDGE_SHIFT] = "output.range clips the edges";
    if (is_clipped)
        return;
    const double limit_px = add_grade(
        grader, FIGURE_EDGE_SHIFT, -1, verdict->has_edge ? edge_shift(verdict->profile) * reach_px : NAN,
        0.15 + 0.07 * expectation->blur + 0.1 * lock + SIGMAS * doubt * sqrt(reach_px));
    verdict->tests_size |=
        SIZE_FAULT * edge->radii_mm / edge->contrast_squares > limit_px * expectation->pixel_mm;
}

/* Whether an ellipsoid holds far more or less than it should, as when it has changed places with another. */
static bool is_amiss(const struct grader *grader, int index)
{
    const struct expectation *expectation = grader->expectation;
    const struct marker_sums *any = &grader->sums->shapes[index].any;
    const struct shape *shape = &grader->inspection->phantom->shapes[index];
    /* Coarse voxels may hit or miss a small shape. */
    for (int axis = 0; axis < 3; axis++)
        if (grader->inspection->job->parameters.grid.voxel_mm[axis] >
            fmax(shape->radii_mm[axis], 1.1 * (axis == 2 ? expectation->row_mm : expectation->pixel_mm)))
            return false;
    const double slack = SIGMAS * expectation->noise_per_mm * sqrt(any->count * expectation->voxels_in_cell) +
                         grader->scatter_per_mm * sqrt(any->count) + 0.06 * any->near_contrast + any->cone +
                         0.3 * any->spill + expectation->step_per_mm * any->count / 2;
    return shape->kind == SHAPE_ELLIPSOID && grader->sums->all.clipped_count == 0 && any->mass != 0 &&
           fabs(any->error) > 0.15 * fabs(any->mass) + slack;
}

/* A shape that stands clear of other edges and of the noise. */
struct marker {
    const struct marker_sums *sums;
    bool is_whole;   /* else only its middle slices count, and nothing along z */
    double grain_mm; /* a pixel or a voxel, whichever is larger */
    double lever_mm; /* how far from its middle an error typically lies */
    double doubt;    /* the share of its mass that errors of a sound FDK may add up to */
};

static bool find_marker(const struct grader *grader, int index, struct marker *found)
{
    const struct inspection *inspection = grader->inspection;
    const struct expectation *expectation = grader->expectation;
    const struct solid *solid = &inspection->solids[index];
    const struct shape *shape = solid->shape;
    const struct shape_sums *sums = &grader->sums->shapes[index];
    const double *voxel_mm = inspection->job->parameters.grid.voxel_mm, pixel_mm = expectation->pixel_mm;
    const double across_mm = fmax(pixel_mm, fmax(voxel_mm[0], voxel_mm[1])),
                 along_mm = fmax(expectation->row_mm, voxel_mm[2]);
    const double half_mm = shape->radii_mm[2] + expectation->margin.along_mm;
    const bool is_whole = shape->kind == SHAPE_ELLIPSOID && sums->spoiled_slices == 0 &&
                          shape->radii_mm[2] > 1.5 * along_mm &&
                          shape->center_mm[2] - half_mm > inspection->seen_mm[0] &&
                          shape->center_mm[2] + half_mm < inspection->seen_mm[1];
    const struct marker_sums *marker = is_whole ? &sums->whole : &sums->waist;
    const double mass = fabs(marker->mass), strongest = inspection->strongest_per_mm;
    if (mass == 0 || solid->least_radius_mm < 1.5 * across_mm)
        return false;
    const double lever_mm =
        (fmax(shape->radii_mm[0], shape->radii_mm[1]) + expectation->margin.across_mm) / 2;
    const double doubt =
        (SIGMAS * expectation->noise_per_mm * sqrt(marker->count * expectation->voxels_in_cell) +
         0.3 * STREAKS * strongest * sqrt(marker->count * marker->slices) + 0.3 * marker->cone +
         0.5 * expectation->step_per_mm * marker->count) /
        mass;
    *found = (struct marker){marker, is_whole, fmax(across_mm, is_whole ? along_mm : 0), lever_mm, doubt};
    return doubt <= 0.3;
}

static bool is_there(const struct marker_sums *sums)
{
    return (sums->mass + sums->error) / sums->mass > 0.4;
}

/* The error's first moment about a shape's middle, over the shape's mass, is its centroid's shift. */
static void grade_marker(const struct grader *grader, int index)
{
    struct marker marker;
    if (!find_marker(grader, index, &marker))
        return;
    const struct marker_sums *sums = marker.sums;
    const double *center_mm = grader->inspection->phantom->shapes[index].center_mm;
    const double mass = fabs(sums->mass), pixel_mm = grader->expectation->pixel_mm;
    const double off_mm =
        hypot(hypot(sums->moments_mm[0], sums->moments_mm[1]), marker.is_whole ? sums->moments_mm[2] : 0) /
        mass;
    const double limit_px =
        add_grade(grader, FIGURE_MARKER_ERROR, index, is_there(sums) ? off_mm / pixel_mm : NAN,
                  (MARKER_TOLERANCE_PX * marker.grain_mm +
                   (marker.doubt + 0.3 * sums->spill / mass) * marker.lever_mm) /
                      pixel_mm);
    grader->verdict->tests_size |= SIZE_FAULT * hypot(center_mm[0], center_mm[1]) > limit_px * pixel_mm;
}

/* A blur adds its variance to that of a shape. What the filter does not explain of it gives an MTF without a
 * wall. */
static void grade_spread(const struct grader *grader, int index)
{
    const struct expectation *expectation = grader->expectation;
    const double *voxel_mm = grader->inspection->job->parameters.grid.voxel_mm,
                 pixel_mm = expectation->pixel_mm;
    const struct shape *shape = &grader->inspection->phantom->shapes[index];
    struct marker marker;
    if (!find_marker(grader, index, &marker) || grader->sums->all.clipped_count > 0 ||
        fmax(voxel_mm[0], voxel_mm[1]) > 1.1 * pixel_mm || expectation_is_centred(expectation, shape) ||
        !(marker.is_whole || shape->kind == SHAPE_CYLINDER))
        return;
    const struct marker_sums *sums = marker.sums;
    const double allowed_px2 =
        0.1 * expectation->blur + 0.7 * marker.doubt * pow(marker.lever_mm / pixel_mm, 2);
    if (allowed_px2 > 0.5 * expectation->blur)
        return;
    const double growth_mm2 = (sums->error_spread_mm2 - sums->error * sums->mass_spread_mm2 / sums->mass) /
                              (2 * (sums->mass + sums->error));
    /* The truth is itself blurred, by the mean over a voxel. */
    const double excess_px2 = (growth_mm2 + voxel_mm[0] * voxel_mm[1] / 12) / (pixel_mm * pixel_mm) -
                              expectation_variance_px2(expectation);
    const double limit =
        add_grade(grader, FIGURE_MTF_50, index,
                  is_there(sums) ? expectation_blurred_mtf_50(expectation, excess_px2) / pixel_mm : NAN,
                  expectation_blurred_mtf_50(expectation, allowed_px2) / pixel_mm);
    grader->verdict->tests_axis |=
        limit > expectation_blurred_mtf_50(expectation, AXIS_FAULT_PX * AXIS_FAULT_PX) / pixel_mm;
}

static void grade_falloff(const struct grader *grader)
{
    const struct orbit *orbit = &grader->inspection->job->problem.orbit;
    const double *seen_mm = grader->inspection->seen_mm;
    const double slices = fmax(
        (seen_mm[1] - seen_mm[0]) / grader->inspection->job->parameters.grid.voxel_mm[2] / HEIGHT_BINS, 1);
    struct verdict *verdict = grader->verdict;
    double worst = 0, limit = 0;
    for (int i = 0; i < HEIGHT_BINS; i++) {
        const struct moments *bin = &grader->sums->heights[i];
        if (bin->count < 10 * LEAST_VOXELS)
            continue;
        const double percent = 100 * bin->error / bin->truth,
                     height_mm = grader->sums->height_sums_mm[i] / bin->count;
        verdict->cone_deg[verdict->height_count] =
            to_degrees(atan((height_mm - orbit->height_mm) / orbit->radius_mm));
        verdict->falloff_percent[verdict->height_count++] = percent;
        worst = fabs(percent) > fabs(worst) ? percent : worst;
        limit = fmax(
            limit, 100 * (VALUE_TOLERANCE + 1.4 * mean_slack(grader, bin, slices) * bin->count / bin->truth));
    }
    if (verdict->height_count > 1 && verdict->cone_deg[verdict->height_count - 1] - verdict->cone_deg[0] > 1)
        add_grade(grader, FIGURE_CONE_FALLOFF, -1, worst, limit);
}

static void warn_of_gaps(const struct verdict *verdict, const struct observer *observer)
{
    if (!verdict->tests_axis)
        observer_note(
            observer, NOTE_WARNING,
            "the axis is not fully tested: with this phantom, volume and noise, it could be half a pixel "
            "off or more and still pass");
    if (!verdict->tests_size)
        observer_note(observer, NOTE_WARNING,
                      "the size is not fully tested: with this phantom, volume and noise, it could be 3%% "
                      "off or more and still pass");
    if (verdict->left_out[FIGURE_INSERT_ERROR])
        observer_note(observer, NOTE_WARNING,
                      "the values are not fully tested: no shape has enough voxels clear of all edges, so "
                      "they could be 3%% off or more and still pass");
}

bool verdict_reach(const struct inspection *inspection, struct verdict *verdict, struct error *error)
{
    static const char NO_INSIDE[] = "no shape has enough voxels clear of all edges";
    static const char NO_WALL[] =
        "too few voxels lie across a wide, upright wall; a larger volume or finer voxels may help";
    const int count = inspection->phantom->count;
    *verdict = (struct verdict){
        .grades = calloc(FIGURE_KINDS + 3 * (size_t)count, sizeof *verdict->grades),
        .left_out = {[FIGURE_FLAT_ERROR] = "every voxel is near an edge",
                     [FIGURE_INSERT_ERROR] = NO_INSIDE,
                     [FIGURE_UNIFORMITY] = "the volume lacks the middle or a side of the main material",
                     [FIGURE_NOISE] = NO_INSIDE,
                     [FIGURE_MTF_50] = NO_WALL,
                     [FIGURE_MTF_10] = NO_WALL,
                     [FIGURE_EDGE_SHIFT] = NO_WALL,
                     [FIGURE_MARKER_ERROR] =
                         "no shape in the volume stands clear of other edges and of the noise",
                     [FIGURE_CONE_FALLOFF] = "the material in the volume spans under a degree of the cone"}};
    if (!verdict->grades)
        return OUT_OF_MEMORY(error, "the validation");
    if (!(inspection->sums->all.truth_squares > 0))
        return FAIL(error,
                    "there is nothing to grade: no voxel that every view sees lies in the phantom; check "
                    "simulation.phantom and the volume's size and centre");
    const struct expectation *expectation = &inspection->expectation;
    const double streaks = STREAKS * inspection->strongest_per_mm * (expectation->is_one_sided ? 1.4 : 1);
    const struct grader grader = {
        inspection,
        expectation,
        inspection->sums,
        verdict,
        streaks,
        hypot(hypot(1.4 * expectation->noise_per_mm, streaks), expectation->step_per_mm / 2)};
    grade_errors(&grader);
    grade_values(&grader);
    grade_edge(&grader);
    if (!verdict->tests_axis)
        for (int i = 0; i < count; i++)
            grade_spread(&grader, i);
    for (int i = 0; i < count; i++)
        if (is_amiss(&grader, i))
            add_grade(&grader, FIGURE_MARKER_ERROR, i, NAN, MARKER_TOLERANCE_PX);
        else
            grade_marker(&grader, i);
    grade_falloff(&grader);
    warn_of_gaps(verdict, inspection->job->observer);
    /* A limit that the user set must not pass for want of a figure. */
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++) {
        const char *reason = verdict->left_out[kind];
        if (reason && inspection->job->config.validation.limits[kind] > 0)
            add_grade(&grader, kind, -1, NAN, 0);
        verdict->left_out[kind] = reason;
    }
    return true;
}

void verdict_free(struct verdict *verdict)
{
    free(verdict->grades);
    verdict->grades = NULL;
}
