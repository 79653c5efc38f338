/* The repairs that a config lists for a scan: projections to leave out, and detector lines that fail during
 * it. Both act on the host as the scan is read, so calibration, alignment and every back end see a sound
 * scan. */
#include "kernels/pixel.h"
#include "scan/scan.h"

#include <stdlib.h>

static bool list_images(const struct projections_config *config, struct scan *scan, struct error *error)
{
    const struct number_rows *left_out = &config->leave_out;
    const int count = scan->projections.count;
    const struct span range =
        config->has_range ? span_between(config->range[0], config->range[1] + 1) : (struct span){0, count};
    if (range.count == 0 || span_end(range) > count)
        return REFUSE(error,
                      "projections.range is [%d, %d]; expected a first and a last projection from 0 to %d",
                      config->range[0], config->range[1], count - 1);
    scan->view_count = divide_up(count, scan->every);
    if (left_out->count == 0 && range.count == count)
        return true;
    int *images = scan->images = calloc((size_t)count, sizeof *images), kept = 0;
    if (!images)
        return OUT_OF_MEMORY(error, "projections.leave_out");
    /* The array holds flags first. The list then overwrites only flags that have been read. */
    for (int i = 0; i < left_out->count; i++) {
        const int first = (int)left_out->numbers[2 * (size_t)i],
                  last = (int)left_out->numbers[2 * (size_t)i + 1];
        if (first > last || last >= count)
            return REFUSE(
                error,
                "projections.leave_out[%d] is [%d, %d]; expected a first and a last projection from 0 "
                "to %d",
                i, first, last, count - 1);
        for (int image = first; image <= last; image++)
            images[image] = true;
    }
    for (int image = 0; image < count; image += scan->every)
        if (!images[image] && span_holds(range, image))
            images[kept++] = image;
    scan->view_count = kept;
    return kept > 0 ||
           REFUSE(error, "projections.%s leaves no projection", left_out->count ? "leave_out" : "range");
}

/* Converts to the lines as they are read. A bin fails if any of its pixels does. */
static bool add_lines(const struct number_rows *listed, bool is_row, struct scan *scan, struct error *error)
{
    const struct image_transform *transform = &scan->transform;
    const int whole = is_row ? transform->whole_rows : transform->whole_columns,
              origin = is_row ? transform->top : transform->left, bin = transform->bin,
              size = is_row ? transform->rows : transform->columns;
    const char *word = is_row ? "row" : "column";
    for (int i = 0; i < listed->count; i++) {
        const double *entry = listed->numbers + 4 * (size_t)i;
        if (entry[0] > entry[1] || entry[1] >= whole || entry[2] > entry[3] ||
            entry[3] >= scan->projections.count)
            return REFUSE(error,
                          "corrections.failed_%ss[%d]: expected a first and a last %s from 0 to %d, then a "
                          "first and a last projection from 0 to %d",
                          word, i, word, whole - 1, scan->projections.count - 1);
        const struct span pixels = span_overlap(
            span_between((int)entry[0] - origin, (int)entry[1] + 1 - origin), (struct span){0, size * bin});
        if (pixels.count > 0)
            scan->lines[scan->line_count++] =
                (struct scan_line){is_row, span_between(pixels.first / bin, divide_up(span_end(pixels), bin)),
                                   span_between((int)entry[2], (int)entry[3] + 1)};
    }
    return true;
}

bool scan_set_repairs(const struct config *config, struct scan *scan, struct error *error)
{
    const struct number_rows *columns = &config->corrections.failed_columns,
                             *rows = &config->corrections.failed_rows;
    free(scan->images);
    free(scan->lines);
    scan->images = NULL;
    scan->lines = NULL;
    scan->line_count = 0;
    scan->takes_logarithm = config->projections.values != VALUES_ATTENUATION;
    if (columns->count + rows->count > 0) {
        scan->lines = calloc((size_t)columns->count + (size_t)rows->count, sizeof *scan->lines);
        if (!scan->lines)
            return OUT_OF_MEMORY(error, "the failed lines");
    }
    /* Rows come first: those that they are filled from may still have failed columns. */
    return list_images(&config->projections, scan, error) &&
           (!scan->lines || (add_lines(rows, true, scan, error) && add_lines(columns, false, scan, error)));
}

/* The nearest line of the same kind that works in this image, from `index` on in steps of `step`; or -1. */
static int working_line(const struct scan *scan, bool is_row, int image, int index, int step)
{
    for (int i = 0; i < scan->line_count; i++) {
        const struct scan_line *line = &scan->lines[i];
        if (line->is_row == is_row && span_holds(line->images, image) && span_holds(line->lines, index)) {
            index = step > 0 ? span_end(line->lines) : line->lines.first - 1;
            i = -1;
        }
    }
    return index < (is_row ? scan->transform.rows : scan->transform.columns) ? index : -1;
}

/* A pixel that works: its sample, and its place in the image. `row` is NULL where there is none. */
struct neighbour {
    const void *row;
    int column, row_index;
};

static struct pixel_gain gain_of(const struct scan *scan, struct scan_gains gains, int column, int row)
{
    return gains.each ? gains.each[(size_t)row * (size_t)scan->transform.columns + (size_t)column]
                      : gains.uniform;
}

/* NaN if the pixel is absent or defective. */
static float signal_of(const struct scan *scan, struct scan_gains gains, struct neighbour pixel)
{
    if (!pixel.row)
        return NAN;
    const struct pixel_gain gain = gain_of(scan, gains, pixel.column, pixel.row_index);
    const float signal = sample_at(pixel.row, scan->type, (size_t)pixel.column) - gain.dark;
    return gain.inverse_flat == 0 ? NAN : signal * gain.inverse_flat;
}

/* Interpolates the line integral linearly, `share` of the way from one neighbour to the other, and stores the
 * sample that the pixel's own gain turns into it. Without a neighbour the sample is made black or NaN, which
 * leaves it to the repair of single pixels. */
static void fill_pixel(const struct scan *scan, struct scan_gains gains, struct neighbour before,
                       struct neighbour after, float share, void *row, int column, int row_index)
{
    float from = signal_of(scan, gains, before), to = signal_of(scan, gains, after);
    from = isfinite(from) ? from : to;
    to = isfinite(to) ? to : from;
    const float signal = scan->takes_logarithm && from > 0 && to > 0 ? from * powf(to / from, share)
                                                                     : from + share * (to - from);
    const struct pixel_gain gain = gain_of(scan, gains, column, row_index);
    const float sample = gain.inverse_flat == 0 ? NAN : gain.dark + signal / gain.inverse_flat;
    if (scan->type == SAMPLE_UINT8)
        ((uint8_t *)row)[column] = (uint8_t)fminf(fmaxf(sample + 0.5F, 0), UINT8_MAX);
    else if (scan->type == SAMPLE_UINT16)
        ((uint16_t *)row)[column] = (uint16_t)fminf(fmaxf(sample + 0.5F, 0), UINT16_MAX);
    else
        ((float *)row)[column] = sample;
}

static float share_between(const int ends[2], int index)
{
    return ends[0] < 0 || ends[1] < 0 ? 0 : (float)(index - ends[0]) / (float)(ends[1] - ends[0]);
}

static void fill_columns(const struct scan *scan, struct scan_gains gains, struct span columns,
                         const int ends[2], struct span rows, char *samples)
{
    for (int row = rows.first; row < span_end(rows); row++, samples += scan_row_bytes(scan)) {
        const struct neighbour left = {ends[0] < 0 ? NULL : samples, ends[0], row},
                               right = {ends[1] < 0 ? NULL : samples, ends[1], row};
        for (int column = columns.first; column < span_end(columns); column++)
            fill_pixel(scan, gains, left, right, share_between(ends, column), samples, column, row);
    }
}

/* The rows above and below are read for themselves if the band lacks them, so that a filled row does not
 * depend on the band. */
static bool fill_rows(const struct scan *scan, int view, const struct bin_limit *limit,
                      struct scan_gains gains, struct span failed, const int ends[2], struct span rows,
                      char *samples, struct error *error)
{
    const size_t row_bytes = scan_row_bytes(scan);
    char *spare = malloc(2 * row_bytes);
    const char *sides[2] = {NULL, NULL};
    bool ok = spare || OUT_OF_MEMORY(error, "a failed detector row");
    for (int side = 0; ok && side < 2; side++)
        if (span_holds(rows, ends[side])) {
            sides[side] = samples + row_bytes * (size_t)(ends[side] - rows.first);
        } else if (ends[side] >= 0) {
            char *own = spare + row_bytes * (size_t)side;
            ok = scan_read_limited_rows(scan, view, (struct span){ends[side], 1}, limit, own, error);
            sides[side] = own;
        }
    for (int row = failed.first; ok && row < span_end(failed); row++)
        for (int column = 0; column < scan->transform.columns; column++)
            fill_pixel(scan, gains, (struct neighbour){sides[0], column, ends[0]},
                       (struct neighbour){sides[1], column, ends[1]}, share_between(ends, row),
                       samples + row_bytes * (size_t)(row - rows.first), column, row);
    free(spare);
    return ok;
}

bool scan_read_filled_rows(const struct scan *scan, int view, struct span rows, const struct bin_limit *limit,
                           struct scan_gains gains, void *samples, struct error *error)
{
    const int image = scan_image_of(scan, view);
    bool ok = scan_read_limited_rows(scan, view, rows, limit, samples, error);
    for (int i = 0; ok && i < scan->line_count; i++) {
        const struct scan_line *line = &scan->lines[i];
        const struct span failed = line->is_row ? span_overlap(line->lines, rows) : line->lines;
        if (!span_holds(line->images, image) || failed.count <= 0)
            continue;
        const int ends[2] = {working_line(scan, line->is_row, image, failed.first, -1),
                             working_line(scan, line->is_row, image, failed.first, 1)};
        if (line->is_row)
            ok = fill_rows(scan, view, limit, gains, failed, ends, rows, samples, error);
        else
            fill_columns(scan, gains, failed, ends, rows, samples);
    }
    return ok;
}
