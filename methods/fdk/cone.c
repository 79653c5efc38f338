/* With R the orbit's radius, L a voxel's depth, and v = z R / L the height of its ray at the axis, three
 * terms are added:
 *
 * - Hu's (IEEE Trans. Med. Imaging 15, 572, 1996), which a circle measures but FDK leaves out. With m(v) the
 * integral along a weighted row, it is the sum over the views of  -db (R / L)^2 v m'(v) / (2 pi^2 R^2).
 * - Zhu's (Zhu, Starman and Fahrig, Int. J. Biomed. Imaging 2008, 242841), which estimates what a circle does
 * not measure. With M the mean of 2 m over the turn, a slice gains  -(1 + z^2 / R^2) (1 - sqrt(1 - z^2 /
 * R^2)) M''(z) / (2 pi). M'' is clamped to what a round sample gives, since at a flat face the term would
 * spoil the whole slice. It needs whole rows, so a truncated scan goes without.
 * - For an offset detector, the difference to a centred one. Opposite rays cross a steep cone at different
 * slopes, and the steep transition of the weights w turns their difference d into blots beside the axis. d is
 * measured at the axis, and taken to fade sideways as a Gaussian g. The term is the backprojection of  d(v) /
 * 2  ramp[(1 / 2 - w) g].
 *
 * The derivatives are smoothed over the height that a ray climbs within the sample, which keeps noise and the
 * rows' gains out. All terms are then so smooth that a few views and a coarse table hold them. */
#include "methods/fdk/cone.h"

#include "kernels/row.h"
#include "methods/fdk/row_sums.h"

#include <stdlib.h>

/* In a narrower half cone, the terms are below 0.01% of a ball's attenuation. */
static const double LEAST_CONE_DEG = 1;
enum { LEAST_ROWS = 8 };

enum { VIEWS = 24, FIELD_SIDE = 17 };

/* The Gaussian's standard deviation, over the height that a ray climbs from the axis to the field's rim. */
static const double SMOOTHING = 0.175;

/* The bound on M'', over the typical attenuation. A ball has 2 pi. */
static const double MOST_CURVATURE = 3 * M_PI;

/* The standard deviation of g, over the field's radius. */
static const double FADING_RADIUS = 0.3;

enum { PROFILE_POINTS = 1025 };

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

struct chosen_view {
    int index; /* in the packed order */
    double share_rad;
    struct vector source;
    double sums[ROW_SUMS][MOST_BINS];
    float hu[MOST_BINS], difference[MOST_BINS];
};

/* One circle's terms. */
struct terms {
    const struct pipeline_setup *setup;
    struct height_bins bins;
    int part;
    double height_mm;
    struct chosen_view views[VIEWS];
    float zhu[MOST_BINS];
    float profile[PROFILE_POINTS]; /* ramp[(1 / 2 - w) g], at the places of a table with that side */
    struct field_shape profile_shape;
    float *field;
};

/* The views nearest to the middles of even sectors. On a full turn, view i + VIEWS / 2 is opposite to view i.
 */
static void choose_views(struct terms *terms)
{
    const struct parameters *parameters = terms->setup->parameters;
    const struct orbit *orbit = &parameters->orbit;
    const double sector_rad =
        (orbit->part_count ? orbit->parts[terms->part].arc_rad : orbit->arc_rad) / VIEWS;
    for (int i = 0; i < VIEWS; i++) {
        const bool is_opposite = orbit->is_closed && i >= VIEWS / 2;
        const double wanted_rad =
            is_opposite
                ? orbit->views[view_order_at(parameters, terms->views[i - VIEWS / 2].index)].position_rad +
                      M_PI
                : (i + 0.5) * sector_rad;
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
        terms->views[i].share_rad = sector_rad;
        terms->views[i].source = orbit->poses[least_view].source;
    }
}

static double bin_height_mm(const struct height_bins *bins, int bin)
{
    return bins->first_mm + bin * bins->step_mm;
}

/* The smoothed first or second derivative in a bin. */
static double derivative(const struct terms *terms, const double *values, int bin, int order)
{
    const struct orbit *orbit = &terms->setup->parameters->orbit;
    const struct height_bins *bins = &terms->bins;
    const double sigma = fmax(SMOOTHING * orbit->field.radius_mm * fabs(bin_height_mm(bins, bin)) /
                                  orbit->radius_mm / bins->step_mm,
                              0.5);
    const int reach = (int)ceil(4 * sigma);
    double sum = 0, total = 0;
    for (int i = int_max(bin - reach, 1); i <= int_min(bin + reach, bins->count - 2); i++) {
        const double weight = exp(-0.5 * pow((i - bin) / sigma, 2));
        sum += weight * (order == 1 ? (values[i + 1] - values[i - 1]) / 2
                                    : values[i + 1] - 2 * values[i] + values[i - 1]);
        total += weight;
    }
    return sum / total / pow(bins->step_mm, order);
}

static bool measure_view(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct terms *terms = context;
    struct chosen_view *view = &terms->views[index];
    if (!row_sums_measure(terms->setup, view->index, &terms->bins, view->sums, error))
        return false;
    const double radius_mm = hypot(view->source.x, view->source.y);
    for (int bin = 0; bin < terms->bins.count; bin++)
        view->hu[bin] =
            (float)(-bin_height_mm(&terms->bins, bin) * derivative(terms, view->sums[SUM_MASS], bin, 1) /
                    (2 * pow(M_PI * radius_mm, 2)));
    return observer_may_continue(terms->setup->observer, error);
}

/* Across a disc of radius r, the integral of p is mu pi r^2, and that of p^2 is 16 mu^2 r^3 / 3. */
static void find_zhu(struct terms *terms)
{
    const struct parameters *parameters = terms->setup->parameters;
    double masses[MOST_BINS] = {0}, mass = 0, roots = 0;
    for (int bin = 0; bin < terms->bins.count; bin++) {
        double squares = 0;
        for (const struct chosen_view *view = terms->views; view < terms->views + VIEWS; view++) {
            masses[bin] += view->share_rad / M_PI * view->sums[SUM_MASS][bin];
            squares += view->share_rad / M_PI * view->sums[SUM_SQUARES][bin];
        }
        mass += masses[bin];
        roots += cbrt(squares * squares);
    }
    const double bound =
        mass > 0 && parameters->has_whole_rows ? MOST_CURVATURE * 9.0 / 256 * pow(M_PI * roots / mass, 3) : 0;
    for (int bin = 0; bin < terms->bins.count; bin++) {
        const double square = fmin(pow(bin_height_mm(&terms->bins, bin) / parameters->orbit.radius_mm, 2), 1);
        terms->zhu[bin] = (float)(-(1 + square) * (1 - sqrt(1 - square)) *
                                  fmin(fmax(derivative(terms, masses, bin, 2), -bound), bound) / (2 * M_PI));
    }
}

static void find_differences(struct terms *terms)
{
    for (int i = 0; i < VIEWS; i++)
        for (int bin = 0; bin < terms->bins.count; bin++)
            terms->views[i].difference[bin] =
                (float)((terms->views[i].sums[SUM_AXIS][bin] -
                         terms->views[(i + VIEWS / 2) % VIEWS].sums[SUM_AXIS][bin]) /
                        2);
}

/* The ramp filter is the Hilbert transform of the derivative, over 2 pi. Its sum is taken midway between the
 * points. */
static void find_profile(struct terms *terms)
{
    const struct parameters *parameters = terms->setup->parameters;
    const struct orbit *orbit = &parameters->orbit;
    terms->profile_shape = (struct field_shape){PROFILE_POINTS, .radius_mm = 1.5 * orbit->field.radius_mm};
    double steps[PROFILE_POINTS], middles_mm[PROFILE_POINTS], before = 0;
    for (int i = 0; i < PROFILE_POINTS; i++) {
        const double u_mm = field_point_mm(&terms->profile_shape, i);
        const double value =
            (0.5 - redundancy_weight(&parameters->row, 0, (float)(u_mm / orbit->radius_mm), 1)) *
            exp(-0.5 * pow(u_mm / (FADING_RADIUS * orbit->field.radius_mm), 2));
        steps[i] = i ? value - before : 0;
        middles_mm[i] = (u_mm + field_point_mm(&terms->profile_shape, i - 1)) / 2;
        before = value;
    }
    for (int i = 0; i < PROFILE_POINTS; i++) {
        const double u_mm = field_point_mm(&terms->profile_shape, i);
        double sum = 0;
        for (int j = 0; j < PROFILE_POINTS; j++)
            sum += steps[j] / (u_mm - middles_mm[j]);
        terms->profile[i] = (float)(sum / (2 * M_PI * M_PI));
    }
}

static float value_in(const float *values, struct interval at)
{
    return between(values[at.first], values[at.second], at.share);
}

/* Adds the terms to the table's points at one y. */
static bool add_terms(void *context, int y, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct terms *terms = context;
    const struct parameters *parameters = terms->setup->parameters;
    const struct field_shape *shape = &parameters->cone_field;
    const struct height_bins *bins = &terms->bins;
    /* For each x and view: R / L, and the factors on the two terms. */
    float ratios[MOST_FIELD_SIDE][VIEWS], factors[MOST_FIELD_SIDE][VIEWS][2];
    for (int x = 0; x < shape->side; x++)
        for (int i = 0; i < VIEWS; i++) {
            const struct pose pose = {.source = terms->views[i].source};
            const struct vector point = {field_point_mm(shape, x), field_point_mm(shape, y), 0},
                                ray = pose_in_view_frame(&pose, vector_minus(point, pose.source));
            const double ratio = pose_radius_mm(&pose) / fmax(ray.y, 0.1 * pose_radius_mm(&pose));
            ratios[x][i] = (float)ratio;
            factors[x][i][0] = (float)(terms->views[i].share_rad * ratio * ratio);
            factors[x][i][1] =
                parameters->row.redundancy == REDUNDANCY_OFFSET
                    ? factors[x][i][0] *
                          value_in(terms->profile, field_across(&terms->profile_shape, ray.x * ratio))
                    : 0;
        }
    for (int level = 0; level < shape->levels; level++) {
        const double z_mm = shape->first_mm + level * shape->level_mm;
        const float weight = parameters->orbit.part_count
                                 ? (float)stack_part_weight(&parameters->orbit, terms->part, z_mm)
                                 : 1;
        const float height = (float)((z_mm - terms->height_mm) / bins->step_mm),
                    first = (float)(bins->first_mm / bins->step_mm);
        float *line = terms->field + ((size_t)level * (size_t)shape->side + (size_t)y) * (size_t)shape->side;
        for (int x = 0; weight > 0 && x < shape->side; x++) {
            float sum = value_in(terms->zhu, interval_at(height - first, bins->count));
            for (int i = 0; i < VIEWS; i++) {
                const struct interval at = interval_at(height * ratios[x][i] - first, bins->count);
                sum += factors[x][i][0] * value_in(terms->views[i].hu, at) +
                       factors[x][i][1] * value_in(terms->views[i].difference, at);
            }
            line[x] += weight * sum;
        }
    }
    return true;
}

static bool run_urgently(struct terms *terms, task_function function, int count, struct error *error)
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
    struct terms *terms = calloc(1, sizeof *terms);
    if (!terms)
        return OUT_OF_MEMORY(error, "the cone correction");
    terms->setup = setup;
    terms->bins = bins_of(orbit);
    terms->field = field;
    if (parameters->row.redundancy == REDUNDANCY_OFFSET)
        find_profile(terms);
    bool ok = !growth->await || growth->await(growth->context, setup->source->count, error);
    for (; ok && terms->part < int_max(orbit->part_count, 1); terms->part++) {
        terms->height_mm = orbit->part_count ? orbit->parts[terms->part].height_mm : orbit->height_mm;
        choose_views(terms);
        ok = run_urgently(terms, measure_view, VIEWS, error);
        if (ok) {
            find_zhu(terms);
            find_differences(terms);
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
        float *field = calloc(1, field_shape_bytes(&setup->parameters->cone_field));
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
