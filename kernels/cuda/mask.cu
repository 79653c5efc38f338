// Clears the voxels of a finished slab that some view misses. A thread takes one (x, y) in all slices.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_THREADS = 256, MOST_BLOCKS = 4096;

__global__ void __launch_bounds__(BLOCK_THREADS) clear_uncovered(const mask_launch launch)
{
    const size_t width = launch.grid.size[0], slice_voxels = width * launch.grid.size[1];
    for (size_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x; i < slice_voxels;
         i += (size_t)gridDim.x * BLOCK_THREADS) {
        const span kept = covered_slices(&launch.grid, &launch.coverage, (int)(i % width), (int)(i / width));
        const int first_kept = kept.first - launch.slices.first;
        for (int slice = 0; slice < launch.slices.count; slice++)
            if (slice < first_kept || slice >= first_kept + kept.count)
                launch.voxels[slice * slice_voxels + i] = 0;
    }
}

} // namespace

cudaError_t launch_mask(const mask_launch *launch, cudaStream_t stream)
{
    void *arguments[] = {const_cast<mask_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(clear_uncovered),
                            dim3(size_count(grid_slice_voxels(&launch->grid), BLOCK_THREADS, 1, MOST_BLOCKS)),
                            dim3(BLOCK_THREADS), arguments, 0, stream);
}
