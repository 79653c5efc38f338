/* The part of the pattern that runs down the columns. */
#include "core/size.h"
#include "core/statistics.h"
#include "correct/pattern_steps.h"
#include "correct/shells.h"
#include "correct/stripes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROFILE_ROWS = 128, STRIP_ROWS = 8, TASK_ROWS = 32 };

static const float MOST_SIGMAS = 3.5F;

/* Each row is smoothed strongly, since the median over the rows rejects a bad fit. */
static const struct smoothing ROW_SMOOTHING = {3000, 0.7, 0};

/* What a spread of rows has in common. */
struct vote {
    const struct pattern_search *search;
    int row_count;
    double clearest_share; /* of those rows, that count in each column */
    float scatter;
    double shift_px;        /* from the axis to the column about which the sample is mirrored */
    float *details;         /* for each of those rows, what is asked of it */
    float *profile, *noise; /* their median; and that of the mean's noise */
    float *fine_detail;     /* of the profile, for finding shells */
};

static int voting_row(const struct vote *vote, int index)
{
    return (int)((int64_t)index * vote->search->rows / vote->row_count);
}

static bool list_bends(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct vote *vote = context;
    const float *row = vote->search->mean + pattern_index(vote->search, 0, voting_row(vote, index));
    for (int column = 1; column + 1 < vote->search->columns; column++)
        vote->details[pattern_index(vote->search, column, index)] = bend_at(row + column);
    return true;
}

/* Averaging rows calms the single pixels, so that a wall stands out from what is left. */
static bool list_strips(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct vote *vote = context;
    const struct pattern_search *search = vote->search;
    const struct span rows = span_overlap((struct span){voting_row(vote, index) - STRIP_ROWS / 2, STRIP_ROWS},
                                          (struct span){0, search->rows});
    float *strip = vote->details + pattern_index(search, 0, index);
    memset(strip, 0, (size_t)search->columns * sizeof *strip);
    for (int row = rows.first; row < span_end(rows); row++)
        for (int column = 0; column < search->columns; column++)
            strip[column] += search->mean[pattern_index(search, column, row)] / (float)rows.count;
    return true;
}

/* Leaves of each strip what smoothing takes away. */
static bool list_roughness(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct vote *vote = context;
    const int columns = vote->search->columns;
    float *row = vote->details + pattern_index(vote->search, 0, index);
    struct lines lines;
    if (!lines_create(columns, &lines, error))
        return false;
    struct smoothing smoothing = ROW_SMOOTHING;
    smoothing.noise = vote->scatter;
    memcpy(lines.values[0], row, (size_t)columns * sizeof *row);
    smoother_run(&smoothing, lines.values[0], columns, lines.scratch);
    for (int column = 0; column < columns; column++)
        row[column] -= lines.values[0][column];
    free(lines.scratch);
    return true;
}

/* Between the middle two, since either alone would lean one way. */
static float median_of(float *values, size_t count)
{
    return (statistics_select(values, count, 0.499) + statistics_select(values, count, 0.5)) / 2;
}

/* A column's fault shows best in the rows with the least sample. Those are told by the pixels round it, so
 * that its own noise does not choose them. */
static bool count_votes(void *context, int column, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct vote *vote = context;
    const struct pattern_search *search = vote->search;
    const struct span nearby = span_overlap((struct span){column - 4, 9}, (struct span){0, search->columns});
    float levels[PROFILE_ROWS] = {0}, details[PROFILE_ROWS], noises[PROFILE_ROWS];
    for (int i = 0; i < vote->row_count; i++)
        for (int other = nearby.first; other < span_end(nearby); other++)
            levels[i] += search->mean[pattern_index(search, other, voting_row(vote, i))];
    const float most = statistics_select(memcpy(details, levels, sizeof levels), (size_t)vote->row_count,
                                         vote->clearest_share);
    size_t count = 0;
    for (int i = 0; i < vote->row_count; i++)
        if (levels[i] <= most) {
            details[count] = vote->details[pattern_index(search, column, i)];
            noises[count++] = search->noise[pattern_index(search, column, voting_row(vote, i))];
        }
    vote->profile[column] = median_of(details, count);
    vote->noise[column] = median_of(noises, count);
    return true;
}

static bool hold_vote(struct vote *vote, task_function list, struct pool *pool, struct error *error)
{
    return pool_run(pool, list, vote, vote->row_count, error) &&
           pool_run(pool, count_votes, vote, vote->search->columns, error);
}

/* Turns the bends at the inner columns into the line that has them, and that starts and ends at 0. */
static void unbend(float *values, int count)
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

static double mirror_column(const struct vote *vote, struct span rows)
{
    return axis_line_column(&vote->search->axis, rows.first + (rows.count - 1) / 2.0) + vote->shift_px;
}

/* Turns the bends of the profile of some rows into its stripes. */
static bool find_stripes(const struct vote *vote, struct span rows, float *bends, float *profile,
                         struct error *error)
{
    const struct pattern_search *search = vote->search;
    float scatter = 0, *stripes = bends;
    unbend(bends, search->columns);
    memcpy(profile, bends, (size_t)search->columns * sizeof *profile);
    if (!scatter_of_rows(profile, search->columns, 1, &scatter, error))
        return false;
    stripes_bridge(stripes, search->columns, search->width_px, scatter);
    for (int column = 0; column < search->columns; column++)
        stripes[column] = profile[column] - stripes[column];
    shells_spare_stripes(profile, vote->fine_detail, search->columns, mirror_column(vote, rows), stripes);
    return true;
}

/* Leaves the bends in vote->profile. */
static bool find_fine_detail(struct vote *vote, struct pool *pool, struct error *error)
{
    const int columns = vote->search->columns;
    if (!hold_vote(vote, list_bends, pool, error))
        return false;
    float *profile = memcpy(vote->noise, vote->profile, (size_t)columns * sizeof *profile);
    unbend(profile, columns);
    shells_take_detail(profile, columns, vote->fine_detail);
    return true;
}

static void take_out(const struct pattern_search *search, struct span rows, const float *profile)
{
    for (int row = rows.first; row < int_min(span_end(rows), search->rows); row++)
        for (int column = 0; column < search->columns; column++) {
            search->mean[pattern_index(search, column, row)] -= profile[column];
            search->pattern[pattern_index(search, column, row)] += profile[column];
        }
}

static bool take_out_profile(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct vote *vote = context;
    take_out(vote->search, (struct span){index * TASK_ROWS, TASK_ROWS}, vote->profile);
    return true;
}

/* First the few columns that are far off, and then the many that are a little. */
static bool take_whole_columns(struct vote *vote, struct pool *pool, struct error *error)
{
    const struct pattern_search *search = vote->search;
    const int tasks = divide_up(search->rows, TASK_ROWS);
    const struct span rows = {0, search->rows};
    if (!find_fine_detail(vote, pool, error) ||
        !find_stripes(vote, rows, vote->profile, vote->noise, error) ||
        !pool_run(pool, take_out_profile, vote, tasks, error) ||
        !pool_run(pool, list_strips, vote, vote->row_count, error) ||
        !blurred_scatter_of_rows(vote->details, search->columns, vote->row_count, &vote->scatter, error))
        return false;
    if (vote->scatter < 1e-6F)
        return true;
    float scatter = 0, noise = 0;
    if (!hold_vote(vote, list_roughness, pool, error) ||
        !blurred_scatter_of_rows(vote->profile, search->columns, 1, &scatter, error) ||
        !scatter_of_rows(vote->noise, search->columns, 1, &noise, error))
        return false;
    /* What exceeds the columns' own scatter by far is a wall that the rows' larger scatter has rounded. */
    for (int column = 0; column < search->columns; column++)
        vote->profile[column] =
            strength_of(scatter, noise) *
            fmaxf(-MOST_SIGMAS * scatter, fminf(vote->profile[column], MOST_SIGMAS * scatter));
    shells_spare_pattern(vote->profile, search->columns, mirror_column(vote, rows), vote->noise);
    shells_spare_stretches(vote->fine_detail, search->columns, mirror_column(vote, rows), vote->profile);
    return pool_run(pool, take_out_profile, vote, tasks, error);
}

/* Stripes that run along only part of a column. */
static bool take_short_stripes(void *context, int strip, int thread, struct error *error)
{
    (void)thread;
    const struct pattern_search *search = ((const struct vote *)context)->search;
    const struct span rows = {strip * STRIP_ROWS, STRIP_ROWS};
    struct lines lines;
    if (!lines_create(search->columns, &lines, error))
        return false;
    for (int column = 1; column + 1 < search->columns; column++) {
        float bends[STRIP_ROWS];
        for (int i = 0; i < STRIP_ROWS; i++)
            bends[i] = bend_at(search->mean + pattern_index(search, column, rows.first + i));
        lines.values[0][column] = median_of(bends, STRIP_ROWS);
    }
    const bool ok = find_stripes(context, rows, lines.values[0], lines.values[1], error);
    if (ok)
        take_out(search, rows, lines.values[0]);
    free(lines.scratch);
    return ok;
}

bool pattern_take_columns(const struct pattern_search *search, struct pool *pool, struct error *error)
{
    float *table = calloc(pattern_index(search, 0, PROFILE_ROWS + 3), sizeof *table);
    if (!table)
        return OUT_OF_MEMORY(error, "a search for rings");
    struct vote vote = {search,
                        int_min(search->rows, PROFILE_ROWS),
                        1,
                        .profile = table,
                        .noise = table + search->columns,
                        .fine_detail = table + pattern_index(search, 0, 2),
                        .details = table + pattern_index(search, 0, 3)};
    bool ok = find_fine_detail(&vote, pool, error);
    vote.shift_px = shells_find_shift(vote.fine_detail, search->columns,
                                      mirror_column(&vote, (struct span){0, search->rows}));
    vote.clearest_share = 0.25;
    ok = ok && take_whole_columns(&vote, pool, error);
    /* A column may answer differently behind the sample than in air, so all rows get a turn as well. */
    vote.clearest_share = 1;
    ok = ok && take_whole_columns(&vote, pool, error) &&
         pool_run(pool, take_short_stripes, &vote, search->rows / STRIP_ROWS, error);
    free(table);
    return ok;
}
