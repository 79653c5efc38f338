// The steps round cuFFT: raw samples to padded rows, the ramp's gains, and filtered rows into the texture.
#include "kernels/cuda/launch.h"
#include "kernels/row.h"

#include <cuda_fp16.h>

namespace
{

constexpr int BLOCK_THREADS = 256;

__device__ float2 *quad_rows(const filter_launch &launch)
{
    return launch.rows + (size_t)blockIdx.y * 2 * launch.recipe.transform_length;
}

// With an address that is known to be the same, the compiler adds up a warp's counts before it goes to
// memory.
__device__ void count_fate(struct slab_tally *tally, pixel_fate fate)
{
#pragma unroll
    for (int kind = PIXEL_FILLED; kind < PIXEL_FATES; kind++)
        if (fate == kind)
            atomicAdd(&tally->counts[kind], 1ULL);
}

// Most jobs neither level rows nor remove zingers, and without that code the kernel needs far fewer
// registers.
template <bool Plain> __global__ void __launch_bounds__(BLOCK_THREADS) weigh(const filter_launch launch)
{
    row_recipe recipe = launch.recipe;
    if (Plain) {
        recipe.extra_rows = 0;
        recipe.repair.removes_zingers = false;
    }
    const int index = blockIdx.x * BLOCK_THREADS + threadIdx.x, length = launch.recipe.transform_length;
    if (index >= length)
        return;
    const int quad = launch.first_quad + blockIdx.y;
    const int first_position = quad / launch.slab.filtered_rows.count * SLOT_MULTIPLE;
    const int row = launch.slab.filtered_rows.first + quad % launch.slab.filtered_rows.count;

    const span counted = launch.slab.counted_rows;
    float values[SLOT_MULTIPLE];
#pragma unroll
    for (int i = 0; i < SLOT_MULTIPLE; i++) {
        const raw_band band = {launch.raw + (first_position + i) * launch.raw_band_bytes, launch.gains,
                               launch.slab.raw_rows.first};
        pixel_fate fate;
        values[i] = padded_row_value(&recipe, &launch.weights[first_position + i], &band, index, row, &fate);
        if (fate != PIXEL_KEPT && row >= counted.first && row < counted.first + counted.count)
            count_fate(launch.tally, fate);
    }
    quad_rows(launch)[index] = make_float2(values[0], values[1]);
    quad_rows(launch)[length + index] = make_float2(values[2], values[3]);
}

// Each thread takes two neighbouring frequencies of both rows, for 16-byte accesses.
__global__ void __launch_bounds__(BLOCK_THREADS) multiply(const filter_launch launch)
{
    const int index = blockIdx.x * BLOCK_THREADS + threadIdx.x,
              half_length = launch.recipe.transform_length / 2;
    if (index >= half_length)
        return;
    const float2 gains = reinterpret_cast<const float2 *>(launch.spectrum)[index];
    float4 *pairs = reinterpret_cast<float4 *>(quad_rows(launch));
    const float4 a = pairs[index], b = pairs[half_length + index];
    pairs[index] = make_float4(a.x * gains.x, a.y * gains.x, a.z * gains.y, a.w * gains.y);
    pairs[half_length + index] = make_float4(b.x * gains.x, b.y * gains.x, b.z * gains.y, b.w * gains.y);
}

__device__ ushort2 halves(float2 values)
{
    return make_ushort2(__half_as_ushort(__float2half_rn(values.x)),
                        __half_as_ushort(__float2half_rn(values.y)));
}

template <typename Texel>
__device__ void put(const filter_launch &launch, Texel texel, int column, int row, int layer)
{
    surf2DLayeredwrite(texel, launch.surface, column * (int)sizeof texel, row,
                       layer * launch.texture_shape.folds + (int)blockIdx.z);
}

__global__ void __launch_bounds__(BLOCK_THREADS) store(const filter_launch launch)
{
    const int column = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (column >= launch.texture_shape.columns)
        return;
    const int quad = launch.first_quad + blockIdx.y, group = quad / launch.slab.filtered_rows.count;
    const int row =
        launch.slab.filtered_rows.first + quad % launch.slab.filtered_rows.count - launch.texture_first_row;

    const int kept = blockIdx.z * launch.texture_shape.fold_columns + column;
    float2 a = make_float2(0, 0), b = a;
    if (kept < launch.recipe.kept_columns.count) {
        const int index = padded_index(&launch.recipe, kept);
        a = quad_rows(launch)[index];
        b = quad_rows(launch)[launch.recipe.transform_length + index];
    }
    if (launch.lanes == 4) {
        const ushort2 low = halves(a), high = halves(b);
        put(launch, make_ushort4(low.x, low.y, high.x, high.y), column, row, group);
    } else if (launch.lanes == 2) {
        put(launch, halves(a), column, row, 2 * group);
        put(launch, halves(b), column, row, 2 * group + 1);
    } else {
        put(launch, a.x, column, row, 4 * group);
        put(launch, a.y, column, row, 4 * group + 1);
        put(launch, b.x, column, row, 4 * group + 2);
        put(launch, b.y, column, row, 4 * group + 3);
    }
}

cudaError_t run(void (*kernel)(filter_launch), const filter_launch *launch, int threads, int folds,
                cudaStream_t stream)
{
    void *arguments[] = {const_cast<filter_launch *>(launch)};
    const dim3 grid(divide_up(threads, BLOCK_THREADS), launch->quad_count, folds);
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(BLOCK_THREADS), arguments, 0,
                            stream);
}

} // namespace

cudaError_t launch_weigh(const filter_launch *launch, cudaStream_t stream)
{
    const bool is_plain = !launch->recipe.extra_rows && !launch->recipe.repair.removes_zingers;
    return run(is_plain ? weigh<true> : weigh<false>, launch, launch->recipe.transform_length, 1, stream);
}

cudaError_t launch_multiply(const filter_launch *launch, cudaStream_t stream)
{
    return run(multiply, launch, launch->recipe.transform_length / 2, 1, stream);
}

cudaError_t launch_store(const filter_launch *launch, cudaStream_t stream)
{
    return run(store, launch, launch->texture_shape.columns, launch->texture_shape.folds, stream);
}

cudaError_t probe_kernels(void)
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(multiply));
}
