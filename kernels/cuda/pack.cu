// Turns a finished slab into the output's numbers, so that fewer bytes cross the link.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_THREADS = 256, MOST_BLOCKS = 4096;

__global__ void __launch_bounds__(BLOCK_THREADS) pack(const pack_launch launch)
{
    unsigned long long below = 0, above = 0;
    for (size_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x; i < launch.count;
         i += (size_t)gridDim.x * BLOCK_THREADS) {
        const int side = pack_voxel(&launch.packing, launch.sums[i], launch.voxels, i);
        below += side < 0;
        above += side > 0;
    }
    if (below)
        atomicAdd(&launch.tally->clipped[0], below);
    if (above)
        atomicAdd(&launch.tally->clipped[1], above);
}

} // namespace

cudaError_t launch_pack(const pack_launch *launch, cudaStream_t stream)
{
    void *arguments[] = {const_cast<pack_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(pack),
                            dim3(size_count(launch->count, BLOCK_THREADS, 1, MOST_BLOCKS)),
                            dim3(BLOCK_THREADS), arguments, 0, stream);
}
