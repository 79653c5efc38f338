/* tile_plain.c, eight voxels at a time. */
#include "kernels/cpu/tile.h"

#include "kernels/cpu/instructions.h"

#include <immintrin.h>

enum { LANES = 8 };

/* A line's positions are worked out for all slices before any is sampled. Addresses then come from memory,
 * which is quicker than taking them out of a vector, and are ready long before they are needed. */
struct positions {
    __m256 across, down, weight;
    uint64_t cells[LANES / 2]; /* two indices each, to save loads */
};

INLINE __m256 all(float value)
{
    return _mm256_set1_ps(value);
}

/* Not a number becomes `low`. */
INLINE __m256 clamped(__m256 position, const struct band_axis *axis)
{
    return _mm256_min_ps(_mm256_max_ps(position, all(axis->low)), all(axis->high));
}

INLINE void locate(const struct tile *tile, const struct view_matrix *matrix, const struct band_shape *shape,
                   const __m256 starts[3], bool stays_inside, bool has_one_depth, const float *sums,
                   struct positions *positions)
{
    const __m256i pitch = _mm256_set1_epi32(shape->pitch), origin = _mm256_set1_epi32(band_origin(shape));
    __m256 z = all(tile->z);
    for (int slice = 0; slice < tile->slices; slice++, z = _mm256_add_ps(z, all(1))) {
        const __m256 depth =
            has_one_depth ? starts[2] : _mm256_fmadd_ps(all(matrix->rows[2][2]), z, starts[2]);
        const __m256 inverse = _mm256_div_ps(all(1), depth);
        __m256 u = _mm256_fmadd_ps(_mm256_mul_ps(all(matrix->rows[0][2]), inverse), z,
                                   _mm256_fmadd_ps(starts[0], inverse, all(shape->across.middle)));
        __m256 v = _mm256_fmadd_ps(_mm256_mul_ps(all(matrix->rows[1][2]), inverse), z,
                                   _mm256_fmadd_ps(starts[1], inverse, all(shape->down.middle)));
        if (!stays_inside) {
            u = clamped(u, &shape->across);
            v = clamped(v, &shape->down);
        }
        const __m256i cells = _mm256_add_epi32(_mm256_mullo_epi32(_mm256_cvttps_epi32(u), pitch),
                                               _mm256_sub_epi32(_mm256_cvttps_epi32(v), origin));
        __builtin_prefetch(sums + (ptrdiff_t)TILE_WIDTH * slice, 1);
        _mm256_store_si256((__m256i *)positions[slice].cells, cells);
        positions[slice].across = _mm256_sub_ps(u, _mm256_floor_ps(u));
        positions[slice].down = _mm256_sub_ps(v, _mm256_floor_ps(v));
        if (slice == 0 || !has_one_depth)
            positions[slice].weight = _mm256_mul_ps(inverse, inverse);
    }
}

INLINE __m128 load_cells(const struct band_cell *cells, const struct positions *at, int voxel)
{
    return _mm_loadu_ps((const float *)(cells + (uint32_t)(at->cells[voxel / 2] >> voxel % 2 * 32)));
}

/* The cells of every fourth voxel. */
INLINE __m256 load_two(const struct band_cell *cells, const struct positions *at, int first)
{
    return _mm256_set_m128(load_cells(cells, at, first + 4), load_cells(cells, at, first));
}

INLINE __m256 sample(const struct band_cell *cells, const struct positions *at)
{
    const __m256 a = load_two(cells, at, 0), b = load_two(cells, at, 1);
    const __m256 c = load_two(cells, at, 2), d = load_two(cells, at, 3);
    const __m256 upper[2] = {_mm256_shuffle_ps(a, b, 0x44), _mm256_shuffle_ps(c, d, 0x44)};
    const __m256 lower[2] = {_mm256_shuffle_ps(a, b, 0xEE), _mm256_shuffle_ps(c, d, 0xEE)};
    const __m256 above = _mm256_fmadd_ps(at->across, _mm256_shuffle_ps(upper[0], upper[1], 0xDD),
                                         _mm256_shuffle_ps(upper[0], upper[1], 0x88));
    const __m256 below = _mm256_fmadd_ps(at->across, _mm256_shuffle_ps(lower[0], lower[1], 0xDD),
                                         _mm256_shuffle_ps(lower[0], lower[1], 0x88));
    return _mm256_fmadd_ps(at->down, _mm256_sub_ps(below, above), above);
}

INLINE void add_lines(struct tile tile, const struct tile_view *view, bool stays_inside, bool has_one_depth)
{
    const struct view_matrix matrix = *view->matrix;
    const struct band_shape shape = *view->shape;
    const struct band_cell *cells = view->cells;
    const __m256 x = _mm256_add_ps(all(tile.x), _mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7));
    float *sums = tile.sums;
    for (int line = 0; line < tile.lines; line++) {
        __m256 starts[3];
        for (int i = 0; i < 3; i++) {
            const float *m = matrix.rows[i];
            starts[i] = _mm256_fmadd_ps(all(m[1]), all(tile.y + (float)line),
                                        _mm256_fmadd_ps(all(m[0]), x, all(m[3])));
        }
        struct positions positions[TILE_SLICES];
        locate(&tile, &matrix, &shape, starts, stays_inside, has_one_depth, sums, positions);
        for (const struct positions *at = positions; at < positions + tile.slices; at++, sums += TILE_WIDTH)
            _mm256_store_ps(sums, _mm256_fmadd_ps((has_one_depth ? positions : at)->weight, sample(cells, at),
                                                  _mm256_load_ps(sums)));
    }
}

void tile_add_avx2(const struct tile *tile, const struct tile_view *view)
{
    for (struct tile half = *tile; half.sums < tile->sums + TILE_WIDTH; half.sums += LANES, half.x += LANES)
        if (!view->has_one_depth)
            add_lines(half, view, false, false);
        else if (view->stays_inside)
            add_lines(half, view, true, true);
        else
            add_lines(half, view, false, true);
}
