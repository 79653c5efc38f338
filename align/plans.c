#include "align/plans.h"

#include "align/evidence.h"

enum {
    COARSE_COLUMNS = 128,
    COARSE_ROWS = 28,
    COARSE_VIEWS = 120,
    COARSE_PIXELS = 20 << 20, /* to read */

    EDGE_BINS = 28, /* of the whole panel's */
    EDGE_COLUMNS = 80,
    EDGE_VIEWS = 240,

    LEAST_SEAM_COLUMNS = 22,
    LEAST_SEAM_ROWS = 12,
    LEAST_ROW_OFFSET_COLUMNS = 48,

    FINE_CELLS = 384 * 56, /* columns times rows */
    FINE_COLUMNS = 1024,
    FINE_ROWS = 56,
    FINE_VIEWS = 360,
    LEAST_FINE_VIEWS = 120,
    FINE_PIXELS = 128 << 20,
    SPARE_BINS = 12, /* coarse ones, beside the columns that have opposites */
};

/* Pixels that fill no whole bin are dropped from both ends. */
static struct stack_side side_of(struct span pixels, int most_bins)
{
    const int bin = int_max(divide_up(pixels.count, most_bins), 1), spare = pixels.count % bin;
    return (struct stack_side){{pixels.first + spare / 2, pixels.count - spare}, bin};
}

static struct stack_plan coarse_plan(const struct align_request *request, struct stack_side across, int views)
{
    const struct window *window = &request->scan->window;
    const struct stack_side down = side_of((struct span){0, window->rows}, COARSE_ROWS);
    const int rows_read =
        size_count(COARSE_PIXELS, size_times3(views, COARSE_ROWS, window->columns), 1, down.bin);
    return (struct stack_plan){across, down, rows_read, views, request->geometry->scanner.axis_tilt_deg};
}

int plans_coarse(const struct align_request *request, struct stack_plan plans[MOST_COARSE_PLANS])
{
    const int columns = request->scan->window.columns;
    plans[0] = coarse_plan(request, side_of((struct span){0, columns}, COARSE_COLUMNS), COARSE_VIEWS);
    if (plans[0].across.bin == 1)
        return 1;
    const int width = EDGE_BINS * plans[0].across.bin, bin = divide_up(width, EDGE_COLUMNS);
    const int count = width / bin * bin;
    plans[1] = coarse_plan(request, (struct stack_side){{0, count}, bin}, EDGE_VIEWS);
    plans[2] = coarse_plan(request, (struct stack_side){{columns - count, count}, bin}, EDGE_VIEWS);
    return MOST_COARSE_PLANS;
}

int plans_coarse_for_seam(const struct align_request *request, struct stack_plan plans[MOST_COARSE_PLANS])
{
    const struct window *window = &request->scan->window;
    const int first_bin = divide_up(window->columns, COARSE_COLUMNS);
    int count = 0;
    for (int scale = 1; count < MOST_COARSE_PLANS; scale *= 2) {
        const int columns = divide_up(window->columns, first_bin * scale);
        if (count > 0 && columns < LEAST_SEAM_COLUMNS)
            break;
        const struct stack_side down =
            side_of((struct span){0, window->rows}, int_max(COARSE_ROWS / scale, LEAST_SEAM_ROWS));
        plans[count++] =
            (struct stack_plan){side_of((struct span){0, window->columns}, columns), down, down.bin,
                                COARSE_VIEWS, request->geometry->scanner.axis_tilt_deg};
    }
    return count;
}

/* The band of so many rows in which opposite rays share the most structure. */
static struct span richest_rows(const struct mismatch *mismatch, const struct stack_side *down, int rows,
                                int count)
{
    const int bins = int_clamp(count / down->bin, 1, mismatch->rows);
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

static struct span paired_columns(const struct align_request *request, struct axis axis, int spare)
{
    const struct window *window = &request->scan->window;
    const struct scanner *scanner = &request->geometry->scanner;
    const double column = (window->columns - 1) / 2.0 + (axis.offset_px - window->shift_px[0]) / window->bin;
    const double lean = fabs(tan(to_radians(axis.tilt_deg))) * scanner->pixel_mm[1] / scanner->pixel_mm[0] *
                        (window->rows + fabs(scanner->row_offset_px) / window->bin);
    const double middle = fmin(fmax(column, 0), window->columns - 1);
    const double reach = fmin(middle, window->columns - 1 - middle) + 2 * lean + spare;
    return span_between((int)fmax(middle - reach, 0), (int)fmin(middle + reach, window->columns));
}

struct stack_plan plans_fine(const struct align_request *request, const struct stack_plan *coarse,
                             const struct mismatch *mismatch, struct axis axis)
{
    const struct window *window = &request->scan->window;
    const int row_count = size_count(FINE_PIXELS, size_times(FINE_VIEWS, window->columns),
                                     divide_up(window->rows, 4), window->rows);
    const struct stack_side down =
        side_of(richest_rows(mismatch, &coarse->down, window->rows, row_count), FINE_ROWS);
    const struct stack_side across =
        side_of(paired_columns(request, axis, SPARE_BINS * coarse->across.bin),
                int_min(FINE_CELLS / int_max(down.pixels.count / down.bin, 1), FINE_COLUMNS));
    const int views =
        size_count(FINE_PIXELS, size_times(row_count, window->columns), LEAST_FINE_VIEWS, FINE_VIEWS);
    return (struct stack_plan){across, down, down.bin, views, axis.tilt_deg};
}

bool plans_quick(const struct align_request *request, const struct stack_plan *fine, struct stack_plan *quick)
{
    *quick = *fine;
    quick->most_views = LEAST_FINE_VIEWS;
    const int views = int_min(fine->most_views, request->scan->view_count);
    return views >= 2 * LEAST_FINE_VIEWS &&
           size_times3(views, fine->down.pixels.count, request->scan->window.columns) >
               2 * (uint64_t)COARSE_PIXELS;
}

struct stack_plan plans_for_row_offset(const struct align_request *request, struct axis axis)
{
    const struct window *window = &request->scan->window;
    const int views = int_min(request->scan->view_count, FINE_VIEWS);
    const int bin =
        side_of((struct span){0, window->columns}, int_max(views * 2 / 5, LEAST_ROW_OFFSET_COLUMNS)).bin;
    const struct span columns = paired_columns(request, axis, SPARE_BINS * bin);
    const struct stack_side down = side_of((struct span){0, window->rows}, FINE_ROWS);
    const int rows_read =
        size_count(FINE_PIXELS, size_times3(views, FINE_ROWS, window->columns), 1, down.bin);
    return (struct stack_plan){side_of(columns, int_max(divide_up(columns.count, bin), 1)), down, rows_read,
                               views, axis.tilt_deg};
}
