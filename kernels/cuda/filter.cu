// The filter's kernels before, between and after cuFFT's two transforms: weighting raw samples into padded
// rows, extending truncated rows, multiplying by the ramp's spectrum, and storing the result in the texture.
// The arithmetic is that of kernels/row.h and kernels/truncation.h.
#include "kernels/cuda/launch.h"
#include "kernels/truncation.h"

#include <cuda_fp16.h>

namespace
{

constexpr int BLOCK_THREADS = 256;

// A resampling thread goes down a column through this many quads. It then computes each line integral about
// twice, instead of once for each tap.
constexpr int RESAMPLED_QUADS = 16, RESAMPLING_THREADS = 128;

constexpr int EXTENDING_THREADS = 128;

__device__ float2 *padded_row(const filter_launch &launch, int quad, int half)
{
    return launch.rows + (size_t)(2 * quad + half) * launch.parameters.transform_length;
}

__device__ half_quad place_of(const filter_launch &launch, int quad, int half)
{
    return half_quad_of(launch.slab.filtered_rows, launch.first_quad + quad, half);
}

__device__ bool holds(span rows, int row)
{
    return row >= rows.first && row < rows.first + rows.count;
}

__device__ raw_band band_of(const filter_launch &launch, half_quad place, int component)
{
    return {launch.raw + (place.position + component) * launch.raw_band_bytes, launch.gains,
            launch.slab.raw_rows.first};
}

// With an address that is known to be the same, the compiler adds up a warp's counts before it goes to
// memory.
__device__ void count_status(struct slab_counters *counters, pixel_status status)
{
#pragma unroll
    for (int kind = PIXEL_FILLED; kind < PIXEL_STATUSES; kind++)
        if (status == kind)
            atomicAdd(&counters->counts[kind], 1ULL);
}

// Most jobs remove no zingers and average no rows, and without that code a kernel needs far fewer registers.
template <bool Zingers, bool Boxes, bool Resampled>
__device__ row_parameters parameters_of(const filter_launch &launch)
{
    row_parameters parameters = launch.parameters;
    parameters.repair.removes_zingers = Zingers;
    parameters.box.reach = Boxes ? parameters.box.reach : 0;
    parameters.is_resampled = Resampled;
    return parameters;
}

template <bool Zingers, bool Boxes>
__global__ void __launch_bounds__(BLOCK_THREADS) weigh(const filter_launch launch)
{
    const row_parameters parameters = parameters_of<Zingers, Boxes, false>(launch);
    const int index = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (index >= parameters.transform_length)
        return;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const half_quad place = place_of(launch, blockIdx.y, half);
        float values[2] = {0, 0};
#pragma unroll
        for (int component = 0; component < 2; component++) {
            const raw_band band = band_of(launch, place, component);
            pixel_status status = PIXEL_KEPT;
            values[component] =
                padded_row_value(&parameters, nullptr, &launch.weights[place.position + component], &band,
                                 index, place.filtered_row, &status);
            if (status != PIXEL_KEPT && holds(launch.slab.counted_rows, place.filtered_row))
                count_status(launch.counters, status);
        }
        padded_row(launch, blockIdx.y, half)[index] = make_float2(values[0], values[1]);
    }
}

// A sliding window: the line integrals under a column's taps, and the statuses from OWN_TAP on, at two bits
// each.
static_assert(2 * (TAP_COUNT - OWN_TAP) <= 32 && PIXEL_STATUSES <= 4, "the statuses must fit");
struct tap_window {
    float attenuations[TAP_COUNT];
    unsigned statuses;
};

__device__ void slide(tap_window &window, float attenuation, pixel_status status)
{
#pragma unroll
    for (int tap = 0; tap + 1 < TAP_COUNT; tap++)
        window.attenuations[tap] = window.attenuations[tap + 1];
    window.attenuations[TAP_COUNT - 1] = attenuation;
    window.statuses = window.statuses >> 2 | (unsigned)status << 2 * (TAP_COUNT - 1 - OWN_TAP);
}

// Computes padded_row_value() for a resampled detector. Neighbouring threads take the two views of one
// complex number.
template <bool Zingers, bool Boxes>
__global__ void __launch_bounds__(RESAMPLING_THREADS) weigh_resampled(const filter_launch launch)
{
    const row_parameters parameters = parameters_of<Zingers, Boxes, true>(launch);
    const int element = blockIdx.x * RESAMPLING_THREADS + threadIdx.x, index = element / 2,
              component = element % 2;
    if (index >= parameters.transform_length)
        return;
    const int half = blockIdx.z, first = blockIdx.y * RESAMPLED_QUADS;
    const int count = min(RESAMPLED_QUADS, launch.quad_count - first);
    if (index >= parameters.columns) {
        for (int quad = first; quad < first + count; quad++)
            reinterpret_cast<float *>(padded_row(launch, quad, half))[element] = 0;
        return;
    }
    const taps column_taps = launch.column_taps[index];
    tap_window window = {};
    int window_position = -1, next_row = 0;
    for (int quad = first; quad < first + count; quad++) {
        const half_quad place = place_of(launch, quad, half);
        const view_weights *view = &launch.weights[place.position + component];
        float value = 0;
        if (view->scale != 0) {
            const raw_band band = band_of(launch, place, component);
            const int first_row = place.filtered_row + column_taps.first;
            next_row = place.position == window_position ? next_row : first_row;
            window_position = place.position;
            for (; next_row < first_row + TAP_COUNT; next_row++) {
                pixel_status status;
                const float attenuation =
                    attenuation_in_box(&parameters, &band, view->flux, index, next_row, &status);
                slide(window, attenuation, status);
            }
#pragma unroll
            for (int tap = 0; tap < TAP_COUNT; tap++)
                value = __fmaf_rn(column_taps.weights[tap], window.attenuations[tap], value);
            value *= ray_weight(&parameters, view, index, place.filtered_row);
            const pixel_status status = (pixel_status)(window.statuses & 3);
            if (status != PIXEL_KEPT && holds(launch.slab.counted_rows, place.filtered_row))
                count_status(launch.counters, status);
        }
        reinterpret_cast<float *>(padded_row(launch, quad, half))[element] = value;
    }
}

// A block takes one complex row: two views, with two edges each.
__global__ void __launch_bounds__(EXTENDING_THREADS) extend(const filter_launch launch)
{
    __shared__ edge_fit fits[2][2];
    const row_parameters *parameters = &launch.parameters;
    const half_quad place = place_of(launch, blockIdx.y, blockIdx.z);
    const int component = threadIdx.x % 2, first = threadIdx.x / 2;
    const view_weights view = launch.weights[place.position + component];
    float *values = reinterpret_cast<float *>(padded_row(launch, blockIdx.y, blockIdx.z)) + component;
    const bool is_live = view.scale != 0;
    if (is_live && first < 2) {
        const weighted_row row = {&view, place.filtered_row, values, 2};
        fits[component][first] = fit_edge(parameters, &row, first);
    }
    __syncthreads();
#pragma unroll
    for (int side = 0; side < 2 && is_live; side++) {
        const extension cylinder = extension_of(parameters, fits[component], side);
        for (int distance = 1 + first; distance <= parameters->extension_columns[side];
             distance += EXTENDING_THREADS / 2) {
            const int column = column_beyond(parameters, side, distance);
            values[2 * (size_t)padded_index_of_column(parameters, column)] =
                extension_at(parameters, &view, cylinder, column, place.filtered_row);
        }
    }
}

// Each thread takes two neighbouring frequencies of both rows, for 16-byte accesses.
__global__ void __launch_bounds__(BLOCK_THREADS) multiply(const filter_launch launch)
{
    const int index = blockIdx.x * BLOCK_THREADS + threadIdx.x,
              half_length = launch.parameters.transform_length / 2;
    if (index >= half_length)
        return;
    const float2 gains = reinterpret_cast<const float2 *>(launch.spectrum)[index];
    float4 *pairs = reinterpret_cast<float4 *>(padded_row(launch, blockIdx.y, 0));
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

template <bool Oblong> __device__ float2 ramped_value(const filter_launch &launch, int half, int index)
{
    const float2 *row = padded_row(launch, blockIdx.y, half);
    if (!Oblong)
        return row[index];
    float sums[2] = {0, 0};
#pragma unroll
    for (int component = 0; component < 2; component++) {
        const row_box box =
            launch.weights[place_of(launch, blockIdx.y, half).position + component].column_box;
        for (int offset = -box.reach; offset <= box.reach; offset++) {
            const float2 value = row[padded_index_beside(&launch.parameters, index, offset)];
            sums[component] += (box.reach ? box_weight(&box, offset) : 1) * (component ? value.y : value.x);
        }
    }
    return make_float2(sums[0], sums[1]);
}

template <bool Oblong> __device__ float2 kept_value(const filter_launch &launch, int half, int kept)
{
    return kept < launch.parameters.kept_columns.count
               ? ramped_value<Oblong>(launch, half, padded_index(&launch.parameters, kept))
               : make_float2(0, 0);
}

template <bool Oblong> __global__ void __launch_bounds__(BLOCK_THREADS) store(const filter_launch launch)
{
    const int column = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (column >= launch.texture_shape.columns)
        return;
    const half_quad place = place_of(launch, blockIdx.y, 0);
    const int row = place.filtered_row - launch.texture_first_row, layer = place.position;
    const int kept = blockIdx.z * launch.texture_shape.fold_columns + column;
    const float2 a = kept_value<Oblong>(launch, 0, kept), b = kept_value<Oblong>(launch, 1, kept);
    if (launch.texel_kind == TEXEL_QUARTER_TURNS) {
        const ushort2 low = halves(a), high = halves(b);
        put(launch, make_ushort4(low.x, low.y, high.x, high.y), column, row, layer / 4);
    } else {
        put(launch, a.x, column, row, layer);
        put(launch, a.y, column, row, layer + 1);
        put(launch, b.x, column, row, layer + 2);
        put(launch, b.y, column, row, layer + 3);
    }
}

cudaError_t run(void (*kernel)(filter_launch), const filter_launch *launch, dim3 threads, int block_threads,
                cudaStream_t stream)
{
    void *arguments[] = {const_cast<filter_launch *>(launch)};
    const dim3 grid(divide_up(threads.x, block_threads), threads.y, threads.z);
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(block_threads), arguments, 0,
                            stream);
}

template <bool Zingers, bool Boxes> cudaError_t run_weigh(const filter_launch *launch, cudaStream_t stream)
{
    const int length = launch->parameters.transform_length;
    if (launch->parameters.is_resampled)
        return run(weigh_resampled<Zingers, Boxes>, launch,
                   dim3(2 * length, divide_up(launch->quad_count, RESAMPLED_QUADS), 2), RESAMPLING_THREADS,
                   stream);
    return run(weigh<Zingers, Boxes>, launch, dim3(length, launch->quad_count), BLOCK_THREADS, stream);
}

} // namespace

cudaError_t launch_weigh(const filter_launch *launch, cudaStream_t stream)
{
    const bool has_boxes = launch->parameters.box.reach > 0;
    if (launch->parameters.repair.removes_zingers)
        return (has_boxes ? run_weigh<true, true> : run_weigh<true, false>)(launch, stream);
    return (has_boxes ? run_weigh<false, true> : run_weigh<false, false>)(launch, stream);
}

cudaError_t launch_extend(const filter_launch *launch, cudaStream_t stream)
{
    return run(extend, launch, dim3(EXTENDING_THREADS, launch->quad_count, 2), EXTENDING_THREADS, stream);
}

cudaError_t launch_multiply(const filter_launch *launch, cudaStream_t stream)
{
    return run(multiply, launch, dim3(launch->parameters.transform_length / 2, launch->quad_count),
               BLOCK_THREADS, stream);
}

cudaError_t launch_store(const filter_launch *launch, cudaStream_t stream)
{
    return run(launch->parameters.column_reach > 0 ? store<true> : store<false>, launch,
               dim3(launch->texture_shape.columns, launch->quad_count, launch->texture_shape.folds),
               BLOCK_THREADS, stream);
}

cudaError_t probe_kernels(void)
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(multiply));
}
