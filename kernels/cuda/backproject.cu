// Voxel-driven backprojection from a layered texture: sum += q(u, v) / w^2, where (u w, v w, w) is the view's
// matrix times the voxel, and the texture unit interpolates the filtered view q bilinearly.
//
// A texture unit filters one texel a clock, be it one float or four halves, and that rate is the limit. So a
// texel has up to four channels (see geometry/texel_layout.h), and a thread owns the voxels that the symmetry
// maps onto each other. One fetch then updates them all, with no atomics. The arithmetic for a fully general
// pose is hidden behind the latency of the fetches.
//
// Every rounding is explicit, and sums start from the stored voxel. A voxel's bits then depend neither on its
// place among a thread's slices nor on how the layers are divided among launches.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_X = 16, WARP_X = 8, WARP_Y = 32 / WARP_X;

// What the kernel is told at compile time.
template <int Turns> struct kernel_shape {
    static constexpr int TURNS = Turns, CHANNELS = Turns, SLICES = THREAD_SLICES;
    // A warp issues this many fetches in a row. They fall on the same few cache lines, and the next warp's do
    // not come between.
    static constexpr int BURST = TURNS * SLICES < 16 ? TURNS * SLICES : 16;
    // Either shape leaves a thread 128 registers. With fewer channels, a larger block shares more texels.
    static constexpr int BLOCK_Y = CHANNELS == 4 ? 8 : 16, RESIDENT_BLOCKS = CHANNELS == 4 ? 4 : 2;
};

// Floats from here up to twice as much are 1/256 apart, which is the texture unit's own resolution. Rounding
// a row to that on the whole detector, before the band's origin is taken off, makes the sample independent of
// the band.
constexpr float ROW_ROUNDING = 32768 + 256;

template <int Channels>
__device__ void fetch(cudaTextureObject_t texture, float u, float v, int layer, float *channels)
{
    if (Channels == 4) {
        const float4 texel = tex2DLayered<float4>(texture, u, v, layer);
        channels[0] = texel.x, channels[1] = texel.y, channels[2] = texel.z, channels[3] = texel.w;
    } else {
        channels[0] = tex2DLayered<float>(texture, u, v, layer);
    }
}

// The texture unit takes four threads at a time, so these form a square, and a warp is a compact patch of
// squares.
__device__ int2 place_in_block()
{
    const int thread = threadIdx.x, square = thread % 32 / 4, warp = thread / 32;
    return make_int2(warp % (BLOCK_X / WARP_X) * WARP_X + square % (WARP_X / 2) * 2 + thread % 2,
                     warp / (BLOCK_X / WARP_X) * WARP_Y + square / (WARP_X / 2) * 2 + thread / 2 % 2);
}

// Threads cover the quarter or the whole of a slice that starts here.
template <int Turns> __host__ __device__ int2 first_voxel(const backproject_launch &launch)
{
    return make_int2(Turns == 4 ? launch.size_x / 2 : 0, Turns > 1 ? launch.size_y / 2 : 0);
}

// The place in its slice of a voxel turned counter-clockwise. Only square slices are turned by odd quarters.
__device__ size_t turned_offset(const backproject_launch &launch, int2 voxel, int quarters)
{
    const int mirror_x = launch.size_x - 1 - voxel.x, mirror_y = launch.size_y - 1 - voxel.y;
    const int x = quarters == 0 ? voxel.x : quarters == 1 ? mirror_y : quarters == 2 ? mirror_x : voxel.y;
    const int y = quarters == 0 ? voxel.y : quarters == 1 ? voxel.x : quarters == 2 ? mirror_y : mirror_x;
    return (size_t)y * launch.size_x + x;
}

// One row of a matrix applied to (x, y, 0, 1), turned likewise.
__device__ float turned_product(const float *row, float x, float y, int quarters)
{
    const float sign = quarters < 2 ? 1 : -1;
    const float turned_x = sign * (quarters % 2 ? -y : x), turned_y = sign * (quarters % 2 ? x : y);
    return __fmaf_rn(row[0], turned_x, __fmaf_rn(row[1], turned_y, row[3]));
}

// Loads a thread's sums from the slab, or stores them.
template <typename Shape, bool Stores>
__device__ void move_sums(const backproject_launch &launch, int2 voxel,
                          float (&sums)[Shape::TURNS][Shape::SLICES])
{
    // Otherwise the compiler keeps every address from loading to storing, in registers that fetches need.
    int first_step = blockIdx.z * Shape::SLICES;
    asm volatile("" : "+r"(first_step), "+r"(voxel.x), "+r"(voxel.y));
    const ptrdiff_t slice_voxels = (ptrdiff_t)launch.size_x * launch.size_y;
#pragma unroll
    for (int turn = 0; turn < Shape::TURNS; turn++) {
        float *column = launch.voxels + turned_offset(launch, voxel, turn);
#pragma unroll
        for (int slice = 0; slice < Shape::SLICES; slice++) {
            const int step = first_step + slice;
            if (!Stores)
                sums[turn][slice] = step < launch.slice_count ? column[step * slice_voxels] : 0;
            else if (step < launch.slice_count)
                column[step * slice_voxels] = sums[turn][slice];
        }
    }
}

struct sample {
    float u, v, weight;
    int layer;
};

// The texture coordinates and the distance weight of a voxel, rotated by `turn` steps.
template <typename Shape, bool Folded>
__device__ sample sample_of(const backproject_launch &launch, int layer, float3 voxel, int turn)
{
    const view_matrix &matrix = launch.matrices[layer];
    float products[3];
#pragma unroll
    for (int i = 0; i < 3; i++) {
        const float level = turned_product(matrix.rows[i], voxel.x, voxel.y, turn);
        products[i] = __fmaf_rn(matrix.rows[i][2], voxel.z, level);
    }
    const float inverse = __fdividef(1, products[2]);
    const float row = __fmaf_rn(products[1], inverse, launch.row_middle + ROW_ROUNDING);
    sample result = {__fmaf_rn(products[0], inverse, launch.column_middle),
                     __fsub_rn(row, launch.first_row + ROW_ROUNDING), __fmul_rn(inverse, inverse),
                     launch.first_layer + layer};
    if (Folded) {
        const int fold = min(max((int)(result.u - 0.5f), 0) / launch.fold_columns, launch.folds - 1);
        result.u = __fsub_rn(result.u, fold * launch.fold_columns);
        result.layer = result.layer * launch.folds + fold;
    }
    return result;
}

template <typename Shape, bool Folded>
__device__ void add_burst(const backproject_launch &launch, int layer, float3 first_voxel, int first_turn,
                          float (&sums)[Shape::TURNS][Shape::SLICES])
{
    float weights[Shape::BURST], channels[Shape::BURST][4];
#pragma unroll
    for (int i = 0; i < Shape::BURST; i++) {
        const float3 voxel = {first_voxel.x, first_voxel.y, first_voxel.z + i % Shape::SLICES};
        const sample at = sample_of<Shape, Folded>(launch, layer, voxel, first_turn + i / Shape::SLICES);
        fetch<Shape::CHANNELS>(launch.texture, at.u, at.v, at.layer, channels[i]);
        weights[i] = at.weight;
    }
    // Keeps the compiler from waiting for the first fetches before it has issued the last.
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Shape::BURST; i++)
#pragma unroll
        for (int channel = 0; channel < Shape::CHANNELS; channel++) {
            const int turn = (first_turn + i / Shape::SLICES + channel) % Shape::TURNS;
            float &sum = sums[turn][i % Shape::SLICES];
            sum = __fmaf_rn(weights[i], channels[i][channel], sum);
        }
}

template <typename Shape, bool Folded>
__global__ void __launch_bounds__(BLOCK_X *Shape::BLOCK_Y, Shape::RESIDENT_BLOCKS)
    backproject(const backproject_launch launch)
{
    constexpr int TURNS = Shape::TURNS;
    const int2 first = first_voxel<TURNS>(launch), place = place_in_block();
    const int2 voxel =
        make_int2(first.x + blockIdx.x * BLOCK_X + place.x, first.y + blockIdx.y * Shape::BLOCK_Y + place.y);
    if (voxel.y >= launch.size_y)
        return;
    const span inside = launch.mask_lines[voxel.y];
    const float x = voxel.x - 0.5f * (launch.size_x - 1), y = voxel.y - 0.5f * (launch.size_y - 1);
    // With an odd size, one edge of the covered part is a turn of the other. The voxel on the axis is its own
    // turn: each of its sums gets every view, and the last one stored stands.
    const bool is_turn_of_another = TURNS == 4 && x == 0 && y > 0;
    if (voxel.x < inside.first || voxel.x >= inside.first + inside.count || is_turn_of_another)
        return;

    float sums[TURNS][Shape::SLICES];
    move_sums<Shape, false>(launch, voxel, sums);
    const float3 position = {x, y, launch.first_z + blockIdx.z * Shape::SLICES};
#pragma unroll 1
    for (int layer = 0; layer < launch.layer_count; layer++)
#pragma unroll
        for (int turn = 0; turn < TURNS; turn += Shape::BURST / Shape::SLICES)
            add_burst<Shape, Folded>(launch, layer, position, turn, sums);
    move_sums<Shape, true>(launch, voxel, sums);
}

template <typename Shape> cudaError_t run(const backproject_launch *launch, cudaStream_t stream)
{
    const int2 first = first_voxel<Shape::TURNS>(*launch);
    const dim3 grid(divide_up(launch->size_x - first.x, BLOCK_X),
                    divide_up(launch->size_y - first.y, Shape::BLOCK_Y),
                    divide_up(launch->slice_count, Shape::SLICES));
    void (*kernel)(backproject_launch) =
        launch->folds > 1 ? backproject<Shape, true> : backproject<Shape, false>;
    void *arguments[] = {const_cast<backproject_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(BLOCK_X * Shape::BLOCK_Y),
                            arguments, 0, stream);
}

} // namespace

cudaError_t launch_backproject(const backproject_launch *launch, cudaStream_t stream)
{
    return launch->texel_kind == TEXEL_QUARTER_TURNS ? run<kernel_shape<4>>(launch, stream)
                                                     : run<kernel_shape<1>>(launch, stream);
}
