// Turns a finished slab into the output's numbers, so that fewer bytes cross the link.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_THREADS = 256, MOST_BLOCKS = 4096;

__global__ void __launch_bounds__(BLOCK_THREADS) pack(const pack_launch launch)
{
    slab_counters counters = {};
    for (size_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x; i < launch.count;
         i += (size_t)gridDim.x * BLOCK_THREADS)
        pack_voxel(&launch.packing, launch.sums[i], launch.voxels, i, &counters);
#pragma unroll
    for (int side = 0; side < 2; side++) {
        if (counters.clipped[side])
            atomicAdd(&launch.counters->clipped[side], counters.clipped[side]);
        // Every thread has extremes, so a warp joins its own first.
        uint32_t key = counters.extremes.keys[side];
        for (int distance = warpSize / 2; distance > 0; distance /= 2)
            key = max(key, __shfl_xor_sync(~0U, key, distance));
        if (threadIdx.x % warpSize == 0)
            atomicMax(&launch.counters->extremes.keys[side], key);
    }
}

} // namespace

cudaError_t launch_pack(const pack_launch *launch, cudaStream_t stream)
{
    void *arguments[] = {const_cast<pack_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(pack),
                            dim3(size_count(launch->count, BLOCK_THREADS, 1, MOST_BLOCKS)),
                            dim3(BLOCK_THREADS), arguments, 0, stream);
}
