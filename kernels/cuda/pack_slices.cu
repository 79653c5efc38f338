// Fills the layers whose texels hold four neighbouring slices, from filtered rows in linear memory. The
// arithmetic is that of kernels/slice_texels.h.
//
// A block fills a tile of SHIFT_RUN rows in one layer. A thread interpolates a whole run down its column, so
// that each value that it loads serves many taps. A sideways shift then goes through shared memory.
#include "kernels/cuda/launch.h"

#include <cuda_fp16.h>

namespace
{

constexpr int BLOCK_THREADS = 128, RESIDENT_BLOCKS = 4, WINDOW = SHIFT_RUN + TAP_COUNT - 1;

static_assert(TAP_COUNT % 4 == 0, "taps are loaded four at a time");

template <typename Load>
__device__ void interpolate(const shift_taps *table, int phase, Load load, float (&run)[SHIFT_RUN])
{
    float weights[TAP_COUNT];
#pragma unroll
    for (int tap = 0; tap < TAP_COUNT; tap += 4) {
        const float4 four = __ldg(reinterpret_cast<const float4 *>(&table->weights[phase][tap]));
        weights[tap] = four.x, weights[tap + 1] = four.y, weights[tap + 2] = four.z,
        weights[tap + 3] = four.w;
    }
#pragma unroll
    for (int i = 0; i < WINDOW; i++) {
        const float value = load(i);
#pragma unroll
        for (int texel = 0; texel < SHIFT_RUN; texel++)
            if (i == texel)
                run[texel] = __fmul_rn(weights[0], value);
            else if (i > texel && i - texel < TAP_COUNT)
                run[texel] = __fmaf_rn(weights[i - texel], value, run[texel]);
    }
}

__device__ void shift_down(const pack_launch &launch, const float *view, const lane &lane, int first_row,
                           int column, float (&run)[SHIFT_RUN])
{
    const run_source source =
        run_source_of(&lane, first_row, launch.lanes.row_offset, 0.5f * (launch.detector_rows - 1));
    const float *values = view + min(max(column, 0), launch.columns - 1);
    const int first = source.first - launch.band.first, last = launch.band.count - 1, pitch = launch.columns;
    if (first >= 0 && first + WINDOW - 1 <= last) {
        values += (size_t)first * pitch;
        interpolate(
            launch.taps, source.phase, [=](int i) { return __ldg(values + i * pitch); }, run);
    } else {
        interpolate(
            launch.taps, source.phase,
            [=](int i) { return __ldg(values + (size_t)min(max(first + i, 0), last) * pitch); }, run);
#pragma unroll
        for (int texel = 0; texel < SHIFT_RUN; texel++)
            run[texel] = run_meets_detector(source, texel, launch.detector_rows) ? run[texel] : 0;
    }
}

// Oversampled texels cover fewer columns than the block has threads, which leaves room for the taps.
__device__ void shift_down_and_sideways(const pack_launch &launch, const float *view, const lane &lane,
                                        int2 tile, float (&run)[SHIFT_RUN])
{
    __shared__ float shifted[SHIFT_RUN][BLOCK_THREADS];
    const int first_column = sideways_source_of(&lane, tile.x, launch.middle_column).first - 1;
    shift_down(launch, view, lane, tile.y, first_column + threadIdx.x, run);
    __syncthreads();
#pragma unroll
    for (int row = 0; row < SHIFT_RUN; row++)
        shifted[row][threadIdx.x] = run[row];
    __syncthreads();
    const sideways_source source = sideways_source_of(&lane, tile.x + threadIdx.x, launch.middle_column);
#pragma unroll
    for (int row = 0; row < SHIFT_RUN; row++) {
        run[row] = 0;
#pragma unroll
        for (int tap = 0; tap < SIDEWAYS_TAPS; tap++)
            run[row] =
                __fmaf_rn(source.weights[tap], shifted[row][source.first - first_column + tap], run[row]);
    }
}

// A sector of the texture's memory holds two texels of two rows, and storing only part of one takes twice as
// long. So two neighbouring threads swap half of their texels, and fill a sector with one store each.
__device__ void store(const pack_launch &launch, const uint2 (&texels)[SHIFT_RUN], int column, int first_row,
                      int layer)
{
    const bool is_odd = threadIdx.x % 2;
#pragma unroll
    for (int i = 0; i < SHIFT_RUN; i += 2) {
        const uint2 given = is_odd ? texels[i] : texels[i + 1];
        const uint2 taken = make_uint2(__shfl_xor_sync(~0U, given.x, 1), __shfl_xor_sync(~0U, given.y, 1));
        const uint2 left = is_odd ? taken : texels[i], right = is_odd ? texels[i + 1] : taken;
        const int row = first_row + i + is_odd;
        if ((unsigned)(row - launch.texel_rows.first) < (unsigned)launch.texel_rows.count &&
            column < launch.texture_shape.columns)
            surf2DLayeredwrite(make_uint4(left.x, left.y, right.x, right.y), launch.surface,
                               (column - is_odd) * (int)sizeof(uint2), row - launch.texture_first_row, layer);
    }
}

// Each class needs only part of the slab's band of rows.
__device__ bool is_fetched(const pack_launch &launch, const view_matrix *matrix, int depth_class,
                           int first_row)
{
    float rows_px[2];
    find_class_rows(&launch.lanes, matrix, depth_class, &launch.box, rows_px);
    const float top_px = first_row + launch.lanes.row_offset - 0.5f * (launch.detector_rows - 1);
    return top_px <= rows_px[1] && top_px + (SHIFT_RUN - 1) >= rows_px[0];
}

template <bool Sideways>
__global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS) pack_slices(const pack_launch launch)
{
    // A tile's classes follow each other, so that all but the first find the view in the cache.
    const texture_shape &shape = launch.texture_shape;
    const int depth_class = blockIdx.x % launch.lanes.classes,
              first_column = blockIdx.x / launch.lanes.classes * BLOCK_THREADS;
    const int position = blockIdx.z / shape.folds, fold = blockIdx.z % shape.folds;
    const int2 tile = make_int2(fold * shape.fold_columns + first_column,
                                (launch.texel_rows.first & -SHIFT_RUN) + blockIdx.y * SHIFT_RUN);
    const view_matrix *matrix = &launch.matrices[position];
    const bool is_idle_warp = !Sideways && first_column + threadIdx.x / 32 * 32 >= (unsigned)shape.columns;
    if (is_idle_warp || !is_fetched(launch, matrix, depth_class, tile.y))
        return;

    const float *view = launch.filtered + (size_t)position * launch.band.count * launch.columns;
    uint2 texels[SHIFT_RUN] = {};
#pragma unroll 1
    for (int pair = 0; pair < SLICE_LANES; pair += 2) {
        float runs[2][SHIFT_RUN], gains[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const lane lane = lane_of(&launch.lanes, matrix, depth_class, pair + i);
            gains[i] = tile.x + threadIdx.x < (unsigned)launch.texel_columns ? lane.gain : 0;
            if (Sideways)
                shift_down_and_sideways(launch, view, lane, tile, runs[i]);
            else
                shift_down(launch, view, lane, tile.y, tile.x + threadIdx.x, runs[i]);
        }
        // The second pair of lanes pushes the first into the texel's lower half.
#pragma unroll
        for (int row = 0; row < SHIFT_RUN; row++) {
            const __half2 halves = __floats2half2_rn(gains[0] * runs[0][row], gains[1] * runs[1][row]);
            texels[row] = make_uint2(texels[row].y, reinterpret_cast<const unsigned &>(halves));
        }
    }
    store(launch, texels, first_column + threadIdx.x, tile.y,
          (position * launch.lanes.classes + depth_class) * shape.folds + fold);
}

} // namespace

cudaError_t launch_pack_slices(const pack_launch *launch, cudaStream_t stream)
{
    const texture_shape &shape = launch->texture_shape;
    const int rows = span_end(launch->texel_rows) - (launch->texel_rows.first & -SHIFT_RUN);
    const dim3 grid(divide_up(shape.columns, BLOCK_THREADS) * launch->lanes.classes,
                    divide_up(rows, SHIFT_RUN), launch->view_count * shape.folds);
    void (*kernel)(pack_launch) = launch->lanes.shifts_columns ? pack_slices<true> : pack_slices<false>;
    void *arguments[] = {const_cast<pack_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(BLOCK_THREADS), arguments, 0,
                            stream);
}
