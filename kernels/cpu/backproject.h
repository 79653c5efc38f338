/* Backprojection on the CPU, a tile of voxels at a time. A tile's sums stay in the second-level cache while a
 * whole batch of views is added to them, and so does the patch of each view that they sample. */
#ifndef FDK_KERNELS_CPU_BACKPROJECT_H
#define FDK_KERNELS_CPU_BACKPROJECT_H

#include "kernels/cpu/band.h"
#include "kernels/cpu/instructions.h"

/* A batch of views, into one part of a slab. */
struct backprojection {
    const struct parameters *parameters;
    enum instruction_set instructions;
    struct span slots, slices, filtered_rows;
    const struct band_cell *bands; /* of each slot, band_cells() apart */
    float *sums;                   /* of the first of those slices */
    bool has_pillars;              /* and so bands of bare values */
};

/* Whether pillars can take all of these views and slices, and are the quicker way. It changes no bit. */
bool backproject_suits_pillars(const struct parameters *parameters, enum instruction_set instructions,
                               struct span slots, struct span slices);

/* For one thread, with slabs of up to so many slices. */
uint64_t backproject_scratch_bytes(const struct parameters *parameters, int slices);

int backproject_tile_count(const struct backprojection *work);
/* Returns the pillar_path()s that it took, so that tests can tell that they reach them all. */
unsigned backproject_tile(const struct backprojection *work, int index, float *scratch);

#endif
