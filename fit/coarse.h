/* A coarse copy of a scan: the calibrated line integrals of every view, binned to a few dozen columns and
 * rows. It is small enough to be reconstructed and projected again in a fraction of the run's time. */
#ifndef FDK_FIT_COARSE_H
#define FDK_FIT_COARSE_H

#include "correct/calibration.h"
#include "geometry/pose.h"

/* What the check runs on. None of it changes a result. */
struct fit_context {
    struct pool *pool;
    const struct observer *observer;
    uint64_t memory_bytes; /* for buffers beside the stacks themselves */
};

/* Whether scattered rows of a view should be read in one band, since each read would decode the whole image.
 */
static inline bool prefers_one_band(const struct scan *scan)
{
    return scan->decodes_whole_images && !(scan->store && view_store_has_room(scan->store));
}

/* Which pixels make a stack, after the config's crop and binning. Index 0 is across, 1 is down. */
struct coarse_spec {
    int size[2];   /* coarse columns and rows */
    int bin[2];    /* pixels from one coarse pixel to the next */
    int first[2];  /* the first pixel of the first bin */
    int rows_read; /* of each bin's rows, only so many in its middle are read */
};

/* At most so many coarse pixels, over all columns and these rows. Bins are never wider than they are tall,
 * unless the rows are too few. Of a large scan, one row in 64 is read, and at least one of each bin. */
struct coarse_spec coarse_spec_of(const struct scan *scan, int most_columns, struct span rows, int most_rows);

/* The spec of the check's own stack. */
struct coarse_spec coarse_spec_default(const struct scan *scan);

static inline bool coarse_skips_rows(const struct coarse_spec *spec)
{
    return spec->rows_read < spec->bin[1];
}

struct coarse_stack {
    struct coarse_spec spec;
    int columns, rows, view_count;
    int *views;           /* each image's view in the scan, in rising order */
    float *values;        /* [image][row][column]; all finite */
    double shift_px[2];   /* from the middle of the scan's images to the stack's, in the scan's pixels */
    bool is_truncated[2]; /* the sample reaches past the first column; past the last */
};

/* Reads every view. Columns are binned with a triangle that is two bins wide, which aliases far less than a
 * box. Free the stack whether or not this succeeds. */
bool coarse_load(const struct fit_context *context, const struct scan *scan,
                 const struct calibration *calibration, struct coarse_spec spec, struct coarse_stack *stack,
                 struct error *error);

/* A smaller stack: binned again by `bin` (across, down), with at most `most_views` of the images, evenly
 * spread over those that are not left out. `is_left_out` may be NULL. Free it whether or not this succeeds.
 */
bool coarse_reduce(const struct coarse_stack *from, const int bin[2], int most_views, const bool *is_left_out,
                   struct coarse_stack *stack, struct error *error);
void coarse_free(struct coarse_stack *stack);

static inline size_t coarse_pixels(const struct coarse_stack *stack)
{
    return (size_t)stack->columns * (size_t)stack->rows;
}

static inline const float *coarse_image(const struct coarse_stack *stack, int image)
{
    return stack->values + coarse_pixels(stack) * (size_t)image;
}

/* Sets the contrast (standard deviation) above which an image shows a plate nearly edge-on. The shadow of a
 * wide one sweeps across the detector in a few steps. */
bool coarse_edge_on_contrast(const struct coarse_stack *stack, float *least, struct error *error);
float coarse_contrast(const struct coarse_stack *stack, int image);

/* From a pose of the scan's views, as geometry_poses_of_scan() gives it, to that of the coarse detector. */
struct pose coarse_pose(const struct coarse_stack *stack, struct pose pose);

#endif
