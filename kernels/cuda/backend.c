/* The back end for NVIDIA GPUs: queues each operation's kernels.
 *
 * All kernels go to one stream, so operations need no other ordering and their timings are exact. Copies have
 * two streams of their own. Each operation records an event for the buffers that it has used, and a copy
 * waits for its buffer's event alone. */
#include "kernels/cuda/launch.h"
#include "kernels/cuda/resources.h"
#include "kernels/katsevich.h"

#include <math.h>

/* A launch loads and stores each voxel once. More fetches than this between the two gain nothing. With
 * neighbouring slices, a voxel has only a quarter of a fetch for each layer. */
enum { VOXEL_FETCHES = 96 };

static int preferred_batch_views(const struct parameters *parameters)
{
    return parameters->layout.kind == TEXEL_SLICES ? LAUNCH_LAYERS
                                                   : VOXEL_FETCHES * parameters->layout.layer_views;
}

static bool record_use(const struct configuration *configuration, struct buffer *buffer, struct error *error)
{
    return cuda_check(cudaEventRecord(buffer->last_use, configuration->compute_stream), "queuing work",
                      error);
}

/* An event that was never recorded counts as complete. */
static bool await_use(const struct buffer *buffer, struct error *error)
{
    return cuda_check(cudaEventSynchronize(buffer->last_use), "computing a slab", error);
}

static bool copy_in(struct device *device, struct buffer *buffer, const struct copy_piece *pieces, int count,
                    struct error *error)
{
    cudaStream_t stream = device->configuration->upload_stream;
    struct cuda_scope scope;
    return cuda_leave(&scope, cuda_enter(device->ordinal, &scope, error) && await_use(buffer, error) &&
                                  cuda_copy(buffer->memory, pieces, count, true, stream, error));
}

static bool copy_out(struct device *device, struct buffer *buffer, const struct copy_piece *pieces, int count,
                     struct error *error)
{
    cudaStream_t stream = device->configuration->download_stream;
    struct cuda_scope scope;
    return cuda_leave(&scope, cuda_enter(device->ordinal, &scope, error) && await_use(buffer, error) &&
                                  cuda_copy(buffer->memory, pieces, count, false, stream, error));
}

/* Waits for a timer's operation, and adds its time to the report. */
static bool collect_timer(struct buffer *report, struct timer *timer, struct error *error)
{
    if (!timer->is_pending)
        return true;
    float ms = 0;
    if (!cuda_check(cudaEventSynchronize(timer->ended), "computing a slab", error) ||
        !cuda_check(cudaEventElapsedTime(&ms, timer->started, timer->ended), "reading the device's clock",
                    error))
        return false;
    timer->is_pending = false;
    struct slab_report *times = &report->times;
    if (timer->backproject_launches == 0) {
        times->filter_seconds += 1e-3 * ms;
        return true;
    }
    times->backproject_seconds += 1e-3 * ms;
    times->longest_launch_seconds =
        fmax(times->longest_launch_seconds, 1e-3 * ms / timer->backproject_launches);
    return true;
}

static bool start_timer(const struct configuration *configuration, struct buffer *report, struct error *error)
{
    struct timer *timer = &report->timers[report->next_timer];
    return collect_timer(report, timer, error) &&
           cuda_check(cudaEventRecord(timer->started, configuration->compute_stream), "queuing work", error);
}

static bool stop_timer(const struct configuration *configuration, struct buffer *report,
                       int backproject_launches, struct error *error)
{
    struct timer *timer = &report->timers[report->next_timer];
    report->next_timer = (report->next_timer + 1) % REPORT_TIMERS;
    timer->backproject_launches = backproject_launches;
    timer->is_pending =
        cuda_check(cudaEventRecord(timer->ended, configuration->compute_stream), "queuing work", error);
    return timer->is_pending;
}

static bool zero(struct device *device, struct buffer *buffer, uint64_t bytes, struct error *error)
{
    const struct configuration *configuration = device->configuration;
    struct cuda_scope scope;
    return cuda_leave(&scope,
                      cuda_enter(device->ordinal, &scope, error) &&
                          cuda_check(cudaMemsetAsync(buffer->memory, 0, bytes, configuration->compute_stream),
                                     "clearing a slab", error) &&
                          record_use(configuration, buffer, error));
}

static bool reset_report(struct device *device, struct buffer *report, struct error *error)
{
    report->times = (struct slab_report){0};
    for (int i = 0; i < REPORT_TIMERS; i++)
        report->timers[i].is_pending = false;
    return zero(device, report, sizeof(struct slab_counters), error);
}

static bool read_report(struct device *device, struct buffer *report, struct slab_report *result,
                        struct error *error)
{
    struct cuda_scope scope;
    bool ok = cuda_enter(device->ordinal, &scope, error);
    for (int i = 0; ok && i < REPORT_TIMERS; i++)
        ok = collect_timer(report, &report->timers[i], error);
    *result = report->times;
    const struct copy_piece piece = copy_piece_of(0, &result->counters, sizeof result->counters);
    return cuda_leave(&scope, ok) && copy_out(device, report, &piece, 1, error);
}

static bool clear(struct device *device, struct buffer *sums, int slices, struct error *error)
{
    return zero(device, sums, grid_slice_bytes(&device->configuration->parameters->grid) * (uint64_t)slices,
                error);
}

static cudaError_t queue_filter(const struct configuration *configuration, const struct filter_launch *launch,
                                struct span views)
{
    const struct parameters *parameters = configuration->parameters;
    if (!parameters->helix_views)
        return launch_filter(launch, views.count, configuration->compute_stream);
    const struct katsevich_launch steps = {*launch,
                                           katsevich_weighting_row(parameters),
                                           katsevich_convolving_row(parameters),
                                           parameters->lines,
                                           configuration->helix_views + views.first,
                                           configuration->unit_weights,
                                           configuration->katsevich_views,
                                           configuration->katsevich_scratch};
    return launch_katsevich(&steps, views.count, configuration->compute_stream);
}

static bool filter(struct device *device, const struct slab *slab, struct span views, struct buffer *raw,
                   struct buffer *filtered, struct buffer *report, struct error *error)
{
    const struct configuration *configuration = device->configuration;
    const struct parameters *parameters = configuration->parameters;
    struct filter_launch launch = {
        .parameters = parameters->row,
        .slab = *slab,
        .texel_kind = parameters->layout.kind,
        .first_view = views.first,
        .raw = raw->memory,
        .raw_band_bytes = slab_view_bytes(parameters, slab),
        .gains = configuration->gains,
        .column_taps = configuration->column_taps,
        .weights = configuration->weights + views.first,
        .counters = (struct slab_counters *)report->memory,
        .plan = configuration->filter_plan,
        .fft_tables = configuration->fft_tables,
        .line_integrals = configuration->line_integrals,
        .workspaces = configuration->workspaces,
        .unpacked = parameters->layout.kind == TEXEL_SLICES ? (float *)filtered->memory : NULL,
        .surface = filtered->surface,
        .texture_shape = configuration->texture_shape,
        .texture_first_row = texture_first_row(parameters, &configuration->texture_shape, slab)};
    struct cuda_scope scope;
    const bool ok = cuda_enter(device->ordinal, &scope, error) && start_timer(configuration, report, error) &&
                    cuda_check(queue_filter(configuration, &launch, views), "filtering", error) &&
                    stop_timer(configuration, report, 0, error) && record_use(configuration, raw, error) &&
                    record_use(configuration, report, error);
    return cuda_leave(&scope, ok);
}

static bool pack_slices(const struct configuration *configuration, const struct slab *slab,
                        struct span layers, const struct buffer *filtered, struct error *error)
{
    const struct parameters *parameters = configuration->parameters;
    const struct row_parameters *row = &parameters->row;
    const struct pack_launch launch = {
        .lanes = parameters->layout.slices,
        .taps = configuration->shift_taps,
        .matrices = configuration->matrices + layers.first,
        .view_count = layers.count,
        .filtered = (const float *)filtered->memory,
        .band = slab->filtered_rows,
        .columns = row->kept_columns.count,
        .detector_rows = row->filtered_rows,
        .middle_column = 0.5f * (float)(row->columns - 1) - (float)row->kept_columns.first,
        .surface = filtered->surface,
        .texture_shape = configuration->texture_shape,
        .texel_columns = texture_columns_of(parameters),
        .box = fetched_box_of(parameters, slab),
        .texel_rows = texture_rows_of(parameters, slab),
        .texture_first_row = texture_first_row(parameters, &configuration->texture_shape, slab)};

    return parameters->layout.kind != TEXEL_SLICES || launch.view_count == 0 ||
           launch.texel_rows.count == 0 ||
           cuda_check(launch_pack_slices(&launch, configuration->compute_stream), "packing slices", error);
}

static struct backproject_launch launch_for_slab(const struct configuration *configuration,
                                                 const struct slab *slab, const struct buffer *filtered)
{
    const struct parameters *parameters = configuration->parameters;
    const float column_scale = slice_texels_per_column(&parameters->layout);
    /* In a texture, pixel i has its centre at i + 0.5. */
    return (struct backproject_launch){
        .texture = filtered->texture,
        .mask_lines = configuration->mask_lines,
        .size_x = parameters->grid.size[0],
        .size_y = parameters->grid.size[1],
        .column_scale = column_scale,
        .column_middle = 0.5f + column_scale * (0.5f * (float)(parameters->row.columns - 1) -
                                                (float)parameters->row.kept_columns.first),
        .row_middle = 0.5f * (float)parameters->row.filtered_rows - parameters->layout.slices.row_offset,
        .first_row = (float)texture_first_row(parameters, &configuration->texture_shape, slab),
        .texel_kind = parameters->layout.kind,
        .classes = texture_classes(&parameters->layout),
        .class_ramp = class_ramp_of(&parameters->layout.slices),
        .folds = configuration->texture_shape.folds,
        .fold_columns = configuration->texture_shape.fold_columns,
        .levels = height_weights_levels(&parameters->heights, &parameters->grid, slab->computed_slices),
        .plane = parameters->heights.plane,
        .is_tilted = parameters->heights.is_tilted,
        .is_exact_helix = parameters->helix_views != NULL};
}

/* A copy from pageable memory has read its source by the time it returns. */
static bool send_height_weights(const struct configuration *configuration, struct span views,
                                struct span levels, struct error *error)
{
    const struct parameters *parameters = configuration->parameters;
    if (!height_weights_apply(&parameters->heights))
        return true;
    height_weights_fill(&parameters->heights, &parameters->layout, views, levels,
                        configuration->host_height_weights);
    const size_t bytes =
        (size_t)(views.count / parameters->layout.layer_views) * (size_t)levels.count * sizeof(float);
    return cuda_check(cudaMemcpyAsync(configuration->height_weights, configuration->host_height_weights,
                                      bytes, cudaMemcpyHostToDevice, configuration->compute_stream),
                      "sending the geometry", error);
}

static bool backproject(struct device *device, const struct slab *slab, struct span views,
                        struct buffer *filtered, struct buffer *sums, struct buffer *report,
                        struct error *error)
{
    const struct configuration *configuration = device->configuration;
    const struct parameters *parameters = configuration->parameters;
    const struct launch_size size = configuration->launch_size;
    const struct span layers = layers_of_batch(&parameters->layout, views);
    const struct span slices = slab->computed_slices;
    struct backproject_launch launch = launch_for_slab(configuration, slab, filtered);
    /* Which slices share a texel must not depend on the slab. */
    const int first_slice =
        slices.first - (parameters->layout.kind == TEXEL_SLICES ? slices.first % SLICE_LANES : 0);
    int launches = 0;
    struct cuda_scope scope;
    bool ok = cuda_enter(device->ordinal, &scope, error) &&
              send_height_weights(configuration, views, launch.levels, error) &&
              start_timer(configuration, report, error) &&
              pack_slices(configuration, slab, layers, filtered, error);
    for (; ok && launch.first_layer < layers.count; launch.first_layer += size.layers) {
        launch.layer_count = int_min(size.layers, layers.count - launch.first_layer);
        launch.matrices =
            configuration->matrices + views.first + launch.first_layer * parameters->layout.layer_views;
        if (height_weights_apply(&parameters->heights))
            launch.height_weights =
                configuration->height_weights + (size_t)launch.first_layer * (size_t)launch.levels.count;
        for (int z = first_slice; ok && z < span_end(slices); z += size.slices, launches++) {
            const struct span stored = span_overlap(slices, (struct span){z, size.slices});
            launch.voxels = (float *)sums->memory + grid_slice_voxels(&parameters->grid) *
                                                        (uint64_t)(stored.first - slab->slices.first);
            launch.slices = (struct span){stored.first - z, stored.count};
            launch.first_z = (float)z - 0.5f * (float)(parameters->grid.size[2] - 1);
            ok = cuda_check(launch_backproject(&launch, configuration->compute_stream), "backprojecting",
                            error);
        }
    }
    return cuda_leave(&scope, ok && stop_timer(configuration, report, int_max(launches, 1), error) &&
                                  record_use(configuration, sums, error));
}

static bool add_field(struct device *device, const struct slab *slab, const float *field, struct buffer *sums,
                      struct error *error)
{
    static const char action[] = "adding the cone correction";
    struct configuration *configuration = device->configuration;
    const struct parameters *parameters = configuration->parameters;
    const struct grid *grid = &parameters->grid;
    const struct span slices = slab->computed_slices;
    const struct field_launch launch = {
        parameters->cone_field,
        configuration->cone_field,
        grid_frame_of(grid),
        grid_is_tilted(grid),
        configuration->mask_lines,
        grid->size[0],
        grid->size[1],
        slices,
        (float *)sums->memory + grid_slice_voxels(grid) * (uint64_t)(slices.first - slab->slices.first)};
    struct cuda_scope scope;
    bool ok = cuda_enter(device->ordinal, &scope, error);
    /* On the upload stream, the copy does not wait for the batches that are queued. */
    const struct copy_piece piece = copy_piece_of(0, field, field_shape_bytes(&launch.shape));
    if (ok && !configuration->has_cone_field)
        ok = configuration->has_cone_field = cuda_copy((char *)configuration->cone_field, &piece, 1, true,
                                                       configuration->upload_stream, error);
    return cuda_leave(
        &scope, ok && cuda_check(launch_add_field(&launch, configuration->compute_stream), action, error) &&
                    record_use(configuration, sums, error));
}

static bool mask_slab(struct device *device, const struct slab *slab, struct buffer *sums,
                      struct error *error)
{
    const struct configuration *configuration = device->configuration;
    const struct parameters *parameters = configuration->parameters;
    if (!mask_has_end_slices(&parameters->mask, slab->slices))
        return true;
    const struct mask_launch launch = {parameters->grid, parameters->mask.coverage, parameters->mask.test,
                                       slab->slices, (float *)sums->memory};
    struct cuda_scope scope;
    const bool ok = cuda_enter(device->ordinal, &scope, error) &&
                    cuda_check(launch_mask(&launch, configuration->compute_stream), "masking a slab", error);
    return cuda_leave(&scope, ok && record_use(configuration, sums, error));
}

static bool encode(struct device *device, struct buffer *sums, int slices, struct buffer *encoded,
                   struct buffer *report, struct error *error)
{
    const struct configuration *configuration = device->configuration;
    const struct parameters *parameters = configuration->parameters;
    const struct encode_launch launch = {
        encoder_of(&parameters->encoding), (const float *)sums->memory, encoded->memory,
        grid_slice_voxels(&parameters->grid) * (uint64_t)slices, (struct slab_counters *)report->memory};
    if (encoded == sums && !launch.encoder.is_needed)
        return true;
    struct cuda_scope scope;
    const bool ok =
        cuda_enter(device->ordinal, &scope, error) &&
        cuda_check(launch_encode(&launch, configuration->compute_stream), "converting a slab", error) &&
        record_use(configuration, sums, error) && record_use(configuration, encoded, error) &&
        record_use(configuration, report, error);
    return cuda_leave(&scope, ok);
}

const struct backend *backend_cuda(void)
{
    static const struct backend table = {
        .name = "gpu",
        .is_asynchronous = true,
        .count_devices = cuda_count_devices,
        .identify = cuda_identify,
        .nominal_speed = cuda_nominal_speed,
        .open = cuda_open,
        .close = cuda_close,
        .pin = cuda_pin,
        .unpin = cuda_unpin,
        .measure_link = cuda_measure_link,
        .preferred_batch_views = preferred_batch_views,
        .bytes_needed = cuda_bytes_needed,
        .configure = cuda_configure,
        .release = cuda_release,
        .keep_buffers = cuda_keep_buffers,
        .allocate = cuda_allocate,
        .free = cuda_free,
        .copy_in = copy_in,
        .copy_out = copy_out,
        .reset_report = reset_report,
        .read_report = read_report,
        .clear = clear,
        .filter = filter,
        .backproject = backproject,
        .add_field = add_field,
        .mask = mask_slab,
        .encode = encode,
    };
    return &table;
}
