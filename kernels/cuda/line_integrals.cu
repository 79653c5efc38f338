// Computes attenuation_in_row() of kernels/row.h into the filter's scratch, for the jobs in which it draws on
// many samples: those that remove zingers by their neighbours, and those whose detector is resampled.
// Neighbouring threads take the two views of a half quad.
#include "kernels/cuda/raw_rows.h"

namespace
{

constexpr int BLOCK_THREADS = 128;

// A resampling thread goes down a column through this many quads. It then computes each line integral about
// twice, instead of once for each tap.
constexpr int RESAMPLED_QUADS = 16;

// Without the code for zingers or for boxes a kernel needs far fewer registers.
template <bool Zingers, bool Boxes> __device__ row_parameters parameters_of(const filter_launch &launch)
{
    row_parameters parameters = launch.parameters;
    parameters.repair.removes_zingers = Zingers;
    parameters.box.reach = Boxes ? parameters.box.reach : 0;
    return parameters;
}

template <bool Boxes>
__global__ void __launch_bounds__(BLOCK_THREADS) remove_zingers(const filter_launch launch)
{
    const row_parameters parameters = parameters_of<true, Boxes>(launch);
    const int element = blockIdx.x * BLOCK_THREADS + threadIdx.x, column = element / 2;
    if (column >= parameters.columns)
        return;
    const half_quad first = place_of(launch, blockIdx.y, 0);
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
        const int position = first.position + 2 * half + element % 2;
        const raw_band band = band_of(launch, position);
        pixel_status status = PIXEL_KEPT;
        line_integrals_of(launch, blockIdx.y, half)[element] =
            launch.weights[position].scale == 0
                ? 0
                : attenuation_in_box(&parameters, &band, launch.weights[position].flux, column,
                                     first.filtered_row + parameters.row_reach.first, &status);
        count_status(launch, position, first.filtered_row, status);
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

template <bool Zingers, bool Boxes>
__global__ void __launch_bounds__(BLOCK_THREADS) resample(const filter_launch launch)
{
    const row_parameters parameters = parameters_of<Zingers, Boxes>(launch);
    const int element = blockIdx.x * BLOCK_THREADS + threadIdx.x, column = element / 2;
    if (column >= parameters.columns)
        return;
    const int half = blockIdx.z, first = blockIdx.y * RESAMPLED_QUADS;
    const int end = min(first + RESAMPLED_QUADS, launch.quad_count);
    const taps column_taps = launch.column_taps[column];
    tap_window window = {};
    int window_position = -1, next_row = 0;
    for (int quad = first; quad < end; quad++) {
        const half_quad place = place_of(launch, quad, half);
        const int position = place.position + element % 2;
        const view_weights *view = &launch.weights[position];
        float value = 0;
        if (view->scale != 0) {
            const raw_band band = band_of(launch, position);
            const int first_row = place.filtered_row + column_taps.first;
            next_row = position == window_position ? next_row : first_row;
            window_position = position;
            for (; next_row < first_row + TAP_COUNT; next_row++) {
                pixel_status status;
                const float attenuation =
                    attenuation_in_box(&parameters, &band, view->flux, column, next_row, &status);
                slide(window, attenuation, status);
            }
#pragma unroll
            for (int tap = 0; tap < TAP_COUNT; tap++)
                value = __fmaf_rn(column_taps.weights[tap], window.attenuations[tap], value);
            count_status(launch, position, place.filtered_row, (pixel_status)(window.statuses & 3));
        }
        line_integrals_of(launch, quad, half)[element] = value;
    }
}

template <bool Boxes> cudaError_t run(const filter_launch *launch, cudaStream_t stream)
{
    const row_parameters &parameters = launch->parameters;
    void (*kernel)(filter_launch) = remove_zingers<Boxes>;
    dim3 grid(divide_up(2 * parameters.columns, BLOCK_THREADS), launch->quad_count);
    if (parameters.is_resampled) {
        kernel = parameters.repair.removes_zingers ? resample<true, Boxes> : resample<false, Boxes>;
        grid = dim3(grid.x, divide_up(launch->quad_count, RESAMPLED_QUADS), 2);
    }
    void *arguments[] = {const_cast<filter_launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(BLOCK_THREADS), arguments, 0,
                            stream);
}

} // namespace

cudaError_t launch_line_integrals(const filter_launch *launch, cudaStream_t stream)
{
    return (launch->parameters.box.reach > 0 ? run<true> : run<false>)(launch, stream);
}
