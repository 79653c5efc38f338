// Katsevich's filter on a GPU; see kernels/katsevich.h. The row filter's kernel takes the first and the third
// step, and a thread takes one value in the other two. A batch goes through all four a few views at a time,
// so that the images between the steps take little memory.
#include "kernels/cuda/launch.h"
#include "kernels/katsevich.h"

namespace
{

constexpr int BLOCK_THREADS = 128;

// Some views of a batch. A launch's second dimension is the line or row, and its third the view.
struct step_launch {
    row_parameters row;
    kappa_lines lines;
    const view_weights *weights;
    const helix_view *views;
    const float *input;

    float *output; // if NULL, the surface
    cudaSurfaceObject_t surface;
    texture_shape shape;
    int first_position, texture_first_row;
};

__device__ katsevich_view view_of(const step_launch &launch)
{
    return {&launch.row, &launch.lines, launch.weights + blockIdx.z, launch.views + blockIdx.z};
}

// The input starts with the image of the view before the first.
__global__ void __launch_bounds__(BLOCK_THREADS) differentiate(const step_launch launch)
{
    const int columns = launch.lines.columns.count, index = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    const size_t image_values = (size_t)columns * launch.row.filtered_rows;
    const float *previous = launch.input + blockIdx.z * image_values;
    const katsevich_view view = view_of(launch);
    for (int line = blockIdx.y; index < columns && line < launch.lines.count; line += gridDim.y)
        launch.output[((size_t)blockIdx.z * launch.lines.count + line) * columns + index] =
            derivative_on_line(&view, previous + image_values, previous, line, index);
}

__global__ void __launch_bounds__(BLOCK_THREADS) store_views(const step_launch launch)
{
    const texture_shape &shape = launch.shape;
    const int place = blockIdx.x * BLOCK_THREADS + threadIdx.x, kept_count = launch.row.kept_columns.count;
    const int fold = launch.output ? 0 : place / shape.columns, column = place - fold * shape.columns,
              kept = fold * shape.fold_columns + column, position = launch.first_position + blockIdx.z;
    if (launch.output ? kept >= kept_count : fold >= shape.folds)
        return;
    const float *lines = launch.input + (size_t)blockIdx.z * launch.lines.count * launch.lines.columns.count;
    const katsevich_view view = view_of(launch);
    for (int row = blockIdx.y; row < launch.row.filtered_rows; row += gridDim.y) {
        const float value = kept < kept_count ? value_from_lines(&view, lines, kept, row) : 0;
        if (launch.output)
            launch.output[((size_t)position * launch.row.filtered_rows + row) * kept_count + kept] = value;
        else
            surf2DLayeredwrite(value, launch.surface, column * 4, row - launch.texture_first_row,
                               position * shape.folds + fold);
    }
}

cudaError_t run(void (*kernel)(step_launch), step_launch launch, int columns, int rows, int views,
                cudaStream_t stream)
{
    // A thread takes several rows, which share the loads of a view's parameters.
    const dim3 grid(divide_up(columns, BLOCK_THREADS), int_min(divide_up(rows, 4), 4096), views);
    void *arguments[] = {&launch};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(BLOCK_THREADS), arguments, 0,
                            stream);
}

cudaError_t filter_some(const katsevich_launch &batch, span positions, cudaStream_t stream)
{
    const filter_launch &whole = batch.filter;
    const int columns = batch.lines.columns.count;
    const size_t image_values = (size_t)columns * whole.parameters.filtered_rows,
                 line_values = (size_t)columns * batch.lines.count;
    float *images = batch.scratch, *derivatives = images + (batch.step_views + 1) * image_values,
          *convolved = derivatives + batch.step_views * line_values;

    filter_launch weighting = whole;
    weighting.parameters = batch.weighting_row;
    weighting.raw += positions.first * whole.raw_band_bytes;
    weighting.weights += positions.first;
    weighting.first_view += positions.first;
    weighting.unpacked = images + image_values;

    filter_launch convolving = whole;
    convolving.parameters = batch.convolving_row;
    convolving.slab = {};
    convolving.slab.raw_rows.count = convolving.slab.filtered_rows.count = batch.lines.count;
    convolving.raw = reinterpret_cast<const char *>(derivatives);
    convolving.raw_band_bytes = line_values * sizeof(float);
    convolving.gains = nullptr;
    convolving.weights = batch.unit_weights;
    convolving.unpacked = convolved;

    const step_launch second = {whole.parameters,
                                batch.lines,
                                weighting.weights,
                                batch.views + positions.first,
                                images,
                                derivatives,
                                0,
                                {},
                                0,
                                0};
    const step_launch fourth = {
        whole.parameters, batch.lines,   second.weights,      second.views,    convolved,
        whole.unpacked,   whole.surface, whole.texture_shape, positions.first, whole.texture_first_row};
    const int stored_columns = whole.unpacked ? whole.parameters.kept_columns.count
                                              : whole.texture_shape.columns * whole.texture_shape.folds;
    const auto keep_view = [&](int position) {
        return cudaMemcpyAsync(images, images + (position + 1) * image_values, image_values * sizeof(float),
                               cudaMemcpyDeviceToDevice, stream);
    };
    cudaError_t status = launch_filter(&weighting, positions.count, stream);
    if (!status && weighting.first_view == whole.slab.views.first)
        status = keep_view(0);
    status =
        status ? status : run(differentiate, second, columns, batch.lines.count, positions.count, stream);
    status = status ? status : launch_filter(&convolving, positions.count, stream);
    status = status ? status
                    : run(store_views, fourth, stored_columns, whole.parameters.filtered_rows,
                          positions.count, stream);
    return status ? status : keep_view(positions.count - 1);
}

} // namespace

cudaError_t launch_katsevich(const katsevich_launch *batch, int views, cudaStream_t stream)
{
    cudaError_t status = cudaSuccess;
    for (int first = 0; !status && first < views; first += batch->step_views)
        status = filter_some(*batch, {first, int_min(batch->step_views, views - first)}, stream);
    return status;
}
