/* Compares conjugate rays for a trial axis. The result is a map, by distance from the axis and by height, of
 * the sums that a least-squares fit of the axis needs. */
#ifndef FDK_ALIGN_CONJUGATE_RESIDUALS_H
#define FDK_ALIGN_CONJUGATE_RESIDUALS_H

#include "align/stack/stack.h"

struct axis {
    double offset_px, tilt_deg;
    int direction; /* 1 if the angles are right as given, -1 if they must be negated */
};

/* The quantities computed for each pair of conjugate rays. All are horizontal derivatives of the line
 * integrals, which removes the source's flux and most of any uneven illumination. */
enum term {
    TERM_RESIDUAL,  /* the difference of the two rays, corrected for the cone */
    TERM_SIGNAL,    /* their sum */
    TERM_BY_OFFSET, /* Jacobian: the residual's derivative by the offset, in stack columns */
    TERM_BY_TILT,   /* Jacobian: its derivative by the tilt, in radians */
    /* The same derivatives with the sign of one ray reversed. The sample cancels in these and the noise does
     * not, so they measure how much of the Jacobian is noise. */
    TERM_OFFSET_NOISE,
    TERM_TILT_NOISE,
    /* The Jacobian and its noise for the row offset, in stack rows. Zero unless the row offset is fitted. */
    TERM_BY_ROW,
    TERM_ROW_NOISE,
    TERM_COUNT
};

/* Products of two terms, which are summed over the pairs. With the residual r and the Jacobian J, the
 * gradient is J^T r and the Gauss-Newton Hessian is J^T J. */
enum product {
    RESIDUAL_SQUARED,
    SIGNAL_SQUARED,
    GRADIENT,                         /* 2 entries: offset, tilt */
    HESSIAN = GRADIENT + 2,           /* 3 entries: offset-offset, offset-tilt, tilt-tilt */
    NOISE_HESSIAN = HESSIAN + 3,      /* 3 entries: the same of the noise terms */
    ROW_GRADIENT = NOISE_HESSIAN + 3, /* with the noise's bias subtracted */
    ROW_HESSIAN,
    ROW_NOISE_HESSIAN,
    PRODUCT_COUNT
};

/* The two terms of each product. */
extern const enum term PRODUCT_TERMS[PRODUCT_COUNT][2];

/* Sums over the angles, for the conjugate pairs at one distance from the axis and one height. */
struct cell {
    double count, sums[TERM_COUNT], products[PRODUCT_COUNT];
    /* `count` times the residual's autocovariance, at an angular lag too long for the noise to be
     * correlated. */
    double autocovariance;
    /* How much the cone term amplifies the noise variance of the moving part; 1 in the source's plane. */
    double noise_gain;
};

struct residual_map {
    int columns, rows;  /* distances from the axis; heights */
    bool is_wraparound; /* each cell then has at most two pairs, which are weighted */
    struct cell *cells;
    bool finds_row_offset;
};

bool residual_map_create(const struct stack *stack, struct residual_map *map, struct error *error);
void residual_map_free(struct residual_map *map);

/* Fills the map. `axis` takes the place of the scanner's own axis offset and tilt. */
bool residual_map_compute(const struct stack *stack, const struct scanner *scanner, struct axis axis,
                          struct pool *pool, struct residual_map *map, struct error *error);

#endif
