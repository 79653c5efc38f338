/* tile_plain.c for vectors of either width (simd.h). It is compiled twice, by tile_avx2.c and tile_avx512.c.
 *
 * A stack is one vector of voxels along x, in all of a tile's slices. While one stack is sampled, the
 * positions of the next are worked out and stored. Addresses then come from memory, which is quicker than
 * taking them out of a vector, and are ready long before they are needed. */
#ifndef FDK_KERNELS_CPU_TILE_SIMD_H
#define FDK_KERNELS_CPU_TILE_SIMD_H

#include "kernels/cpu/simd.h"
#include "kernels/cpu/tile.h"

enum { LINE_STACKS = TILE_WIDTH / LANES };

/* Constant in each copy of the loop. */
struct path {
    enum band_format format;
    bool stays_inside, has_one_depth, has_height_weights;
};

/* Where one slice of a stack samples the band. */
struct positions {
    floats across, down, weight;
    union {
        ints vector;
        uint32_t each[LANES];
        uint64_t pairs[LANES / 2];
    } offsets; /* in steps of two floats, the largest that an address can be scaled by */
};

/* The matrix times a stack's (x, y, 0, 1). */
struct stack {
    floats starts[3];
};

INLINE struct stack stack_at(const struct tile *tile, const struct view_matrix *matrix, floats lanes_x,
                             int index)
{
    const int line = index / LINE_STACKS, first = index % LINE_STACKS * LANES;
    const floats x = lanes_x + all((float)first), y = all(tile->y + (float)line);
    struct stack stack;
    UNROLLED
    for (int i = 0; i < 3; i++) {
        const float *m = matrix->rows[i];
        stack.starts[i] = multiply_add(all(m[1]), y, multiply_add(all(m[0]), x, all(m[3])));
    }
    return stack;
}

/* A slice's z. With height weights, a voxel's weight is (per_square / w + per_inverse) / w. */
struct slice_terms {
    floats z;
    float per_square, per_inverse;
};

/* With one depth, the compiler moves all but the terms in z out of the loop over the slices. */
INLINE void locate(const struct stack *stack, const struct view_matrix *matrix,
                   const struct band_shape *shape, const struct slice_terms *slice, struct path path,
                   struct positions *at)
{
    const floats z = slice->z;
    const floats depth =
        path.has_one_depth ? stack->starts[2] : multiply_add(all(matrix->rows[2][2]), z, stack->starts[2]);
    const floats inverse = all(1) / depth;
    floats u = multiply_add(all(matrix->rows[0][2]) * inverse, z,
                            multiply_add(stack->starts[0], inverse, all(shape->across.middle)));
    floats v = multiply_add(all(matrix->rows[1][2]) * inverse, z,
                            multiply_add(stack->starts[1], inverse, all(shape->down.middle)));
    if (!path.stays_inside) {
        u = clamped(u, shape->across.low, shape->across.high);
        v = clamped(v, shape->down.low, shape->down.high);
    }
    const ints pixels = SIMD(add_epi32)(SIMD(mullo_epi32)(SIMD(cvttps_epi32)(u), whole(shape->pitch)),
                                        SIMD(sub_epi32)(SIMD(cvttps_epi32)(v), whole(band_origin(shape))));
    at->offsets.vector = path.format == BAND_TEXELS ? SIMD(add_epi32)(pixels, pixels) : pixels;
    at->across = fraction(u);
    at->down = fraction(v);
    if (path.has_height_weights)
        at->weight = inverse * multiply_add(all(slice->per_square), inverse, all(slice->per_inverse));
    else if (!path.has_one_depth)
        at->weight = inverse * inverse;
}

/* The two cells of every fourth voxel. Loads limit this kernel, so each fetches two offsets. */
INLINE floats load_cells(const float *band, const struct positions *at, int first)
{
    const float *from[QUADS];
    UNROLLED
    for (int quad = 0; quad < QUADS; quad++)
        from[quad] = band + 2 * (size_t)(uint32_t)(at->offsets.pairs[first / 2 + 2 * quad] >> first % 2 * 32);
    return load_quads(from);
}

/* Transposes the cells of each four voxels, so that a vector holds the same part of every voxel's. */
INLINE void add_cells(const float *band, const struct positions *at, floats weight, floats *sums)
{
    const floats a = load_cells(band, at, 0), b = load_cells(band, at, 1);
    const floats c = load_cells(band, at, 2), d = load_cells(band, at, 3);
    const floats upper[2] = {SIMD(shuffle_ps)(a, b, 0x44), SIMD(shuffle_ps)(c, d, 0x44)};
    const floats lower[2] = {SIMD(shuffle_ps)(a, b, 0xEE), SIMD(shuffle_ps)(c, d, 0xEE)};
    const floats above = multiply_add(at->across, SIMD(shuffle_ps)(upper[0], upper[1], 0xDD),
                                      SIMD(shuffle_ps)(upper[0], upper[1], 0x88));
    const floats below = multiply_add(at->across, SIMD(shuffle_ps)(lower[0], lower[1], 0xDD),
                                      SIMD(shuffle_ps)(lower[0], lower[1], 0x88));
    *sums = multiply_add(weight, blend(above, below, at->down), *sums);
}

/* Interpolates between two columns of texels, for the positions in lanes `first`, `first` + 4, and so on.
 * Each gives a pair of quads: the row above and the row below. */
INLINE floats blend_columns(const float *const columns[2], const struct positions *at, int first)
{
    const float *left[QUADS / 2], *right[QUADS / 2];
    UNROLLED
    for (int i = 0; i < QUADS / 2; i++) {
        const size_t offset = 2 * (size_t)at->offsets.each[first + 4 * i];
        left[i] = columns[0] + offset;
        right[i] = columns[1] + offset;
    }
    floats from = load_pairs(left);
    KEEP(from);
    return blend(from, load_pairs(right), spread_over_pairs((const float *)&at->across + first));
}

/* Adds the texels at the positions in lane `lane` of every quad, whose `down` and `weight` fill that quad. */
INLINE void add_texel_vector(const float *const columns[2], const struct positions *at, int lane, floats down,
                             floats weight, floats *sums)
{
    floats above, below;
    split_pairs(blend_columns(columns, at, lane), blend_columns(columns, at, lane + LANES / 2), &above,
                &below);
    sums[lane] = multiply_add(weight, blend(above, below, down), SIMD(permute_ps)(sums[lane], 0x93));
}

INLINE void add_texels(const float *const columns[2], const struct positions *at, floats weight, floats *sums)
{
    add_texel_vector(columns, at, 0, SIMD(permute_ps)(at->down, 0x00), SIMD(permute_ps)(weight, 0x00), sums);
    add_texel_vector(columns, at, 1, SIMD(permute_ps)(at->down, 0x55), SIMD(permute_ps)(weight, 0x55), sums);
    add_texel_vector(columns, at, 2, SIMD(permute_ps)(at->down, 0xAA), SIMD(permute_ps)(weight, 0xAA), sums);
    add_texel_vector(columns, at, 3, SIMD(permute_ps)(at->down, 0xFF), SIMD(permute_ps)(weight, 0xFF), sums);
}

/* The x of each lane of the first stack. For texels the lanes are in the order that makes each vector of sums
 * hold consecutive voxels. */
INLINE floats lanes_x_of(const struct tile *tile, enum band_format format)
{
    floats x = all(tile->x);
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        const int voxel = format == BAND_TEXELS ? lane % 4 * QUADS + lane / 4 : lane;
        x[lane] += (float)voxel;
    }
    return x;
}

INLINE void add_stacks(struct tile tile, const struct tile_view *view, struct prefetcher *ahead,
                       struct path path)
{
    const struct view_matrix matrix = view->matrix;
    const struct band_shape shape = *view->shape;
    const float *columns[2] = {view->band, view->band + (ptrdiff_t)path.format * shape.pitch};
    __asm__("" : "+r"(columns[1])); /* or the compiler would add the pitch for each load */
    const ptrdiff_t vectors = band_views(path.format);
    const floats lanes_x = lanes_x_of(&tile, path.format);
    const int per_stack = divide_up(ahead->per_line, LINE_STACKS);

    struct slice_terms heights[TILE_SLICES];
    struct positions positions[TILE_SLICES];
    struct stack stack = stack_at(&tile, &matrix, lanes_x, 0);
    for (int slice = 0; slice < tile.slices; slice++) {
        heights[slice].z = all(tile.z + (float)slice);
        if (path.has_height_weights) {
            const float weight = height_weight_at(&view->heights, 0, 0, tile.z + (float)slice);
            heights[slice].per_square = view->heights.is_exact_helix ? 0 : weight;
            heights[slice].per_inverse = view->heights.is_exact_helix ? weight : 0;
        }
        locate(&stack, &matrix, &shape, &heights[slice], path, &positions[slice]);
    }
    const int count = tile.lines * LINE_STACKS;
    for (int index = 0; index < count; index++) {
        const floats inverse = all(1) / stack.starts[2], stack_weight = inverse * inverse;
        floats *sums = (floats *)tile.sums +
                       vectors * (index / LINE_STACKS * tile.slices * LINE_STACKS + index % LINE_STACKS);
        /* After the last stack, one beyond the tile is located, but never sampled. */
        stack = stack_at(&tile, &matrix, lanes_x, index + 1);
        prefetch_some(ahead, per_stack);
        for (int slice = 0; slice < tile.slices; slice++, sums += vectors * LINE_STACKS) {
            struct positions *at = &positions[slice];
            const floats weight = path.has_one_depth && !path.has_height_weights ? stack_weight : at->weight;
            if (path.format == BAND_TEXELS)
                add_texels(columns, at, weight, sums);
            else
                add_cells(columns[0], at, weight, sums);
            locate(&stack, &matrix, &shape, &heights[slice], path, at);
        }
    }
}

INLINE void add_tile_as(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead,
                        enum band_format format)
{
    if (view->heights.weights && view->has_one_depth)
        add_stacks(*tile, view, ahead, (struct path){format, false, true, true});
    else if (view->heights.weights)
        add_stacks(*tile, view, ahead, (struct path){format, false, false, true});
    else if (view->stays_inside && view->has_one_depth)
        add_stacks(*tile, view, ahead, (struct path){format, true, true, false});
    else if (view->stays_inside)
        add_stacks(*tile, view, ahead, (struct path){format, true, false, false});
    else if (view->has_one_depth)
        add_stacks(*tile, view, ahead, (struct path){format, false, true, false});
    else
        add_stacks(*tile, view, ahead, (struct path){format, false, false, false});
}

INLINE void add_tile(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead)
{
    if (view->shape->format == BAND_TEXELS)
        add_tile_as(tile, view, ahead, BAND_TEXELS);
    else
        add_tile_as(tile, view, ahead, BAND_CELLS);
}

#endif
