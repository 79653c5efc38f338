/* tile_plain.c, sixteen voxels at a time. */
#include "kernels/cpu/tile.h"

#include "kernels/cpu/instructions.h"

#include <immintrin.h>

/* A line's positions are worked out for all slices before any is sampled. Addresses then come from memory,
 * which is quicker than taking them out of a vector, and are ready long before they are needed. */
struct positions {
    __m512 across, down, weight;
    _Alignas(CACHE_LINE_BYTES) uint64_t cells[TILE_WIDTH / 2]; /* two indices each, to save loads */
};

INLINE __m512 all(float value)
{
    return _mm512_set1_ps(value);
}

/* Not a number becomes `low`. */
INLINE __m512 clamped(__m512 position, const struct band_axis *axis)
{
    return _mm512_min_ps(_mm512_max_ps(position, all(axis->low)), all(axis->high));
}

INLINE void locate(const struct tile *tile, const struct view_matrix *matrix, const struct band_shape *shape,
                   const __m512 starts[3], bool stays_inside, bool has_one_depth, const float *sums,
                   struct positions *positions)
{
    const __m512i pitch = _mm512_set1_epi32(shape->pitch), origin = _mm512_set1_epi32(band_origin(shape));
    __m512 z = all(tile->z);
    for (int slice = 0; slice < tile->slices; slice++, z = _mm512_add_ps(z, all(1))) {
        const __m512 depth =
            has_one_depth ? starts[2] : _mm512_fmadd_ps(all(matrix->rows[2][2]), z, starts[2]);
        const __m512 inverse = _mm512_div_ps(all(1), depth);
        __m512 u = _mm512_fmadd_ps(_mm512_mul_ps(all(matrix->rows[0][2]), inverse), z,
                                   _mm512_fmadd_ps(starts[0], inverse, all(shape->across.middle)));
        __m512 v = _mm512_fmadd_ps(_mm512_mul_ps(all(matrix->rows[1][2]), inverse), z,
                                   _mm512_fmadd_ps(starts[1], inverse, all(shape->down.middle)));
        if (!stays_inside) {
            u = clamped(u, &shape->across);
            v = clamped(v, &shape->down);
        }
        const __m512i cells = _mm512_add_epi32(_mm512_mullo_epi32(_mm512_cvttps_epi32(u), pitch),
                                               _mm512_sub_epi32(_mm512_cvttps_epi32(v), origin));
        __builtin_prefetch(sums + (ptrdiff_t)TILE_WIDTH * slice, 1);
        _mm512_store_si512(positions[slice].cells, cells);
        positions[slice].across = _mm512_reduce_ps(u, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
        positions[slice].down = _mm512_reduce_ps(v, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
        if (slice == 0 || !has_one_depth)
            positions[slice].weight = _mm512_mul_ps(inverse, inverse);
    }
}

INLINE __m128 load_cells(const struct band_cell *cells, const struct positions *at, int voxel)
{
    return _mm_loadu_ps((const float *)(cells + (uint32_t)(at->cells[voxel / 2] >> voxel % 2 * 32)));
}

/* The cells of every fourth voxel. */
INLINE __m512 load_four(const struct band_cell *cells, const struct positions *at, int first)
{
    __m512 four = _mm512_castps128_ps512(load_cells(cells, at, first));
    four = _mm512_insertf32x4(four, load_cells(cells, at, first + 4), 1);
    four = _mm512_insertf32x4(four, load_cells(cells, at, first + 8), 2);
    return _mm512_insertf32x4(four, load_cells(cells, at, first + 12), 3);
}

INLINE __m512 sample(const struct band_cell *cells, const struct positions *at)
{
    const __m512 a = load_four(cells, at, 0), b = load_four(cells, at, 1);
    const __m512 c = load_four(cells, at, 2), d = load_four(cells, at, 3);
    const __m512 upper[2] = {_mm512_shuffle_ps(a, b, 0x44), _mm512_shuffle_ps(c, d, 0x44)};
    const __m512 lower[2] = {_mm512_shuffle_ps(a, b, 0xEE), _mm512_shuffle_ps(c, d, 0xEE)};
    const __m512 above = _mm512_fmadd_ps(at->across, _mm512_shuffle_ps(upper[0], upper[1], 0xDD),
                                         _mm512_shuffle_ps(upper[0], upper[1], 0x88));
    const __m512 below = _mm512_fmadd_ps(at->across, _mm512_shuffle_ps(lower[0], lower[1], 0xDD),
                                         _mm512_shuffle_ps(lower[0], lower[1], 0x88));
    return _mm512_fmadd_ps(at->down, _mm512_sub_ps(below, above), above);
}

INLINE void add_lines(struct tile tile, const struct tile_view *view, bool stays_inside, bool has_one_depth)
{
    const struct view_matrix matrix = *view->matrix;
    const struct band_shape shape = *view->shape;
    const struct band_cell *cells = view->cells;
    const __m512 x =
        _mm512_add_ps(all(tile.x), _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    float *sums = tile.sums;
    for (int line = 0; line < tile.lines; line++) {
        __m512 starts[3];
        for (int i = 0; i < 3; i++) {
            const float *m = matrix.rows[i];
            starts[i] = _mm512_fmadd_ps(all(m[1]), all(tile.y + (float)line),
                                        _mm512_fmadd_ps(all(m[0]), x, all(m[3])));
        }
        struct positions positions[TILE_SLICES];
        locate(&tile, &matrix, &shape, starts, stays_inside, has_one_depth, sums, positions);
        for (const struct positions *at = positions; at < positions + tile.slices; at++, sums += TILE_WIDTH)
            _mm512_store_ps(sums, _mm512_fmadd_ps((has_one_depth ? positions : at)->weight, sample(cells, at),
                                                  _mm512_load_ps(sums)));
    }
}

void tile_add_avx512(const struct tile *tile, const struct tile_view *view)
{
    if (!view->has_one_depth)
        add_lines(*tile, view, false, false);
    else if (view->stays_inside)
        add_lines(*tile, view, true, true);
    else
        add_lines(*tile, view, false, true);
}
