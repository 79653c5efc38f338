/* A block: the voxels of one backprojection task, whose sums are copied from the slab into tiles (tile.h) and
 * back. It has up to 64 x 64 x 16 voxels, in 256 KiB.
 *
 * For texels a block is fourfold: it has up to 32 x 32 x 16 voxels in the quadrant of positive x and y, each
 * with its three quarter turns about the axis. The volume is then square, and its mask has that symmetry. */
#ifndef FDK_KERNELS_CPU_BLOCK_H
#define FDK_KERNELS_CPU_BLOCK_H

#include "kernels/cpu/tile.h"

enum { BLOCK_TILES = 4 };

/* The least and the greatest coordinates of some points. */
struct box {
    float least[3], most[3];
};

/* In voxels from the volume's middle. */
struct box box_of_voxels(const struct grid *grid, const struct span spans[3]);

struct block_request {
    const struct grid *grid;
    const struct span *mask_lines;
    struct span slices;
    float *sums; /* of the first of those slices */
    bool is_fourfold;
    bool has_full_height; /* tiles have TILE_SLICES slices, even where the slab ends before them */
};

struct block {
    const struct block_request *request;
    struct span slices; /* counted from the request's first */
    int tile_count, line_count;
    struct tile tiles[BLOCK_TILES];
    int first_x[BLOCK_TILES], first_y[BLOCK_TILES];
    struct box box; /* round all tiles */
};

int block_count(const struct grid *grid, bool is_fourfold, int slices);

/* The most floats that a block with tiles of that many slices holds. */
uint64_t block_sum_count(const struct grid *grid, bool is_fourfold, int tile_slices);

/* Lays out block `index` in the scratch memory. Returns false if all of it is masked. */
bool block_place(const struct block_request *request, int index, float *scratch, struct block *block);

/* A tile's voxels outside the mask start from 0, and are never stored. */
void block_load(const struct block *block);
void block_store(const struct block *block);

#endif
