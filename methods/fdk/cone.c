/* With R the orbit's radius, L a voxel's depth, and v = z R / L the height of its ray at the axis, three
 * terms are added:
 *
 * - Hu's (IEEE Trans. Med. Imaging 15, 572, 1996), which a circle measures but FDK leaves out. With m(v)
 *   the integral along a weighted row, it is the sum over the views of
 *
 *       -db (R / L)^2 v m'(v) / (2 pi^2 R^2)
 *
 * - Zhu's (Zhu, Starman and Fahrig, Int. J. Biomed. Imaging 2008, 242841), which estimates what a circle
 *   does not measure. With M the mean of 2 m over the turn, a slice gains
 *
 *       -(1 + z^2 / R^2) (1 - sqrt(1 - z^2 / R^2)) M''(z) / (2 pi)
 *
 *   M'' is clamped to what a round sample gives, since at a flat face the term would spoil the whole
 *   slice. It needs whole rows, so a truncated scan goes without.
 * - For an offset detector, the difference to a centred one; see methods/fdk/half_fan.c.
 *
 * The derivatives are smoothed over the height that a ray climbs within the sample, which keeps noise and the
 * rows' gains out. All terms are then so smooth that a few views and a coarse table hold them. */
#include "methods/fdk/cone.h"

#include "methods/fdk/half_fan.h"

#include <stdlib.h>
#include <string.h>

/* In a narrower half cone, the terms are below 0.01% of a ball's attenuation. */
static const double LEAST_CONE_DEG = 1;
enum { LEAST_ROWS = 8 };

enum { VIEWS = 24, FIELD_SIDE = 17 };

/* The Gaussian's standard deviation, over the height that a ray climbs from the axis to the field's rim. */
static const double SMOOTHING = 0.175;

/* The bound on M'', over the typical attenuation. A ball has 2 pi. */
static const double MOST_CURVATURE = 3 * M_PI;

static struct height_bins bins_of(const struct orbit *orbit)
{
    const double height_mm = orbit->seen.top_mm - orbit->seen.bottom_mm;
    const int count = (int)fmin(height_mm / orbit_row_mm(orbit) + 0.01, MOST_BINS);
    return (struct height_bins){count, orbit->seen.bottom_mm + height_mm / count / 2, height_mm / count};
}

void cone_choose_field(const struct problem *problem, struct parameters *parameters)
{
    const struct orbit *orbit = &problem->orbit;
    const double slope = fmax(orbit->seen.top_mm, -orbit->seen.bottom_mm) / orbit->radius_mm;
    if (orbit->kind == ORBIT_HELIX || orbit->climb_mm != 0 || slope < tan(to_radians(LEAST_CONE_DEG)) ||
        bins_of(orbit).count < LEAST_ROWS)
        return;
    const double level_mm = bins_of(orbit).step_mm;
    parameters->cone_field = (struct field_shape){
        parameters->row.redundancy == REDUNDANCY_OFFSET ? MOST_FIELD_SIDE : FIELD_SIDE,
        (int)fmin(ceil((orbit->field.top_mm - orbit->field.bottom_mm) / level_mm - 0.01), 1 << 20),
        orbit->field.radius_mm, orbit->field.bottom_mm + level_mm / 2, level_mm};
    const bool *is_truncated = problem->truncation.is_truncated,
               is_offset = parameters->row.redundancy == REDUNDANCY_OFFSET;
    parameters->has_whole_rows = !parameters_extends_rows(&parameters->row) &&
                                 !is_truncated[orbit->last_column_is_wide] &&
                                 (is_offset || !is_truncated[!orbit->last_column_is_wide]);
}

static bool is_half_fan(const struct cone_terms *terms)
{
    return terms->setup->parameters->row.redundancy == REDUNDANCY_OFFSET;
}

/* The views nearest to the middles of even sectors. On a full turn, those of the second half are opposite to
 * the first's. */
static void choose_views(struct cone_terms *terms)
{
    const struct parameters *parameters = terms->setup->parameters;
    const struct orbit *orbit = &parameters->orbit;
    const int half = terms->view_count / 2;
    terms->sector_rad =
        (orbit->part_count ? orbit->parts[terms->part].arc_rad : orbit->arc_rad) / terms->view_count;
    for (int i = 0; i < terms->view_count; i++) {
        const bool is_opposite = orbit->is_closed && i >= half;
        const double wanted_rad =
            is_opposite
                ? orbit->views[view_order_at(parameters, terms->views[i - half].index)].position_rad + M_PI
                : (i + 0.5) * terms->sector_rad;
        double least_rad = INFINITY;
        int least_view = 0;
        for (int index = 0; index < view_order_all(parameters).count; index++) {
            const int view = view_order_at(parameters, index);
            if (view == NO_VIEW || orbit->views[view].part != terms->part)
                continue;
            const double off_rad = fabs(orbit->views[view].position_rad - wanted_rad);
            if (off_rad < least_rad || (off_rad == least_rad && view < least_view)) {
                least_rad = off_rad;
                least_view = view;
                terms->views[i].index = index;
            }
        }
        terms->views[i].source = orbit->poses[least_view].source;
    }
}

static void fill_smoothing(struct cone_terms *terms)
{
    const struct orbit *orbit = &terms->setup->parameters->orbit;
    const struct height_bins *bins = &terms->bins;
    for (int bin = 0; bin < bins->count; bin++) {
        const double sigma = fmax(SMOOTHING * orbit->field.radius_mm * fabs(bin_height_mm(bins, bin)) /
                                      orbit->radius_mm / bins->step_mm,
                                  0.5);
        const struct span near = span_overlap(span_widened((struct span){bin, 1}, (int)ceil(4 * sigma)),
                                              span_between(1, bins->count - 1));
        float total = 0;
        for (int i = near.first; i < span_end(near); i++)
            total += terms->smoothing[i][bin] = (float)exp(-0.5 * pow((i - bin) / sigma, 2));
        for (int i = near.first; i < span_end(near); i++)
            terms->smoothing[i][bin] /= total;
        float squares[2] = {0};
        for (int i = near.first - 1; i <= span_end(near); i++) {
            const float below = i > 0 ? terms->smoothing[i - 1][bin] : 0,
                        above = i + 1 < bins->count ? terms->smoothing[i + 1][bin] : 0;
            squares[0] += powf((above - below) / 2, 2);
            squares[1] += powf(above - 2 * terms->smoothing[i][bin] + below, 2);
        }
        for (int order = 0; order < 2; order++)
            terms->noise_gains[order][bin] = sqrtf(squares[order]);
    }
}

/* The smoothed first or second derivative, where it stands out from the noise. */
static void differentiate(const struct cone_terms *terms, const float *values, int order,
                          float *restrict slopes)
{
    const int count = terms->bins.count;
    const float scale = (float)pow(terms->bins.step_mm, -order);
    memset(slopes, 0, (size_t)count * sizeof *slopes);
    for (int i = 1; i < count - 1; i++) {
        const float slope = scale * (order == 1 ? (values[i + 1] - values[i - 1]) / 2
                                                : (values[i + 1] - values[i]) - (values[i] - values[i - 1]));
        for (int bin = 0; bin < count; bin++)
            slopes[bin] += terms->smoothing[i][bin] * slope;
    }
    const float noise = scale * noise_in(values, count);
    for (int bin = 0; bin < count; bin++)
        slopes[bin] = without_noise(slopes[bin], noise * terms->noise_gains[order - 1][bin]);
}

static bool measure_view(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct cone_terms *terms = context;
    struct cone_view *view = &terms->views[index];
    if (!row_sums_measure(terms->setup, view->index, &terms->bins, view->sums, error))
        return false;
    differentiate(terms, view->sums[SUM_MASS], 1, view->hu);
    for (int bin = 0; bin < terms->bins.count; bin++)
        view->hu[bin] *= (float)(-bin_height_mm(&terms->bins, bin) /
                                 (2 * pow(M_PI * hypot(view->source.x, view->source.y), 2)));
    return observer_may_continue(terms->setup->observer, error);
}

/* Across a disc of radius r, the integral of p is mu pi r^2, and that of p^2 is 16 mu^2 r^3 / 3. */
static void find_zhu(struct cone_terms *terms)
{
    const struct parameters *parameters = terms->setup->parameters;
    float masses[MOST_BINS] = {0};
    double mass = 0, roots = 0;
    for (int bin = 0; bin < terms->bins.count; bin++) {
        double sums[2] = {0};
        for (int i = 0; i < 2 * terms->view_count; i++)
            sums[i % 2] +=
                terms->sector_rad / M_PI * terms->views[i / 2].sums[i % 2 ? SUM_SQUARES : SUM_MASS][bin];
        masses[bin] = (float)sums[0];
        mass += sums[0];
        roots += cbrt(sums[1] * sums[1]);
    }
    const double bound =
        mass > 0 && parameters->has_whole_rows ? MOST_CURVATURE * 9.0 / 256 * pow(M_PI * roots / mass, 3) : 0;
    differentiate(terms, masses, 2, terms->zhu);
    for (int bin = 0; bin < terms->bins.count; bin++) {
        const double square = fmin(pow(bin_height_mm(&terms->bins, bin) / parameters->orbit.radius_mm, 2), 1);
        terms->zhu[bin] = (float)(-(1 + square) * (1 - sqrt(1 - square)) *
                                  fmin(fmax(terms->zhu[bin], -bound), bound) / (2 * M_PI));
    }
}

/* Adds one view's terms at one x and y of the table, for heights in bins above the source. */
static void add_view(const struct cone_terms *terms, const struct cone_view *view, struct vector point,
                     const float *heights, int count, float *sums)
{
    const struct pose pose = {.source = view->source};
    const struct vector ray = pose_in_view_frame(&pose, vector_minus(point, pose.source));
    const double radius_mm = pose_radius_mm(&pose);
    const float ratio = (float)(radius_mm / fmax(ray.y, 0.1 * radius_mm)),
                factor = (float)terms->sector_rad * ratio * ratio,
                first = (float)(terms->bins.first_mm / terms->bins.step_mm);
    const bool has_half_fan = is_half_fan(terms);
    float by_order[2] = {0};
    if (has_half_fan)
        half_fan_factors(terms, ray.x * ratio, ray.y - radius_mm, by_order);
    for (int i = 0; i < count; i++) {
        const struct interval at = interval_at(heights[i] * ratio - first, terms->bins.count);
        sums[i] += factor * (value_in(view->hu, at) +
                             (has_half_fan ? by_order[0] * value_in(view->differences[0], at) +
                                                 by_order[1] * value_in(view->differences[1], at)
                                           : 0));
    }
}

/* Adds the terms to the table's points at one y. A part of a stack reaches a few more levels than it has
 * bins. */
static bool add_terms(void *context, int y, int thread, struct error *error)
{
    (void)thread, (void)error;
    enum { MOST_LEVELS = MOST_BINS + 2 };
    const struct cone_terms *terms = context;
    const struct parameters *parameters = terms->setup->parameters;
    const struct field_shape *shape = &parameters->cone_field;
    const struct height_bins *bins = &terms->bins;
    const int lowest = (int)floor((terms->height_mm + bins->first_mm - shape->first_mm) / shape->level_mm);
    const struct span levels =
        span_overlap((struct span){lowest - 1, bins->count + 2}, (struct span){0, shape->levels});
    float heights[MOST_LEVELS], weights[MOST_LEVELS];
    for (int i = 0; i < levels.count; i++) {
        const double z_mm = shape->first_mm + (levels.first + i) * shape->level_mm;
        heights[i] = (float)((z_mm - terms->height_mm) / bins->step_mm);
        weights[i] = parameters->orbit.part_count
                         ? (float)stack_part_weight(&parameters->orbit, terms->part, z_mm)
                         : 1;
    }
    for (int x = 0; x < shape->side; x++) {
        float sums[MOST_LEVELS];
        for (int i = 0; i < levels.count; i++)
            sums[i] = value_in(
                terms->zhu, interval_at(heights[i] - (float)(bins->first_mm / bins->step_mm), bins->count));
        for (int view = 0; view < terms->view_count; view++)
            add_view(terms, &terms->views[view],
                     (struct vector){field_point_mm(shape, x), field_point_mm(shape, y), 0}, heights,
                     levels.count, sums);
        for (int i = 0; i < levels.count; i++)
            terms
                ->field[((size_t)(levels.first + i) * (size_t)shape->side + (size_t)y) * (size_t)shape->side +
                        (size_t)x] += weights[i] * sums[i];
    }
    return true;
}

static bool run_urgently(struct cone_terms *terms, task_function function, int count, struct error *error)
{
    struct task_group group;
    pool_start(terms->setup->resources->pool, &group, TASK_URGENT, function, terms, count);
    return pool_wait(terms->setup->resources->pool, &group, error);
}

static bool measure_field(const struct pipeline_setup *setup, float *field, struct error *error)
{
    const struct parameters *parameters = setup->parameters;
    const struct orbit *orbit = &parameters->orbit;
    const struct source_growth *growth = &setup->source->growth;
    const int view_count = parameters->row.redundancy == REDUNDANCY_OFFSET ? MOST_CONE_VIEWS : VIEWS;
    struct cone_terms *terms = calloc(1, sizeof *terms + (size_t)view_count * sizeof *terms->views);
    if (!terms)
        return OUT_OF_MEMORY(error, "the cone correction");
    terms->setup = setup;
    terms->bins = bins_of(orbit);
    terms->field = field;
    terms->view_count = view_count;
    fill_smoothing(terms);
    if (is_half_fan(terms))
        half_fan_prepare(terms);
    bool ok = !growth->await || growth->await(growth->context, setup->source->count, error);
    for (; ok && terms->part < int_max(orbit->part_count, 1); terms->part++) {
        terms->height_mm = orbit->part_count ? orbit->parts[terms->part].height_mm : orbit->height_mm;
        choose_views(terms);
        ok = run_urgently(terms, measure_view, view_count, error);
        if (ok) {
            find_zhu(terms);
            if (is_half_fan(terms))
                half_fan_compare(terms);
            ok = run_urgently(terms, add_terms, parameters->cone_field.side, error);
        }
    }
    free(terms);
    return ok;
}

struct shared_field {
    struct mutex lock;
    float *values; /* NULL until they are measured */
};

static bool get_field(void *context, const struct pipeline_setup *setup, const float **values,
                      struct error *error)
{
    struct shared_field *shared = context;
    mutex_lock(&shared->lock);
    if (!shared->values) {
        float *field = calloc(1, size_max(field_shape_bytes(&setup->parameters->cone_field), 1));
        if ((field || OUT_OF_MEMORY(error, "the cone correction")) && measure_field(setup, field, error))
            shared->values = field;
        else
            free(field);
    }
    *values = shared->values;
    mutex_unlock(&shared->lock);
    return *values != NULL;
}

bool cone_run_pipeline(const struct pipeline_setup *setup, struct pipeline_report *report,
                       struct error *error)
{
    struct shared_field shared = {0};
    struct pipeline_setup supplied = *setup;
    if (setup->parameters->cone_field.side > 0)
        supplied.cone_field = (struct field_supplier){get_field, &shared};
    const bool ok = pipeline_run(&supplied, report, error);
    free(shared.values);
    mutex_destroy(&shared.lock);
    return ok;
}
