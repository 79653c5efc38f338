// The last steps on a slab: clearing the voxels outside the fully sampled region, and converting to the
// output's type, which is done here so that fewer bytes are copied to the host.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_THREADS = 256, MOST_BLOCKS = 4096;

// A thread takes one (x, y) in all slices.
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

__global__ void __launch_bounds__(BLOCK_THREADS) encode(const encode_launch launch)
{
    slab_counters counters = {};
    for (size_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x; i < launch.count;
         i += (size_t)gridDim.x * BLOCK_THREADS)
        encode_voxel(&launch.encoder, launch.sums[i], launch.voxels, i, &counters);
#pragma unroll
    for (int side = 0; side < 2; side++) {
        if (counters.clipped[side])
            atomicAdd(&launch.counters->clipped[side], counters.clipped[side]);
        // Every thread has extremes, so each warp reduces its own before the atomic.
        uint32_t key = counters.extremes.keys[side];
        for (int distance = warpSize / 2; distance > 0; distance /= 2)
            key = max(key, __shfl_xor_sync(~0U, key, distance));
        if (threadIdx.x % warpSize == 0)
            atomicMax(&launch.counters->extremes.keys[side], key);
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

cudaError_t launch_encode(const encode_launch *launch, cudaStream_t stream)
{
    void *arguments[] = {const_cast<encode_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(encode),
                            dim3(size_count(launch->count, BLOCK_THREADS, 1, MOST_BLOCKS)),
                            dim3(BLOCK_THREADS), arguments, 0, stream);
}
