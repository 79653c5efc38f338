/* Two looks at the scan. A coarse one, of the whole panel, finds the axis roughly and shows whether there is
 * only one. A fine one, of the columns that have opposites and the rows that tell most, measures it. */
#include "recon/align/align.h"

#include "recon/align/fit.h"
#include "recon/align/search.h"
#include "recon/geometry.h"

#include <stdlib.h>

enum {
    COARSE_COLUMNS = 128,
    COARSE_ROWS = 28,
    COARSE_VIEWS = 120,
    COARSE_PIXELS = 32 << 20, /* to read */
    COARSE_STEPS = 8,

    FINE_CELLS = 384 * 56, /* columns times rows */
    FINE_COLUMNS = 1024,
    FINE_ROWS = 56,
    FINE_VIEWS = 360,
    LEAST_FINE_VIEWS = 120,
    FINE_PIXELS = 128 << 20,
    FINE_STEPS = 8,
    RIVAL_STEPS = 3,

    LEAST_COLUMNS = 12,
    LEAST_ROWS_FOR_TILT = 12,
};

static const double COARSE_TOLERANCE = 0.05, FINE_TOLERANCE = 0.015;

/* What it takes to be confident. */
static const double LEAST_SCORE = 6, LEAST_LEAD = 1.3, LEAST_CONTRAST = 5;
static const double MOST_OFFSET_ERROR = 0.25, MOST_TILT_ERROR_DEG = 0.25;

struct aligning {
    const struct align_request *request;
    const struct scanner *scanner;
    struct pool *pool;
    const struct observer *observer;
    double *angles_deg; /* of each view, as written */
    int given_sense;
    bool finds_tilt;

    struct stack stack;
    struct mismatch mismatches[2];

    struct fit rough, rough_rival; /* the best of the coarse look; the best with the other sense */
    double runner_up_score;        /* the best somewhere else */
};

static void drop_stack(struct aligning *work)
{
    stack_free(&work->stack);
    for (int i = 0; i < 2; i++)
        mismatch_free(&work->mismatches[i]);
}

/* Leaves the stack without slots if no ray is measured twice. */
static bool load_stack(struct aligning *work, const struct stack_plan *plan, int most_views,
                       struct error *error)
{
    const struct window *window = &work->request->scan->window;
    const double half_width_mm = 0.5 * window->columns * window->bin * work->scanner->pixel_mm[0];
    /* Closer views add little but noise to the derivative by angle. */
    const double least_step_rad = 1.5 * plan->across.bin / window->columns;
    const struct slots_request slots = {work->angles_deg, work->request->scan->view_count,
                                        half_width_mm / work->scanner->source_to_detector_mm, most_views,
                                        least_step_rad};
    drop_stack(work);
    if (!observer_may_continue(work->observer, error) || !slots_create(&slots, &work->stack.slots, error))
        return false;
    return work->stack.slots.count == 0 ||
           (stack_read(work->request, plan, work->pool, &work->stack, error) &&
            mismatch_create(&work->stack, &work->mismatches[0], error) &&
            mismatch_create(&work->stack, &work->mismatches[1], error) &&
            observer_may_continue(work->observer, error));
}

static struct stack_side side_of(struct span pixels, int most_bins)
{
    const int bin = divide_up(pixels.count, most_bins), spare = pixels.count % bin;
    return (struct stack_side){{pixels.first + spare / 2, pixels.count - spare}, bin};
}

static struct stack_plan coarse_plan(const struct aligning *work)
{
    const struct window *window = &work->request->scan->window;
    struct stack_plan plan = {side_of((struct span){0, window->columns}, COARSE_COLUMNS),
                              side_of((struct span){0, window->rows}, COARSE_ROWS),
                              .tilt_deg = work->scanner->axis_tilt_deg};
    plan.rows_read_per_bin =
        size_count(COARSE_PIXELS, size_times3(COARSE_VIEWS, COARSE_ROWS, window->columns), 1, plan.down.bin);
    return plan;
}

/* The band of so many rows in which opposite rays share the most structure. */
static struct span richest_rows(const struct aligning *work, int count)
{
    const struct mismatch *mismatch = &work->mismatches[0];
    const struct stack_side *down = &work->stack.plan.down;
    const int rows = work->request->scan->window.rows, bins = int_clamp(count / down->bin, 1, mismatch->rows);
    double best = -INFINITY;
    int best_first = 0;
    for (int first = 0; first + bins <= mismatch->rows; first++) {
        double worth = 0;
        for (int row = first; row < first + bins; row++) {
            double signal = 0, residual = 0;
            for (int column = 0; column < mismatch->columns; column++) {
                signal += mismatch->cells[row * mismatch->columns + column].products[SIGNAL_SQUARED];
                residual += mismatch->cells[row * mismatch->columns + column].products[RESIDUAL_SQUARED];
            }
            worth += signal > residual ? log(signal / (residual + FAINT_SHARE * signal)) : 0;
        }
        best_first = worth > best ? first : best_first;
        best = fmax(best, worth);
    }
    const int middle = down->pixels.first + (2 * best_first + bins) * down->bin / 2;
    return (struct span){int_clamp(middle - count / 2, 0, rows - count), count};
}

static struct stack_plan fine_plan(const struct aligning *work, int *most_views)
{
    const struct window *window = &work->request->scan->window;
    const struct axis axis = work->rough.axis;
    const int row_count = size_count(FINE_PIXELS, size_times(FINE_VIEWS, window->columns),
                                     divide_up(window->rows, 4), window->rows);
    const struct span rows = richest_rows(work, row_count);
    *most_views =
        size_count(FINE_PIXELS, size_times(rows.count, window->columns), LEAST_FINE_VIEWS, FINE_VIEWS);

    /* The axis leans, and may be out by a coarse column or two. */
    const double column = (window->columns - 1) / 2.0 + (axis.offset_px - window->shift_px[0]) / window->bin;
    const double lean = fabs(tan(to_radians(axis.tilt_deg))) * work->scanner->pixel_mm[1] /
                        work->scanner->pixel_mm[0] *
                        (window->rows + fabs(work->scanner->row_offset_px) / window->bin);
    const double reach = fmax(fmin(column, window->columns - 1 - column), 0) + 2 * lean +
                         LEAST_COLUMNS * work->stack.plan.across.bin;
    const struct span columns =
        span_between((int)fmax(column - reach, 0), (int)fmin(column + reach, window->columns));

    struct stack_plan plan = {.down = side_of(rows, FINE_ROWS), .tilt_deg = axis.tilt_deg};
    plan.across =
        side_of(columns, int_min(FINE_CELLS / (plan.down.pixels.count / plan.down.bin), FINE_COLUMNS));
    plan.rows_read_per_bin = plan.down.bin;
    return plan;
}

static void note_fit(const struct aligning *work, const char *stage, const struct fit *fit)
{
    observer_note(
        work->observer, NOTE_DETAIL,
        "alignment, %s: offset %.3f +- %.3f px, tilt %.3f +- %.3f degrees, %s; opposite rays correlate by "
        "%.3f where the sample moves and %.3f where it does not; score %.1f",
        stage, fit->axis.offset_px, fit->offset_uncertainty_px, fit->axis.tilt_deg, fit->tilt_uncertainty_deg,
        fit->axis.sense > 0 ? "as-given" : "reversed", fit->evidence.moving_likeness,
        fit->evidence.still_likeness, fit->evidence.score);
}

static void rank_fits(struct aligning *work, const struct fit *fits, int count)
{
    for (int i = 0; i < count; i++)
        if (fits[i].evidence.score > work->rough.evidence.score)
            work->rough = fits[i];
    for (int i = 0; i < count; i++) {
        const bool is_elsewhere =
            fabs(fits[i].axis.offset_px - work->rough.axis.offset_px) > 2 * work->stack.scale[0];
        if (is_elsewhere)
            work->runner_up_score = fmax(work->runner_up_score, fits[i].evidence.score);
    }
}

static bool look_coarsely(struct aligning *work, struct error *error)
{
    const struct stack_plan plan = coarse_plan(work);
    if (!load_stack(work, &plan, COARSE_VIEWS, error))
        return false;
    if (work->stack.slots.count == 0)
        return true;
    const struct fit_request request = {&work->stack,     work->scanner, work->request->finds_offset,
                                        work->finds_tilt, COARSE_STEPS,  COARSE_TOLERANCE};
    struct fit fits[2 * MOST_CANDIDATES];
    int count = 0;
    for (int sense = 1; sense >= -1; sense -= 2) {
        struct candidates candidates;
        if (!work->request->finds_direction && sense != work->given_sense)
            continue;
        if (!search_axes(&work->stack, work->scanner, request.finds_offset, request.finds_tilt, sense,
                         work->pool, &candidates, error))
            return false;
        for (int i = 0; i < candidates.count; i++, count++) {
            if (!fit_axis(&request, candidates.axes[i], work->pool, &work->mismatches[0], &fits[count],
                          error))
                return false;
            note_fit(work, "candidate", &fits[count]);
        }
    }
    rank_fits(work, fits, count);
    return !(work->rough.evidence.score > 0) ||
           mismatch_measure(&work->stack, work->scanner, work->rough.axis, work->pool, &work->mismatches[0],
                            error);
}

static struct estimate estimate_of(double found, double uncertainty, double most_error, bool is_axis,
                                   double given)
{
    const bool is_confident = is_axis && uncertainty <= most_error;
    return (struct estimate){is_confident ? found : given, is_axis ? uncertainty : INFINITY, is_confident};
}

static bool look_finely(struct aligning *work, struct alignment *alignment, struct error *error)
{
    int most_views;
    const struct stack_plan plan = fine_plan(work, &most_views);
    if (!load_stack(work, &plan, most_views, error))
        return false;
    struct fit_request request = {&work->stack,     work->scanner, work->request->finds_offset,
                                  work->finds_tilt, FINE_STEPS,    FINE_TOLERANCE};
    struct fit fit, rival;
    if (!fit_axis(&request, work->rough.axis, work->pool, &work->mismatches[0], &fit, error))
        return false;
    note_fit(work, "best", &fit);
    struct axis start = fit.axis;
    start.sense = -start.sense;
    request.most_steps = RIVAL_STEPS;
    if (!fit_axis(&request, start, work->pool, &work->mismatches[1], &rival, error))
        return false;
    note_fit(work, "other direction", &rival);
    const double contrast = evidence_contrast(&work->mismatches[0], &work->mismatches[1]);
    observer_note(work->observer, NOTE_DETAIL, "alignment: the direction wins by %.1f standard deviations",
                  contrast);

    const bool is_axis = true;
    alignment->axis_offset_px =
        estimate_of(fit.axis.offset_px, fit.offset_uncertainty_px, MOST_OFFSET_ERROR * work->stack.scale[0],
                    is_axis, work->scanner->axis_offset_px);
    alignment->axis_tilt_deg = estimate_of(fit.axis.tilt_deg, fit.tilt_uncertainty_deg, MOST_TILT_ERROR_DEG,
                                           is_axis, work->scanner->axis_tilt_deg);
    if (work->request->finds_direction && contrast > LEAST_CONTRAST) {
        alignment->is_direction_confident = true;
        alignment->direction = fit.axis.sense > 0 ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED;
    }
    return true;
}

static bool list_view_angles(const struct align_request *request, double **angles_deg, struct error *error)
{
    struct geometry_config as_written = *request->geometry;
    as_written.direction = DIRECTION_AS_GIVEN;
    int count = request->scan->projections.list.count;
    if (!geometry_angles(&as_written, &count, angles_deg, error))
        return false;
    for (int view = 0; view < request->scan->view_count; view++)
        (*angles_deg)[view] = (*angles_deg)[(size_t)view * (size_t)request->scan->every];
    return true;
}

bool align_scan(const struct align_request *request, struct pool *pool, const struct observer *observer,
                struct alignment *alignment, struct error *error)
{
    const struct scanner *scanner = &request->geometry->scanner;
    const struct window *window = &request->scan->window;
    const bool is_reversed = request->geometry->direction == DIRECTION_REVERSED;
    *alignment = (struct alignment){{scanner->axis_offset_px, INFINITY, false},
                                    {scanner->axis_tilt_deg, INFINITY, false},
                                    is_reversed ? DIRECTION_REVERSED : DIRECTION_AS_GIVEN,
                                    false};
    struct aligning work = {request,
                            scanner,
                            pool,
                            observer,
                            .given_sense = is_reversed ? -1 : 1,
                            .finds_tilt = request->finds_tilt && window->rows >= LEAST_ROWS_FOR_TILT};
    if (window->columns < LEAST_COLUMNS ||
        !(request->finds_offset || work.finds_tilt || request->finds_direction))
        return true;

    bool ok = list_view_angles(request, &work.angles_deg, error) && look_coarsely(&work, error);
    const double score = work.rough.evidence.score;
    if (ok && score >= LEAST_SCORE && score >= LEAST_LEAD * work.runner_up_score)
        ok = look_finely(&work, alignment, error);
    drop_stack(&work);
    free(work.angles_deg);
    return ok;
}
