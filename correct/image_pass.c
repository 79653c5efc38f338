#include "correct/image_pass.h"

#include "os/memory.h"

#include <stdlib.h>

enum { TASK_ROWS = 16 };

struct progress {
    const struct scan *scan;
    const struct image_pass *pass;
    enum sample_type type;
    char *images;
    uint64_t image_bytes;
    struct span held; /* the images in `images` */
};

static uint64_t sample_image_bytes(const struct scan *scan, const struct source *series)
{
    return scan_pixels(scan) * sample_bytes(transform_sample_type(&scan->transform, series));
}

uint64_t image_pass_bytes(const struct scan *scan, const struct source *series)
{
    if (series->count == 0)
        return 0;
    return sample_image_bytes(scan, series) +
           (series == &scan->projections
                ? scan_scratch_bytes(scan, scan->transform.rows)
                : transform_scratch_bytes(&scan->transform, series, scan->transform.rows));
}

static bool read_image(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct progress *progress = context;
    const struct image_pass *pass = progress->pass;
    const struct scan *scan = progress->scan;
    const int image = progress->held.first + index;
    const struct span rows = {0, scan->transform.rows};
    char *samples = progress->images + progress->image_bytes * (uint64_t)index;
    if (pass->series == &scan->projections
            ? !scan_read_rows(scan, spread_view(scan, pass->count, image), rows, samples, error)
            : !transform_read_rows(&scan->transform, pass->series,
                                   (int)((int64_t)pass->series->count * image / pass->count), rows, samples,
                                   error))
        return false;
    if (pass->take_image)
        pass->take_image(pass->context, image, samples);
    return true;
}

/* Converts a row to floats. There is one loop for each type, so that each is vectorised. */
static const float *as_floats(const void *samples, enum sample_type type, int count, float *values)
{
    if (type == SAMPLE_FLOAT32)
        return samples;
    for (int i = 0; type == SAMPLE_UINT8 && i < count; i++)
        values[i] = ((const uint8_t *)samples)[i];
    for (int i = 0; type == SAMPLE_UINT16 && i < count; i++)
        values[i] = ((const uint16_t *)samples)[i];
    return values;
}

static bool deliver_rows(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct progress *progress = context;
    const struct image_transform *transform = &progress->scan->transform;
    const size_t row_bytes = (size_t)transform->columns * sample_bytes(progress->type);
    float *values = malloc((size_t)transform->columns * sizeof *values);
    if (!values)
        return OUT_OF_MEMORY(error, "a row");
    for (int row = index * TASK_ROWS; row < int_min((index + 1) * TASK_ROWS, transform->rows); row++)
        for (int i = 0; i < progress->held.count; i++) {
            const char *samples =
                progress->images + progress->image_bytes * (uint64_t)i + row_bytes * (size_t)row;
            progress->pass->take_row(progress->pass->context, progress->held.first + i, row,
                                     as_floats(samples, progress->type, transform->columns, values));
        }
    free(values);
    return true;
}

bool image_pass_run(const struct calibration_context *context, const struct image_pass *pass,
                    struct error *error)
{
    if (pass->count == 0)
        return true;
    const struct scan *scan = context->scan;
    const int at_once = size_count(context->memory_bytes, image_pass_bytes(scan, pass->series), 1,
                                   int_min(pass->count, pool_threads(context->pool)));
    struct progress progress = {scan, pass, transform_sample_type(&scan->transform, pass->series),
                                .image_bytes = sample_image_bytes(scan, pass->series)};
    struct pages images = pages_allocate(progress.image_bytes * (uint64_t)at_once);
    progress.images = images.memory;
    bool ok = images.memory || OUT_OF_MEMORY(error, "whole images");
    for (int first = 0; ok && first < pass->count; first += at_once) {
        progress.held = span_between(first, int_min(first + at_once, pass->count));
        ok = observer_may_continue(context->observer, error) &&
             pool_run(context->pool, read_image, &progress, progress.held.count, error) &&
             (!pass->take_row || pool_run(context->pool, deliver_rows, &progress,
                                          divide_up(scan->transform.rows, TASK_ROWS), error));
    }
    pages_free(&images);
    return ok;
}

struct band_readers {
    const struct calibration_context *context;
    const struct band_pass *pass;
    int count;
};

static bool run_reader(void *context, int reader, int thread, struct error *error)
{
    (void)thread;
    const struct band_readers *readers = context;
    bool ok = true;
    for (int index = reader; ok && index < readers->pass->count; index += readers->count)
        ok = observer_may_continue(readers->context->observer, error) &&
             readers->pass->visit(readers->pass->context, index, error);
    return ok;
}

bool band_pass_run(const struct calibration_context *context, const struct band_pass *pass,
                   struct error *error)
{
    /* A few rows may take a whole image to decode, so the memory bounds the readers. */
    struct band_readers readers = {context, pass,
                                   size_count(context->memory_bytes,
                                              scan_scratch_bytes(context->scan, pass->rows), 1,
                                              pool_threads(context->pool))};
    return pool_run(context->pool, run_reader, &readers, readers.count, error);
}
