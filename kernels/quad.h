/* A GPU filters quads: the four rows that go into one row of texels, or of two or four layers' texels. They
 * are held as two complex rows, its halves. Without the mirror these are one row of four slots; with it, two
 * slots' row and the opposite one. */
#ifndef FDK_KERNELS_QUAD_H
#define FDK_KERNELS_QUAD_H

#include "kernels/parameters.h"

struct half_quad {
    int position; /* in the batch, of the first of its two slots */
    int part, filtered_row;
};

PORTABLE int quad_slots(const struct symmetry *symmetry)
{
    return symmetry->is_mirrored ? 2 : 4;
}

/* A batch's quads run through the slab's texture rows, for one group of slots after another. */
PORTABLE struct half_quad half_quad_of(const struct row_parameters *parameters,
                                       const struct symmetry *symmetry, struct span texture_rows, int quad,
                                       int half)
{
    const int first = quad / texture_rows.count * quad_slots(symmetry);
    const int row = texture_rows.first + quad % texture_rows.count;
    const bool is_opposite = symmetry->is_mirrored && half;
    const struct half_quad result = {symmetry->is_mirrored ? first : first + 2 * half, is_opposite,
                                     is_opposite ? parameters->filtered_rows - 1 - row : row};
    return result;
}

#endif
