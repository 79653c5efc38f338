/* Backprojection on the CPU. Each task takes a block of voxels (block.h), whose sums stay in the L2 cache
 * while a whole batch of views is added to them. So does the part of each view that they sample. */
#ifndef FDK_KERNELS_CPU_BACKPROJECT_H
#define FDK_KERNELS_CPU_BACKPROJECT_H

#include "kernels/cpu/band.h"
#include "kernels/cpu/instructions.h"

/* A batch of views, into a slab. */
struct backprojection {
    const struct parameters *parameters;
    enum instruction_set instructions;
    struct span views, slices, filtered_rows;
    enum band_format format;
    const float *bands;          /* the batch's buffer; see band_offset() */
    float *sums;                 /* of the first of those slices */
    const float *height_weights; /* from height_weights_fill(), or NULL */
    struct span levels;
};

/* Texels round differently from the other formats, so their use depends on the parameters alone. */
bool backproject_uses_texels(const struct parameters *parameters);

/* The format, and with it the kernel, that is fastest for these views and slices. Cells and scalars give the
 * same bits. */
enum band_format backproject_format(const struct parameters *parameters, enum instruction_set instructions,
                                    struct span views, struct span slices);

/* The scratch memory of one thread, for slabs of up to `slices` slices. */
uint64_t backproject_scratch_bytes(const struct parameters *parameters, int slices);

int backproject_block_count(const struct backprojection *work);
/* Returns the z_vector_path() bits of the loops that ran, so that tests can check that they reach them
 * all. */
unsigned backproject_block(const struct backprojection *work, int index, float *scratch);

#endif
