#include "align/stack_specs.h"

#include "align/conjugate/match_stats.h"

enum {
    COARSE_COLUMNS = 128,
    COARSE_ROWS = 28,
    COARSE_VIEWS = 120,
    COARSE_PIXELS = 20 << 20, /* the budget of pixels to read */

    EDGE_BINS = 28, /* the width of an edge region, in the whole detector's coarse bins */
    EDGE_COLUMNS = 80,
    EDGE_VIEWS = 240,

    MIN_WRAPAROUND_COLUMNS = 22,
    MIN_WRAPAROUND_ROWS = 12,
    MIN_ROW_OFFSET_COLUMNS = 48,

    FINE_CELLS = 384 * 56, /* columns times rows */
    FINE_COLUMNS = 1024,
    FINE_ROWS = 56,
    FINE_VIEWS = 360,
    MIN_FINE_VIEWS = 120,
    FINE_PIXELS = 128 << 20,
    SPARE_BINS = 12, /* coarse bins of margin beside the columns that have conjugates */
};

/* Bins the pixels into at most `max_bins`. The remainder is dropped, half from each end. */
static struct stack_range bin_range(struct span pixels, int max_bins)
{
    const int bin = int_max(divide_up(pixels.count, max_bins), 1), spare = pixels.count % bin;
    return (struct stack_range){{pixels.first + spare / 2, pixels.count - spare}, bin};
}

static struct stack_spec coarse_spec(const struct align_request *request, struct stack_range across,
                                     int views)
{
    const struct image_transform *transform = &request->scan->transform;
    const struct stack_range down = bin_range((struct span){0, transform->rows}, COARSE_ROWS);
    const int rows_read =
        size_count(COARSE_PIXELS, size_times3(views, COARSE_ROWS, transform->columns), 1, down.bin);
    return (struct stack_spec){across, down, rows_read, views, request->geometry->scanner.axis_tilt_deg};
}

int stack_specs_coarse(const struct align_request *request, struct stack_spec specs[MAX_COARSE_SPECS])
{
    const int columns = request->scan->transform.columns;
    specs[0] = coarse_spec(request, bin_range((struct span){0, columns}, COARSE_COLUMNS), COARSE_VIEWS);
    if (specs[0].across.bin == 1)
        return 1;
    const int width = EDGE_BINS * specs[0].across.bin, bin = divide_up(width, EDGE_COLUMNS);
    const int count = width / bin * bin;
    specs[1] = coarse_spec(request, (struct stack_range){{0, count}, bin}, EDGE_VIEWS);
    specs[2] = coarse_spec(request, (struct stack_range){{columns - count, count}, bin}, EDGE_VIEWS);
    return MAX_COARSE_SPECS;
}

int stack_specs_wraparound(const struct align_request *request, struct stack_spec specs[MAX_COARSE_SPECS])
{
    const struct image_transform *transform = &request->scan->transform;
    const int first_bin = divide_up(transform->columns, COARSE_COLUMNS);
    int count = 0;
    for (int scale = 1; count < MAX_COARSE_SPECS; scale *= 2) {
        const int columns = divide_up(transform->columns, first_bin * scale);
        if (count > 0 && columns < MIN_WRAPAROUND_COLUMNS)
            break;
        const struct stack_range down =
            bin_range((struct span){0, transform->rows}, int_max(COARSE_ROWS / scale, MIN_WRAPAROUND_ROWS));
        specs[count++] =
            (struct stack_spec){bin_range((struct span){0, transform->columns}, columns), down, down.bin,
                                COARSE_VIEWS, request->geometry->scanner.axis_tilt_deg};
    }
    return count;
}

/* The band of `count` rows in which conjugate rays agree best, by the sum over stack rows of log(signal
 * energy / residual energy). */
static struct span most_informative_rows(const struct residual_map *map, const struct stack_range *down,
                                         int rows, int count)
{
    const int bins = int_clamp(count / down->bin, 1, map->rows);
    double best = -INFINITY;
    int best_first = 0;
    for (int first = 0; first + bins <= map->rows; first++) {
        double information = 0;
        for (int row = first; row < first + bins; row++) {
            double signal = 0, residual = 0;
            for (int column = 0; column < map->columns; column++) {
                signal += map->cells[row * map->columns + column].products[SIGNAL_SQUARED];
                residual += map->cells[row * map->columns + column].products[RESIDUAL_SQUARED];
            }
            information += signal > residual ? log(signal / (residual + ENERGY_FLOOR_FRACTION * signal)) : 0;
        }
        best_first = information > best ? first : best_first;
        best = fmax(best, information);
    }
    const int middle = down->pixels.first + (2 * best_first + bins) * down->bin / 2;
    return (struct span){int_clamp(middle - count / 2, 0, rows - count), count};
}

/* The columns whose mirror images about the axis are on the detector, with a margin for the tilt and `spare`
 * more. */
static struct span conjugate_columns(const struct align_request *request, struct axis axis, int spare)
{
    const struct image_transform *transform = &request->scan->transform;
    const struct scanner *scanner = &request->geometry->scanner;
    const double column =
        (transform->columns - 1) / 2.0 + (axis.offset_px - transform->shift_px[0]) / transform->bin;
    const double tilt_shift = fabs(tan(to_radians(axis.tilt_deg))) * scanner->pixel_mm[1] /
                              scanner->pixel_mm[0] *
                              (transform->rows + fabs(scanner->row_offset_px) / transform->bin);
    const double middle = fmin(fmax(column, 0), transform->columns - 1);
    const double reach = fmin(middle, transform->columns - 1 - middle) + 2 * tilt_shift + spare;
    return span_between((int)fmax(middle - reach, 0), (int)fmin(middle + reach, transform->columns));
}

struct stack_spec stack_spec_fine(const struct align_request *request, const struct stack_spec *coarse,
                                  const struct residual_map *map, struct axis axis)
{
    const struct image_transform *transform = &request->scan->transform;
    const int row_count = size_count(FINE_PIXELS, size_times(FINE_VIEWS, transform->columns),
                                     divide_up(transform->rows, 4), transform->rows);
    const struct stack_range down =
        bin_range(most_informative_rows(map, &coarse->down, transform->rows, row_count), FINE_ROWS);
    const struct stack_range across =
        bin_range(conjugate_columns(request, axis, SPARE_BINS * coarse->across.bin),
                  int_min(FINE_CELLS / int_max(down.pixels.count / down.bin, 1), FINE_COLUMNS));
    const int views =
        size_count(FINE_PIXELS, size_times(row_count, transform->columns), MIN_FINE_VIEWS, FINE_VIEWS);
    return (struct stack_spec){across, down, down.bin, views, axis.tilt_deg};
}

bool stack_spec_subset(const struct align_request *request, const struct stack_spec *fine,
                       struct stack_spec *subset)
{
    *subset = *fine;
    subset->max_views = MIN_FINE_VIEWS;
    const int views = int_min(fine->max_views, request->scan->view_count);
    return views >= 2 * MIN_FINE_VIEWS &&
           size_times3(views, fine->down.pixels.count, request->scan->transform.columns) >
               2 * (uint64_t)COARSE_PIXELS;
}

struct stack_spec stack_spec_row_offset(const struct align_request *request, struct axis axis)
{
    const struct image_transform *transform = &request->scan->transform;
    const int views = int_min(request->scan->view_count, FINE_VIEWS);
    const int bin =
        bin_range((struct span){0, transform->columns}, int_max(views * 2 / 5, MIN_ROW_OFFSET_COLUMNS)).bin;
    const struct span columns = conjugate_columns(request, axis, SPARE_BINS * bin);
    const struct stack_range down = bin_range((struct span){0, transform->rows}, FINE_ROWS);
    const int rows_read =
        size_count(FINE_PIXELS, size_times3(views, FINE_ROWS, transform->columns), 1, down.bin);
    return (struct stack_spec){bin_range(columns, int_max(divide_up(columns.count, bin), 1)), down, rows_read,
                               views, axis.tilt_deg};
}
