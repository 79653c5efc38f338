// The last steps on a slab: adding the cone correction, clearing the voxels outside the fully sampled region,
// and converting to the output's type, which is done here so that fewer bytes are copied to the host.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_THREADS = 256, MOST_BLOCKS = 4096;

// In this kernel and the next, a thread takes one (x, y) in all slices.
__global__ void __launch_bounds__(BLOCK_THREADS) add_field(const field_launch launch)
{
    const size_t width = launch.size_x, slice_voxels = width * launch.size_y;
    for (size_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x; i < slice_voxels;
         i += (size_t)gridDim.x * BLOCK_THREADS) {
        const int x = (int)(i % width), y = (int)(i / width);
        const span inside = launch.mask_lines[y];
        if (x < inside.first || x >= inside.first + inside.count)
            continue;
        double bottom_mm[3];
        for (int axis = 0; axis < 3; axis++)
            bottom_mm[axis] = frame_position_mm(&launch.frame, axis, x, y, 0);
        const double *step_mm = launch.frame.steps_mm[2];
        interval along_x = field_across(&launch.shape, bottom_mm[0]),
                 along_y = field_across(&launch.shape, bottom_mm[1]);
#pragma unroll 4
        for (int slice = 0; slice < launch.slices.count; slice++) {
            const double z = launch.slices.first + slice;
            if (launch.is_tilted) {
                along_x = field_across(&launch.shape, bottom_mm[0] + z * step_mm[0]);
                along_y = field_across(&launch.shape, bottom_mm[1] + z * step_mm[1]);
            }
            launch.voxels[slice * slice_voxels + i] +=
                field_at(&launch.shape, launch.field, along_x, along_y,
                         field_up(&launch.shape, bottom_mm[2] + z * step_mm[2]));
        }
    }
}

__global__ void __launch_bounds__(BLOCK_THREADS) clear_uncovered(const mask_launch launch)
{
    const size_t width = launch.grid.size[0], slice_voxels = width * launch.grid.size[1];
    for (size_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x; i < slice_voxels;
         i += (size_t)gridDim.x * BLOCK_THREADS) {
        const int x = (int)(i % width), y = (int)(i / width);
        const span kept = covered_slices(&launch.grid, &launch.coverage, x, y);
        const int first_kept = kept.first - launch.slices.first;
        for (int slice = 0; slice < launch.slices.count; slice++)
            if (launch.test.is_needed
                    ? !voxel_test_passes(&launch.test, &launch.coverage, x, y, launch.slices.first + slice)
                    : slice < first_kept || slice >= first_kept + kept.count)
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

cudaError_t launch_add_field(const field_launch *launch, cudaStream_t stream)
{
    void *arguments[] = {const_cast<field_launch *>(launch)};
    return cudaLaunchKernel(
        reinterpret_cast<const void *>(add_field),
        dim3(size_count((uint64_t)launch->size_x * launch->size_y, BLOCK_THREADS, 1, MOST_BLOCKS)),
        dim3(BLOCK_THREADS), arguments, 0, stream);
}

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
