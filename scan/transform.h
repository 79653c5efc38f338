/* From images as stored to images as the geometry describes them: rotated, flipped, cropped, binned. */
#ifndef FDK_SCAN_TRANSFORM_H
#define FDK_SCAN_TRANSFORM_H

#include "config/config.h"
#include "engine/source.h"
#include "kernels/parameters.h"

struct pixel_place {
    int column, row;
};

/* Rotation, flips, cropping and binning, in that order. */
struct image_transform {
    int whole_columns, whole_rows; /* after rotation and flips */
    int left, top, bin;
    int columns, rows;  /* of the result */
    double shift_px[2]; /* from the whole image's middle to the result's, in the whole image's pixels */
    bool is_transposed; /* a row of the result is a column of the file */
    bool is_whole_rows; /* the result's rows are the file's, untouched */
    struct pixel_place origin, column_step, row_step; /* of the whole image, in the file */
};

bool transform_create(const struct projections_config *config, int file_columns, int file_rows,
                      struct image_transform *transform, struct error *error);

/* A transform in two steps: all but the binning, and then the binning of what that gives. */
struct image_transform transform_unbinned(const struct image_transform *transform);
struct image_transform transform_binning(const struct image_transform *transform);

/* Where a pixel of the whole image is stored. */
static inline struct pixel_place transform_to_file(const struct image_transform *transform, int column,
                                                   int row)
{
    return (struct pixel_place){
        transform->origin.column + column * transform->column_step.column + row * transform->row_step.column,
        transform->origin.row + column * transform->column_step.row + row * transform->row_step.row};
}

/* The rows of the file that hold these rows of the result. */
struct span transform_file_rows(const struct image_transform *transform, struct span rows);

/* Binning makes floats; otherwise samples keep their type. */
static inline enum sample_type transform_sample_type(const struct image_transform *transform,
                                                     const struct source *source)
{
    return transform->bin > 1 ? SAMPLE_FLOAT32 : source->type;
}

/* Reads rows of the result, from no more of the file than they need. */
bool transform_read_rows(const struct image_transform *transform, const struct source *source, int image,
                         struct span rows, void *samples, struct error *error);

/* Binning dilutes a zinger until it cannot be told, so it must be left out before. A sample is one if
 * (sample - dark) * inverse_flat * sign, with its bin's gain, exceeds `most`. */
struct bin_limit {
    const struct pixel_gain *gains; /* of the whole result, or NULL */
    struct pixel_gain uniform_gain;
    float sign, most;
    bool *is_exceeded; /* set for each bin that is read; may be NULL */
};

/* Like transform_read_rows(), but a bin is the mean of its samples within the limit, if it has any. `limit`
 * may be NULL. */
bool transform_read_limited_rows(const struct image_transform *transform, const struct source *source,
                                 int image, struct span rows, const struct bin_limit *limit, void *samples,
                                 struct error *error);

/* The memory that such a read allocates, the source's own included. */
uint64_t transform_scratch_bytes(const struct image_transform *transform, const struct source *source,
                                 int row_count);

#endif
