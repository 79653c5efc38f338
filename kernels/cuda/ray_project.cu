// Forward projection by Joseph's method (see kernels/ray.h), with a thread for each ray.
//
// A texture unit filters one texel a clock, be it one half float or four. With four lanes, one fetch adds to
// the same pixel in four views a quarter turn apart. With one lane the arithmetic units would be idle, so
// they interpolate every other plane from plain loads. The rays of neighbouring pixels and neighbouring
// groups pass the same voxels, so a block takes a patch of pixels in several groups, and its threads start at
// the same plane. Barriers to keep them in step cost more than they save.
//
// A ray skips the planes in which it is outside the grid, the slab, or the cylinder that holds all voxels
// other than 0. Its samples there would add nothing, so that changes no bits.
#include "kernels/cuda/ray_launch.h"

#include <climits>
#include <cuda_fp16.h>

namespace
{

constexpr int BLOCK_THREADS = PROJECT_BLOCK_COLUMNS * PROJECT_BLOCK_ROWS * PROJECT_BLOCK_GROUPS;

// A thread has this many planes' samples under way at once.
template <plane_format Format> constexpr int BURST_PLANES = Format == PLANES_FLOAT ? 4 : 8;

// Floats from 32768 to 65536 are 1/256 apart, which is the texture unit's own resolution. With this added, a
// position is rounded to that in the whole volume, before the slab's origin is taken off, so that a sample
// does not depend on the slab. The float's lowest byte is then the fraction, and the bits above it count the
// voxels.
constexpr float ROUNDING = 32768 + 256;

template <plane_format Format> constexpr int LANES = Format == PLANES_TURNED ? RAY_TURNS : 1;

// What is added to a ray's positions.
template <plane_format Format> constexpr float OFFSET = Format == PLANES_FLOAT ? 0 : ROUNDING;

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

// The planes whose samples belong to the slab and may be other than 0. It adds the offset to the ray's
// positions.
__device__ plane_range planes_to_sample(const project_launch &launch, ray &ray, float offset)
{
    const ray_grid &grid = launch.tables.grid;
    const int bottom = launch.slices.first, top = bottom + launch.slices.count;
    const bool is_steep = ray.axis == 2;
    const plane_range bounds =
        is_steep ? plane_range{bottom, top} : planes_in_cylinder(grid, ray, *launch.squared_radius);
    plane_range range = {max(ray.first_plane, bounds.first), min(ray.end_plane, bounds.end)};
    if (range.first >= range.end)
        return {0, 0};
    ray.start[0] += offset;
    ray.start[1] += offset;
    range = planes_between(range, ray, 0, offset - 1, offset + RAY_FIRST(ray.axis, grid.size));
    return planes_between(range, ray, 1, offset + (is_steep || bottom == 0 ? -1 : bottom),
                          offset + (is_steep ? grid.size[1] : top));
}

// The row, in the whole volume's planes, that is row 0 of a run's stacks.
__device__ int first_row_of(const project_launch &launch, const plane_run &run)
{
    return run.axis == 2 ? 0 : launch.slices.first;
}

// Samples the planes of a texture along one ray.
struct texture_sampler {
    cudaTextureObject_t texture;
    float column_start, column_slope, row_start, row_slope, row_origin;

    // In a texture, texel i has its centre at i + 0.5.
    __device__ texture_sampler(const project_launch &launch, const plane_run &run, const ray &ray)
        : texture(launch.memories[run.stack].texture), column_start(ray.start[0] - (ROUNDING - 0.5f)),
          column_slope(ray.slope[0]), row_start(ray.start[1]), row_slope(ray.slope[1]),
          row_origin(first_row_of(launch, run) + (ROUNDING - 0.5f))
    {
        if (run.is_flipped) {
            column_start = launch.layout.stacks[run.stack].columns - column_start;
            column_slope = -column_slope;
        }
    }

    template <typename Texel> __device__ Texel at(float plane, int layer) const
    {
        return tex2DLayered<Texel>(texture, fmaf(plane, column_slope, column_start),
                                   __fsub_rn(fmaf(plane, row_slope, row_start), row_origin), layer);
    }
};

// Samples planes in linear memory along one ray. Columns and rows are taken from the bits of floats, since
// conversions run at a fraction of the rate of additions.
template <cell_kind Kind> struct cell_sampler {
    // Adding this, rounded down, leaves a number's floor in the low bits.
    static constexpr float FLOOR = 3 << 22;

    const ray &path;
    const uint32_t *cells;
    unsigned plane_cells, column_cells;
    unsigned origin; // adds the border, and takes off the slab's first row and the bits of position 0

    __device__ cell_sampler(const project_launch &launch, const plane_run &run, int stack, const ray &ray)
        : path(ray), cells(launch.memories[stack].cells),
          plane_cells(stack_plane_cells(&launch.layout.stacks[stack])),
          column_cells(stack_column_cells(&launch.layout.stacks[stack]))
    {
        const unsigned zero = Kind == CELL_FLOAT ? __float_as_uint(FLOOR) : __float_as_uint(ROUNDING) >> 8;
        origin = (1 - zero) * (column_cells + 1) - first_row_of(launch, run);
    }

    __device__ const uint32_t *cell(int layer, unsigned column, unsigned row) const
    {
        return cells + (column * column_cells + (layer * plane_cells + origin) + row);
    }

    __device__ static float fraction(unsigned position)
    {
        return __uint_as_float(position) - __uint_as_float(position & ~0xffU);
    }

    __device__ static float within_pair(uint32_t pair, float fraction)
    {
        return fmaf(fraction, __half2float(__ushort_as_half(pair >> 16)),
                    __half2float(__ushort_as_half(pair & 0xffff)));
    }

    __device__ float at(float plane, int layer) const
    {
        const float first = ray_position(&path, 0, plane), second = ray_position(&path, 1, plane);
        if (Kind == CELL_PAIR) {
            const unsigned column = __float_as_uint(first), row = __float_as_uint(second);
            const uint32_t *pairs = cell(layer, column >> 8, row >> 8);
            const float low = within_pair(__ldg(pairs), fraction(column)),
                        high = within_pair(__ldg(pairs + 1), fraction(column));
            return fmaf(fraction(row), high - low, low);
        }
        const float column = __fadd_rd(first, FLOOR), row = __fadd_rd(second, FLOOR);
        const float *left =
            reinterpret_cast<const float *>(cell(layer, __float_as_uint(column), __float_as_uint(row)));
        const float *right = left + column_cells;
        const float voxels[2][2] = {{__ldg(left), __ldg(left + 1)}, {__ldg(right), __ldg(right + 1)}};
        return ray_sample(voxels, first - (column - FLOOR), second - (row - FLOOR));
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
// `shared`, by Step = 1 or -1.
template <plane_format Format, int Step>
__device__ float4 add_run(const project_launch &launch, const plane_run &run, const ray &ray,
                          plane_range shared, plane_range own, float4 sums)
{
    constexpr bool ALTERNATES = Format == PLANES_ALTERNATING;
    constexpr int BURST = BURST_PLANES<Format>;
    const int origin = run.planes.first + (run.axis == 2 ? level_plane_origin(launch.slices) : 0);
    shared = {max(shared.first, origin), min(shared.end, origin + run.planes.count)};
    own = {max(own.first, shared.first), min(own.end, shared.end)};
    if (ALTERNATES) // in whole pairs of planes
        shared = {shared.first & ~1, (shared.end + 1) & ~1};
    const int first_plane = Step > 0 ? shared.first : shared.end - 1;
    const int own_first = Step > 0 ? own.first - shared.first : shared.end - own.end;
    const unsigned own_count = max(own.end - own.first, 0);
    const texture_sampler texels(launch, run, ray);
    const cell_sampler<ALTERNATES ? CELL_PAIR : CELL_FLOAT> cells(launch, run, run.stack + ALTERNATES, ray);
    const int layer_step = Format == PLANES_TURNED ? Step * run.layer_step : Step;
    const float weight = ray.step_mm * launch.inverse_scale;

    float plane = first_plane;
    int layer =
        ALTERNATES ? (first_plane - origin) / 2 : run.first_layer + run.layer_step * (first_plane - origin);
    const auto sample = [&](int i) {
        const float its_plane = plane + i * Step;
        const int its_layer = layer + (ALTERNATES ? i / 2 : i) * layer_step;
        if (Format == PLANES_TURNED)
            return texels.at<float4>(its_plane, its_layer);
        const bool is_texel = ALTERNATES && i % 2 == (Step < 0);
        return float4{is_texel ? texels.at<float>(its_plane, its_layer) : cells.at(its_plane, its_layer), 0,
                      0, 0};
    };
    const auto add = [&](float4 sample) {
        sums.x = fmaf(weight, sample.x, sums.x);
        if (Format == PLANES_TURNED)
            sums = {sums.x, fmaf(weight, sample.y, sums.y), fmaf(weight, sample.z, sums.z),
                    fmaf(weight, sample.w, sums.w)};
    };

    sums = Format == PLANES_TURNED ? turned(sums, run.turn) : sums;
#pragma unroll 1
    for (int done = 0; done < shared.end - shared.first; done += BURST) {
        const int own_done = done - own_first;
        // A warp that went both ways would take the time of both.
        if (__all_sync(~0U, own_done >= 0 && own_done + BURST <= (int)own_count)) {
            float4 samples[BURST];
#pragma unroll
            for (int i = 0; i < BURST; i++)
                samples[i] = sample(i);
#pragma unroll
            for (int i = 0; i < BURST; i++)
                add(samples[i]);
        } else if (own_done > -BURST && own_done < (int)own_count) {
            float4 samples[BURST] = {};
#pragma unroll
            for (int i = 0; i < BURST; i++)
                if ((unsigned)(own_done + i) < own_count)
                    samples[i] = sample(i);
#pragma unroll
            for (int i = 0; i < BURST; i++)
                add(samples[i]);
        }
        plane += BURST * Step;
        layer += (ALTERNATES ? BURST / 2 : BURST) * layer_step;
    }
    return Format == PLANES_TURNED ? turned(sums, RAY_TURNS - run.turn) : sums;
}

// The texture unit takes four threads at a time, so these form a square. A warp is two columns wide, because
// in linear memory the rows are adjacent. x is the column, y the row and z the group.
__device__ int3 place_in_block()
{
    const int thread = threadIdx.x, strip = thread / (2 * PROJECT_BLOCK_ROWS);
    return make_int3(strip % (PROJECT_BLOCK_COLUMNS / 2) * 2 + thread % 2, thread / 2 % PROJECT_BLOCK_ROWS,
                     strip / (PROJECT_BLOCK_COLUMNS / 2));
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
__global__ void __launch_bounds__(BLOCK_THREADS, 2) project(const project_launch launch)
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
        own = planes_to_sample(launch, ray, OFFSET<Format>);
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
        const plane_range planes = is_own_kind ? own : plane_range{0, 0};
        if (shared.first < shared.end)
            lanes = is_forwards ? add_run<Format, 1>(launch, run, ray, shared, planes, lanes)
                                : add_run<Format, -1>(launch, run, ray, shared, planes, lanes);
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
    return launch_kernel(format == PLANES_FLOAT         ? project<PLANES_FLOAT>
                         : format == PLANES_ALTERNATING ? project<PLANES_ALTERNATING>
                                                        : project<PLANES_TURNED>,
                         grid, BLOCK_THREADS, launch, stream);
}
