/* Backprojection in plain C: the definition that all faster kernels are tested against. It uses each view's
 * own matrix and no symmetry. */
#include "kernels/cpu/tile.h"

#include <math.h>

/* Where the processor cannot fuse them, the library would take many times as long to. */
static inline float multiply_add(float a, float b, float c)
{
#if defined FP_FAST_FMAF || defined __FMA__ || defined __ARM_FEATURE_FMA
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

/* One row of the matrix times (x, y, 0, 1). */
static inline float in_plane(const float *row, float x, float y)
{
    return multiply_add(row[1], y, multiply_add(row[0], x, row[3]));
}

/* Not a number becomes `low`. */
static inline float position_on(const struct band_axis *axis, const float *row, float x, float y, float z,
                                float inverse)
{
    const float position =
        multiply_add(row[2] * inverse, z, multiply_add(in_plane(row, x, y), inverse, axis->middle));
    const float raised = position > axis->low ? position : axis->low;
    return raised < axis->high ? raised : axis->high;
}

void tile_add_plain(const struct tile *tile, const struct tile_view *view)
{
    const struct view_matrix matrix = *view->matrix;
    const struct band_shape shape = *view->shape;
    float *sums = tile->sums;
    for (int line = 0; line < tile->lines; line++)
        for (int slice = 0; slice < tile->slices; slice++, sums += TILE_WIDTH) {
            /* Positions come first, in a loop that compilers vectorise. */
            const float y = tile->y + (float)line, z = tile->z + (float)slice;
            float across[TILE_WIDTH], down[TILE_WIDTH], weights[TILE_WIDTH];
            int cells[TILE_WIDTH];
            for (int i = 0; i < TILE_WIDTH; i++) {
                const float x = tile->x + (float)i;
                const float inverse = 1 / multiply_add(matrix.rows[2][2], z, in_plane(matrix.rows[2], x, y));
                const float u = position_on(&shape.across, matrix.rows[0], x, y, z, inverse);
                const float v = position_on(&shape.down, matrix.rows[1], x, y, z, inverse);
                cells[i] = (int)u * shape.pitch + ((int)v - band_origin(&shape));
                across[i] = u - (float)(int)u;
                down[i] = v - (float)(int)v;
                weights[i] = inverse * inverse;
            }
            for (int i = 0; i < TILE_WIDTH; i++) {
                const struct band_cell *cell = view->cells + cells[i];
                const float above = multiply_add(across[i], cell[0].rise, cell[0].value);
                const float below = multiply_add(across[i], cell[1].rise, cell[1].value);
                sums[i] = multiply_add(weights[i], multiply_add(down[i], below - above, above), sums[i]);
            }
        }
}
