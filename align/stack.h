/* A binned, blurred copy of part of a scan, on which the alignment works. */
#ifndef FDK_ALIGN_STACK_H
#define FDK_ALIGN_STACK_H

#include "align/align.h"
#include "align/slots.h"
#include "os/memory.h"

/* One dimension of the stack, in terms of the scan's images as they are read. */
struct stack_side {
    struct span pixels;
    int bin;
};

struct stack_plan {
    struct stack_side across, down;
    int rows_read_per_bin, most_views;
    double tilt_deg; /* the blur leans with the axis, so that it looks the same in a mirror */
};

struct stack {
    struct stack_plan plan;
    struct slots slots;
    int columns, rows;
    double pixel_mm[2];    /* at the detector */
    double middle_px[2];   /* where the whole image's middle lies in the stack */
    double scale[2];       /* the whole image's pixels to one of the stack's */
    double covariance_px2; /* of the blur, between columns and rows */
    struct pages values;   /* floats by row, column and slot */
    bool *is_shadowed;     /* by row and column; see shadows.h */
};

/* The Gaussian blur's width in the stack's pixels. It is wide enough for interpolated noise to be equally
 * strong everywhere, or else the fit would be drawn to half pixels. */
#define STACK_SIGMA_ACROSS 1.2
#define STACK_SIGMA_DOWN 0.7

/* The variance of the blur that a value has after interpolation, in the stack's pixels, across and down. */
extern const double STACK_BLUR_PX2[2];

/* Replaces the stack, which starts out zeroed. It is left without slots if no ray is measured twice or, with
 * `is_seam`, if the scan has no seam (see seam.h). */
bool stack_load(const struct align_request *request, const struct stack_plan *plan, bool is_seam,
                struct pool *pool, const struct observer *observer, struct stack *stack, struct error *error);
void stack_free(struct stack *stack);

/* The covariance with which the blur would look the same in a mirror along an axis with this tilt. */
double stack_covariance_for(const struct stack *stack, double tilt_deg);

/* The columns that the blur moves for each row. */
static inline double stack_shear(const struct stack *stack)
{
    return stack->covariance_px2 / (STACK_SIGMA_DOWN * STACK_SIGMA_DOWN);
}

/* Whether a point is far enough from the edges for its blur to be whole, and clear of shadows. */
bool stack_holds(const struct stack *stack, double column, double row);

/* Marks a pixel as shadowed, with so many columns and rows on each side. */
void stack_shadow_round(const struct stack *stack, int column, int row, int columns, int rows);

static inline float *stack_line(const struct stack *stack, int column, int row)
{
    return (float *)stack->values.memory +
           ((size_t)row * (size_t)stack->columns + (size_t)column) * (size_t)stack->slots.count;
}

#endif
