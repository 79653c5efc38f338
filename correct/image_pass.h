/* Passes over the images, for calibration. They read as many images at once as the memory allows. Their
 * results depend neither on that number nor on the threads. */
#ifndef FDK_CORRECT_IMAGE_PASS_H
#define FDK_CORRECT_IMAGE_PASS_H

#include "correct/correction.h"

/* A pass over whole images, after cropping and binning. */
struct image_pass {
    const struct source *series;
    int count; /* spread evenly over the series, or over the views if it is the projections */
    /* Either may be NULL. take_image() is called in any order; take_row() gets each row of the images in
     * their order. */
    void (*take_image)(void *context, int image, const void *samples);
    void (*take_row)(void *context, int image, int row, const float *values);
    void *context;
};

bool image_pass_run(const struct calibration_context *context, const struct image_pass *pass,
                    struct error *error);

/* A pass over a few rows of many views. It calls visit() on the pool for each index below `count`; a call
 * reads up to `rows` rows at a time. */
struct band_pass {
    int count, rows;
    bool (*visit)(void *context, int index, struct error *error);
    void *context;
};

bool band_pass_run(const struct calibration_context *context, const struct band_pass *pass,
                   struct error *error);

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

#endif
