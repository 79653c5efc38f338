// Forward projection by Joseph's method (see kernels/ray.h), with a thread for each ray.
//
// A texture unit filters one texel a clock, be it one half float or four, and that rate is the limit. With
// four lanes, one fetch adds to the same pixel in four views a quarter turn apart. The rays of neighbouring
// pixels and neighbouring groups pass the same voxels, so a block takes a patch of pixels in several groups,
// and its threads step through the planes together.
//
// A ray skips the planes in which it is outside the grid, the slab, or the cylinder that holds all voxels
// other than 0. Its samples there would add nothing, so that changes no bits.
#include "kernels/cuda/ray_launch.h"

#include <climits>

namespace
{

constexpr int BLOCK_THREADS = PROJECT_BLOCK_COLUMNS * PROJECT_BLOCK_ROWS * PROJECT_BLOCK_GROUPS;

// A thread has this many planes' samples under way at once.
constexpr int BURST = 8;

// Floats from here up to twice as much are 1/256 apart, which is the texture unit's own resolution. Rounding
// a row to that in the whole volume, before the slab's origin is taken off, makes the sample independent of
// the slab.
constexpr float ROW_ROUNDING = 32768 + 256;

template <plane_format Format> constexpr int LANES = Format == PLANES_TURNED ? RAY_TURNS : 1;

// What is added to a ray's second position.
template <plane_format Format> constexpr float ROW_OFFSET = Format == PLANES_FLOAT ? 0 : ROW_ROUNDING;

struct plane_range {
    int first, end;
};

// The first plane of a range in which a ray has passed `bound` along one of its other axes, or the range's
// end. A position on the bound counts as above it. Bisection gives the exact answer for the positions as they
// are rounded, which a division would not.
__device__ int first_plane_past(plane_range range, const ray &ray, int other_axis, float bound)
{
    const auto has_passed = [&](int plane) {
        return (ray_position(&ray, other_axis, plane) >= bound) == (ray.slope[other_axis] >= 0);
    };
    if (has_passed(range.first))
        return range.first;
    if (!has_passed(range.end - 1))
        return range.end;
    while (range.first < range.end) {
        const int middle = (range.first + range.end) / 2;
        if (has_passed(middle))
            range.end = middle;
        else
            range.first = middle + 1;
    }
    return range.first;
}

// The planes of a range in which low <= position < high.
__device__ plane_range planes_between(plane_range range, const ray &ray, int other_axis, float low,
                                      float high)
{
    const bool rises = ray.slope[other_axis] >= 0;
    range.first = first_plane_past(range, ray, other_axis, rises ? low : high);
    range.end = first_plane_past(range, ray, other_axis, rises ? high : low);
    return range;
}

// The planes across x or y in which a ray comes near enough to the grid's middle to sample a voxel within
// the radius. A sample reaches one voxel to each side; the rest of the margin is for rounding.
__device__ plane_range planes_in_cylinder(const ray_grid &grid, const ray &ray, float squared_radius)
{
    const float radius = sqrtf(squared_radius) + 1.5f, slope = ray.slope[0];
    const float middle = 0.5f * (RAY_ALONG(ray.axis, grid.size) - 1);
    const float offset = ray_position(&ray, 0, middle) - 0.5f * (RAY_FIRST(ray.axis, grid.size) - 1);
    // The roots t of t^2 + (offset + slope t)^2 = radius^2.
    const float inverse = 1 / (1 + slope * slope), nearest = middle - offset * slope * inverse;
    const float half_chord = sqrtf(fmaxf(radius * radius - offset * offset * inverse, 0) * inverse);
    return {__float2int_ru(nearest - half_chord), __float2int_ru(nearest + half_chord)};
}

// The planes whose samples belong to the slab and may be other than 0. The ray's second position has the
// offset added.
__device__ plane_range planes_to_sample(const project_launch &launch, const ray &ray, float row_offset)
{
    const ray_grid &grid = launch.tables.grid;
    const int bottom = launch.slices.first, top = bottom + launch.slices.count;
    const bool is_steep = ray.axis == 2;
    const plane_range bounds =
        is_steep ? plane_range{bottom, top} : planes_in_cylinder(grid, ray, *launch.squared_radius);
    plane_range range = {max(ray.first_plane, bounds.first), min(ray.end_plane, bounds.end)};
    if (range.first >= range.end)
        return {0, 0};
    range = planes_between(range, ray, 0, -1, RAY_FIRST(ray.axis, grid.size));
    return planes_between(range, ray, 1, row_offset + (is_steep || bottom == 0 ? -1 : bottom),
                          row_offset + (is_steep ? grid.size[1] : top));
}

// Interpolates in a plane of floats. `origin` is the index in it that voxel (0, 0) of the whole volume's
// plane would have.
__device__ float interpolate(const float *plane, int row_floats, unsigned origin, float first, float second)
{
    // Adding this, rounded down, leaves the floor in the low bits. Conversions would be four times as slow.
    constexpr float FLOOR = 3 << 22;
    const float column = __fadd_rd(first, FLOOR), row = __fadd_rd(second, FLOOR);
    const unsigned bias = __float_as_uint(FLOOR) * (row_floats + 1);
    const float *low =
        plane + (__float_as_uint(row) * row_floats + __float_as_uint(column) + (origin - bias));
    const float *high = low + row_floats;
    const float voxels[2][2] = {{__ldg(low), __ldg(high)}, {__ldg(low + 1), __ldg(high + 1)}};
    return ray_sample(voxels, first - (column - FLOOR), second - (row - FLOOR));
}

// A run of planes as one ray sees it.
template <plane_format Format> struct sampler {
    cudaTextureObject_t texture;
    const float *floats;
    size_t floats_per_plane;
    int row_floats, first_row;
    float start[2], slope[2];

    __device__ sampler(const project_launch &launch, const plane_run &run, const ray &ray)
    {
        const plane_stack &stack = launch.layout.stacks[run.stack];
        texture = launch.memories[run.stack].texture;
        floats = launch.memories[run.stack].floats;
        floats_per_plane = plane_floats(&stack);
        row_floats = plane_row_floats(&stack);
        first_row = run.axis == 2 ? 0 : launch.slices.first;
        // In a texture, texel i has its centre at i + 0.5.
        start[0] = Format == PLANES_FLOAT ? ray.start[0]
                   : run.is_flipped       ? stack.columns - 0.5f - ray.start[0]
                                          : ray.start[0] + 0.5f;
        slope[0] = run.is_flipped ? -ray.slope[0] : ray.slope[0];
        start[1] = ray.start[1];
        slope[1] = ray.slope[1];
    }

    __device__ float4 operator()(float plane, int layer) const
    {
        const float first = fmaf(plane, slope[0], start[0]), second = fmaf(plane, slope[1], start[1]);
        if (Format == PLANES_FLOAT)
            return {interpolate(floats + floats_per_plane * layer, row_floats,
                                (1U - first_row) * row_floats + 1, first, second)};
        const float row = __fsub_rn(second, first_row + (ROW_ROUNDING - 0.5f));
        return Format == PLANES_HALF ? float4{tex2DLayered<float>(texture, first, row, layer)}
                                     : tex2DLayered<float4>(texture, first, row, layer);
    }
};

// Moves each sum up by `turn` lanes, cyclically.
__device__ float4 turned(float4 sums, int turn)
{
    if (turn & 1)
        sums = {sums.w, sums.x, sums.y, sums.z};
    return turn & 2 ? float4{sums.z, sums.w, sums.x, sums.y} : sums;
}

// Adds a ray's samples in the planes `own` of a run. All threads of the block step through the planes
// `shared`, by `step` = 1 or -1.
template <plane_format Format>
__device__ float4 add_run(const project_launch &launch, const plane_run &run, const ray &ray,
                          plane_range shared, plane_range own, int step, float4 sums)
{
    const int origin = run.planes.first + (run.axis == 2 ? launch.slices.first : 0);
    shared = {max(shared.first, origin), min(shared.end, origin + run.planes.count)};
    own = {max(own.first, shared.first), min(own.end, shared.end)};
    const int first_plane = step > 0 ? shared.first : shared.end - 1;
    const int own_first = step > 0 ? own.first - shared.first : shared.end - own.end;
    const unsigned own_count = max(own.end - own.first, 0);
    const sampler<Format> sample(launch, run, ray);
    const float weight = ray.step_mm * launch.inverse_scale;

    sums = Format == PLANES_TURNED ? turned(sums, run.turn) : sums;
    float plane = first_plane;
    int layer = run.first_layer + run.layer_step * (first_plane - origin);
#pragma unroll 1
    for (int done = 0; done < shared.end - shared.first; done += BURST) {
        float4 samples[BURST] = {};
        const unsigned own_done = done - own_first;
        const bool is_whole = own_done < own_count && own_done + BURST <= own_count;
        if (is_whole) {
#pragma unroll
            for (int i = 0; i < BURST; i++)
                samples[i] = sample(plane + i * step, layer + i * step * run.layer_step);
        } else {
#pragma unroll
            for (int i = 0; i < BURST; i++)
                if (own_done + i < own_count)
                    samples[i] = sample(plane + i * step, layer + i * step * run.layer_step);
        }
#pragma unroll
        for (int i = 0; i < BURST; i++) {
            sums.x = fmaf(weight, samples[i].x, sums.x);
            if (Format == PLANES_TURNED)
                sums = {sums.x, fmaf(weight, samples[i].y, sums.y), fmaf(weight, samples[i].z, sums.z),
                        fmaf(weight, samples[i].w, sums.w)};
        }
        plane += BURST * step;
        layer += BURST * step * run.layer_step;
    }
    return Format == PLANES_TURNED ? turned(sums, RAY_TURNS - run.turn) : sums;
}

// The texture unit takes four threads at a time, so these form a square. x is the column, y the row and z the
// group.
__device__ int3 place_in_block()
{
    constexpr int SQUARES_ACROSS = PROJECT_BLOCK_COLUMNS / 2, SQUARES_DOWN = PROJECT_BLOCK_ROWS / 2;
    const int thread = threadIdx.x, square = thread / 4;
    return make_int3(square % SQUARES_ACROSS * 2 + thread % 2,
                     square / SQUARES_ACROSS % SQUARES_DOWN * 2 + thread / 2 % 2,
                     square / (SQUARES_ACROSS * SQUARES_DOWN));
}

// A group's pixel in the view of one lane, or NULL.
__device__ float *pixel_of(const project_launch &launch, int group, int lane, int column, int row)
{
    const int view = launch.tables.groups[group].views[lane];
    if (view == RAY_NO_VIEW)
        return nullptr;
    return ray_batch_image(&launch.batch, launch.tables.lanes, group, lane, view) +
           (size_t)(row - launch.batch.rows.first) * launch.tables.grid.columns + column;
}

template <plane_format Format>
__global__ void __launch_bounds__(BLOCK_THREADS) project(const project_launch launch)
{
    // Rays differ in their main axis, and in whether they take its planes forwards or backwards. For each of
    // these six kinds, the block steps through the planes that any of its rays samples. Most have one kind.
    __shared__ plane_range block_ranges[3][2];
    if (threadIdx.x < 6)
        block_ranges[threadIdx.x / 2][threadIdx.x % 2] = {INT_MAX, 0};
    __syncthreads();

    const int3 place = place_in_block();
    const int group = launch.groups.first + blockIdx.x * PROJECT_BLOCK_GROUPS + place.z;
    const int column = blockIdx.y * PROJECT_BLOCK_COLUMNS + place.x;
    const int row = launch.rows.first + blockIdx.z * PROJECT_BLOCK_ROWS + place.y;
    const int first_lane = launch.first_lane;
    const bool exists = group < launch.groups.first + launch.groups.count &&
                        column < launch.tables.grid.columns && row < launch.rows.first + launch.rows.count &&
                        launch.tables.groups[group].views[first_lane] != RAY_NO_VIEW;
    ray ray = {};
    plane_range own = {0, 0};
    float sums[RAY_TURNS] = {};
    if (exists) {
        const int view = launch.tables.groups[group].views[first_lane];
        ray = ray_of_pixel(&launch.tables.grid, &launch.tables.views[view], column, row);
        ray.start[1] += ROW_OFFSET<Format>;
        own = planes_to_sample(launch, ray, ROW_OFFSET<Format>);
#pragma unroll
        for (int lane = 0; lane < LANES<Format>; lane++) {
            const float *pixel = pixel_of(launch, group, first_lane + lane, column, row);
            sums[lane] = pixel && launch.slices.first > 0 ? *pixel : 0;
        }
    }
    const bool rises = ray_rises(&ray);
    if (own.first < own.end) {
        atomicMin(&block_ranges[ray.axis][rises].first, own.first);
        atomicMax(&block_ranges[ray.axis][rises].end, own.end);
    }
    __syncthreads();

    float4 lanes = {sums[0], sums[1], sums[2], sums[3]};
    const int run_count = launch.layout.run_count;
#pragma unroll 1
    for (int i = 0; i < 2 * run_count; i++) {
        const bool is_forwards = i < run_count;
        const plane_run &run = launch.layout.runs[is_forwards ? i : 2 * run_count - 1 - i];
        const plane_range shared = block_ranges[run.axis][is_forwards];
        const bool is_own_kind = ray.axis == run.axis && rises == is_forwards;
        if (shared.first < shared.end)
            lanes = add_run<Format>(launch, run, ray, shared, is_own_kind ? own : plane_range{0, 0},
                                    is_forwards ? 1 : -1, lanes);
    }

    const float results[RAY_TURNS] = {lanes.x, lanes.y, lanes.z, lanes.w};
#pragma unroll
    for (int lane = 0; lane < LANES<Format>; lane++)
        if (float *pixel = exists ? pixel_of(launch, group, first_lane + lane, column, row) : nullptr)
            *pixel = results[lane];
}

} // namespace

cudaError_t launch_project(const project_launch *launch, cudaStream_t stream)
{
    const dim3 grid(divide_up(launch->groups.count, PROJECT_BLOCK_GROUPS),
                    divide_up(launch->tables.grid.columns, PROJECT_BLOCK_COLUMNS),
                    divide_up(launch->rows.count, PROJECT_BLOCK_ROWS));
    const plane_format format = launch->layout.format;
    return launch_kernel(format == PLANES_FLOAT  ? project<PLANES_FLOAT>
                         : format == PLANES_HALF ? project<PLANES_HALF>
                                                 : project<PLANES_TURNED>,
                         grid, BLOCK_THREADS, launch, stream);
}
