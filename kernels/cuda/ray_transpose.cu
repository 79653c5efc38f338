// The exact transpose of forward projection (see kernels/ray.h), as a gather: each voxel adds the pixels
// whose rays sample it, with the weights that the forward kernel uses. There are no atomics, so the order of
// the additions is fixed: by view, main axis, column and row.
//
// A ray samples a voxel if it crosses the voxel's plane less than one voxel away along both other axes. That
// square is projected onto the detector to bound the pixels, and each of those gets its true weight, which
// may be 0. Setting a ray up takes two divisions and a root, so a first kernel does that once for every
// pixel.
//
// A thread owns a run of voxels above each other, and keeps their sums in shared memory, which unlike
// registers can be indexed. It visits each pixel of the run's footprint once, and adds it to the two voxels
// between which its ray passes. Runs start at multiples of their length in the whole volume, so nothing
// depends on the slab.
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
    const float value = ray.step_mm * image_of(launch, group)[pixel];
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        launch.values[axis][entry] = axis == ray.axis ? value : 0;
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

// A thread's sums: [0] is the lowest voxel's. [-1], [SLICES] and [SLICES + 1] take what misses the run.
struct run_sums {
    float *first;

    __device__ float &operator[](int slice) const
    {
        return first[slice * BLOCK_THREADS];
    }
};

// Calls visit(line, value) for each pixel onto which a box can fall, with a value of 0 unless its ray has
// this main axis.
template <typename Visit>
__device__ void visit_rays(const transpose_launch &launch, int group, const local_matrix &matrix,
                           float3 half_size, int axis, Visit visit)
{
    const int width = launch.tables.grid.columns;
    const span columns = matrix.footprint(0, half_size, {0, width}),
               rows = matrix.footprint(1, half_size, launch.batch.rows);
    const size_t corner = (group - launch.groups.first) * band_pixels(launch) +
                          (size_t)(rows.first - launch.batch.rows.first) * width + columns.first;
#pragma unroll 1
    for (int column = 0; column < columns.count; column++) {
        const float4 *line = launch.lines + corner + column;
        const float *value = launch.values[axis] + corner + column;
#pragma unroll 4
        for (int row = 0; row < rows.count; row++, line += width, value += width)
            visit(__ldg(line), __ldg(value));
    }
}

// Adds the rays whose main axis is x (0) or y (1). `voxel` is the lowest of the run.
__device__ void add_level_rays(const transpose_launch &launch, int group, const local_matrix &matrix,
                               float3 voxel, int axis, run_sums sums)
{
    // Adding this, rounded down, leaves a number's floor in the low bits.
    constexpr float FLOOR = 3 << 22;
    const float3 half_size = {REACH - (axis == 0), REACH - (axis == 1), 0.5f * (SLICES - 1) + REACH};
    const float plane = axis == 0 ? voxel.x : voxel.y, across = axis == 0 ? voxel.y : voxel.x;
    visit_rays(launch, group, matrix, half_size, axis, [&](float4 line, float value) {
        const float share = hat(fmaf(plane, line.y, line.x), across) * value;
        const float height = fminf(fmaxf(fmaf(plane, line.w, line.z) - voxel.z, -1), SLICES);
        const float below = __fadd_rd(height, FLOOR), fraction = height - (below - FLOOR);
        const int slice = __float_as_int(below) - __float_as_int(FLOOR);
        const float lower = sums[slice], upper = sums[slice + 1];
        sums[slice] = fmaf(1 - fraction, share, lower);
        sums[slice + 1] = fmaf(fraction, share, upper);
    });
}

// Adds the rays whose main axis is z. Each voxel of the run lies in a plane of its own.
__device__ void add_steep_rays(const transpose_launch &launch, int group, float3 voxel, run_sums sums)
{
#pragma unroll 1
    for (int slice = 0; slice < SLICES; slice++, voxel.z++) {
        float sum = sums[slice];
        visit_rays(launch, group, local_matrix(view_of(launch, group), voxel), {REACH, REACH, REACH - 1}, 2,
                   [&](float4 line, float value) {
                       sum = fmaf(hat(fmaf(voxel.z, line.w, line.z), voxel.y),
                                  hat(fmaf(voxel.z, line.y, line.x), voxel.x) * value, sum);
                   });
        sums[slice] = sum;
    }
}

// For the few voxels around the source, whose footprints have no bound and where rays begin.
__device__ void add_every_ray(const transpose_launch &launch, int group, int3 voxel, run_sums sums)
{
    const int columns = launch.tables.grid.columns;
    const float *pixel = image_of(launch, group);
    for (int row = 0; row < launch.batch.rows.count; row++)
#pragma unroll 1
        for (int column = 0; column < columns; column++, pixel++) {
            const ray ray = ray_of_pixel(&launch.tables.grid, &view_of(launch, group), column,
                                         launch.batch.rows.first + row);
            // A ray passes most runs by.
            const float plane = ray.axis == 0 ? voxel.x : voxel.y;
            if (ray.axis != 2 && hat(ray_position(&ray, 0, plane), ray.axis == 0 ? voxel.y : voxel.x) == 0)
                continue;
#pragma unroll 1
            for (int i = 0; i < SLICES; i++) {
                const int index[3] = {voxel.x, voxel.y, voxel.z + i};
                sums[i] = fmaf(ray_share(&ray, index), ray.step_mm * *pixel, sums[i]);
            }
        }
}

__device__ void add_view(const transpose_launch &launch, int group, int3 voxel, run_sums sums)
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
#pragma unroll 1
    for (int axis = distances[0] >= least ? 0 : 1; axis <= (distances[1] >= least ? 1 : 0); axis++)
        add_level_rays(launch, group, matrix, lowest, axis, sums);
    if (distances[2] >= least)
        add_steep_rays(launch, group, lowest, sums);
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
    __shared__ float block_sums[SLICES + 3][BLOCK_THREADS];
    const run_sums sums = {&block_sums[1][thread]};
    sums[-1] = sums[SLICES] = sums[SLICES + 1] = 0;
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
