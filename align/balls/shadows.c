/* Candidates are the peaks, over a pyramid of scales, of the image's curvature in its flatter direction. That
 * curvature vanishes along the edges of a rod or tube. Each candidate is then fitted by least squares with
 *
 *     p = A h + B h^2 + background,    h = sqrt(b ln(1 + exp((R^2 - q) / b))),
 *
 * where q is the quadratic form of the outline. For small b, h is half the chord through a ball of radius R;
 * b blurs the edge, and B bends the profile as beam hardening does. The background is a straight line of its
 * own down each column, so it can follow the sharp edge of an upright holder. Whatever else the model misses
 * is the same all round the shadow, and moves neither its centre nor its shape. */
#include "align/balls/shadows.h"

#include "align/balls/elimination.h"
#include "core/size.h"
#include "core/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_LEVELS = 12,
    LEAST_LEVEL_SIDE = 8,
    MOST_CANDIDATES = 4096,
    MOST_FAILURES = 32, /* so many candidates in a row that are no balls end the search */
    NOISE_SAMPLES = 2048,
    MOST_FIT_RADIUS = 24, /* a larger shadow is fitted in a binned image */
    WINDOW_SIDE = 160,
};

static const double LEAST_RADIUS = 1.5;
static const double LEAST_STRENGTH = 0.002;     /* about a third of a ball's peak line integral */
static const double LEAST_STRENGTH_SHARE = 0.1; /* of the strongest ball's */
static const double MOST_ELLIPTICITY = 0.3;     /* a ball 45 degrees off the detector's normal has 1/3 */
static const double MOST_MISFIT = 0.1;          /* RMS residual beyond the noise, over the peak */

/* The image, binned by a power of two. */
struct level {
    float *values;
    int columns, rows, bin;
};

struct candidate {
    double x, y, radius, strength;
};

/* The model's parameters; the first are those of `enum measure`. Lengths are in the unbinned pixel's width.
 */
enum { SQUARED_RADIUS = MEASURES, BLUR, LINEAR, QUADRATIC, PARAMETERS, SIZE };

struct profile {
    double parameters[PARAMETERS];
    struct shadow shadow;
    double misfit, strength; /* the second is its candidate's */
};

/* The pixels that a profile is fitted to: those of a disc, column by column. */
struct window {
    const struct level *level;
    struct span columns, rows[WINDOW_SIDE];
    float values[WINDOW_SIDE][WINDOW_SIDE];
};

struct search {
    struct level levels[MOST_LEVELS];
    int level_count;
    double aspect, most_radius;
    struct candidate candidates[MOST_CANDIDATES];
    int candidate_count;
    struct profile profiles[MOST_SHADOWS];
    int profile_count;
    struct window window;
};

size_t shadows_image_floats(int columns, int rows)
{
    const size_t pixels = (size_t)columns * (size_t)rows;
    return 2 * pixels + pixels / 3 + (size_t)columns + 16;
}

static float *row_of(const struct level *level, int row)
{
    return level->values + (size_t)row * (size_t)level->columns;
}

/* The position in the unbinned image of a level's column or row. */
static double unbinned(const struct level *level, double index)
{
    return (index + 0.5) * level->bin - 0.5;
}

static double binned(const struct level *level, double position)
{
    return (position + 0.5) / level->bin - 0.5;
}

/* Each level follows the one before it in memory. */
static void build_pyramid(struct search *search)
{
    for (search->level_count = 1; search->level_count < MOST_LEVELS; search->level_count++) {
        const struct level *fine = &search->levels[search->level_count - 1];
        const struct level coarse = {row_of(fine, fine->rows), fine->columns / 2, fine->rows / 2,
                                     2 * fine->bin};
        if (int_min(coarse.columns, coarse.rows) < LEAST_LEVEL_SIDE)
            break;
        for (int row = 0; row < coarse.rows; row++) {
            const float *upper = row_of(fine, 2 * row), *lower = row_of(fine, 2 * row + 1);
            float *means = row_of(&coarse, row);
            for (int i = 0; i < coarse.columns; i++, upper += 2, lower += 2)
                means[i] = 0.25F * (upper[0] + upper[1] + lower[0] + lower[1]);
        }
        search->levels[search->level_count] = coarse;
    }
}

/* Gaussian smoothing, with the outermost pixels repeated. `smooth` needs room for one more row, and 8. */
static void smooth_level(const struct level *level, double sigma, const struct level *smooth)
{
    enum { REACH = 4, TAPS = 2 * REACH + 1 };
    float taps[TAPS];
    for (int tap = 0; tap < TAPS; tap++)
        taps[tap] = (float)(exp(-0.5 * pow((tap - REACH) / sigma, 2)) / (sigma * sqrt(2 * M_PI)));
    const int columns = level->columns;
    float *restrict line = row_of(smooth, level->rows) + REACH;
    for (int row = 0; row < level->rows; row++) {
        memset(line, 0, (size_t)columns * sizeof *line);
        for (int tap = 0; tap < TAPS; tap++) {
            const float *from = row_of(level, int_clamp(row + tap - REACH, 0, level->rows - 1));
            for (int i = 0; i < columns; i++)
                line[i] += taps[tap] * from[i];
        }
        for (int i = 1; i <= REACH; i++) {
            line[-i] = line[0];
            line[columns - 1 + i] = line[columns - 1];
        }
        float *restrict to = row_of(smooth, row);
        for (int i = 0; i < columns; i++) {
            float sum = 0;
            for (int tap = 0; tap < TAPS; tap++)
                sum += taps[tap] * line[i + tap - REACH];
            to[i] = sum;
        }
    }
}

/* Minus the second derivatives, so that they are positive on a peak. */
struct curvature {
    float xx, yy, xy;
};

static struct curvature curvature_at(const float *pixel, int columns)
{
    return (struct curvature){
        2 * pixel[0] - pixel[-1] - pixel[1], 2 * pixel[0] - pixel[-columns] - pixel[columns],
        0.25F * (pixel[columns - 1] + pixel[1 - columns] - pixel[columns + 1] - pixel[-columns - 1])};
}

/* The smaller eigenvalue. */
static float least_curvature(struct curvature c)
{
    return 0.5F * (c.xx + c.yy - sqrtf((c.xx - c.yy) * (c.xx - c.yy) + 4 * c.xy * c.xy));
}

/* The noise of the mixed derivative, to which upright and level edges add nothing. */
static float curvature_noise(const struct level *smooth)
{
    float samples[NOISE_SAMPLES];
    for (int i = 0; i < NOISE_SAMPLES; i++) {
        const int row = 1 + (int)((int64_t)i * (smooth->rows - 2) / NOISE_SAMPLES);
        const int column = 1 + (int)(fmod(i * 0.6180339887, 1) * (smooth->columns - 2));
        samples[i] = curvature_at(row_of(smooth, row) + column, smooth->columns).xy;
    }
    return statistics_scatter(samples, NOISE_SAMPLES);
}

static void add_candidates(struct search *search, const struct level *smooth, double sigma)
{
    const int columns = smooth->columns;
    const float least = fmaxf(5 * curvature_noise(smooth), (float)(LEAST_STRENGTH / (sigma * sigma)));
    for (int row = 2; row < smooth->rows - 2; row++)
        for (int column = 2; column < columns - 2; column++) {
            const float *pixel = row_of(smooth, row) + column;
            const struct curvature c = curvature_at(pixel, columns);
            if (c.xx < least || c.yy < least)
                continue;
            const float response = least_curvature(c);
            bool is_peak = response > least;
            for (int i = 0; is_peak && i < 9; i++)
                is_peak = least_curvature(curvature_at(pixel + (ptrdiff_t)(i / 3 - 1) * columns + i % 3 - 1,
                                                       columns)) <= response;
            if (!is_peak || search->candidate_count == MOST_CANDIDATES)
                continue;
            /* Newton's step to the summit. At the corner of a holder it is 1.4 sigma or more. */
            const double gx = (pixel[1] - pixel[-1]) / 2, gy = (pixel[columns] - pixel[-columns]) / 2;
            const double determinant = c.xx * c.yy - c.xy * c.xy;
            const double dx = (c.yy * gx - c.xy * gy) / determinant,
                         dy = (c.xx * gy - c.xy * gx) / determinant;
            if (hypot(dx, dy) < 1.1 * sigma)
                search->candidates[search->candidate_count++] = (struct candidate){
                    unbinned(smooth, column + dx / 2), unbinned(smooth, row + dy / 2) * search->aspect,
                    1.8 * sigma * smooth->bin * sqrt(search->aspect), response * sigma * sigma};
        }
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->strength < b->strength) - (a->strength > b->strength);
}

/* Coarse levels go first, so that fine noise cannot crowd the balls out of the list. */
static void find_candidates(struct search *search)
{
    static const double SIGMAS[] = {1.55, 1.1};
    const struct level *last = &search->levels[search->level_count - 1];
    for (int index = search->level_count - 1; index >= 0; index--)
        for (int i = 0; i < COUNT_OF(SIGMAS); i++) {
            struct level smooth = search->levels[index];
            smooth.values = row_of(last, last->rows);
            if (1.5 * SIGMAS[i] * smooth.bin > search->most_radius)
                continue;
            smooth_level(&search->levels[index], SIGMAS[i], &smooth);
            add_candidates(search, &smooth, SIGMAS[i]);
        }
    qsort(search->candidates, (size_t)search->candidate_count, sizeof *search->candidates,
          compare_candidates);
}

static double radius_of(const double *p)
{
    return sqrt(p[SQUARED_RADIUS] + 2 * p[BLUR]);
}

/* The radius within which the profile falls to nearly nothing. */
static double extent_of(const double *p)
{
    return sqrt(p[SQUARED_RADIUS] + 8 * p[BLUR]);
}

static double distance_between(const double *a, const double *b)
{
    return hypot(a[MEASURE_X] - b[MEASURE_X], a[MEASURE_Y] - b[MEASURE_Y]);
}

/* The model at a point, and its derivative by each parameter. Returns 0 far outside, and then sets none. */
static double profile_at(const double *p, double x, double y, double *derivatives)
{
    enum { TAIL = 20 };
    x -= p[MEASURE_X];
    y -= p[MEASURE_Y];
    const double qx = (1 + p[MEASURE_STRETCH]) * x + p[MEASURE_SHEAR] * y;
    const double qy = (1 - p[MEASURE_STRETCH]) * y + p[MEASURE_SHEAR] * x;
    const double t = (p[SQUARED_RADIUS] - x * qx - y * qy) / p[BLUR];
    if (t < -TAIL)
        return 0;
    const double growth = exp(fmin(t, TAIL)), soft = t > TAIL ? t : log1p(growth),
                 step = growth / (1 + growth);
    const double h = sqrt(p[BLUR] * soft), by_square = p[LINEAR] / (2 * h) + p[QUADRATIC];
    const double slope = by_square * step;
    derivatives[MEASURE_X] = 2 * slope * qx;
    derivatives[MEASURE_Y] = 2 * slope * qy;
    derivatives[MEASURE_STRETCH] = slope * (y * y - x * x);
    derivatives[MEASURE_SHEAR] = -2 * slope * x * y;
    derivatives[SQUARED_RADIUS] = slope;
    derivatives[BLUR] = by_square * (soft - t * step);
    derivatives[LINEAR] = h;
    derivatives[QUADRATIC] = h * h;
    return h * (p[LINEAR] + p[QUADRATIC] * h);
}

static double window_radius(const double *p, int bin)
{
    return 1.15 * extent_of(p) + 2.5 * bin;
}

/* Copies the pixels round a profile, less the other profiles that reach them. */
static void cut_window(struct search *search, const struct profile *profile)
{
    const double *p = profile->parameters, aspect = search->aspect;
    struct window *window = &search->window;
    const struct level *level = search->levels;
    while (level < search->levels + search->level_count - 1 && radius_of(p) > MOST_FIT_RADIUS * level->bin)
        level++;
    const double radius =
        fmin(window_radius(p, level->bin), (WINDOW_SIDE / 2.0 - 1) * level->bin * fmin(aspect, 1));
    window->level = level;
    window->columns = span_between(int_max((int)ceil(binned(level, p[MEASURE_X] - radius)), 0),
                                   int_min((int)ceil(binned(level, p[MEASURE_X] + radius)), level->columns));
    for (int i = 0; i < window->columns.count; i++) {
        const int column = window->columns.first + i;
        const double half = sqrt(fmax(radius * radius - pow(unbinned(level, column) - p[MEASURE_X], 2), 0));
        const struct span rows = window->rows[i] =
            span_between(int_max((int)ceil(binned(level, (p[MEASURE_Y] - half) / aspect)), 0),
                         int_min((int)ceil(binned(level, (p[MEASURE_Y] + half) / aspect)), level->rows));
        for (int j = 0; j < rows.count; j++)
            window->values[i][j] = row_of(level, rows.first + j)[column];
    }
    double unused[PARAMETERS];
    for (const struct profile *other = search->profiles; other < search->profiles + search->profile_count;
         other++) {
        if (other == profile ||
            distance_between(p, other->parameters) > radius + extent_of(other->parameters) + 1)
            continue;
        for (int i = 0; i < window->columns.count; i++)
            for (int j = 0; j < window->rows[i].count; j++)
                window->values[i][j] -=
                    (float)profile_at(other->parameters, unbinned(level, window->columns.first + i),
                                      unbinned(level, window->rows[i].first + j) * aspect, unused);
    }
}

struct equations {
    double matrix[SIZE * SIZE]; /* its last element is the sum of the squared residuals */
    int freedom;                /* pixels less unknowns */
    double noise_variance;      /* from the differences of neighbouring residuals */
    double edge_radius;
};

/* The normal equations, with each column's background eliminated. */
static void build_equations(const struct search *search, const double *p, struct equations *equations)
{
    const struct window *window = &search->window;
    *equations = (struct equations){.freedom = -PARAMETERS};
    double roughness = 0, slopes = 0, moments = 0;
    int pairs = 0;
    for (int i = 0; i < window->columns.count; i++) {
        const int count = window->rows[i].count;
        if (count < 3)
            continue;
        const double x = unbinned(window->level, window->columns.first + i);
        double sums[SIZE] = {0}, trends[SIZE] = {0}, previous = 0;
        for (int j = 0; j < count; j++) {
            const double y = unbinned(window->level, window->rows[i].first + j) * search->aspect;
            double row[SIZE] = {0};
            const double residual = window->values[i][j] - profile_at(p, x, y, row);
            row[PARAMETERS] = residual;
            normal_add(SIZE, equations->matrix, row, 1);
            for (int k = 0; k < SIZE; k++) {
                sums[k] += row[k];
                trends[k] += row[k] * (j - (count - 1) / 2.0);
            }
            const double slope = row[MEASURE_X] * row[MEASURE_X] + row[MEASURE_Y] * row[MEASURE_Y];
            slopes += slope;
            moments += slope * (pow(x - p[MEASURE_X], 2) + pow(y - p[MEASURE_Y], 2));
            roughness += j ? pow(residual - previous, 2) : 0;
            previous = residual;
        }
        normal_add(SIZE, equations->matrix, sums, -1.0 / count);
        normal_add(SIZE, equations->matrix, trends, -12.0 / (count * (count * count - 1.0)));
        equations->freedom += count - 2;
        pairs += count - 1;
    }
    equations->noise_variance = roughness / (2 * int_max(pairs, 1));
    equations->edge_radius = sqrt(moments / slopes);
}

static double cost_of(const struct equations *equations)
{
    return equations->matrix[SIZE * SIZE - 1];
}

static bool is_plausible(const struct search *search, const double *p, const double *start)
{
    const double radius = radius_of(p);
    return radius > 0.8 * LEAST_RADIUS && radius < fmin(search->most_radius, 3 * radius_of(start)) &&
           distance_between(p, start) < fmax(radius, radius_of(start)) &&
           hypot(p[MEASURE_STRETCH], p[MEASURE_SHEAR]) < 1.5 * MOST_ELLIPTICITY;
}

/* Levenberg-Marquardt within one window. The blur has a floor, since a sharp edge has no derivative. */
static void descend(const struct search *search, double *p, struct equations *equations)
{
    enum { MOST_STEPS = 10 };
    const double floors[2] = {0, 0.025 * radius_of(p) * search->window.level->bin};
    double damping = 1e-3;
    p[BLUR] = fmax(p[BLUR], floors[1]);
    build_equations(search, p, equations);
    for (int step = 0; step < MOST_STEPS; step++) {
        struct equations trial = *equations;
        double moved[PARAMETERS];
        for (int k = 0; k < PARAMETERS; k++) {
            const bool is_on_floor = (k == SQUARED_RADIUS || k == BLUR) && p[k] <= floors[k == BLUR] &&
                                     trial.matrix[k * SIZE + PARAMETERS] < 0;
            trial.matrix[k * SIZE + k] *= is_on_floor ? 1e12 : 1 + damping;
        }
        if (!normal_solve(SIZE, trial.matrix, moved))
            return;
        const bool is_last =
            cost_of(equations) - cost_of(&trial) < 0.5 * cost_of(equations) / equations->freedom;
        for (int k = 0; k < PARAMETERS; k++)
            moved[k] += p[k];
        moved[SQUARED_RADIUS] = fmax(moved[SQUARED_RADIUS], floors[0]);
        moved[BLUR] = fmax(moved[BLUR], fmax(floors[1], p[BLUR] / 4));
        build_equations(search, moved, &trial);
        const bool is_better = cost_of(&trial) < cost_of(equations);
        if (is_better) {
            *equations = trial;
            memcpy(p, moved, sizeof moved);
        }
        if (is_last)
            return;
        damping = is_better ? damping / 5 : fmax(10 * damping, 0.02);
    }
}

/* Fills in the profile's shadow and misfit. Returns false if the pixels do not determine it. */
static bool describe(const struct equations *equations, struct profile *profile)
{
    const double *p = profile->parameters, variance = cost_of(equations) / equations->freedom;
    struct shadow *shadow = &profile->shadow;
    double unused[PARAMETERS];
    const double peak = profile_at(p, p[MEASURE_X], p[MEASURE_Y], unused);
    profile->misfit = sqrt(fmax(variance - equations->noise_variance, 0)) / peak;
    shadow->radius = radius_of(p);
    shadow->edge_radius = equations->edge_radius;
    for (int m = 0; m < MEASURES; m++) {
        struct equations unit = *equations;
        double inverse[PARAMETERS];
        for (int k = 0; k < PARAMETERS; k++) {
            unit.matrix[k * SIZE + k] *= 1 + 1e-6;
            unit.matrix[k * SIZE + PARAMETERS] = k == m;
        }
        if (!normal_solve(SIZE, unit.matrix, inverse))
            return false;
        shadow->values[m] = p[m];
        shadow->errors[m] = sqrt(fmax(variance, 1e-10 * peak * peak) * inverse[m]);
    }
    return peak > 0 && shadow->radius > LEAST_RADIUS &&
           fmax(shadow->errors[MEASURE_X], shadow->errors[MEASURE_Y]) < 0.08 * shadow->radius &&
           hypot(p[MEASURE_STRETCH], p[MEASURE_SHEAR]) < MOST_ELLIPTICITY;
}

/* The window follows the profile until it holds all of it. Returns false if this is no ball. */
static bool fit_profile(struct search *search, struct profile *profile)
{
    enum { MOST_WINDOWS = 4 };
    const struct profile start = *profile;
    double *p = profile->parameters;
    struct equations equations;
    for (int i = 0; i < MOST_WINDOWS; i++) {
        const struct profile before = *profile;
        cut_window(search, profile);
        descend(search, p, &equations);
        if (equations.freedom < PARAMETERS || !is_plausible(search, p, start.parameters))
            return false;
        const double change =
            distance_between(p, before.parameters) + fabs(extent_of(p) - extent_of(before.parameters));
        if (change < 0.05 * extent_of(p) + 0.5)
            break;
    }
    return describe(&equations, profile);
}

static bool is_claimed(const struct search *search, const double *place)
{
    for (int i = 0; i < search->profile_count; i++)
        if (distance_between(place, search->profiles[i].parameters) < search->profiles[i].shadow.radius)
            return true;
    return false;
}

/* Strongest first. The misfit may still be large, since a neighbour may not have been subtracted yet. */
static void fit_candidates(struct search *search)
{
    double strongest = 0;
    for (int i = 0, failures = 0;
         i < search->candidate_count && failures < MOST_FAILURES && search->profile_count < MOST_SHADOWS;
         i++) {
        const struct candidate *c = &search->candidates[i];
        if (c->strength < LEAST_STRENGTH_SHARE * strongest)
            break;
        struct profile profile = {
            {c->x, c->y, [SQUARED_RADIUS] = 0.85 * c->radius * c->radius,
             [BLUR] = 0.1 * c->radius * c->radius, [LINEAR] = 3.5 * c->strength / c->radius},
            .strength = c->strength};
        if (is_claimed(search, profile.parameters))
            continue;
        failures++;
        if (!fit_profile(search, &profile) || profile.misfit > 1.5 * MOST_MISFIT ||
            is_claimed(search, profile.parameters))
            continue;
        search->profiles[search->profile_count++] = profile;
        strongest = fmax(strongest, c->strength);
        failures = 0;
    }
}

/* The least distance from a shadow's centre to another's edge. */
static double clearance_of(const struct search *search, const struct profile *profile)
{
    double least = INFINITY;
    for (const struct profile *other = search->profiles; other < search->profiles + search->profile_count;
         other++)
        if (other != profile)
            least =
                fmin(least, distance_between(profile->parameters, other->parameters) - other->shadow.radius);
    return least;
}

/* Fits each shadow again that has a neighbour in its window, now that all neighbours can be subtracted. */
static void refit_neighbours(struct search *search)
{
    enum { ROUNDS = 2 };
    for (int i = 0; i < ROUNDS * search->profile_count; i++) {
        struct profile *profile = &search->profiles[i % search->profile_count];
        const struct profile before = *profile;
        if (clearance_of(search, profile) < 1.1 * window_radius(profile->parameters, 1) &&
            !fit_profile(search, profile)) {
            *profile = before;
            profile->misfit = INFINITY;
        }
    }
}

static bool is_whole(const struct search *search, const struct shadow *shadow)
{
    const double x = shadow->values[MEASURE_X], y = shadow->values[MEASURE_Y];
    return fmin(fmin(x, search->levels[0].columns - 1 - x),
                fmin(y, (search->levels[0].rows - 1) * search->aspect - y)) > shadow->radius + 1;
}

/* It asks the candidates, since a shadow between two close neighbours may have failed to fit. */
static bool is_crowded(const struct search *search, const struct profile *profile)
{
    const double radius = profile->shadow.radius;
    for (int i = 0; i < search->candidate_count && search->candidates[i].strength > profile->strength / 2;
         i++) {
        const struct candidate *c = &search->candidates[i];
        const double distance = distance_between(profile->parameters, (double[]){c->x, c->y});
        if (distance > 1.5 * radius && distance < 2 * radius + 2)
            return true;
    }
    return false;
}

int shadows_find(float *image, int columns, int rows, double aspect, struct shadow shadows[MOST_SHADOWS])
{
    if (int_min(columns, rows) < LEAST_LEVEL_SIDE)
        return 0;
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return -1;
    search->levels[0] = (struct level){.columns = columns, .rows = rows, .bin = 1};
    search->levels[0].values = image;
    search->aspect = aspect;
    search->most_radius = fmax(columns, rows * aspect) / 8;
    build_pyramid(search);
    find_candidates(search);
    fit_candidates(search);
    refit_neighbours(search);
    int count = 0;
    for (const struct profile *profile = search->profiles; profile < search->profiles + search->profile_count;
         profile++)
        if (profile->misfit < MOST_MISFIT && is_whole(search, &profile->shadow) &&
            clearance_of(search, profile) > 0.9 * profile->shadow.radius) {
            shadows[count] = profile->shadow;
            shadows[count++].is_crowded = is_crowded(search, profile);
        }
    free(search);
    return count;
}
