/* Backprojection in plain C: the definition that all faster kernels are tested against. */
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

/* Where one row of a tile's voxels samples the band. */
struct positions {
    float across[TILE_WIDTH], down[TILE_WIDTH], inverses[TILE_WIDTH], weights[TILE_WIDTH];
    int pixels[TILE_WIDTH];
};

/* This is a loop of its own so that compilers vectorise it. */
INLINE void locate(const struct view_matrix *matrix, const struct band_shape *shape, float first_x, float y,
                   float z, struct positions *at)
{
    for (int i = 0; i < TILE_WIDTH; i++) {
        const float x = first_x + (float)i;
        const float inverse = 1 / multiply_add(matrix->rows[2][2], z, in_plane(matrix->rows[2], x, y));
        const float u = position_on(&shape->across, matrix->rows[0], x, y, z, inverse);
        const float v = position_on(&shape->down, matrix->rows[1], x, y, z, inverse);
        at->pixels[i] = (int)u * shape->pitch + ((int)v - band_origin(shape));
        at->across[i] = u - (float)(int)u;
        at->down[i] = v - (float)(int)v;
        at->inverses[i] = inverse;
        at->weights[i] = inverse * inverse;
    }
}

INLINE void weigh_by_height(const struct tile_heights *heights, float first_x, float y, float z,
                            struct positions *at)
{
    for (int i = 0; i < TILE_WIDTH; i++) {
        const float weight = height_weight_at(heights, first_x + (float)i, y, z), inverse = at->inverses[i];
        at->weights[i] = weight == 0 ? 0 : inverse * (heights->is_exact_helix ? weight : weight * inverse);
    }
}

INLINE float blend(float from, float to, float share)
{
    return multiply_add(share, to - from, from);
}

INLINE void add_cells(const float *band, const struct positions *at, float *restrict sums)
{
    for (int i = 0; i < TILE_WIDTH; i++) {
        const float *cells = band + (ptrdiff_t)BAND_CELLS * at->pixels[i];
        const float above = multiply_add(at->across[i], cells[1], cells[0]);
        const float below = multiply_add(at->across[i], cells[3], cells[2]);
        sums[i] = multiply_add(at->weights[i], blend(above, below, at->down[i]), sums[i]);
    }
}

INLINE void add_texels(const float *band, ptrdiff_t pitch, const struct positions *at, float *restrict sums)
{
    for (int i = 0; i < TILE_WIDTH; i++, sums += TEXEL_LANES) {
        const float *left = band + (ptrdiff_t)TEXEL_LANES * at->pixels[i],
                    *right = left + TEXEL_LANES * pitch;
        const float moved[TEXEL_LANES] = {sums[3], sums[0], sums[1], sums[2]};
        for (int lane = 0; lane < TEXEL_LANES; lane++) {
            const float above = blend(left[lane], right[lane], at->across[i]);
            const float below = blend(left[TEXEL_LANES + lane], right[TEXEL_LANES + lane], at->across[i]);
            sums[lane] = multiply_add(at->weights[i], blend(above, below, at->down[i]), moved[lane]);
        }
    }
}

void tile_add_plain(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead)
{
    const struct view_matrix matrix = view->matrix;
    const struct band_shape shape = *view->shape;
    float *sums = tile->sums;
    for (int line = 0; line < tile->lines; line++) {
        prefetch_some(ahead, ahead->per_line);
        for (int slice = 0; slice < tile->slices; slice++, sums += TILE_WIDTH * band_views(shape.format)) {
            struct positions at;
            locate(&matrix, &shape, tile->x, tile->y + (float)line, tile->z + (float)slice, &at);
            if (view->heights.weights)
                weigh_by_height(&view->heights, tile->x, tile->y + (float)line, tile->z + (float)slice, &at);
            if (shape.format == BAND_TEXELS)
                add_texels(view->band, shape.pitch, &at, sums);
            else
                add_cells(view->band, &at, sums);
        }
    }
}
