/* The back-end table for NVIDIA GPUs, and the order in which a slab's work is queued.
 *
 * Filter and backprojection share one stream, so a single texture serves and their timings are exact. Uploads
 * and downloads have streams of their own, and overlap with both. */
#include "kernels/cuda/device.h"

#include <math.h>

static bool begin_slab(struct device *device, int buffer, const struct slab *slab, struct error *error)
{
    static const char action[] = "clearing a slab";
    struct job_resources *job = &device->job;
    job->slab = *slab;
    job->buffer = buffer;
    job->reports[buffer] = (struct slab_report){0};
    const uint64_t bytes = grid_slice_bytes(&job->parameters->grid) * (uint64_t)slab_slice_count(slab);
    return cuda_enter(device, error) &&
           cuda_check(cudaMemsetAsync(job->sums[buffer], 0, bytes, job->compute_stream), action, error) &&
           cuda_check(cudaMemsetAsync(&job->tallies[buffer], 0, sizeof *job->tallies, job->compute_stream),
                      action, error);
}

enum { ANY_BUFFER = -1 };

/* Adds a finished batch's times to its slab's report, unless that has been done or the slab is another one.
 */
static bool collect_times(struct device *device, struct batch_marks *marks, int buffer, struct error *error)
{
    cudaError_t status = cudaSuccess;
    mutex_lock(&device->marks_lock);
    if (marks->launches && (buffer == ANY_BUFFER || buffer == marks->buffer)) {
        float filter_ms = 0, backproject_ms = 0;
        status = cudaEventElapsedTime(&filter_ms, marks->started, marks->filtered);
        status = status ? status : cudaEventElapsedTime(&backproject_ms, marks->filtered, marks->finished);
        struct slab_report *report = &device->job.reports[marks->buffer];
        report->filter_seconds += 1e-3 * filter_ms;
        report->backproject_seconds += 1e-3 * backproject_ms;
        report->longest_launch_seconds =
            fmax(report->longest_launch_seconds, 1e-3 * backproject_ms / marks->launches);
        marks->launches = 0;
    }
    mutex_unlock(&device->marks_lock);
    return cuda_check(status, "reading the device's clock", error);
}

static size_t raw_band_bytes(const struct job_resources *job)
{
    return parameters_raw_row_bytes(job->parameters) * (size_t)slab_raw_row_count(&job->slab);
}

static bool upload(struct device *device, struct span positions, const void *samples, struct error *error)
{
    struct job_resources *job = &device->job;
    /* The batch that last used this raw buffer is done with it once it has been filtered. */
    if (!cuda_enter(device, error) ||
        (positions.first == 0 &&
         !cuda_check(cudaEventSynchronize(job->marks[job->raw_buffer].filtered), "filtering", error)))
        return false;
    return cuda_copy(job->raw[job->raw_buffer] + raw_band_bytes(job) * (size_t)positions.first, samples,
                     raw_band_bytes(job) * (size_t)positions.count, cudaMemcpyHostToDevice,
                     job->upload_stream, error);
}

static bool filter(struct device *device, struct span slots, struct error *error)
{
    static const char action[] = "filtering";
    struct job_resources *job = &device->job;
    const struct parameters *parameters = job->parameters;
    struct batch_marks *marks = &job->marks[job->raw_buffer];
    cudaStream_t stream = job->compute_stream;
    struct filter_launch launch = {.parameters = parameters->row,
                                   .slab = job->slab,
                                   .symmetry = parameters->layout.symmetry,
                                   .raw = job->raw[job->raw_buffer],
                                   .raw_band_bytes = raw_band_bytes(job),
                                   .raw_row_bytes = parameters_raw_row_bytes(parameters),
                                   .gains = job->gains,
                                   .column_taps = job->column_taps,

                                   .weights = job->weights + slots.first,
                                   .counters = &job->tallies[job->buffer],
                                   .rows = job->rows,
                                   .spectrum = job->spectrum,
                                   .surface = job->surface,
                                   .texture_shape = job->texture_shape,
                                   .texture_first_row =
                                       texture_first_row(parameters, &job->texture_shape, &job->slab)};
    bool ok = cuda_enter(device, error) &&
              cuda_check(cudaEventSynchronize(marks->finished), "backprojecting", error) &&
              collect_times(device, marks, ANY_BUFFER, error) &&
              cuda_check(cudaEventRecord(marks->started, stream), action, error);

    const int quads = slots.count / quad_slots(&launch.symmetry) * job->slab.texture_rows.count;
    for (; ok && launch.first_quad < quads; launch.first_quad += job->transform_rows) {
        launch.quad_count = int_min(job->transform_rows, quads - launch.first_quad);
        ok = cuda_check(launch_weigh(&launch, stream), action, error) &&
             (!parameters_extends_rows(&parameters->row) ||
              cuda_check(launch_extend(&launch, stream), action, error)) &&
             fft_run(device->fft, job->rows, true, error) &&
             cuda_check(launch_multiply(&launch, stream), action, error) &&
             fft_run(device->fft, job->rows, false, error) &&
             cuda_check(launch_store(&launch, stream), action, error);
    }
    return ok && cuda_check(cudaEventRecord(marks->filtered, stream), action, error);
}

static struct backproject_launch launch_for_slab(const struct job_resources *job)
{
    const struct parameters *parameters = job->parameters;
    /* In a texture, pixel i has its centre at i + 0.5. */
    return (struct backproject_launch){
        .texture = job->texture,
        .voxels = job->sums[job->buffer],
        .mask_lines = job->mask_lines,
        .size_x = parameters->grid.size[0],
        .size_y = parameters->grid.size[1],
        .column_middle = 0.5f * (float)parameters->row.columns - (float)parameters->row.kept_columns.first,
        .row_middle = 0.5f * (float)parameters->row.filtered_rows,
        .first_row = (float)texture_first_row(parameters, &job->texture_shape, &job->slab),
        .symmetry = parameters->layout.symmetry,
        .folds = job->texture_shape.folds,
        .fold_columns = job->texture_shape.fold_columns};
}

static bool backproject(struct device *device, struct span slots, struct error *error)
{
    static const char action[] = "backprojecting";
    struct job_resources *job = &device->job;
    const struct parameters *parameters = job->parameters;
    const struct span layers = layers_of_slots(&parameters->layout, slots);
    const struct span slices = parameters_upper_slices(parameters, &job->slab);
    struct backproject_launch launch = launch_for_slab(job);
    int launches = 0;
    bool ok = cuda_enter(device, error);
    for (; ok && launch.first_layer < layers.count; launch.first_layer += job->launch_size.layers) {
        launch.layer_count = int_min(job->launch_size.layers, layers.count - launch.first_layer);
        for (int i = 0; i < launch.layer_count; i++)
            launch.matrices[i] =
                parameters->matrices[slots.first + (launch.first_layer + i) * launch.symmetry.layer_views];
        for (int z = slices.first; ok && z < span_end(slices); z += job->launch_size.slices, launches++) {
            launch.slices = launch_slices_of(parameters, &job->slab,
                                             span_overlap(slices, (struct span){z, job->launch_size.slices}));
            launch.first_z = (float)z - 0.5f * (float)(parameters->grid.size[2] - 1);
            ok = cuda_check(launch_backproject(&launch, job->compute_stream), action, error);
        }
    }
    struct batch_marks *marks = &job->marks[job->raw_buffer];
    if (!ok || !cuda_check(cudaEventRecord(marks->finished, job->compute_stream), action, error))
        return false;
    mutex_lock(&device->marks_lock);
    marks->launches = launches;
    marks->buffer = job->buffer;
    mutex_unlock(&device->marks_lock);
    job->raw_buffer = (job->raw_buffer + 1) % RAW_BUFFERS;
    return true;
}

static bool mask_part(const struct job_resources *job, int part, struct error *error)
{
    const struct parameters *parameters = job->parameters;
    const uint64_t first_voxel =
        grid_slice_voxels(&parameters->grid) * (uint64_t)slab_slices_before(&job->slab, part);
    const struct mask_launch launch = {parameters->grid, parameters->mask.coverage,
                                       job->slab.parts[part].slices, job->sums[job->buffer] + first_voxel};
    return !mask_has_end_slices(&parameters->mask, launch.slices) ||
           cuda_check(launch_mask(&launch, job->compute_stream), "masking a slab", error);
}

static bool end_slab(struct device *device, struct error *error)
{
    const struct job_resources *job = &device->job;
    const struct pack_launch launch = {
        packing_of(&job->parameters->encoding), job->sums[job->buffer], job->stored[job->buffer],
        grid_slice_voxels(&job->parameters->grid) * (uint64_t)slab_slice_count(&job->slab),
        &job->tallies[job->buffer]};
    return cuda_enter(device, error) && mask_part(job, 0, error) && mask_part(job, 1, error) &&
           (!launch.packing.is_needed ||
            cuda_check(launch_pack(&launch, job->compute_stream), "converting a slab", error)) &&
           cuda_check(cudaEventRecord(job->slab_finished[job->buffer], job->compute_stream), "ending a slab",
                      error);
}

static bool await_slab(struct device *device, int buffer, struct slab_report *report, struct error *error)
{
    struct job_resources *job = &device->job;
    struct slab_counters counters;
    bool ok = cuda_enter(device, error) &&
              cuda_check(cudaEventSynchronize(job->slab_finished[buffer]), "computing a slab", error) &&
              cuda_copy(&counters, &job->tallies[buffer], sizeof counters, cudaMemcpyDeviceToHost,
                        job->download_stream, error);
    for (int i = 0; ok && i < RAW_BUFFERS; i++)
        ok = collect_times(device, &job->marks[i], buffer, error);
    if (ok) {
        *report = job->reports[buffer];
        report->counters = counters;
    }
    return ok;
}

static bool download(struct device *device, int buffer, struct span slices, void *voxels, struct error *error)
{
    const struct job_resources *job = &device->job;
    const uint64_t slice_bytes = parameters_slice_bytes(job->parameters);
    return cuda_enter(device, error) &&
           cuda_copy(voxels, job->stored[buffer] + slice_bytes * (uint64_t)slices.first,
                     slice_bytes * (uint64_t)slices.count, cudaMemcpyDeviceToHost, job->download_stream,
                     error);
}

const struct backend *backend_cuda(void)
{
    static const struct backend table = {
        .name = "gpu",
        .batch_layers = LAUNCH_LAYERS,
        .count_devices = cuda_count_devices,
        .identify = cuda_identify,
        .open = cuda_open,
        .close = cuda_close,
        .bytes_needed = cuda_bytes_needed,
        .allocate = cuda_allocate,
        .release = cuda_release,
        .keep_buffers = cuda_keep_buffers,
        .pin = cuda_pin,
        .unpin = cuda_unpin,
        .begin_slab = begin_slab,
        .upload = upload,
        .filter = filter,
        .backproject = backproject,
        .end_slab = end_slab,
        .await_slab = await_slab,
        .download = download,
        .measure_link = cuda_measure_link,
    };
    return &table;
}
