// The filter as one kernel, from raw samples to texels. A block takes the two halves of a quad in turn (see
// kernels/cuda/filter_plan.h). It corrects and weights the samples into a padded complex row, extends that if
// it is truncated, convolves it with the ramp, and stores the kept columns. The row stays in shared memory
// throughout, if it fits. The arithmetic is that of kernels/row.h and kernels/truncation.h.
#include "kernels/cuda/convolution.h"
#include "kernels/cuda/raw_rows.h"
#include "kernels/truncation.h"

#include <cuda_fp16.h>

namespace
{

// A thread has this many samples under way from memory at a time. They lie INNER_RADIX columns apart, so that
// a warp reads consecutive columns of both views.
constexpr int THREAD_SAMPLES = 8;
static_assert(INNER_RADIX == 16, "a warp covers one run of a complex row, and weighted_row has runs of 16");

// Just below -log(LEAST_TRANSMISSION).
constexpr float MOST_PLAIN_ATTENUATION = 13.8f;

// One view's row, which is one part of the complex row. Even threads work on the real part, and odd threads
// on the imaginary part.
struct view_row {
    int position; // in the batch
    int filtered_row;
    float *values;

    __device__ float &at(int index) const
    {
        return values[2 * slot_of(index)];
    }
};

__device__ view_row view_row_of(half_quad place, float2 *slots, int part)
{
    return {place.position + part, place.filtered_row, reinterpret_cast<float *>(slots) + part};
}

template <typename Sample>
__device__ void load_samples(const void *samples, unsigned first, int count, float (&values)[THREAD_SAMPLES])
{
    const Sample *from = static_cast<const Sample *>(samples) + first;
#pragma unroll
    for (int i = 0; i < THREAD_SAMPLES; i++)
        values[i] = i * INNER_RADIX < count ? __ldg(from + i * INNER_RADIX) : 0;
}

// Adds weight * attenuation_at() to the sums, for a thread's samples of one raw row. For a pixel that may
// need repair or clamping it adds NaN instead, which keeps the code for those rare cases out of this loop.
__device__ void add_plain_pixels(const row_parameters &parameters, const raw_band &band, float flux,
                                 int column, int row, float weight, float (&sums)[THREAD_SAMPLES])
{
    const int count = parameters.columns - column;
    const unsigned pixel = row * parameters.columns + column,
                   first = pixel - band.first_row * parameters.columns;
    float2 gains[THREAD_SAMPLES];
#pragma unroll
    for (int i = 0; i < THREAD_SAMPLES; i++)
        gains[i] = {parameters.uniform_gain.dark, parameters.uniform_gain.inverse_flat};
    if (band.gains) {
        const float2 *from = reinterpret_cast<const float2 *>(band.gains) + pixel;
#pragma unroll
        for (int i = 0; i < THREAD_SAMPLES; i++)
            if (i * INNER_RADIX < count)
                gains[i] = __ldg(from + i * INNER_RADIX);
    }
    float values[THREAD_SAMPLES];
    if (parameters.type == SAMPLE_UINT16)
        load_samples<uint16_t>(band.samples, first, count, values);
    else if (parameters.type == SAMPLE_UINT8)
        load_samples<uint8_t>(band.samples, first, count, values);
    else
        load_samples<float>(band.samples, first, count, values);

    // This is reading_of() for a good pixel whose transmission needs no clamping. An inverse_flat of 0 or a
    // sample that is not finite fails the same test of magnitude.
    if (parameters.takes_logarithm) {
#pragma unroll
        for (int i = 0; i < THREAD_SAMPLES; i++) {
            const float signal = values[i] - gains[i].x;
            const float attenuation = -quick_log(fmaxf(signal, parameters.least_signal) * gains[i].y);
            values[i] = signal > 0 && fabsf(attenuation) < MOST_PLAIN_ATTENUATION ? attenuation : NAN;
        }
    } else {
#pragma unroll
        for (int i = 0; i < THREAD_SAMPLES; i++)
            values[i] = gains[i].y != 0 ? values[i] - gains[i].x : NAN;
    }
    const float margin = parameters.repair.above_air_margin, least = margin == 0 ? -INFINITY : -margin;
#pragma unroll
    for (int i = 0; i < THREAD_SAMPLES; i++)
        values[i] = values[i] - flux >= least ? values[i] - flux : NAN;
    if (parameters.repair.corrects_hardening) {
#pragma unroll
        for (int i = 0; i < THREAD_SAMPLES; i++)
            values[i] = without_hardening(&parameters.repair, values[i]);
    }
#pragma unroll
    for (int i = 0; i < THREAD_SAMPLES; i++)
        sums[i] =
            fabsf(values[i]) <= parameters.attenuation_limit ? __fmaf_rn(weight, values[i], sums[i]) : NAN;
}

// Applies ray_weight() for a full turn, which leaves it short and without branches.
template <bool IsAdjoint>
__device__ void weigh_evenly(const filter_launch &launch, const view_row &row, int column,
                             float (&values)[THREAD_SAMPLES])
{
    row_parameters parameters = launch.parameters;
    parameters.redundancy = REDUNDANCY_EVEN;
    parameters.is_adjoint = IsAdjoint;
    const view_weights view = launch.weights[row.position];
#pragma unroll
    for (int i = 0; i < THREAD_SAMPLES; i++)
        values[i] *= ray_weight(&parameters, &view, column + i * INNER_RADIX, row.filtered_row);
}

// Fills the detector's columns with attenuation_in_row(), or with NaN where add_plain_pixels() gives that. On
// a full turn it also applies ray_weight(). `line_integrals` are this view's, if an earlier kernel has
// computed them. Returns whether this thread's columns are finished.
__device__ bool read_row(const filter_launch &launch, const view_row &row, const float *line_integrals)
{
    const row_parameters &parameters = launch.parameters;
    const raw_band band = band_of(launch, row.position);
    const float flux = launch.weights[row.position].flux;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    bool is_finished = parameters.redundancy == REDUNDANCY_EVEN;
#pragma unroll 1
    for (int column = warp * INNER_RADIX * THREAD_SAMPLES + lane / 2; column < parameters.columns;
         column += blockDim.x / 2 * THREAD_SAMPLES) {
        float sums[THREAD_SAMPLES] = {};
        if (needs_line_integral_pass(&parameters)) {
#pragma unroll
            for (int i = 0; i < THREAD_SAMPLES; i++)
                if (i * INNER_RADIX < parameters.columns - column)
                    sums[i] = line_integrals[2 * (column + i * INNER_RADIX)];
        } else {
#pragma unroll 1
            for (int offset = -parameters.box.reach; offset <= parameters.box.reach; offset++) {
                const int raw_row = row.filtered_row + parameters.row_reach.first + offset;
                add_plain_pixels(parameters, band, flux, column, min(max(raw_row, 0), parameters.rows - 1),
                                 parameters.box.reach ? box_weight(&parameters.box, offset) : 1, sums);
            }
        }
        if (parameters.redundancy == REDUNDANCY_EVEN && parameters.is_adjoint)
            weigh_evenly<true>(launch, row, column, sums);
        else if (parameters.redundancy == REDUNDANCY_EVEN)
            weigh_evenly<false>(launch, row, column, sums);
        float *to = &row.at(column);
#pragma unroll
        for (int i = 0; i < THREAD_SAMPLES; i++)
            if (i * INNER_RADIX < parameters.columns - column) {
                to[2 * slot_of(i * INNER_RADIX)] = sums[i];
                is_finished &= !isnan(sums[i]);
            }
    }
    return is_finished;
}

// The general way to a line integral, for the pixels that read_row() has left.
__device__ float repaired_attenuation(const filter_launch &launch, const view_row &row, int column)
{
    row_parameters parameters = launch.parameters;
    parameters.repair.removes_zingers = false;
    const raw_band band = band_of(launch, row.position);
    pixel_status status;
    const float attenuation =
        attenuation_in_box(&parameters, &band, launch.weights[row.position].flux, column,
                           row.filtered_row + parameters.row_reach.first, &status);
    count_status(launch, row.position, row.filtered_row, status);
    return attenuation;
}

// Repairs and weights what read_row() has left, which gives padded_row_value(). A thread takes the columns
// that it has read, so the two steps need no barrier between them.
__device__ void finish_row(const filter_launch &launch, const view_row &row)
{
    const row_parameters &parameters = launch.parameters;
    const view_weights view = launch.weights[row.position];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll 1
    for (int first = warp * INNER_RADIX * THREAD_SAMPLES + lane / 2; first < parameters.columns;
         first += blockDim.x / 2 * THREAD_SAMPLES) {
        const int end = min(first + INNER_RADIX * THREAD_SAMPLES, parameters.columns);
        float *value = &row.at(first);
#pragma unroll 1
        for (int column = first; column < end; column += INNER_RADIX, value += 2 * slot_of(INNER_RADIX)) {
            const bool needs_repair = isnan(*value);
            const float attenuation = needs_repair ? repaired_attenuation(launch, row, column) : *value;
            if (needs_repair || parameters.redundancy != REDUNDANCY_EVEN)
                *value = attenuation * ray_weight(&parameters, &view, column, row.filtered_row);
        }
    }
}

// Fills the room beyond both edges of both views. Each warp fits one edge at a time.
__device__ void extend_rows(const filter_launch &launch, half_quad place, float2 *slots, edge_fit (*fits)[2])
{
    const row_parameters *parameters = &launch.parameters;
    __syncthreads();
#pragma unroll 1
    for (int edge = threadIdx.x / 32; edge < 4; edge += blockDim.x / 32) {
        const view_row row = view_row_of(place, slots, edge / 2);
        const view_weights view = launch.weights[row.position];
        if (view.scale == 0)
            continue;
        const weighted_row weighted = {&view, row.filtered_row, row.values, 2, SLOT_GAP};
        const edge_fit fit = fit_edge(parameters, &weighted, edge % 2);
        if (threadIdx.x % 32 == 0)
            fits[edge / 2][edge % 2] = fit;
    }
    __syncthreads();
    const view_row row = view_row_of(place, slots, threadIdx.x % 2);
    const view_weights view = launch.weights[row.position];
#pragma unroll 1
    for (int side = 0; side < 2 && view.scale != 0; side++) {
        const extension cylinder = extension_of(parameters, fits[threadIdx.x % 2], side);
        const int room = side ? parameters->extension_columns[1] : parameters->extension_columns[0];
#pragma unroll 1
        for (int distance = 1 + threadIdx.x / 2; distance <= room; distance += blockDim.x / 2) {
            const int column = column_beyond(parameters, side, distance);
            row.at(padded_index_of_column(parameters, column)) =
                extension_at(parameters, &view, cylinder, column, row.filtered_row);
        }
    }
}

// Fills the padded row of a half quad.
__device__ void fill_row(const filter_launch &launch, half_quad place, int half, float2 *slots,
                         edge_fit (*fits)[2])
{
    const row_parameters &parameters = launch.parameters;
    const view_row row = view_row_of(place, slots, threadIdx.x % 2);
    if (launch.weights[row.position].scale != 0) {
        if (!read_row(launch, row, line_integrals_of(launch, blockIdx.x, half) + threadIdx.x % 2))
            finish_row(launch, row);
    } else {
#pragma unroll 1
        for (int column = threadIdx.x / 2; column < parameters.columns; column += blockDim.x / 2)
            row.at(column) = 0;
    }
#pragma unroll 1
    for (int slot = slot_of(parameters.columns) + threadIdx.x; slot < slot_of(parameters.transform_length);
         slot += blockDim.x)
        slots[slot] = {0, 0};
    if (parameters.extension_columns[0] > 0 || parameters.extension_columns[1] > 0)
        extend_rows(launch, place, slots, fits);
}

// The mean over a view's column_box, for oblong voxels.
__device__ float averaged_value(const filter_launch &launch, const view_row &row, int index)
{
    const row_box box = launch.weights[row.position].column_box;
    float sum = 0;
#pragma unroll 1
    for (int offset = -box.reach; offset <= box.reach; offset++)
        sum += (box.reach ? box_weight(&box, offset) : 1) *
               row.at(padded_index_beside(&launch.parameters, index, offset));
    return sum;
}

__device__ float2 kept_values(const filter_launch &launch, half_quad place, float2 *slots, int kept)
{
    if (kept >= launch.parameters.kept_columns.count)
        return {0, 0};
    const int index = padded_index(&launch.parameters, kept);
    if (launch.parameters.column_reach == 0)
        return slots[slot_of(index)];
    return {averaged_value(launch, view_row_of(place, slots, 0), index),
            averaged_value(launch, view_row_of(place, slots, 1), index)};
}

__device__ void store_unpacked(const filter_launch &launch, half_quad place, float2 *slots)
{
    const span rows = launch.slab.filtered_rows;
    const int columns = launch.parameters.kept_columns.count;
    float *first =
        launch.unpacked + ((size_t)place.position * rows.count + (place.filtered_row - rows.first)) * columns;
    float *second = first + (size_t)rows.count * columns;
#pragma unroll 1
    for (int column = threadIdx.x; column < columns; column += blockDim.x) {
        const float2 values = kept_values(launch, place, slots, column);
        first[column] = values.x;
        second[column] = values.y;
    }
}

// A texel of four views is written whole, so its first two channels wait in `held` for the quad's second
// half.
__device__ void store_texels(const filter_launch &launch, half_quad place, int half, float2 *slots,
                             __half2_raw *held)
{
    const texture_shape &shape = launch.texture_shape;
    const int row = place.filtered_row - launch.texture_first_row;
#pragma unroll 1
    for (int fold = 0; fold < shape.folds; fold++, held += shape.columns)
#pragma unroll 1
        for (int column = threadIdx.x; column < shape.columns; column += blockDim.x) {
            const float2 values = kept_values(launch, place, slots, fold * shape.fold_columns + column);
            const __half2_raw halves = __float22half2_rn(values);
            if (launch.texel_kind == TEXEL_FLOAT) {
                const int layer = place.position * shape.folds + fold;
                surf2DLayeredwrite(values.x, launch.surface, column * 4, row, layer);
                surf2DLayeredwrite(values.y, launch.surface, column * 4, row, layer + shape.folds);
            } else if (half == 0) {
                held[column] = halves;
            } else {
                const __half2_raw first = held[column];
                surf2DLayeredwrite(make_ushort4(first.x, first.y, halves.x, halves.y), launch.surface,
                                   column * 8, row, place.position / 4 * shape.folds + fold);
            }
        }
}

// A compiler that knows where the workspace is uses shared memory's own, faster instructions.
template <bool IsShared>
__global__ void __launch_bounds__(MOST_FILTER_THREADS(IsShared), IsShared ? 1 : 2)
    filter(const filter_launch launch)
{
    extern __shared__ float4 shared_workspace[];
    const int length = launch.parameters.transform_length;
    float2 *slots = IsShared ? reinterpret_cast<float2 *>(shared_workspace)
                             : launch.workspaces + (size_t)blockIdx.x * (launch.plan.workspace_bytes / 8);
    char *rest = reinterpret_cast<char *>(slots + slot_of(length));
    static_assert(4 * sizeof(edge_fit) <= EDGE_FIT_BYTES, "the fits must fit");
    const complex_row row = {slots, length, reinterpret_cast<const float2 *>(launch.fft_tables),
                             reinterpret_cast<const float4 *>(launch.fft_tables + 2 * length)};
    half_quad place = place_of(launch, blockIdx.x, 0);
#pragma unroll 1
    for (int half = 0; half < 2; half++, place.position += 2) {
        fill_row(launch, place, half, slots, reinterpret_cast<edge_fit(*)[2]>(rest));
        __syncthreads();
        if (!launch.parameters.skips_ramp)
            convolve(row, launch.plan.passes);
        if (launch.unpacked)
            store_unpacked(launch, place, slots);
        else
            store_texels(launch, place, half, slots, reinterpret_cast<__half2_raw *>(rest + EDGE_FIT_BYTES));
        __syncthreads();
    }
}

} // namespace

cudaError_t launch_filter(const filter_launch *batch, int views, cudaStream_t stream)
{
    filter_launch launch = *batch;
    const filter_plan &plan = launch.plan;
    const int quads = views / VIEW_MULTIPLE * launch.slab.filtered_rows.count;
    const void *kernel = reinterpret_cast<const void *>(plan.is_shared ? filter<true> : filter<false>);
    void *arguments[] = {&launch};
    cudaError_t status = cudaSuccess;
    for (launch.first_quad = 0; !status && launch.first_quad < quads;
         launch.first_quad += launch.quad_count) {
        launch.quad_count = int_min(plan.launch_quads, quads - launch.first_quad);
        if (needs_line_integral_pass(&launch.parameters))
            status = launch_line_integrals(&launch, stream);
        if (!status)
            status = cudaLaunchKernel(kernel, dim3(launch.quad_count), dim3(plan.block_threads), arguments,
                                      plan.is_shared ? plan.workspace_bytes : 0, stream);
    }
    return status;
}

cudaError_t load_kernels(int shared_bytes)
{
    return cudaFuncSetAttribute(reinterpret_cast<const void *>(filter<true>),
                                cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
}
