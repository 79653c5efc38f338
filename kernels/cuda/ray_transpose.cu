// The exact transpose of forward projection (see kernels/ray.h), as a gather: each voxel adds the pixels
// whose rays sample it, with the weights that the forward kernel uses. There are no atomics, so the order of
// the additions is fixed: by view, main axis, column and row.
//
// A ray samples a voxel if it crosses the voxel's plane less than one voxel away along both other axes. That
// square is projected onto the detector to bound the pixels, and each of those gets its true weight, which
// may be 0. Setting a ray up takes two divisions and a root, so a first kernel does that once for every
// pixel.
//
// A thread owns a few voxels above each other, which share most of their pixels and half of each weight.
// These runs start at multiples of their length in the whole volume, so that nothing depends on the slab.
#include "kernels/cuda/ray_launch.h"

namespace
{

constexpr int SIDE = TRANSPOSE_BLOCK_SIDE, SLICES = TRANSPOSE_BLOCK_SLICES, BLOCK_THREADS = SIDE * SIDE;

// How far from a voxel a ray may pass, with room for the rounding of the matrices.
constexpr float REACH = 1.03125f;

__device__ const float *image_of(const transpose_launch &launch, int group)
{
    return ray_batch_image(&launch.batch, 1, group, 0, launch.tables.groups[group].views[0]);
}

__device__ const ray_view &view_of(const transpose_launch &launch, int group)
{
    return launch.tables.views[launch.tables.groups[group].views[0]];
}

__device__ size_t band_pixels(const transpose_launch &launch)
{
    return (size_t)launch.batch.rows.count * launch.tables.grid.columns;
}

__global__ void __launch_bounds__(BLOCK_THREADS) tabulate(const transpose_launch launch)
{
    const int columns = launch.tables.grid.columns, group = launch.groups.first + blockIdx.z;
    const int row = blockIdx.x, column = blockIdx.y * BLOCK_THREADS + threadIdx.x;
    if (column >= columns)
        return;
    const ray ray =
        ray_of_pixel(&launch.tables.grid, &view_of(launch, group), column, launch.batch.rows.first + row);
    const size_t pixel = (size_t)row * columns + column, entry = blockIdx.z * band_pixels(launch) + pixel;
    launch.lines[entry] = {ray.start[0], ray.slope[0], ray.start[1], ray.slope[1]};
    launch.loads[entry] = {ray.step_mm * image_of(launch, group)[pixel], ray.axis};
}

__device__ float hat(float position, float index)
{
    return __saturatef(1 - fabsf(position - index));
}

// The greatest value of line . offset for the offsets within a box about the origin.
__device__ float spread(float3 line, float3 half_size)
{
    return fabsf(line.x) * half_size.x + fabsf(line.y) * half_size.y + fabsf(line.z) * half_size.z;
}

// A view's matrix near a thread's voxels: row i gives at_middle[i] + slopes[i] . (point - middle).
struct local_matrix {
    float at_middle[3];
    float3 slopes[3];

    __device__ local_matrix(const ray_view &view, float3 middle)
    {
#pragma unroll
        for (int i = 0; i < 3; i++) {
            slopes[i] = {view.matrix[i][0], view.matrix[i][1], view.matrix[i][2]};
            at_middle[i] = fmaf(slopes[i].x, middle.x,
                                fmaf(slopes[i].y, middle.y, fmaf(slopes[i].z, middle.z, view.matrix[i][3])));
        }
    }

    // The slopes of (position - pixel) w, where the position is a point's column (i = 0) or row (1).
    __device__ float3 slopes_about(int i, float pixel) const
    {
        return {slopes[i].x - pixel * slopes[2].x, slopes[i].y - pixel * slopes[2].y,
                slopes[i].z - pixel * slopes[2].z};
    }

    // The columns or rows, of those in `all`, onto which a box ahead of the source can fall.
    __device__ span footprint(int i, float3 half_size, span all) const
    {
        const float position = __fdividef(at_middle[i], at_middle[2]);
        const float radius = __fdividef(spread(slopes_about(i, position), half_size),
                                        at_middle[2] - spread(slopes[2], half_size));
        const float end = all.first + all.count;
        const int first = __float2int_ru(fminf(fmaxf(position - radius, all.first), end));
        return {first, __float2int_ru(fminf(fmaxf(position + radius, all.first), end)) - first};
    }

    // Whether a box lies wholly to one side of the beam, or behind the source.
    __device__ bool misses(float3 half_size, const ray_grid &grid) const
    {
        bool result = at_middle[2] + spread(slopes[2], half_size) < 0;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const float end = i == 0 ? grid.columns : grid.rows;
            result |= at_middle[i] + at_middle[2] + spread(slopes_about(i, -1), half_size) < 0 ||
                      at_middle[i] - end * at_middle[2] - spread(slopes_about(i, end), half_size) > 0;
        }
        return result;
    }
};

// Adds the rays that have this main axis. `voxel` is the lowest of the thread's.
template <int Axis>
__device__ void add_rays(const transpose_launch &launch, int group, const local_matrix &matrix, float3 voxel,
                         float (&sums)[SLICES])
{
    const float3 half_size = {Axis == 0 ? REACH - 1 : REACH, Axis == 1 ? REACH - 1 : REACH,
                              0.5f * (SLICES - 1) + (Axis == 2 ? REACH - 1 : REACH)};
    const int width = launch.tables.grid.columns;
    const span columns = matrix.footprint(0, half_size, {0, width}),
               rows = matrix.footprint(1, half_size, launch.batch.rows);
    const size_t corner = (group - launch.groups.first) * band_pixels(launch) +
                          (size_t)(rows.first - launch.batch.rows.first) * width + columns.first;
    const float4 *lines = launch.lines + corner;
    const int2 *loads = reinterpret_cast<const int2 *>(launch.loads + corner);
#pragma unroll 1
    for (int column = 0; column < columns.count; column++)
#pragma unroll 2
        for (int row = 0; row < rows.count; row++) {
            const float4 line = __ldg(&lines[row * width + column]);
            const int2 load = __ldg(&loads[row * width + column]);
            const float value = load.y == Axis ? __int_as_float(load.x) : 0;
            if (Axis == 2) {
#pragma unroll
                for (int i = 0; i < SLICES; i++) {
                    const float plane = voxel.z + i;
                    sums[i] = fmaf(hat(fmaf(plane, line.w, line.z), voxel.y),
                                   hat(fmaf(plane, line.y, line.x), voxel.x) * value, sums[i]);
                }
            } else {
                const float plane = Axis == 0 ? voxel.x : voxel.y, height = fmaf(plane, line.w, line.z);
                const float share = hat(fmaf(plane, line.y, line.x), Axis == 0 ? voxel.y : voxel.x) * value;
#pragma unroll
                for (int i = 0; i < SLICES; i++)
                    sums[i] = fmaf(hat(height, voxel.z + i), share, sums[i]);
            }
        }
}

// For the few voxels around the source, whose footprints have no bound and where rays begin.
__device__ void add_every_ray(const transpose_launch &launch, int group, int3 voxel, float (&sums)[SLICES])
{
    const int columns = launch.tables.grid.columns;
    const float *pixel = image_of(launch, group);
    for (int row = 0; row < launch.batch.rows.count; row++)
#pragma unroll 1
        for (int column = 0; column < columns; column++, pixel++) {
            const ray ray = ray_of_pixel(&launch.tables.grid, &view_of(launch, group), column,
                                         launch.batch.rows.first + row);
#pragma unroll
            for (int i = 0; i < SLICES; i++) {
                const int index[3] = {voxel.x, voxel.y, voxel.z + i};
                sums[i] = fmaf(ray_share(&ray, index), ray.step_mm * *pixel, sums[i]);
            }
        }
}

__device__ void add_view(const transpose_launch &launch, int group, int3 voxel, float (&sums)[SLICES])
{
    const ray_view &view = view_of(launch, group);
    const float3 lowest = make_float3(voxel.x, voxel.y, voxel.z);
    const float3 middle = {lowest.x, lowest.y, lowest.z + 0.5f * (SLICES - 1)};
    const float3 half_size = {REACH, REACH, 0.5f * (SLICES - 1) + REACH};
    const local_matrix matrix(view, middle);
    if (matrix.at_middle[2] < 2 * spread(matrix.slopes[2], half_size)) {
        if (!matrix.misses(half_size, launch.tables.grid))
            add_every_ray(launch, group, voxel, sums);
        return;
    }

    // A ray's main axis is that of its greatest distance from the source, at any of its points.
    const float position[3] = {middle.x, middle.y, middle.z};
    float distances[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        distances[axis] = fabsf(position[axis] - ray_source(&view, axis));
    const float least =
        0.9999f * fmaxf(fmaxf(distances[0], distances[1]), distances[2]) - REACH - half_size.z;
    if (distances[0] >= least)
        add_rays<0>(launch, group, matrix, lowest, sums);
    if (distances[1] >= least)
        add_rays<1>(launch, group, matrix, lowest, sums);
    if (distances[2] >= least)
        add_rays<2>(launch, group, matrix, lowest, sums);
}

__global__ void __launch_bounds__(BLOCK_THREADS, 4) transpose(const transpose_launch launch)
{
    // A warp is a patch of 8 x 4 voxels, which falls on few pixels from any side.
    const int thread = threadIdx.x, *size = launch.tables.grid.size;
    const int3 voxel = make_int3(blockIdx.x * SIDE + thread / (8 * SIDE) * 8 + thread % 8,
                                 blockIdx.y * SIDE + thread / 8 % SIDE,
                                 (launch.slices.first / SLICES + blockIdx.z) * SLICES);
    if (voxel.x >= size[0] || voxel.y >= size[1])
        return;
    const auto stored = [&](int i) {
        const unsigned slice = voxel.z + i - launch.slices.first;
        return slice < (unsigned)launch.slices.count
                   ? &launch.voxels[((size_t)slice * size[1] + voxel.y) * size[0] + voxel.x]
                   : nullptr;
    };
    float sums[SLICES];
#pragma unroll
    for (int i = 0; i < SLICES; i++)
        sums[i] = launch.groups.first > 0 && stored(i) ? *stored(i) : 0;
#pragma unroll 1
    for (int group = launch.groups.first; group < launch.groups.first + launch.groups.count; group++)
        add_view(launch, group, voxel, sums);
#pragma unroll
    for (int i = 0; i < SLICES; i++)
        if (stored(i))
            *stored(i) = sums[i];
}

} // namespace

cudaError_t launch_tabulate_rays(const transpose_launch *launch, cudaStream_t stream)
{
    const dim3 grid(launch->batch.rows.count, divide_up(launch->tables.grid.columns, BLOCK_THREADS),
                    launch->groups.count);
    return launch_kernel(tabulate, grid, BLOCK_THREADS, launch, stream);
}

cudaError_t launch_transpose(const transpose_launch *launch, cudaStream_t stream)
{
    const int *size = launch->tables.grid.size;
    const dim3 grid(divide_up(size[0], SIDE), divide_up(size[1], SIDE),
                    divide_up(span_end(launch->slices), SLICES) - launch->slices.first / SLICES);
    return launch_kernel(transpose, grid, BLOCK_THREADS, launch, stream);
}
