#include "kernels/cpu/block.h"

#include <string.h>

/* A block's lines lie too far apart in a slice for the hardware prefetcher. */
enum { LINES_AHEAD = 8 };

/* The part of a slice that blocks cover, and their edge. */
struct covering {
    struct span x, y;
    int edge, sums_per_voxel;
};

static struct covering covering_of(const struct grid *grid, bool is_fourfold)
{
    const struct span half = span_between(grid->size[0] / 2, grid->size[0]);
    return is_fourfold
               ? (struct covering){half, half, BLOCK_TILES * TILE_WIDTH / 2, TEXEL_LANES}
               : (struct covering){{0, grid->size[0]}, {0, grid->size[1]}, BLOCK_TILES * TILE_WIDTH, 1};
}

int block_count(const struct grid *grid, bool is_fourfold, int slices)
{
    const struct covering covering = covering_of(grid, is_fourfold);
    return divide_up(covering.x.count, covering.edge) * divide_up(covering.y.count, covering.edge) *
           divide_up(slices, TILE_SLICES);
}

uint64_t block_sum_count(const struct grid *grid, bool is_fourfold, int tile_slices)
{
    const struct covering covering = covering_of(grid, is_fourfold);
    return (uint64_t)round_up(int_min(covering.x.count, covering.edge), TILE_WIDTH) *
           (uint64_t)(int_min(covering.y.count, covering.edge) * covering.sums_per_voxel * tile_slices);
}

struct box box_of_voxels(const struct grid *grid, const struct span spans[3])
{
    struct box box;
    for (int axis = 0; axis < 3; axis++) {
        const float middle = 0.5f * (float)(grid->size[axis] - 1);
        box.least[axis] = (float)spans[axis].first - middle;
        box.most[axis] = (float)(span_end(spans[axis]) - 1) - middle;
    }
    return box;
}

/* The voxels on line y of a tile that lie inside the mask. In a fourfold block of a volume of odd size, those
 * at the axis' x are left out, since they are quarter turns of those at its y. Only the one on the axis
 * stays. It is its own quarter turn, so the last of its four sums is the one that is kept. */
static struct span inside_of(const struct block_request *request, int first_x, int y)
{
    const int size = request->grid->size[0];
    const bool is_turn = request->is_fourfold && 2 * first_x + 1 == size && y != first_x;
    return span_overlap(request->mask_lines[y], span_between(first_x + is_turn, first_x + TILE_WIDTH));
}

/* Blocks of the same slices are numbered consecutively, since they sample the same rows. */
bool block_place(const struct block_request *request, int index, float *scratch, struct block *block)
{
    const struct covering covering = covering_of(request->grid, request->is_fourfold);
    const int edge = covering.edge;
    const int across = int_max(divide_up(covering.x.count, edge), 1),
              down = int_max(divide_up(covering.y.count, edge), 1);
    const int first_x = covering.x.first + index % across * edge;
    const int first_y = covering.y.first + index / across % down * edge;
    const int first_slice = index / across / down * TILE_SLICES;
    *block = (struct block){
        request, .slices = {first_slice, int_min(TILE_SLICES, request->slices.count - first_slice)}};
    const struct span slices = {request->slices.first + first_slice,
                                request->has_full_height ? TILE_SLICES : block->slices.count};
    struct span hull[3] = {{0, 0}, {0, 0}, slices};
    for (int x = first_x; x < first_x + edge; x += TILE_WIDTH) {
        struct span lines = {0, 0};
        for (int y = first_y; y < int_min(first_y + edge, span_end(covering.y)); y++)
            if (inside_of(request, x, y).count > 0)
                lines = span_hull(lines, (struct span){y, 1});
        if (lines.count == 0)
            continue;
        const struct span spans[3] = {{x, TILE_WIDTH}, lines, slices};
        const struct box box = box_of_voxels(request->grid, spans);
        const int i = block->tile_count++;
        block->tiles[i] =
            (struct tile){scratch, box.least[0], box.least[1], box.least[2], lines.count, slices.count};
        block->first_x[i] = x;
        block->first_y[i] = lines.first;
        block->line_count += lines.count;
        scratch += (ptrdiff_t)TILE_WIDTH * covering.sums_per_voxel * lines.count * slices.count;
        hull[0] = span_hull(hull[0], spans[0]);
        hull[1] = span_hull(hull[1], lines);
    }
    block->box = box_of_voxels(request->grid, hull);
    return block->tile_count > 0;
}

INLINE void copy(float *in_slab, float *in_tile, size_t count, bool is_store)
{
    memcpy(is_store ? in_slab : in_tile, is_store ? in_tile : in_slab, count * sizeof(float));
}

/* Copies the voxels `inside` of line y, each with its quarter turns. */
INLINE void copy_fourfold(float *slice, ptrdiff_t size, struct span inside, int y, float *held, bool is_store)
{
    const ptrdiff_t last = size - 1;
    for (ptrdiff_t x = inside.first; x < span_end(inside); x++, held += TEXEL_LANES) {
        copy(&slice[y * size + x], &held[0], 1, is_store);
        copy(&slice[x * size + last - y], &held[1], 1, is_store);
        copy(&slice[(last - y) * size + last - x], &held[2], 1, is_store);
        copy(&slice[(last - x) * size + y], &held[3], 1, is_store);
    }
}

/* Prefetches one of the 16 x 16 voxels' lines in each quadrant. */
INLINE void prefetch_fourfold(const float *slice, ptrdiff_t size, ptrdiff_t x, ptrdiff_t y, int line)
{
    const ptrdiff_t last = size - 1, turned_x = x + line % TILE_WIDTH, turned_y = y - line % TILE_WIDTH;
    __builtin_prefetch(&slice[y * size + x], 1, 2);
    __builtin_prefetch(&slice[(last - y) * size + last - x], 1, 2);
    if (turned_x <= last) {
        __builtin_prefetch(&slice[turned_x * size + last - turned_y], 1, 2);
        __builtin_prefetch(&slice[(last - turned_x) * size + turned_y], 1, 2);
    }
}

/* Copies one slice of one tile. */
INLINE void copy_slice(const struct block *block, int i, int slice, bool is_store)
{
    const struct block_request *request = block->request;
    const struct tile *tile = &block->tiles[i];
    const int first_x = block->first_x[i], per_voxel = request->is_fourfold ? TEXEL_LANES : 1;
    const ptrdiff_t width = request->grid->size[0],
                    slice_voxels = (ptrdiff_t)grid_slice_voxels(request->grid);
    for (int line = 0; line < tile->lines; line++) {
        const int y = block->first_y[i] + line;
        const struct span inside =
            slice < block->slices.count ? inside_of(request, first_x, y) : (struct span){0};
        float *held = tile->sums + (ptrdiff_t)TILE_WIDTH * per_voxel * (line * tile->slices + slice);
        if (!is_store && inside.count < TILE_WIDTH)
            memset(held, 0, sizeof(float) * TILE_WIDTH * (size_t)per_voxel);
        if (inside.count == 0)
            continue;
        float *sums = request->sums + slice_voxels * (block->slices.first + slice);
        held += (ptrdiff_t)per_voxel * (inside.first - first_x);
        if (request->is_fourfold) {
            if (slice + 1 < block->slices.count)
                prefetch_fourfold(sums + slice_voxels, width, first_x, y, line);
            copy_fourfold(sums, width, inside, y, held, is_store);
            continue;
        }
        sums += y * width + inside.first;
        if (line + LINES_AHEAD < tile->lines)
            __builtin_prefetch(sums + LINES_AHEAD * width, 1);
        /* A constant size is copied without a call. */
        if (inside.count == TILE_WIDTH)
            copy(sums, held, TILE_WIDTH, is_store);
        else
            copy(sums, held, (size_t)inside.count, is_store);
    }
}

void block_load(const struct block *block)
{
    for (int slice = 0; slice < block->tiles[0].slices; slice++)
        for (int i = 0; i < block->tile_count; i++)
            copy_slice(block, i, slice, false);
}

void block_store(const struct block *block)
{
    for (int slice = 0; slice < block->slices.count; slice++)
        for (int i = 0; i < block->tile_count; i++)
            copy_slice(block, i, slice, true);
}
