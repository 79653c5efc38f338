#include "scan/transform.h"

#include <stdlib.h>
#include <string.h>

static struct pixel_place negated(struct pixel_place step)
{
    return (struct pixel_place){-step.column, -step.row};
}

bool transform_create(const struct projections_config *config, int file_columns, int file_rows,
                      struct image_transform *transform, struct error *error)
{
    struct pixel_place across = {1, 0}, down = {0, 1};
    for (int turned_deg = 0; turned_deg < config->rotate_deg; turned_deg += 90) {
        const struct pixel_place old_across = across;
        across = down;
        down = negated(old_across);
    }
    across = config->flip_columns ? negated(across) : across;
    down = config->flip_rows ? negated(down) : down;

    const bool is_transposed = across.row != 0;
    const int whole_columns = is_transposed ? file_rows : file_columns,
              whole_rows = is_transposed ? file_columns : file_rows;
    const int *crop = config->crop, bin = config->bin;
    const int64_t columns = ((int64_t)whole_columns - crop[0] - crop[2]) / bin;
    const int64_t rows = ((int64_t)whole_rows - crop[1] - crop[3]) / bin;
    if (columns < 2 || rows < 1)
        return REFUSE(
            error,
            "images of %d x %d pixels, with projections.crop [%d, %d, %d, %d] and projections.bin %d, "
            "leave less than the 2 columns and 1 row that a reconstruction needs",
            whole_columns, whole_rows, crop[0], crop[1], crop[2], crop[3], bin);

    *transform = (struct image_transform){.whole_columns = whole_columns,
                                          .whole_rows = whole_rows,
                                          .left = crop[0],
                                          .top = crop[1],
                                          .bin = bin,
                                          .columns = (int)columns,
                                          .rows = (int)rows,
                                          .shift_px = {crop[0] + (double)(columns * bin - whole_columns) / 2,
                                                       crop[1] + (double)(rows * bin - whole_rows) / 2},
                                          .is_transposed = is_transposed,
                                          .is_whole_rows =
                                              across.column == 1 && down.row == 1 && columns == whole_columns,
                                          .origin = {across.column + down.column < 0 ? file_columns - 1 : 0,
                                                     across.row + down.row < 0 ? file_rows - 1 : 0},
                                          .column_step = across,
                                          .row_step = down};
    return true;
}

struct image_transform transform_unbinned(const struct image_transform *transform)
{
    struct image_transform unbinned = *transform;
    unbinned.columns *= transform->bin;
    unbinned.rows *= transform->bin;
    unbinned.bin = 1;
    unbinned.is_whole_rows = transform->column_step.column == 1 && transform->row_step.row == 1 &&
                             unbinned.columns == transform->whole_columns;
    return unbinned;
}

struct image_transform transform_binning(const struct image_transform *transform)
{
    const int bin = transform->bin, columns = transform->columns, rows = transform->rows;
    return (struct image_transform){columns * bin,         rows * bin,        .bin = bin,
                                    .columns = columns,    .rows = rows,      .is_whole_rows = bin == 1,
                                    .column_step = {1, 0}, .row_step = {0, 1}};
}

struct span transform_file_rows(const struct image_transform *transform, struct span rows)
{
    const int first =
        transform_to_file(transform, transform->left, transform->top + rows.first * transform->bin).row;
    const int last = transform_to_file(transform, transform->left + transform->columns * transform->bin - 1,
                                       transform->top + span_end(rows) * transform->bin - 1)
                         .row;
    return span_between(int_min(first, last), int_max(first, last) + 1);
}

/* The stored rows that a read gathers its result from. */
static uint64_t stored_bytes(const struct image_transform *transform, const struct source *source,
                             int row_count)
{
    return source_row_bytes(source) *
           (uint64_t)transform_file_rows(transform, (struct span){0, row_count}).count;
}

uint64_t transform_scratch_bytes(const struct image_transform *transform, const struct source *source,
                                 int row_count)
{
    const uint64_t stored_rows = (uint64_t)transform_file_rows(transform, (struct span){0, row_count}).count;
    return source->cost.scratch_bytes + source->cost.scratch_row_bytes * stored_rows +
           (transform->is_whole_rows ? 0 : stored_bytes(transform, source, row_count));
}

/* The stored pixels that one read needs, and the way through them. */
struct stored_pixels {
    const char *first; /* the first pixel of the result's first row */
    ptrdiff_t column_bytes, row_bytes;
    enum sample_type type;
};

/* Constant sizes let the compiler turn each copy into one move. */
static void copy_run(char *to, const char *from, ptrdiff_t step_bytes, int count, size_t bytes)
{
    for (int i = 0; i < count; i++, from += step_bytes, to += bytes) {
        if (bytes == 2)
            memcpy(to, from, 2);
        else if (bytes == 4)
            memcpy(to, from, 4);
        else
            *to = *from;
    }
}

static void bin_run(float *to, const char *from, const struct stored_pixels *pixels, int count, int bin)
{
    for (int i = 0; i < count; i++, from += bin * pixels->column_bytes) {
        double sum = 0;
        for (int row = 0; row < bin; row++)
            for (int column = 0; column < bin; column++)
                sum += sample_at(from + row * pixels->row_bytes + column * pixels->column_bytes, pixels->type,
                                 0);
        to[i] = (float)(sum / bin / bin);
    }
}

/* The mean of one bin's samples within the limit. Returns how many are beyond it. */
static int bin_within_limit(float *to, const char *from, const struct stored_pixels *pixels, int bin,
                            const struct bin_limit *limit, struct pixel_gain gain)
{
    double sum = 0;
    int kept = 0;
    for (int row = 0; row < bin; row++)
        for (int column = 0; column < bin; column++) {
            const float sample =
                sample_at(from + row * pixels->row_bytes + column * pixels->column_bytes, pixels->type, 0);
            const bool is_beyond = gain.inverse_flat != 0 &&
                                   (sample - gain.dark) * gain.inverse_flat * limit->sign > limit->most;
            sum += is_beyond ? 0 : sample;
            kept += !is_beyond;
        }
    if (kept > 0)
        *to = (float)(sum / kept);
    else
        bin_run(to, from, pixels, 1, bin);
    return bin * bin - kept;
}

static void gather_within_limit(const struct image_transform *transform, const struct stored_pixels *pixels,
                                struct span rows, const struct bin_limit *limit, float *samples)
{
    const size_t columns = (size_t)transform->columns;
    for (int row = 0; row < rows.count; row++)
        for (int column = 0; column < transform->columns; column++) {
            const size_t i = (size_t)row * columns + (size_t)column;
            const char *from =
                pixels->first + transform->bin * (row * pixels->row_bytes + column * pixels->column_bytes);
            const struct pixel_gain gain =
                limit->gains ? limit->gains[(size_t)rows.first * columns + i] : limit->uniform_gain;
            const int beyond = bin_within_limit(samples + i, from, pixels, transform->bin, limit, gain);
            if (limit->is_exceeded)
                limit->is_exceeded[i] = beyond > 0;
        }
}

static void gather(const struct image_transform *transform, const struct stored_pixels *pixels, int row_count,
                   void *samples)
{
    /* Transposing in narrow strips keeps the file's rows in the cache between the result's rows. */
    const int strip = transform->is_transposed ? 32 : transform->columns;
    const size_t bytes = sample_bytes(pixels->type);
    for (int first = 0; first < transform->columns; first += strip)
        for (int row = 0; row < row_count; row++) {
            const int count = int_min(strip, transform->columns - first);
            const size_t index = (size_t)row * (size_t)transform->columns + (size_t)first;
            const char *from =
                pixels->first + transform->bin * (row * pixels->row_bytes + first * pixels->column_bytes);
            if (transform->bin > 1)
                bin_run((float *)samples + index, from, pixels, count, transform->bin);
            else
                copy_run((char *)samples + index * bytes, from, pixels->column_bytes, count, bytes);
        }
}

bool transform_read_rows(const struct image_transform *transform, const struct source *source, int image,
                         struct span rows, void *samples, struct error *error)
{
    return transform_read_limited_rows(transform, source, image, rows, NULL, samples, error);
}

bool transform_read_limited_rows(const struct image_transform *transform, const struct source *source,
                                 int image, struct span rows, const struct bin_limit *limit, void *samples,
                                 struct error *error)
{
    const struct span file_rows = transform_file_rows(transform, rows);
    if (transform->is_whole_rows)
        return source->read(source, image, file_rows, samples, error);

    char *stored = malloc(size_max(stored_bytes(transform, source, rows.count), 1));
    const bool ok = (stored || OUT_OF_MEMORY(error, source->name(source, image))) &&
                    source->read(source, image, file_rows, stored, error);
    if (ok) {
        const ptrdiff_t bytes = (ptrdiff_t)sample_bytes(source->type), pitch = bytes * source->columns;
        const struct pixel_place first =
            transform_to_file(transform, transform->left, transform->top + rows.first * transform->bin);
        const struct stored_pixels pixels = {
            stored + (first.row - file_rows.first) * pitch + first.column * bytes,
            transform->column_step.row * pitch + transform->column_step.column * bytes,
            transform->row_step.row * pitch + transform->row_step.column * bytes, source->type};
        if (limit && transform->bin > 1)
            gather_within_limit(transform, &pixels, rows, limit, samples);
        else
            gather(transform, &pixels, rows.count, samples);
    }
    free(stored);
    return ok;
}
