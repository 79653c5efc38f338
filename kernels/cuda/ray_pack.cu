// Prepares a slab for forward projection: finds the scale for half floats, and stores the voxels as stacks of
// planes (see kernels/cuda/ray_layout.h).
#include "kernels/cuda/ray_launch.h"

#include <cuda_fp16.h>

namespace
{

constexpr int BLOCK_THREADS = 256, MOST_BLOCKS = 8192;

// The cells that a block writes in one go. Eight floats are one sector of the cache, so little is wasted,
// whether x runs along the columns or across the planes. Neighbouring threads write neighbouring memory.
template <cell_kind Kind> struct tile {
    static constexpr bool IS_TEXTURE = Kind == CELL_HALF || Kind == CELL_TURNS;
    static constexpr int COLUMNS = 8, LAYERS = IS_TEXTURE ? 8 : 4, ROWS = IS_TEXTURE ? 4 : 8;
    // A pair in the border holds the difference to column 0.
    static constexpr int FIRST_COLUMN = Kind == CELL_PAIR ? -1 : 0;

    // x is the column, y the layer and z the row.
    __device__ static int3 place(int thread)
    {
        return IS_TEXTURE
                   ? make_int3(thread % COLUMNS, thread / COLUMNS % LAYERS, thread / (COLUMNS * LAYERS))
                   : make_int3(thread / ROWS % COLUMNS, thread / (ROWS * COLUMNS), thread % ROWS);
    }
};

constexpr int TILES_PER_BLOCK = 8; // along the columns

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

// Zero outside the grid's columns and above the given slices.
__device__ float voxel_at(const pack_launch &launch, int x, int y, int z)
{
    const int slice = z - launch.part.slices.first;
    const bool exists = (unsigned)x < (unsigned)launch.size_x && (unsigned)y < (unsigned)launch.size_y &&
                        slice < launch.part.slices.count;
    return exists ? __ldg(&launch.voxels[((size_t)slice * launch.size_y + y) * launch.size_x + x]) : 0;
}

__device__ unsigned short half_bits(float value)
{
    return __half_as_ushort(__float2half_rn(value));
}

template <cell_kind Kind>
__device__ void store_cell(const pack_launch &launch, int column, int row, int layer, const float *voxels)
{
    const float scale = launch.scale, first = scale * voxels[0];
    if (Kind == CELL_HALF)
        surf2DLayeredwrite(half_bits(first), launch.memory.surface, 2 * column, row, layer);
    else if (Kind == CELL_TURNS)
        surf2DLayeredwrite(make_ushort4(half_bits(first), half_bits(scale * voxels[1]),
                                        half_bits(scale * voxels[2]), half_bits(scale * voxels[3])),
                           launch.memory.surface, 8 * column, row, layer);
    else
        launch.memory.cells[stack_plane_cells(&launch.stack) * layer +
                            (column + 1) * stack_column_cells(&launch.stack) + row + 1] =
            Kind == CELL_FLOAT ? __float_as_uint(voxels[0])
                               : half_bits(first) | (unsigned)half_bits(scale * voxels[1] - first) << 16;
}

template <cell_kind Kind> __global__ void __launch_bounds__(BLOCK_THREADS) pack(const pack_launch launch)
{
    using shape = tile<Kind>;
    const int3 place = shape::place(threadIdx.x);
    const span layers = launch.part.layers, rows = launch.part.rows;
    const int first_column =
        shape::FIRST_COLUMN + (int)blockIdx.x * shape::COLUMNS * TILES_PER_BLOCK + place.x;
    const int layer = layers.first + blockIdx.y * shape::LAYERS + place.y;
    const int row = rows.first + blockIdx.z * shape::ROWS + place.z;
    const int axis = launch.stack.axis, plane = launch.stack.first_plane + layer * launch.stack.plane_step;
    const bool exists = layer < layers.first + layers.count && row < rows.first + rows.count;

    // All loads come before the first store, so that they are under way together.
    float cells[TILES_PER_BLOCK][RAY_TURNS] = {}, squared_radius = 0;
#pragma unroll
    for (int i = 0; i < TILES_PER_BLOCK; i++) {
        const int column = first_column + i * shape::COLUMNS;
        const int x = axis == 0 ? plane : column, y = axis == 0 ? column : axis == 1 ? plane : row;
        const int z = axis == 2 ? plane : row, last = launch.size_x - 1;
        float *voxels = cells[i];
        if (exists)
            voxels[0] = voxel_at(launch, x, y, z);
        if (exists && Kind == CELL_TURNS) {
            voxels[1] = voxel_at(launch, last - y, x, z);
            voxels[2] = voxel_at(launch, last - x, last - y, z);
            voxels[3] = voxel_at(launch, y, last - x, z);
        }
        const float dx = x - 0.5f * last, dy = y - 0.5f * (launch.size_y - 1);
        const bool is_empty = (voxels[0] == 0) & (voxels[1] == 0) & (voxels[2] == 0) & (voxels[3] == 0);
        squared_radius = fmaxf(squared_radius, is_empty ? 0 : dx * dx + dy * dy);
        if (exists && Kind == CELL_PAIR)
            voxels[1] = voxel_at(launch, x + (axis != 0), y + (axis == 0), z);
    }
#pragma unroll
    for (int i = 0; i < TILES_PER_BLOCK; i++) {
        const int column = first_column + i * shape::COLUMNS;
        if (exists && column < launch.stack.columns)
            store_cell<Kind>(launch, column, row, layer, cells[i]);
    }
    raise_to(launch.squared_radius, squared_radius);
}

template <cell_kind Kind> cudaError_t run_pack(const pack_launch *launch, cudaStream_t stream)
{
    using shape = tile<Kind>;
    const dim3 grid(divide_up(launch->stack.columns - shape::FIRST_COLUMN, shape::COLUMNS * TILES_PER_BLOCK),
                    divide_up(launch->part.layers.count, shape::LAYERS),
                    divide_up(launch->part.rows.count, shape::ROWS));
    return launch_kernel(pack<Kind>, grid, BLOCK_THREADS, launch, stream);
}

} // namespace

cudaError_t launch_measure_voxels(const measure_launch *launch, cudaStream_t stream)
{
    return launch_kernel(measure, size_count(launch->count, 4 * BLOCK_THREADS, 1, MOST_BLOCKS), BLOCK_THREADS,
                         launch, stream);
}

cudaError_t launch_pack_planes(const pack_launch *launch, cudaStream_t stream)
{
    const cell_kind kind = launch->stack.kind;
    return (kind == CELL_FLOAT  ? run_pack<CELL_FLOAT>
            : kind == CELL_PAIR ? run_pack<CELL_PAIR>
            : kind == CELL_HALF ? run_pack<CELL_HALF>
                                : run_pack<CELL_TURNS>)(launch, stream);
}
