/* The z-vector kernel of z_vector.h. */
#include "kernels/cpu/z_vector.h"

#include "kernels/cpu/simd.h"

/* A tile is taken this many lines at a time. */
enum { PIECE_LINES = 8 };

enum { Z_VECTORS = PIECE_LINES * TILE_WIDTH, HALF_LINE = LANES / 2 };

_Static_assert((int)TILE_WIDTH == LANES && (int)TILE_SLICES == LANES, "a line of sums is a square");

/* The steps of one z-vector depend on each other, so this many are interleaved to hide the latency. */
enum { GROUP = 4 };

/* Floats in [2^23, 2^24) are integers, so adding 2^23 leaves a number's integer part in the low bits. */
static const float WHOLE_FLOATS = 0x1p23f;

struct z_vectors {
    /* Positions are those at z = 0. Without drift, u is only the fraction. */
    _Alignas(CACHE_LINE_BYTES) float u[Z_VECTORS];
    float v[Z_VECTORS], u_slope[Z_VECTORS], v_slope[Z_VECTORS], weight[Z_VECTORS];
    int offset[Z_VECTORS];     /* of the first segment, in the band */
    float row_bias[Z_VECTORS]; /* WHOLE_FLOATS less that segment's first row */
    /* Each kind of drift has its own list and loop, since a branch for each z-vector would be
     * mispredicted. */
    int lists[DRIFTS][Z_VECTORS + LANES], counts[DRIFTS];
};

/* What all z-vectors of one piece share. */
struct common {
    __m512 z;
    __m512i leftmost_lane;
    struct band_shape shape;
    const float *values;
    float *sums;
};

/* Constant in each copy of the loop. */
struct path {
    enum drift drift;
    int vectors;
    bool stays_inside;
};

struct segment {
    __m512 parts[MOST_SEGMENT_VECTORS];
};

/* For each voxel: a value in the row above its position, and one in the row below. */
struct pair {
    __m512 above, below;
};

INLINE __m512 counting_from(float first)
{
    return _mm512_add_ps(all(first), _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}

INLINE __m512 position_at(__m512 slope, __m512 z, __m512 start, const struct band_axis *axis,
                          bool stays_inside)
{
    const __m512 position = _mm512_fmadd_ps(slope, z, start);
    return stays_inside ? position : clamped(position, axis->low, axis->high);
}

INLINE int list_lanes(int *list, __mmask16 lanes, int first)
{
    const __m512i indices = _mm512_add_epi32(whole(first), _mm512_cvttps_epi32(counting_from(0)));
    _mm512_storeu_si512(list, _mm512_mask_compress_epi32(indices, lanes, indices));
    return __builtin_popcount(lanes);
}

/* Finds the positions and segments of 16 z-vectors at a time, along x. Rounding and clamping are monotonic,
 * so a z-vector's two ends bound its positions exactly. Segments start a multiple of `alignment` rows after
 * the border. */
INLINE void locate(const struct tile *tile, const struct tile_view *view, int alignment, bool drifts,
                   bool stays_inside, struct z_vectors *z_vectors)
{
    const struct view_matrix matrix = view->matrix;
    const struct band_shape shape = *view->shape;
    const __m512 x = counting_from(tile->x), first_z = all(tile->z), last_z = all(tile->z + (LANES - 1));
    const __m512 top_z = matrix.rows[1][2] < 0 ? last_z : first_z;
    const __m512i first_row = whole((int)shape.down.low + BAND_BORDER);
    const int count = tile->lines * LANES;
    __m512 y = all(tile->y);
    int in_cell = 0, across_cells = 0;
    for (int i = 0; i < count; i += LANES, y = _mm512_add_ps(y, all(1))) {
        __m512 starts[3];
        UNROLLED
        for (int axis = 0; axis < 3; axis++) {
            const float *m = matrix.rows[axis];
            starts[axis] = _mm512_fmadd_ps(all(m[1]), y, _mm512_fmadd_ps(all(m[0]), x, all(m[3])));
        }
        const __m512 inverse = _mm512_div_ps(all(1), starts[2]);
        _mm512_store_ps(z_vectors->weight + i, _mm512_mul_ps(inverse, inverse));

        const __m512 u = _mm512_fmadd_ps(starts[0], inverse, all(shape.across.middle));
        const __m512 u_slope = _mm512_mul_ps(all(matrix.rows[0][2]), inverse);
        const __m512 first_u = position_at(u_slope, first_z, u, &shape.across, stays_inside);
        __m512i column = _mm512_cvttps_epi32(first_u);
        _mm512_store_ps(z_vectors->u + i, drifts ? u : fraction(first_u));
        if (drifts) {
            const __m512i last_column =
                _mm512_cvttps_epi32(position_at(u_slope, last_z, u, &shape.across, stays_inside));
            const __mmask16 crosses = _mm512_cmpneq_epi32_mask(column, last_column);
            column = _mm512_min_epi32(column, last_column);
            _mm512_store_ps(z_vectors->u_slope + i, u_slope);
            in_cell += list_lanes(z_vectors->lists[DRIFT_IN_CELL] + in_cell, _knot_mask16(crosses), i);
            across_cells += list_lanes(z_vectors->lists[DRIFT_ACROSS_CELLS] + across_cells, crosses, i);
        }

        const __m512 v = _mm512_fmadd_ps(starts[1], inverse, all(shape.down.middle));
        const __m512 v_slope = _mm512_mul_ps(all(matrix.rows[1][2]), inverse);
        const __m512i top = _mm512_cvttps_epi32(position_at(v_slope, top_z, v, &shape.down, stays_inside));
        const __m512i row =
            _mm512_sub_epi32(top, _mm512_and_si512(_mm512_sub_epi32(top, first_row), whole(alignment - 1)));
        _mm512_store_ps(z_vectors->v + i, v);
        _mm512_store_ps(z_vectors->v_slope + i, v_slope);
        _mm512_store_ps(z_vectors->row_bias + i, _mm512_sub_ps(all(WHOLE_FLOATS), _mm512_cvtepi32_ps(row)));
        _mm512_store_si512(z_vectors->offset + i,
                           _mm512_add_epi32(_mm512_mullo_epi32(column, whole(shape.pitch)),
                                            _mm512_sub_epi32(row, whole(band_origin(&shape)))));
    }
    z_vectors->counts[DRIFT_NONE] = drifts ? 0 : count;
    z_vectors->counts[DRIFT_IN_CELL] = in_cell;
    z_vectors->counts[DRIFT_ACROSS_CELLS] = across_cells;
}

INLINE struct segment load_segment(const float *values, int vectors)
{
    struct segment segment = {0};
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        segment.parts[i] = _mm512_loadu_ps(values + (ptrdiff_t)LANES * i);
        KEEP(segment.parts[i]);
    }
    return segment;
}

INLINE __m512 pick(const struct segment *segment, __m512i rows, int vectors)
{
    const __m512 *parts = segment->parts;
    if (vectors == 1)
        return _mm512_permutexvar_ps(rows, parts[0]);
    const __m512 early = _mm512_permutex2var_ps(parts[0], rows, parts[1]);
    if (vectors == 2)
        return early;
    const __mmask16 is_late = _mm512_test_epi32_mask(rows, whole(2 * LANES));
    if (vectors == 3)
        return _mm512_mask_permutexvar_ps(early, is_late, rows, parts[2]);
    return _mm512_mask_mov_ps(early, is_late, _mm512_permutex2var_ps(parts[2], rows, parts[3]));
}

INLINE struct pair pick_pair(struct segment segment, __m512i rows, int vectors)
{
    return (struct pair){pick(&segment, rows, vectors),
                         pick(&segment, _mm512_add_epi32(rows, whole(1)), vectors)};
}

INLINE struct pair either(struct pair pair, __mmask16 takes_other, struct pair other)
{
    return (struct pair){_mm512_mask_mov_ps(pair.above, takes_other, other.above),
                         _mm512_mask_mov_ps(pair.below, takes_other, other.below)};
}

INLINE struct pair blend_columns(const struct z_vectors *z_vectors, ptrdiff_t i, const struct common *common,
                                 __m512i rows, struct path path)
{
    const ptrdiff_t pitch = common->shape.pitch;
    const float *values = common->values + z_vectors->offset[i];
    struct segment first = load_segment(values, path.vectors);
    const struct segment second = load_segment(values + pitch, path.vectors);
    if (path.drift == DRIFT_NONE) {
        UNROLLED
        for (int part = 0; part < path.vectors; part++)
            first.parts[part] = blend(first.parts[part], second.parts[part], all(z_vectors->u[i]));
        return pick_pair(first, rows, path.vectors);
    }
    const __m512 u = position_at(all(z_vectors->u_slope[i]), common->z, all(z_vectors->u[i]),
                                 &common->shape.across, path.stays_inside);
    struct pair left = pick_pair(first, rows, path.vectors), right = pick_pair(second, rows, path.vectors);
    if (path.drift == DRIFT_ACROSS_CELLS) {
        const __m512i columns = _mm512_cvttps_epi32(u);
        const __mmask16 is_in_next =
            _mm512_cmpgt_epi32_mask(columns, _mm512_permutexvar_epi32(common->leftmost_lane, columns));
        const struct pair next =
            pick_pair(load_segment(values + 2 * pitch, path.vectors), rows, path.vectors);
        left = either(left, is_in_next, right);
        right = either(right, is_in_next, next);
    }
    return (struct pair){blend(left.above, right.above, fraction(u)),
                         blend(left.below, right.below, fraction(u))};
}

/* Adds the view to the z-vectors of one kind of drift. The last z-vector is repeated to fill the last group.
 * That is harmless, since a group loads all sums before it stores any. */
INLINE unsigned add_kind(struct z_vectors *z_vectors, const struct common *common, struct path path)
{
    int *list = z_vectors->lists[path.drift];
    const ptrdiff_t count = z_vectors->counts[path.drift];
    if (count == 0)
        return 0;
    for (int k = 0; path.drift != DRIFT_NONE && k < GROUP; k++)
        list[count + k] = list[count - 1];
    for (ptrdiff_t first = 0; first < count; first += GROUP) {
        ptrdiff_t group[GROUP];
        __m512 v[GROUP], sums[GROUP];
        __m512i rows[GROUP];
        struct pair pairs[GROUP];
        UNROLLED
        for (int k = 0; k < GROUP; k++) {
            const ptrdiff_t i = group[k] = path.drift == DRIFT_NONE ? first + k : list[first + k];
            v[k] = position_at(all(z_vectors->v_slope[i]), common->z, all(z_vectors->v[i]),
                               &common->shape.down, path.stays_inside);
            KEEP(v[k]);
        }
        UNROLLED
        for (int k = 0; k < GROUP; k++) {
            /* Only the low bits count. */
            rows[k] = _mm512_castps_si512(_mm512_add_round_ps(v[k], all(z_vectors->row_bias[group[k]]),
                                                              _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC));
            KEEP(rows[k]);
        }
        UNROLLED
        for (int k = 0; k < GROUP; k++)
            pairs[k] = blend_columns(z_vectors, group[k], common, rows[k], path);
        UNROLLED
        for (int k = 0; k < GROUP; k++)
            sums[k] = _mm512_fmadd_ps(all(z_vectors->weight[group[k]]),
                                      blend(pairs[k].above, pairs[k].below, fraction(v[k])),
                                      _mm512_load_ps(common->sums + LANES * group[k]));
        UNROLLED
        for (int k = 0; k < GROUP; k++)
            _mm512_store_ps(common->sums + LANES * group[k], sums[k]);
    }
    return z_vector_path(path.drift, path.vectors, path.stays_inside);
}

INLINE unsigned add_kinds(struct z_vectors *z_vectors, const struct common *common, int vectors,
                          bool stays_inside)
{
    unsigned paths = add_kind(z_vectors, common, (struct path){DRIFT_NONE, vectors, stays_inside});
    paths |= add_kind(z_vectors, common, (struct path){DRIFT_IN_CELL, vectors, stays_inside});
    return paths | add_kind(z_vectors, common, (struct path){DRIFT_ACROSS_CELLS, vectors, stays_inside});
}

INLINE unsigned add_piece(const struct tile *tile, const struct tile_view *view, bool stays_inside)
{
    const struct view_matrix *matrix = &view->matrix;
    const float *m = matrix->rows[2];
    /* At the corner that is nearest to the source. */
    const float depth = m[3] + m[0] * (tile->x + (m[0] < 0 ? TILE_WIDTH - 1 : 0)) +
                        m[1] * (tile->y + (float)(m[1] < 0 ? tile->lines - 1 : 0));
    const float rows = z_vector_rows(matrix, depth);
    const int vectors = int_min((int)rows / LANES + 1, MOST_SEGMENT_VECTORS);
    /* Where the segments have room to spare they are aligned, so that fewer loads span two cache lines. */
    const int alignment = rows + (HALF_LINE - 1) < (float)(vectors * LANES) ? HALF_LINE : 1;
    struct z_vectors z_vectors;
    /* A smaller slope changes no bit of a position, except in the border, where all is zero. */
    if (fabsf(matrix->rows[0][2]) * (fabsf(tile->z) + LANES) > 0x1p-27f * depth)
        locate(tile, view, alignment, true, stays_inside, &z_vectors);
    else
        locate(tile, view, alignment, false, stays_inside, &z_vectors);
    const struct common common = {counting_from(tile->z), whole(matrix->rows[0][2] < 0 ? LANES - 1 : 0),
                                  *view->shape, view->band, tile->sums};
    switch (vectors) {
    case 1:
        return add_kinds(&z_vectors, &common, 1, stays_inside);
    case 2:
        return add_kinds(&z_vectors, &common, 2, stays_inside);
    case 3:
        return add_kinds(&z_vectors, &common, 3, stays_inside);
    default:
        return add_kinds(&z_vectors, &common, MOST_SEGMENT_VECTORS, stays_inside);
    }
}

unsigned z_vectors_add(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead)
{
    unsigned paths = 0;
    for (int line = 0; line < tile->lines; line += PIECE_LINES) {
        struct tile piece = *tile;
        piece.sums += (ptrdiff_t)TILE_WIDTH * TILE_SLICES * line;
        piece.y += (float)line;
        piece.lines = int_min(PIECE_LINES, tile->lines - line);
        prefetch_some(ahead, ahead->per_line * piece.lines);
        paths |= view->stays_inside ? add_piece(&piece, view, true) : add_piece(&piece, view, false);
    }
    return paths;
}

/* Shuffling the two halves of a square's values together, four times over, transposes it. */
void z_vectors_transpose(const struct tile *tile)
{
    const __m512i early = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i late = _mm512_add_epi32(early, whole(LANES / 2));
    for (ptrdiff_t line = 0; line < tile->lines; line++) {
        __m512 *square = (__m512 *)tile->sums + LANES * line, rounds[5][LANES];
        UNROLLED
        for (int i = 0; i < LANES; i++)
            rounds[0][i] = square[i];
        UNROLLED
        for (int round = 0; round < 4; round++) {
            UNROLLED
            for (int i = 0; i < LANES; i++)
                rounds[round + 1][i] = _mm512_permutex2var_ps(rounds[round][i / 2], i % 2 ? late : early,
                                                              rounds[round][i / 2 + LANES / 2]);
        }
        UNROLLED
        for (int i = 0; i < LANES; i++)
            square[i] = rounds[4][i];
    }
}
