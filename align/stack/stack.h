/* The alignment's working copy of a scan: line integrals of part of the detector, binned, smoothed by a
 * Gaussian and resampled onto an even grid of angles. load.c reads it, and mask.c marks the pixels to
 * ignore. */
#ifndef FDK_ALIGN_STACK_STACK_H
#define FDK_ALIGN_STACK_STACK_H

#include "align/request.h"
#include "align/stack/angle_grid.h"
#include "os/memory.h"

/* The columns or the rows that a stack covers, in pixels after the config's crop and binning, and how many of
 * them make one stack pixel. */
struct stack_range {
    struct span pixels;
    int bin;
};

/* What to read into a stack. */
struct stack_spec {
    struct stack_range across, down;
    int rows_read_per_bin, max_views;
    /* The Gaussian is sheared for an axis with this tilt, so that it is mirror-symmetric about that axis. */
    double tilt_deg;
};

struct stack {
    struct stack_spec spec;
    struct angle_grid grid;
    int columns, rows;
    double pixel_mm[2];    /* at the detector */
    double middle_px[2];   /* the centre of the uncropped image, in stack pixels */
    double scale[2];       /* unbinned pixels per stack pixel */
    double covariance_px2; /* of the Gaussian, between columns and rows */
    struct pages values;   /* float[row][column][node] */
    bool *is_masked;       /* [row][column] */
};

/* The Gaussian's standard deviation in stack pixels. It is wide enough that interpolation attenuates the
 * noise equally at every sub-pixel position. Otherwise the fit would be biased towards half pixels, where
 * interpolation smooths most. */
#define STACK_SIGMA_ACROSS 1.2
#define STACK_SIGMA_DOWN 0.7

/* The variance of the total blur, Gaussian and interpolation, across and down, in stack pixels squared. */
extern const double STACK_BLUR_PX2[2];

/* Replaces the contents of `stack`, which must be zeroed before its first use. Its grid is left empty if no
 * ray has a conjugate or, with `is_wraparound`, if the arc is not close to half a turn. */
bool stack_load(const struct align_request *request, const struct stack_spec *spec, bool is_wraparound,
                struct pool *pool, const struct observer *observer, struct stack *stack, struct error *error);
void stack_free(struct stack *stack);

/* The column-row covariance that makes the blur mirror-symmetric about an axis with this tilt. */
double stack_covariance_for(const struct stack *stack, double tilt_deg);

/* The Gaussian's shear, in columns per row. */
static inline double stack_shear(const struct stack *stack)
{
    return stack->covariance_px2 / (STACK_SIGMA_DOWN * STACK_SIGMA_DOWN);
}

/* Whether a point is unmasked, and far enough from the edges that they do not distort its blur. */
bool stack_is_valid(const struct stack *stack, double column, double row);

/* Masks a pixel and this many columns and rows on each side of it. */
void stack_mask_around(const struct stack *stack, int column, int row, int columns, int rows);

/* One pixel's values at all nodes of the angle grid. */
static inline float *stack_series(const struct stack *stack, int column, int row)
{
    return (float *)stack->values.memory +
           ((size_t)row * (size_t)stack->columns + (size_t)column) * (size_t)stack->grid.count;
}

/* The sums of a[i] * b[i] and of a[i]. The order of the additions is fixed, so every CPU gives the same
 * bits. */
double series_dot(const float *a, const float *b, int count);
double series_sum(const float *a, int count);

/* Whether the rotation axis seems to be horizontal in the images. A rotating sample normally moves along the
 * rows, so the row means vary far less with the angle than the column means. This returns true if the
 * opposite clearly holds, which noise alone can also cause. */
bool stack_looks_sideways(const struct stack *stack);

/* Downsamples by two, as if the stack had been read with twice the binning: always the columns, of which it
 * needs 16 or more, and the rows unless they are few. This brings out broad structure that noise hides. */
bool stack_halve(struct stack *stack, struct pool *pool, struct error *error);

/* Creates `stack->is_masked`, and masks what is fixed to the detector's rim: black borders, collimator
 * blades, an image intensifier's round field, and borders of defective pixels. Their edges are far steeper
 * than any sample's, and are symmetric about the detector's centre instead of the axis. */
bool stack_mask_borders(const struct align_request *request, struct stack *stack, struct error *error);

/* Also masks the stationary edges of opaque parts, such as a pin on the axis. The logarithm turns such an
 * edge into a jump between two pixels, which would bias the axis to the nearest half pixel. Returns whether
 * there are any. */
bool stack_mask_opaque_edges(struct stack *stack);

#endif
