/* How far opposite rays disagree under a supposed axis, and how that changes when the axis moves. */
#ifndef FDK_ALIGN_MISMATCH_H
#define FDK_ALIGN_MISMATCH_H

#include "align/stack.h"

struct axis {
    double offset_px, tilt_deg;
    int sense; /* 1 if the angles are right as written, -1 if they must be negated */
};

/* What is known of a pair of opposite rays. All are slopes across the image, which are blind to the source's
 * flux and nearly so to uneven illumination. */
enum term {
    TERM_RESIDUAL,  /* the difference of the two rays */
    TERM_SIGNAL,    /* their sum */
    TERM_BY_OFFSET, /* the residual's derivative, for each of the stack's columns */
    TERM_BY_TILT,   /* ... and for each radian */
    /* The same derivatives with one ray's sign turned. The sample cancels in them and noise does not, so they
     * tell how much of the two above is noise. */
    TERM_OFFSET_NOISE,
    TERM_TILT_NOISE,
    /* The same two for the row offset, for each of the stack's rows. They are zero unless it is sought. */
    TERM_BY_ROW,
    TERM_ROW_NOISE,
    TERM_COUNT
};

enum product {
    RESIDUAL_SQUARED,
    SIGNAL_SQUARED,
    PULL,                   /* 2: the residual times each derivative */
    STIFFNESS = PULL + 2,   /* 3: offset by offset, offset by tilt, tilt by tilt */
    JITTER = STIFFNESS + 3, /* 3: likewise for the noise terms */
    ROW_PULL = JITTER + 3,  /* without the part that the noise brings */
    ROW_STIFFNESS,
    ROW_JITTER,
    PRODUCT_COUNT
};

/* The two terms of each product. */
extern const enum term PRODUCT_TERMS[PRODUCT_COUNT][2];

/* Sums over all pairs of rays at one distance from the axis and one height. */
struct cell {
    double count, sums[TERM_COUNT], products[PRODUCT_COUNT];
    double lasting; /* `count` times the residual's covariance between beams too far apart to share noise */
    double noise_gain; /* of what moves; 1 in the source's plane */
};

struct mismatch {
    int columns, rows; /* distances from the axis; heights */
    bool is_seam;      /* each cell has at most two pairs, which are weighted */
    struct cell *cells;
    bool seeks_row_offset;
};

bool mismatch_create(const struct stack *stack, struct mismatch *mismatch, struct error *error);
void mismatch_free(struct mismatch *mismatch);

/* Of the scanner, everything counts but its axis offset and tilt. */
bool mismatch_measure(const struct stack *stack, const struct scanner *scanner, struct axis axis,
                      struct pool *pool, struct mismatch *mismatch, struct error *error);

#endif
