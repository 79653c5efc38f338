// Backprojection from a layered texture.
//
// A texture unit filters one texel a clock, be it one float or four halves, and that rate is the limit. So a
// texel holds up to four views (see core/lanes.h), and a thread owns the voxels that their turns map onto
// each other. One fetch then updates them all, with no atomics. The arithmetic for a fully general pose hides
// behind the fetches.
//
// Every rounding is spelled out, and sums start from the stored voxel. A voxel's bits then depend neither on
// its place among a thread's slices nor on how layers are cut into launches.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_X = 16, WARP_X = 8, WARP_Y = 32 / WARP_X;

// With four lanes, three small blocks a multiprocessor leave each thread 168 registers, and the fetches that
// those keep in flight gain more than further warps would. With fewer, a larger block shares more texels.
template <int Lanes> constexpr int BLOCK_Y = Lanes == 4 ? 8 : 16;
template <int Lanes> constexpr int RESIDENT_BLOCKS = Lanes == 4 ? 3 : 2;

// Floats from here up to twice as much are 1/256 apart, which is the texture unit's own resolution. Rounding
// a row to that on the whole detector, before the band's origin is taken off, makes the sample independent of
// the band.
constexpr float ROW_ROUNDING = 32768 + 256;

template <int Lanes>
__device__ void fetch(cudaTextureObject_t texture, float u, float v, int layer, float *lanes)
{
    if (Lanes == 4) {
        const float4 texel = tex2DLayered<float4>(texture, u, v, layer);
        lanes[0] = texel.x, lanes[1] = texel.y, lanes[2] = texel.z, lanes[3] = texel.w;
    } else if (Lanes == 2) {
        const float2 texel = tex2DLayered<float2>(texture, u, v, layer);
        lanes[0] = texel.x, lanes[1] = texel.y;
    } else {
        lanes[0] = tex2DLayered<float>(texture, u, v, layer);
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

// Threads cover the quarter, the half or the whole of a slice that starts here.
template <int Lanes> __host__ __device__ int2 first_voxel(const backproject_launch &launch)
{
    return make_int2(Lanes == 4 ? launch.size_x / 2 : 0, Lanes > 1 ? launch.size_y / 2 : 0);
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

template <int Lanes, bool Folded>
__global__ void __launch_bounds__(BLOCK_X *BLOCK_Y<Lanes>, RESIDENT_BLOCKS<Lanes>)
    backproject(const backproject_launch launch)
{
    constexpr int QUARTERS_PER_LANE = 4 / Lanes;
    const int2 first = first_voxel<Lanes>(launch), place = place_in_block();
    const int2 voxel =
        make_int2(first.x + blockIdx.x * BLOCK_X + place.x, first.y + blockIdx.y * BLOCK_Y<Lanes> + place.y);
    if (voxel.y >= launch.size_y)
        return;
    const span inside = launch.mask_lines[voxel.y];
    const float x = voxel.x - 0.5f * (launch.size_x - 1), y = voxel.y - 0.5f * (launch.size_y - 1);
    // With an odd size, one edge of the covered part is a turn of the other. The voxel on the axis is its own
    // turn: each of its sums gets every view, and the last one stored stands.
    const bool is_turn_of_another = Lanes == 4 ? x == 0 && y > 0 : Lanes == 2 && y == 0 && x < 0;
    if (voxel.x < inside.first || voxel.x >= inside.first + inside.count || is_turn_of_another)
        return;

    const int first_slice = blockIdx.z * THREAD_SLICES, slice_count = launch.slice_count - first_slice;
    const size_t slice_voxels = (size_t)launch.size_x * launch.size_y;
    float *voxels = launch.voxels + first_slice * slice_voxels;
    float sums[Lanes][THREAD_SLICES];
#pragma unroll
    for (int turn = 0; turn < Lanes; turn++) {
        const float *column = voxels + turned_offset(launch, voxel, turn * QUARTERS_PER_LANE);
#pragma unroll
        for (int slice = 0; slice < THREAD_SLICES; slice++)
            sums[turn][slice] = slice < slice_count ? column[slice * slice_voxels] : 0;
    }

    const float first_z = launch.first_z + first_slice;
    const float row_middle = launch.row_middle + ROW_ROUNDING, row_origin = launch.first_row + ROW_ROUNDING;
    for (int layer = 0; layer < launch.layer_count; layer++) {
        const view_matrix matrix = launch.matrices[layer];
#pragma unroll
        for (int turn = 0; turn < Lanes; turn++) {
            const float column_base = turned_product(matrix.rows[0], x, y, turn * QUARTERS_PER_LANE);
            const float row_base = turned_product(matrix.rows[1], x, y, turn * QUARTERS_PER_LANE);
            const float depth_base = turned_product(matrix.rows[2], x, y, turn * QUARTERS_PER_LANE);
#pragma unroll
            for (int slice = 0; slice < THREAD_SLICES; slice++) {
                const float z = first_z + slice;
                const float inverse = __fdividef(1, __fmaf_rn(matrix.rows[2][2], z, depth_base));
                float u =
                    __fmaf_rn(__fmaf_rn(matrix.rows[0][2], z, column_base), inverse, launch.column_middle);
                const float v = __fmaf_rn(__fmaf_rn(matrix.rows[1][2], z, row_base), inverse, row_middle);
                int texture_layer = launch.first_layer + layer;
                if (Folded) {
                    const int fold = min(max((int)(u - 0.5f), 0) / launch.fold_columns, launch.folds - 1);
                    u = __fsub_rn(u, fold * launch.fold_columns);
                    texture_layer = texture_layer * launch.folds + fold;
                }
                float lanes[4];
                fetch<Lanes>(launch.texture, u, __fsub_rn(v, row_origin), texture_layer, lanes);
                const float weight = __fmul_rn(inverse, inverse);
#pragma unroll
                for (int lane = 0; lane < Lanes; lane++) {
                    float &sum = sums[(turn + lane) % Lanes][slice];
                    sum = __fmaf_rn(weight, lanes[lane], sum);
                }
            }
        }
    }

#pragma unroll
    for (int turn = 0; turn < Lanes; turn++) {
        float *column = voxels + turned_offset(launch, voxel, turn * QUARTERS_PER_LANE);
#pragma unroll
        for (int slice = 0; slice < THREAD_SLICES; slice++)
            if (slice < slice_count)
                column[slice * slice_voxels] = sums[turn][slice];
    }
}

template <int Lanes> cudaError_t run(const backproject_launch *launch, cudaStream_t stream)
{
    const int2 first = first_voxel<Lanes>(*launch);
    const dim3 grid(divide_up(launch->size_x - first.x, BLOCK_X),
                    divide_up(launch->size_y - first.y, BLOCK_Y<Lanes>),
                    divide_up(launch->slice_count, THREAD_SLICES));
    void (*kernel)(backproject_launch) =
        launch->folds > 1 ? backproject<Lanes, true> : backproject<Lanes, false>;
    void *arguments[] = {const_cast<backproject_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(BLOCK_X * BLOCK_Y<Lanes>),
                            arguments, 0, stream);
}

} // namespace

cudaError_t launch_backproject(const backproject_launch *launch, cudaStream_t stream)
{
    return launch->lanes == 4   ? run<4>(launch, stream)
           : launch->lanes == 2 ? run<2>(launch, stream)
                                : run<1>(launch, stream);
}
