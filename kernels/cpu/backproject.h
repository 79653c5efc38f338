/* Backprojection on the CPU. Each task takes a block of up to 64 x 64 x 16 voxels, made of four tiles
 * (tile.h). The block's sums stay in the L2 cache while a whole batch of views is added to them, and so does
 * the part of each view that they sample. */
#ifndef FDK_KERNELS_CPU_BACKPROJECT_H
#define FDK_KERNELS_CPU_BACKPROJECT_H

#include "kernels/cpu/band.h"
#include "kernels/cpu/instructions.h"

/* A batch of views, into one part of a slab. */
struct backprojection {
    const struct parameters *parameters;
    enum instruction_set instructions;
    struct span views, slices, filtered_rows;
    const struct band_cell *bands; /* of each view, band_cells() apart */
    float *sums;                   /* of the first of those slices */
    bool uses_z_vectors;           /* the bands then hold scalars; see band.h */
};

/* Whether the z-vector kernel can take all of these views and slices, and is the faster one. Both kernels
 * give the same bits. */
bool backproject_suits_z_vectors(const struct parameters *parameters, enum instruction_set instructions,
                                 struct span views, struct span slices);

/* The scratch memory of one thread, for slabs of up to `slices` slices. */
uint64_t backproject_scratch_bytes(const struct parameters *parameters, int slices);

int backproject_block_count(const struct backprojection *work);
/* Returns the z_vector_path() bits of the loops that ran, so that tests can check that they reach them
 * all. */
unsigned backproject_block(const struct backprojection *work, int index, float *scratch);

#endif
