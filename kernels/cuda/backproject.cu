// Voxel-driven backprojection from a layered texture: sum += q(u, v) / w^2, where (u w, v w, w) is the view's
// matrix times the voxel, and the texture unit interpolates the filtered view q bilinearly.
//
// A texture unit filters one texel a clock, be it one float or four halves, and that rate is the limit. So a
// texel has up to four channels (see geometry/texel_layout.h), and a thread owns the voxels that share it.
// One fetch then updates them all, with no atomics. The arithmetic for a fully general pose is hidden behind
// the latency of the fetches.
//
// Every rounding is explicit, and sums start from the stored voxel. A voxel's bits then depend neither on its
// place among a thread's slices nor on how the layers are divided among launches.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_X = 16, WARP_X = 8, WARP_Y = 32 / WARP_X;

// Where the height weights of a stack or a helix come from: shared memory has those of a block's slices, but
// in a tilted grid each voxel looks its own up.
enum height_mode { HEIGHTS_NONE, HEIGHTS_BY_SLICE, HEIGHTS_BY_VOXEL };

// What the kernel is told at compile time. The sizes were tuned on an H100.
template <texel_kind Kind, height_mode Heights> struct kernel_shape {
    static constexpr height_mode HEIGHTS = Heights;
    static constexpr int TURNS = Kind == TEXEL_QUARTER_TURNS ? 4 : 1;
    static constexpr int LANE_SLICES = Kind == TEXEL_SLICES ? (int)SLICE_LANES : 1;
    static constexpr int CHANNELS = TURNS * LANE_SLICES, SLICES = THREAD_SLICES_OF(Kind);
    // A thread's fetches from one layer step up through its slices, for one turn after another.
    static constexpr int STEPS = SLICES / LANE_SLICES, LAYER_FETCHES = TURNS * STEPS;
    // A warp issues this many fetches in a row. They fall on the same few cache lines, and the next warp's do
    // not come between.
    static constexpr int BURST = TURNS > 1 ? 16 : 8,
                         BURST_LAYERS = (BURST + LAYER_FETCHES - 1) / LAYER_FETCHES;
    // Where a block has fewer voxels for each texel, a larger one shares more of them.
    static constexpr int BLOCK_Y = TURNS > 1 ? 8 : 16, RESIDENT_BLOCKS = TURNS > 1         ? 4
                                                                         : LANE_SLICES > 1 ? 3
                                                                                           : 2;
    // Blocks are taken in strips that are this many high. Those that run together then cover a square of
    // voxels, and share most of their texels in the L2 cache.
    static constexpr int STRIP_BLOCKS = 256 / BLOCK_Y;
};

// Floats from here up to twice as much are 1/256 apart, which is the texture unit's own resolution. Rounding
// a row to that on the whole detector, before the band's origin is taken off, makes the sample independent of
// the band.
constexpr float ROW_ROUNDING = 32768 + 256;

// Adding this rounds to a whole number, which then stands in the low bits. A conversion would be slower.
constexpr float WHOLE_ROUNDING = 1 << 23;

// The launch's matrices, row after row. Threads read them from here faster than from constant memory. With
// HEIGHTS_BY_SLICE, each layer's weights for the block's slices follow them.
extern __shared__ float4 matrix_rows[];

__device__ float4 *slice_weights_of(const backproject_launch &launch)
{
    return matrix_rows + 3 * launch.layer_count;
}

// A block's slices may reach beyond the slab, and so beyond the levels.
__device__ float height_weight_at(const backproject_launch &launch, int layer, float3 voxel)
{
    const int place = level_at(&launch.plane, voxel.x, voxel.y, voxel.z) - launch.levels.first;
    return __ldg(launch.height_weights + layer * launch.levels.count +
                 min(max(place, 0), launch.levels.count - 1));
}

// Returns the layers from the first to the last that add anything to the block's slices.
template <typename Shape> __device__ span load_slice_weights(const backproject_launch &launch)
{
    __shared__ int ends[2];
    if (threadIdx.x < 2)
        ends[threadIdx.x] = threadIdx.x ? 0 : launch.layer_count;
    __syncthreads();
    int first = launch.layer_count, end = 0;
    for (int i = threadIdx.x; i < Shape::SLICES * launch.layer_count; i += BLOCK_X * Shape::BLOCK_Y) {
        const int layer = i / Shape::SLICES;
        const float weight = height_weight_at(
            launch, layer, {0, 0, launch.first_z + blockIdx.z * Shape::SLICES + i % Shape::SLICES});
        reinterpret_cast<float *>(slice_weights_of(launch))[i] = weight;
        first = weight != 0 ? min(first, layer) : first;
        end = weight != 0 ? layer + 1 : end;
    }
    if (end > 0) {
        atomicMin(&ends[0], first);
        atomicMax(&ends[1], end);
    }
    __syncthreads();
    return {ends[0], ends[1] - ends[0]};
}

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

template <typename Shape> __device__ void load_matrices(const backproject_launch &launch)
{
    for (int i = threadIdx.x; i < 3 * launch.layer_count; i += BLOCK_X * Shape::BLOCK_Y) {
        const float4 row = reinterpret_cast<const float4 *>(launch.matrices + i / 3 * Shape::TURNS)[i % 3];
        const float scale = i % 3 ? 1 : launch.column_scale;
        matrix_rows[i] = make_float4(scale * row.x, scale * row.y, scale * row.z, scale * row.w);
    }
    __syncthreads();
}

// Threads cover the quarter or the whole of a slice that starts here.
template <int Turns> __host__ __device__ int2 first_voxel(const backproject_launch &launch)
{
    return Turns > 1 ? make_int2(launch.size_x / 2, launch.size_y / 2) : make_int2(0, 0);
}

// The texture unit takes four threads at a time, so these form a square, and a warp is a compact patch of
// squares.
template <typename Shape> __device__ int2 voxel_of_thread(const backproject_launch &launch)
{
    constexpr int STRIP_BLOCKS = Shape::STRIP_BLOCKS;
    const int top = blockIdx.y / STRIP_BLOCKS * STRIP_BLOCKS, height = min(STRIP_BLOCKS, gridDim.y - top);
    const int block = (blockIdx.y - top) * gridDim.x + blockIdx.x;
    const int thread = threadIdx.x, square = thread % 32 / 4, warp = thread / 32;
    const int2 first = first_voxel<Shape::TURNS>(launch);
    return make_int2(first.x + block / height * BLOCK_X + warp % (BLOCK_X / WARP_X) * WARP_X +
                         square % (WARP_X / 2) * 2 + thread % 2,
                     first.y + (top + block % height) * Shape::BLOCK_Y + warp / (BLOCK_X / WARP_X) * WARP_Y +
                         square / (WARP_X / 2) * 2 + thread / 2 % 2);
}

// The place in its slice of a voxel turned counter-clockwise. Only square slices are turned.
__device__ size_t turned_offset(const backproject_launch &launch, int2 voxel, int quarters)
{
    const int opposite_x = launch.size_x - 1 - voxel.x, opposite_y = launch.size_y - 1 - voxel.y;
    const int x = quarters == 0 ? voxel.x : quarters == 1 ? opposite_y : quarters == 2 ? opposite_x : voxel.y;
    const int y = quarters == 0 ? voxel.y : quarters == 1 ? voxel.x : quarters == 2 ? opposite_y : opposite_x;
    return (size_t)y * launch.size_x + x;
}

// One row of a matrix applied to (x, y, z, 1), turned likewise.
__device__ float turned_product(float4 row, float3 voxel, int quarters)
{
    const float sign = quarters < 2 ? 1 : -1;
    const float x = sign * (quarters % 2 ? -voxel.y : voxel.x), y = sign * (quarters % 2 ? voxel.x : voxel.y);
    return __fmaf_rn(row.z, voxel.z, __fmaf_rn(row.x, x, __fmaf_rn(row.y, y, row.w)));
}

// Loads a thread's sums from the slab, or stores them.
template <typename Shape, bool Stores>
__device__ void move_sums(const backproject_launch &launch, int2 voxel,
                          float (&sums)[Shape::TURNS][Shape::SLICES])
{
    // Otherwise the compiler keeps every address from loading to storing, in registers that fetches need.
    int first_slice = blockIdx.z * Shape::SLICES - launch.slices.first;
    asm volatile("" : "+r"(first_slice), "+r"(voxel.x), "+r"(voxel.y));
    const ptrdiff_t slice_voxels = (ptrdiff_t)launch.size_x * launch.size_y;
#pragma unroll
    for (int turn = 0; turn < Shape::TURNS; turn++) {
        float *column = launch.voxels + turned_offset(launch, voxel, turn);
#pragma unroll
        for (int i = 0; i < Shape::SLICES; i++) {
            const int slice = first_slice + i;
            const bool is_stored = (unsigned)slice < (unsigned)launch.slices.count;
            if (!Stores)
                sums[turn][i] = is_stored ? column[slice * slice_voxels] : 0;
            else if (is_stored)
                column[slice * slice_voxels] = sums[turn][i];
        }
    }
}

struct sample {
    float u, v, weight;
    int layer;
};

// The texture coordinates and the distance weight of a point, rotated by `turn` quarters.
template <typename Shape, bool Folded>
__device__ sample sample_of(const backproject_launch &launch, const float4 (&matrix)[3], int layer,
                            float3 point, int turn)
{
    const float inverse = __fdividef(1, turned_product(matrix[2], point, turn));
    const float row =
        __fmaf_rn(turned_product(matrix[1], point, turn), inverse, launch.row_middle + ROW_ROUNDING);
    sample result = {
        __fmaf_rn(turned_product(matrix[0], point, turn), inverse, launch.column_middle),
        __fsub_rn(row, launch.first_row + ROW_ROUNDING),
        __fmul_rn(inverse, Shape::HEIGHTS != HEIGHTS_NONE && launch.is_exact_helix ? 1 : inverse),
        launch.first_layer + layer};
    if (Shape::LANE_SLICES > 1) {
        const float place =
            __saturatef(__fmaf_rn(inverse, launch.class_ramp.slope, launch.class_ramp.intercept));
        result.layer = result.layer * launch.classes - __float_as_int(WHOLE_ROUNDING) +
                       __float_as_int(__fmaf_rn(place, launch.classes - 1, WHOLE_ROUNDING));
    }
    if (Folded) {
        const int fold = min(max((int)(result.u - 0.5f), 0) / launch.fold_columns, launch.folds - 1);
        result.u = __fsub_rn(result.u, fold * launch.fold_columns);
        result.layer = result.layer * launch.folds + fold;
    }
    return result;
}

// `lowest` is the point of a thread's first fetch.
template <typename Shape, bool Folded, int Layers>
__device__ void add_layers(const backproject_launch &launch, int first_layer, float3 lowest,
                           float (&sums)[Shape::TURNS][Shape::SLICES])
{
    constexpr int FETCHES = Layers * Shape::LAYER_FETCHES,
                  BURST = FETCHES < Shape::BURST ? FETCHES : Shape::BURST;
    float4 matrices[Layers][3];
#pragma unroll
    for (int i = 0; i < 3 * Layers; i++)
        matrices[i / 3][i % 3] = matrix_rows[3 * first_layer + i];
#pragma unroll
    for (int first = 0; first < FETCHES; first += BURST) {
        float weights[BURST], channels[BURST][4];
#pragma unroll
        for (int i = first; i < first + BURST; i++) {
            const int layer = i / Shape::LAYER_FETCHES, turn = i / Shape::STEPS % Shape::TURNS;
            const float3 point = {lowest.x, lowest.y, lowest.z + i % Shape::STEPS * Shape::LANE_SLICES};
            const sample at =
                sample_of<Shape, Folded>(launch, matrices[layer], first_layer + layer, point, turn);
            fetch<Shape::CHANNELS>(launch.texture, at.u, at.v, at.layer, channels[i - first]);
            weights[i - first] = at.weight;
        }
        // Keeps the compiler from waiting for the first fetches before it has issued the last.
        __syncwarp();
#pragma unroll
        for (int i = first; i < first + BURST; i++) {
            const int layer = first_layer + i / Shape::LAYER_FETCHES,
                      lowest_slice = i % Shape::STEPS * Shape::LANE_SLICES;
            float4 by_height = {};
            if (Shape::HEIGHTS == HEIGHTS_BY_SLICE)
                by_height = slice_weights_of(launch)[layer * (Shape::SLICES / 4) + lowest_slice / 4];
#pragma unroll
            for (int channel = 0; channel < Shape::CHANNELS; channel++) {
                const int slice = lowest_slice + channel % Shape::LANE_SLICES;
                float weight = weights[i - first];
                if (Shape::HEIGHTS == HEIGHTS_BY_SLICE)
                    weight = __fmul_rn(weight, slice % 4 == 0   ? by_height.x
                                               : slice % 4 == 1 ? by_height.y
                                               : slice % 4 == 2 ? by_height.z
                                                                : by_height.w);
                if (Shape::HEIGHTS == HEIGHTS_BY_VOXEL) {
                    const float own = height_weight_at(launch, layer, {lowest.x, lowest.y, lowest.z + slice});
                    weight = own == 0 ? 0 : __fmul_rn(weight, own);
                }
                float &sum = sums[(i / Shape::STEPS + channel) % Shape::TURNS][slice];
                sum = __fmaf_rn(weight, channels[i - first][channel], sum);
            }
        }
    }
}

template <typename Shape, bool Folded>
__global__ void __launch_bounds__(BLOCK_X *Shape::BLOCK_Y, Shape::RESIDENT_BLOCKS)
    backproject(const backproject_launch launch)
{
    span layers = {0, launch.layer_count};
    if (Shape::HEIGHTS == HEIGHTS_BY_SLICE) {
        layers = load_slice_weights<Shape>(launch);
        if (layers.count <= 0)
            return;
    }
    load_matrices<Shape>(launch);
    const int2 voxel = voxel_of_thread<Shape>(launch);
    if (voxel.y >= launch.size_y)
        return;
    const span inside = launch.mask_lines[voxel.y];
    const float x = voxel.x - 0.5f * (launch.size_x - 1), y = voxel.y - 0.5f * (launch.size_y - 1);
    // With an odd size, one edge of the covered part is a turn of the other. The voxel on the axis is its own
    // turn: each of its sums gets every view, and the last one stored stands.
    const bool is_turn_of_another = Shape::TURNS > 1 && x == 0 && y > 0;
    if (voxel.x < inside.first || voxel.x >= inside.first + inside.count || is_turn_of_another)
        return;

    float sums[Shape::TURNS][Shape::SLICES];
    move_sums<Shape, false>(launch, voxel, sums);
    const float3 lowest = {x, y,
                           launch.first_z + blockIdx.z * Shape::SLICES + 0.5f * (Shape::LANE_SLICES - 1)};
    static_assert(Shape::BURST_LAYERS <= 2, "at most one layer may be left over");
    const int end = layers.first + layers.count, whole_layers = end - layers.count % Shape::BURST_LAYERS;
#pragma unroll 1
    for (int layer = layers.first; layer < whole_layers; layer += Shape::BURST_LAYERS)
        add_layers<Shape, Folded, Shape::BURST_LAYERS>(launch, layer, lowest, sums);
    if (whole_layers < end)
        add_layers<Shape, Folded, 1>(launch, whole_layers, lowest, sums);
    move_sums<Shape, true>(launch, voxel, sums);
}

template <texel_kind Kind, height_mode Heights>
cudaError_t run(const backproject_launch *launch, cudaStream_t stream)
{
    using Shape = kernel_shape<Kind, Heights>;
    const int2 first = first_voxel<Shape::TURNS>(*launch);
    const dim3 grid(divide_up(launch->size_x - first.x, BLOCK_X),
                    divide_up(launch->size_y - first.y, Shape::BLOCK_Y),
                    divide_up(span_end(launch->slices), Shape::SLICES));
    void (*kernel)(backproject_launch) =
        launch->folds > 1 ? backproject<Shape, true> : backproject<Shape, false>;
    const size_t layer_bytes =
        sizeof(view_matrix) + (Heights == HEIGHTS_BY_SLICE ? Shape::SLICES * sizeof(float) : 0);
    void *arguments[] = {const_cast<backproject_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(BLOCK_X * Shape::BLOCK_Y),
                            arguments, launch->layer_count * layer_bytes, stream);
}

template <height_mode Heights>
cudaError_t run_for_texels(const backproject_launch *launch, cudaStream_t stream)
{
    return launch->texel_kind == TEXEL_QUARTER_TURNS ? run<TEXEL_QUARTER_TURNS, Heights>(launch, stream)
           : launch->texel_kind == TEXEL_SLICES      ? run<TEXEL_SLICES, Heights>(launch, stream)
                                                     : run<TEXEL_FLOAT, Heights>(launch, stream);
}

} // namespace

cudaError_t launch_backproject(const backproject_launch *launch, cudaStream_t stream)
{
    return !launch->height_weights ? run_for_texels<HEIGHTS_NONE>(launch, stream)
           : launch->is_tilted     ? run<TEXEL_FLOAT, HEIGHTS_BY_VOXEL>(launch, stream)
                                   : run_for_texels<HEIGHTS_BY_SLICE>(launch, stream);
}
