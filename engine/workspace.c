#include "engine/workspace.h"

#include "engine/compute.h"

_Static_assert((int)DEVICE_CPU == (int)ARRAY_ON_HOST, "arrays and devices share their ordinals");

/* The pieces of an array that one call copies. */
enum { MOST_PIECES = 128 };

/* Floats are encoded in place. Integers get buffers of their own, and then one buffer of sums serves every
 * slab. */
struct device_setup workspace_setup(const struct backend *backend, const struct parameters *parameters,
                                    const struct capacity *capacity, int slab_buffers,
                                    const struct device_limits *limits)
{
    const bool is_in_place = parameters->encoding.type == VOXEL_FLOAT32;
    return (struct device_setup){
        .parameters = parameters,
        .capacity = *capacity,
        .buffer_counts = {[BUFFER_RAW] = backend->is_asynchronous ? MOST_RAW_BUFFERS : 1,
                          [BUFFER_FILTERED] = 1,
                          [BUFFER_SUMS] = is_in_place ? slab_buffers : 1,
                          [BUFFER_ENCODED] = is_in_place ? 0 : slab_buffers,
                          [BUFFER_REPORT] = slab_buffers},
        .limits = *limits};
}

static bool allocate(const struct workspace *workspace, enum buffer_kind kind, struct buffer **buffer,
                     struct error *error)
{
    return workspace->backend->allocate(workspace->device, kind, buffer, error);
}

bool workspace_open(const struct backend *backend, struct device *device, const struct device_setup *setup,
                    struct workspace *workspace, struct error *error)
{
    const int *counts = setup->buffer_counts;
    *workspace = (struct workspace){backend, device, setup->parameters, .raw_count = counts[BUFFER_RAW]};
    bool ok = backend->configure(device, setup, error) &&
              allocate(workspace, BUFFER_FILTERED, &workspace->filtered, error);
    for (int i = 0; ok && i < counts[BUFFER_RAW]; i++)
        ok = allocate(workspace, BUFFER_RAW, &workspace->raw[i], error);
    for (int i = 0; ok && i < counts[BUFFER_REPORT]; i++) {
        struct slab_buffer *slab = &workspace->slabs[i];
        slab->sums = workspace->slabs[0].sums;
        ok = i >= counts[BUFFER_SUMS] || allocate(workspace, BUFFER_SUMS, &slab->sums, error);
        slab->encoded = slab->sums;
        ok = ok &&
             (i >= counts[BUFFER_ENCODED] || allocate(workspace, BUFFER_ENCODED, &slab->encoded, error)) &&
             allocate(workspace, BUFFER_REPORT, &slab->report, error);
    }
    /* The memory that this worker did get may be what another one on the same GPU lacks. */
    if (!ok)
        workspace_close(workspace);
    return ok;
}

void workspace_close(struct workspace *workspace)
{
    if (workspace->backend)
        workspace->backend->release(workspace->device);
    *workspace = (struct workspace){0};
}

bool workspace_begin_slab(struct workspace *workspace, int buffer, const struct slab *slab,
                          struct error *error)
{
    const struct slab_buffer *target = &workspace->slabs[buffer];
    return workspace->backend->clear(workspace->device, target->sums, slab->slices.count, error) &&
           workspace->backend->reset_report(workspace->device, target->report, error);
}

static bool load_pieces(struct workspace *workspace, const struct copy_piece *pieces, int count,
                        struct error *error)
{
    return workspace->backend->copy_in(workspace->device, workspace->raw[workspace->loading], pieces, count,
                                       error);
}

bool workspace_load(struct workspace *workspace, const struct slab *slab, struct span positions,
                    const void *samples, struct error *error)
{
    const uint64_t view_bytes = slab_view_bytes(workspace->parameters, slab);
    const struct copy_piece piece = copy_piece_of(view_bytes * (uint64_t)positions.first, samples,
                                                  view_bytes * (uint64_t)positions.count);
    return load_pieces(workspace, &piece, 1, error);
}

bool workspace_add_batch(struct workspace *workspace, int buffer, const struct slab *slab, struct span views,
                         struct error *error)
{
    const struct backend *backend = workspace->backend;
    const struct slab_buffer *target = &workspace->slabs[buffer];
    struct buffer *raw = workspace->raw[workspace->loading];
    workspace->loading = (workspace->loading + 1) % workspace->raw_count;
    return backend->filter(workspace->device, slab, views, raw, workspace->filtered, target->report, error) &&
           backend->backproject(workspace->device, slab, views, workspace->filtered, target->sums,
                                target->report, error);
}

bool workspace_end_slab(struct workspace *workspace, int buffer, const struct slab *slab, const float *field,
                        struct error *error)
{
    const struct slab_buffer *target = &workspace->slabs[buffer];
    return (!field || workspace->backend->add_field(workspace->device, slab, field, target->sums, error)) &&
           workspace->backend->mask(workspace->device, slab, target->sums, error) &&
           workspace->backend->encode(workspace->device, target->sums, slab->slices.count, target->encoded,
                                      target->report, error);
}

bool workspace_await_slab(const struct workspace *workspace, int buffer, struct slab_report *report,
                          struct error *error)
{
    return workspace->backend->read_report(workspace->device, workspace->slabs[buffer].report, report, error);
}

static bool store_pieces(const struct workspace *workspace, int buffer, const struct copy_piece *pieces,
                         int count, struct error *error)
{
    return workspace->backend->copy_out(workspace->device, workspace->slabs[buffer].encoded, pieces, count,
                                        error);
}

bool workspace_store(const struct workspace *workspace, int buffer, struct span slices, void *voxels,
                     struct error *error)
{
    const uint64_t slice_bytes = parameters_slice_bytes(workspace->parameters);
    const struct copy_piece piece =
        copy_piece_of(slice_bytes * (uint64_t)slices.first, voxels, slice_bytes * (uint64_t)slices.count);
    return store_pieces(workspace, buffer, &piece, 1, error);
}

static uint64_t array_row_bytes(const struct strided_array *array)
{
    return array->element_bytes * (uint64_t)array->shape[2];
}

/* CUDA's pitched copies take rows that do not overlap, and that are less than 2 GiB apart. */
bool workspace_can_address(int ordinal, const struct strided_array *array)
{
    return array && array->device == ordinal && array->stride_bytes[2] == (int64_t)array->element_bytes &&
           array->stride_bytes[1] >= (int64_t)array_row_bytes(array) && array->stride_bytes[1] <= INT32_MAX;
}

/* Rows of one image, which start at row `buffer_row` of a buffer. */
static struct copy_piece array_piece(const struct strided_array *array, int image, struct span rows,
                                     uint64_t buffer_row)
{
    const uint64_t row_bytes = array_row_bytes(array);
    return (struct copy_piece){buffer_row * row_bytes, strided_array_row(array, image, rows.first), row_bytes,
                               (uint64_t)rows.count, (uint64_t)array->stride_bytes[1]};
}

bool workspace_load_array(struct workspace *workspace, const struct slab *slab, struct span views,
                          const struct strided_array *array, struct error *error)
{
    bool ok = true;
    for (int position = 0; ok && position < views.count;) {
        struct copy_piece pieces[MOST_PIECES];
        int count = 0;
        for (; position < views.count && count < MOST_PIECES; position++) {
            const int view = view_order_at(workspace->parameters, views.first + position);
            const uint64_t first_row = (uint64_t)position * (uint64_t)slab->raw_rows.count;
            if (view != NO_VIEW)
                pieces[count++] = array_piece(array, view, slab->raw_rows, first_row);
        }
        ok = load_pieces(workspace, pieces, count, error);
    }
    return ok;
}

bool workspace_store_array(const struct workspace *workspace, int buffer, const struct slab *slab,
                           const struct strided_array *array, struct error *error)
{
    const struct span lines = {0, array->shape[1]};
    bool ok = true;
    for (int done = 0; ok && done < slab->slices.count;) {
        struct copy_piece pieces[MOST_PIECES];
        int count = 0;
        for (; done < slab->slices.count && count < MOST_PIECES; done++)
            pieces[count++] =
                array_piece(array, slab->slices.first + done, lines, (uint64_t)done * (uint64_t)lines.count);
        ok = store_pieces(workspace, buffer, pieces, count, error);
    }
    return ok;
}
