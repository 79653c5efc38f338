/* The part of the fixed pattern that runs down the columns. Narrow, strong stripes are interpolated. The
 * weak errors of all other columns are the high-pass part of the profile across the detector, taken as a
 * median over many rows. */
#include "core/size.h"
#include "core/statistics.h"
#include "correct/rings/pattern.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How much the profile on the two sides of a stripe may disagree: a share of the stripe's height, but at
 * most an attenuation plus the noise. */
static const float MISMATCH_SHARE = 0.25F, MOST_MISMATCH = 0.012F;

/* The profile's slope beside a stripe: the median of up to three differences going away from `from`, so
 * that another stripe nearby does little harm. */
static float slope_beyond(const float *from, int direction, int steps)
{
    const float a = from[direction] - from[0];
    if (steps < 3)
        return (float)direction * a;
    const float b = from[2 * direction] - from[direction], c = from[3 * direction] - from[2 * direction];
    return (float)direction * statistics_median_of_three(a, b, c);
}

/* The harmonic mean of the profile's curvatures on the two sides of a stripe, or 0 if their signs differ. */
static float curvature_beside(const float *profile, int count, int before, int after)
{
    if (before < 2 || after + 2 >= count)
        return 0;
    const float left = profile[before] - 2 * profile[before - 1] + profile[before - 2];
    const float right = profile[after] - 2 * profile[after + 1] + profile[after + 2];
    return left * right > 0 ? 2 * left * right / (left + right) : 0;
}

/* The value on the parabola from one end of a span to the other. */
static float interpolated_at(const float *before, int span, float curvature, int place)
{
    return before[0] + (before[span] - before[0]) * (float)place / (float)span -
           curvature * (float)(place * (span - place)) / 2;
}

static bool is_stripe(const float *profile, int count, int before, int span, float curvature, float noise)
{
    const float *ends = profile + before;
    const float height = fminf(fabsf(ends[1] - interpolated_at(ends, span, curvature, 1)),
                               fabsf(ends[span - 1] - interpolated_at(ends, span, curvature, span - 1)));
    if (height < STRIPE_SIGMAS * noise + LEAST_STRIPE_ATTENUATION)
        return false;
    /* The slopes are those of one and a half columns farther out. */
    const float coming = slope_beyond(ends, -1, before),
                going = slope_beyond(ends + span, 1, count - 1 - before - span);
    const float turn = going - coming - curvature * (float)(span + 3);
    const float tolerance = fminf(MISMATCH_SHARE * height, MOST_MISMATCH + 2 * noise);
    return fabsf(ends[span] - ends[0] - (float)span * (coming + going) / 2) < tolerance &&
           (float)span * fabsf(turn) / 2 < tolerance;
}

/* Interpolates each run of up to `width` values that stands out, if the profile continues behind it with
 * the same level and slope. A wall also stands out, but the profile has another level or slope behind it. */
static void interpolate_stripes(float *profile, int count, int width, float noise)
{
    /* The second round finds those that a neighbour hid. */
    for (int round = 0; round < 2; round++)
        for (int span = 2; span <= width + 1; span++)
            for (int before = 1; before + span + 1 < count; before++) {
                /* Noise may look like curvature, so a straight line is tried as well. */
                const float curvature = curvature_beside(profile, count, before, before + span);
                const bool is_curved = is_stripe(profile, count, before, span, curvature, noise);
                if (!is_curved && !is_stripe(profile, count, before, span, 0, noise))
                    continue;
                for (int i = 1; i < span; i++)
                    profile[before + i] =
                        interpolated_at(profile + before, span, is_curved ? curvature : 0, i);
            }
}

enum { PROFILE_ROWS = 128, STRIP_ROWS = 8, TASK_ROWS = 32 };

static const float MOST_SIGMAS = 3.5F;

/* Each row is smoothed strongly, since the median over the rows rejects a bad fit. */
static const struct smoothing ROW_SMOOTHING = {3000, 0.7, 0};

/* The search for what up to PROFILE_ROWS evenly spaced rows have in common. */
struct column_search {
    const struct pattern_search *search;
    int row_count;
    double clearest_share; /* of those rows, that count in each column */
    float scatter;
    double shift_px;        /* from the axis to the column about which the sample is mirrored */
    float *details;         /* for each of those rows, the values whose median is taken */
    float *profile, *noise; /* their median; and that of the mean's noise */
    float *fine_detail;     /* of the profile, for finding concentric layers */
};

static int sampled_row(const struct column_search *work, int index)
{
    return (int)((int64_t)index * work->search->rows / work->row_count);
}

static bool list_curvatures(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct column_search *work = context;
    const float *row = work->search->mean + pattern_index(work->search, 0, sampled_row(work, index));
    for (int column = 1; column + 1 < work->search->columns; column++)
        work->details[pattern_index(work->search, column, index)] = curvature_at(row + column);
    return true;
}

/* Lists the means of strips of rows. They have less pixel noise than one row, so a wall stands out better. */
static bool list_strips(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct column_search *work = context;
    const struct pattern_search *search = work->search;
    const struct span rows = span_overlap(
        (struct span){sampled_row(work, index) - STRIP_ROWS / 2, STRIP_ROWS}, (struct span){0, search->rows});
    float *strip = work->details + pattern_index(search, 0, index);
    memset(strip, 0, (size_t)search->columns * sizeof *strip);
    for (int row = rows.first; row < span_end(rows); row++)
        for (int column = 0; column < search->columns; column++)
            strip[column] += search->mean[pattern_index(search, column, row)] / (float)rows.count;
    return true;
}

/* Replaces each strip by its difference from its smoothed self. */
static bool list_residuals(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct column_search *work = context;
    const int columns = work->search->columns;
    float *row = work->details + pattern_index(work->search, 0, index);
    struct lines lines;
    if (!lines_create(columns, &lines, error))
        return false;
    struct smoothing smoothing = ROW_SMOOTHING;
    smoothing.noise = work->scatter;
    memcpy(lines.values[0], row, (size_t)columns * sizeof *row);
    smoother_run(&smoothing, lines.values[0], columns, lines.scratch);
    for (int column = 0; column < columns; column++)
        row[column] -= lines.values[0][column];
    free(lines.scratch);
    return true;
}

/* The mean of the two middle values, since either alone would be biased. */
static float median_of(float *values, size_t count)
{
    return (statistics_select(values, count, 0.499) + statistics_select(values, count, 0.5)) / 2;
}

/* Takes one column's median over the rows with the least attenuation, where its fault shows best. The nine
 * columns round it choose those rows, so that its own noise does not. */
static bool take_column_median(void *context, int column, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct column_search *work = context;
    const struct pattern_search *search = work->search;
    const struct span nearby = span_overlap((struct span){column - 4, 9}, (struct span){0, search->columns});
    float levels[PROFILE_ROWS] = {0}, details[PROFILE_ROWS], noises[PROFILE_ROWS];
    for (int i = 0; i < work->row_count; i++)
        for (int other = nearby.first; other < span_end(nearby); other++)
            levels[i] += search->mean[pattern_index(search, other, sampled_row(work, i))];
    const float most = statistics_select(memcpy(details, levels, sizeof levels), (size_t)work->row_count,
                                         work->clearest_share);
    size_t count = 0;
    for (int i = 0; i < work->row_count; i++)
        if (levels[i] <= most) {
            details[count] = work->details[pattern_index(search, column, i)];
            noises[count++] = search->noise[pattern_index(search, column, sampled_row(work, i))];
        }
    work->profile[column] = median_of(details, count);
    work->noise[column] = median_of(noises, count);
    return true;
}

static bool median_over_rows(struct column_search *work, task_function list, struct pool *pool,
                             struct error *error)
{
    return pool_run(pool, list, work, work->row_count, error) &&
           pool_run(pool, take_column_median, work, work->search->columns, error);
}

/* Turns second differences into the curve that has them, and that starts and ends at 0. */
static void integrate_twice(float *values, int count)
{
    double slope = 0, level = 0;
    for (int i = 1; i + 1 < count; i++)
        slope -= (double)values[i] * (count - 1 - i) / (count - 1);
    values[0] = values[count - 1] = 0;
    for (int i = 1; i + 1 < count; i++) {
        level += slope;
        slope += values[i];
        values[i] = (float)level;
    }
}

static double mirror_column(const struct column_search *work, struct span rows)
{
    return axis_line_column(&work->search->axis, rows.first + (rows.count - 1) / 2.0) + work->shift_px;
}

/* Turns the second differences of the profile of some rows into its stripes, in place. */
static bool find_stripes(const struct column_search *work, struct span rows, float *curvatures,
                         float *profile, struct error *error)
{
    const struct pattern_search *search = work->search;
    float scatter = 0, *stripes = curvatures;
    integrate_twice(curvatures, search->columns);
    memcpy(profile, curvatures, (size_t)search->columns * sizeof *profile);
    if (!scatter_of_rows(profile, search->columns, 1, &scatter, error))
        return false;
    interpolate_stripes(stripes, search->columns, search->width_px, scatter);
    for (int column = 0; column < search->columns; column++)
        stripes[column] = profile[column] - stripes[column];
    layers_protect_stripes(profile, work->fine_detail, search->columns, mirror_column(work, rows), stripes);
    return true;
}

/* Sets the fine detail, and leaves the median second differences in `profile`. */
static bool find_fine_detail(struct column_search *work, struct pool *pool, struct error *error)
{
    const int columns = work->search->columns;
    if (!median_over_rows(work, list_curvatures, pool, error))
        return false;
    float *profile = memcpy(work->noise, work->profile, (size_t)columns * sizeof *profile);
    integrate_twice(profile, columns);
    layers_fine_detail(profile, columns, work->fine_detail);
    return true;
}

static void move_to_pattern(const struct pattern_search *search, struct span rows, const float *profile)
{
    for (int row = rows.first; row < int_min(span_end(rows), search->rows); row++)
        for (int column = 0; column < search->columns; column++) {
            search->mean[pattern_index(search, column, row)] -= profile[column];
            search->pattern[pattern_index(search, column, row)] += profile[column];
        }
}

static bool move_profile_to_pattern(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct column_search *work = context;
    move_to_pattern(work->search, (struct span){index * TASK_ROWS, TASK_ROWS}, work->profile);
    return true;
}

/* Removes first the few columns that are far off, and then the many that are a little off. */
static bool take_whole_columns(struct column_search *work, struct pool *pool, struct error *error)
{
    const struct pattern_search *search = work->search;
    const int tasks = divide_up(search->rows, TASK_ROWS);
    const struct span rows = {0, search->rows};
    if (!find_fine_detail(work, pool, error) ||
        !find_stripes(work, rows, work->profile, work->noise, error) ||
        !pool_run(pool, move_profile_to_pattern, work, tasks, error) ||
        !pool_run(pool, list_strips, work, work->row_count, error) ||
        !blurred_scatter_of_rows(work->details, search->columns, work->row_count, &work->scatter, error))
        return false;
    if (work->scatter < 1e-6F)
        return true;
    float scatter = 0, noise = 0;
    if (!median_over_rows(work, list_residuals, pool, error) ||
        !blurred_scatter_of_rows(work->profile, search->columns, 1, &scatter, error) ||
        !scatter_of_rows(work->noise, search->columns, 1, &noise, error))
        return false;
    /* Values far beyond the columns' own scatter are clipped: they come from a wall that the smoothing has
     * rounded off. */
    for (int column = 0; column < search->columns; column++)
        work->profile[column] =
            wiener_gain(scatter, noise) *
            fmaxf(-MOST_SIGMAS * scatter, fminf(work->profile[column], MOST_SIGMAS * scatter));
    layers_protect_by_pattern(work->profile, search->columns, mirror_column(work, rows), work->noise);
    layers_protect_by_detail(work->fine_detail, search->columns, mirror_column(work, rows), work->profile);
    return pool_run(pool, move_profile_to_pattern, work, tasks, error);
}

/* Stripes that run along only part of a column. */
static bool take_short_stripes(void *context, int strip, int thread, struct error *error)
{
    (void)thread;
    const struct pattern_search *search = ((const struct column_search *)context)->search;
    const struct span rows = {strip * STRIP_ROWS, STRIP_ROWS};
    struct lines lines;
    if (!lines_create(search->columns, &lines, error))
        return false;
    for (int column = 1; column + 1 < search->columns; column++) {
        float curvatures[STRIP_ROWS];
        for (int i = 0; i < STRIP_ROWS; i++)
            curvatures[i] = curvature_at(search->mean + pattern_index(search, column, rows.first + i));
        lines.values[0][column] = median_of(curvatures, STRIP_ROWS);
    }
    const bool ok = find_stripes(context, rows, lines.values[0], lines.values[1], error);
    if (ok)
        move_to_pattern(search, rows, lines.values[0]);
    free(lines.scratch);
    return ok;
}

bool pattern_take_columns(const struct pattern_search *search, struct pool *pool, struct error *error)
{
    float *table = calloc(pattern_index(search, 0, PROFILE_ROWS + 3), sizeof *table);
    if (!table)
        return OUT_OF_MEMORY(error, "a search for ring artefacts");
    struct column_search work = {search,
                                 int_min(search->rows, PROFILE_ROWS),
                                 1,
                                 .profile = table,
                                 .noise = table + search->columns,
                                 .fine_detail = table + pattern_index(search, 0, 2),
                                 .details = table + pattern_index(search, 0, 3)};
    bool ok = find_fine_detail(&work, pool, error);
    work.shift_px = layers_find_shift(work.fine_detail, search->columns,
                                      mirror_column(&work, (struct span){0, search->rows}));
    work.clearest_share = 0.25;
    ok = ok && take_whole_columns(&work, pool, error);
    /* A column may respond differently behind the sample than in air, so the search is repeated with all
     * rows. */
    work.clearest_share = 1;
    ok = ok && take_whole_columns(&work, pool, error) &&
         pool_run(pool, take_short_stripes, &work, search->rows / STRIP_ROWS, error);
    free(table);
    return ok;
}
