// Prepares a slab for forward projection: finds the scale for half floats, and stores the voxels as stacks of
// planes (see kernels/cuda/ray_layout.h).
#include "kernels/cuda/ray_launch.h"

#include <cuda_fp16.h>

namespace
{

constexpr int BLOCK_THREADS = 256, MOST_BLOCKS = 8192;

// A block writes this many columns, planes and rows. Eight floats are one sector of the cache, so reading
// wastes nothing, whether x runs along the columns or across the planes.
constexpr int TILE_COLUMNS = 8, TILE_PLANES = 8, TILE_ROWS = 4, TILES_PER_BLOCK = 8;

// Floats that are not negative have the order of their bits. Few warps find a new maximum, so a look at the
// present one saves most of the atomics.
__device__ void raise_to(float *maximum, float value)
{
    for (int distance = warpSize / 2; distance > 0; distance /= 2)
        value = fmaxf(value, __shfl_xor_sync(~0U, value, distance));
    if (threadIdx.x % warpSize == 0 && value > *maximum)
        atomicMax(reinterpret_cast<int *>(maximum), __float_as_int(value));
}

__global__ void __launch_bounds__(BLOCK_THREADS) measure(const measure_launch launch)
{
    float largest = 0;
#pragma unroll 4
    for (size_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x; i < launch.count;
         i += (size_t)gridDim.x * BLOCK_THREADS) {
        const float magnitude = fabsf(launch.voxels[i]);
        largest = fmaxf(largest, magnitude < INFINITY ? magnitude : 0);
    }
    raise_to(launch.largest, largest);
}

__device__ float voxel_at(const pack_launch &launch, int x, int y, int z)
{
    const int slice = z - launch.slices.first;
    return slice < launch.slices.count
               ? __ldg(&launch.voxels[((size_t)slice * launch.size_y + y) * launch.size_x + x])
               : 0;
}

__device__ unsigned short half_bits(float value)
{
    return __half_as_ushort(__float2half_rn(value));
}

template <plane_format Format>
__device__ void store_texel(const pack_launch &launch, int column, int row, int layer, const float *lanes)
{
    const float scale = launch.scale;
    if (Format == PLANES_FLOAT)
        launch.memory.floats[plane_floats(&launch.stack) * layer +
                             (row + 1) * plane_row_floats(&launch.stack) + column + 1] = lanes[0];
    else if (Format == PLANES_HALF)
        surf2DLayeredwrite(half_bits(scale * lanes[0]), launch.memory.surface, 2 * column, row, layer);
    else
        surf2DLayeredwrite(make_ushort4(half_bits(scale * lanes[0]), half_bits(scale * lanes[1]),
                                        half_bits(scale * lanes[2]), half_bits(scale * lanes[3])),
                           launch.memory.surface, 8 * column, row, layer);
}

template <plane_format Format> __global__ void __launch_bounds__(BLOCK_THREADS) pack(const pack_launch launch)
{
    const int thread = threadIdx.x, axis = launch.stack.axis;
    const int first_column = blockIdx.x * TILE_COLUMNS * TILES_PER_BLOCK + thread % TILE_COLUMNS;
    const int plane = launch.planes.first + blockIdx.y * TILE_PLANES + thread / TILE_COLUMNS % TILE_PLANES;
    const int row = launch.rows.first + blockIdx.z * TILE_ROWS + thread / (TILE_COLUMNS * TILE_PLANES);
    const bool exists =
        plane < launch.planes.first + launch.planes.count && row < launch.rows.first + launch.rows.count;

    // All loads come before the first store, so that they are under way together.
    float lanes[TILES_PER_BLOCK][RAY_TURNS] = {}, squared_radius = 0;
#pragma unroll
    for (int tile = 0; tile < TILES_PER_BLOCK; tile++) {
        const int column = first_column + tile * TILE_COLUMNS;
        const int x = axis == 0 ? plane : column, y = axis == 0 ? column : axis == 1 ? plane : row;
        const int z = axis == 2 ? plane : row, last = launch.size_x - 1;
        float *texel = lanes[tile];
        if (exists && column < launch.stack.columns) {
            texel[0] = voxel_at(launch, x, y, z);
            if (Format == PLANES_TURNED) {
                texel[1] = voxel_at(launch, last - y, x, z);
                texel[2] = voxel_at(launch, last - x, last - y, z);
                texel[3] = voxel_at(launch, y, last - x, z);
            }
        }
        const float dx = x - 0.5f * last, dy = y - 0.5f * (launch.size_y - 1);
        const bool is_empty = (texel[0] == 0) & (texel[1] == 0) & (texel[2] == 0) & (texel[3] == 0);
        squared_radius = fmaxf(squared_radius, is_empty ? 0 : dx * dx + dy * dy);
    }
#pragma unroll
    for (int tile = 0; tile < TILES_PER_BLOCK; tile++) {
        const int column = first_column + tile * TILE_COLUMNS;
        if (exists && column < launch.stack.columns)
            store_texel<Format>(launch, column, row, plane - launch.stack.planes.first, lanes[tile]);
    }
    raise_to(launch.squared_radius, squared_radius);
}

} // namespace

cudaError_t launch_measure_voxels(const measure_launch *launch, cudaStream_t stream)
{
    return launch_kernel(measure, size_count(launch->count, 4 * BLOCK_THREADS, 1, MOST_BLOCKS), BLOCK_THREADS,
                         launch, stream);
}

cudaError_t launch_pack_planes(const pack_launch *launch, cudaStream_t stream)
{
    const dim3 grid(divide_up(launch->stack.columns, TILE_COLUMNS * TILES_PER_BLOCK),
                    divide_up(launch->planes.count, TILE_PLANES), divide_up(launch->rows.count, TILE_ROWS));
    return launch_kernel(launch->format == PLANES_FLOAT  ? pack<PLANES_FLOAT>
                         : launch->format == PLANES_HALF ? pack<PLANES_HALF>
                                                         : pack<PLANES_TURNED>,
                         grid, BLOCK_THREADS, launch, stream);
}
