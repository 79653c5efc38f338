/* Reads whole images of a series, as many at once as memory allows. What comes of it does not depend on that
 * number, nor on the threads. */
#ifndef FDK_CORRECT_IMAGE_PASS_H
#define FDK_CORRECT_IMAGE_PASS_H

#include "scan/scan.h"

/* What each step of a calibration works with. */
struct workbench {
    const struct scan *scan;
    struct pool *pool;
    uint64_t memory_bytes; /* for images being read */
    const struct observer *observer;
};

struct image_pass {
    const struct source *series;
    int count; /* spread evenly over the series, or over the views if it is the projections */
    /* Either may be NULL. Each row meets the images in their order. */
    void (*take_image)(void *context, int image, const void *samples);
    void (*take_row)(void *context, int image, int row, const float *values);
    void *context;
};

bool image_pass_run(const struct workbench *bench, const struct image_pass *pass, struct error *error);

/* Visits each index below `count` on the pool. A visit reads up to `rows` rows of a view at a time. */
struct band_pass {
    int count, rows;
    bool (*visit)(void *context, int index, struct error *error);
    void *context;
};

bool band_pass_run(const struct workbench *bench, const struct band_pass *pass, struct error *error);

/* The view that is `index` of `count` spread evenly through the scan. */
static inline int spread_view(const struct scan *scan, int count, int index)
{
    return (int)((int64_t)scan->view_count * index / count);
}

/* One of `parts` nearly equal spans that make up `size`. */
static inline struct span part_of(int size, int parts, int part)
{
    return span_between((int)((int64_t)size * part / parts), (int)((int64_t)size * (part + 1) / parts));
}

/* The memory that reading one whole image of a series takes. */
uint64_t image_pass_bytes(const struct scan *scan, const struct source *series);

static inline size_t scan_pixels(const struct scan *scan)
{
    return (size_t)scan->window.columns * (size_t)scan->window.rows;
}

#endif
