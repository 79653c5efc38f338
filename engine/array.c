#include "engine/array.h"

#include "kernels/device_array.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static bool copy_rows(const struct strided_array *array, int image, struct span rows, char *packed,
                      enum copy_direction direction, struct error *error)
{
    if (array->device != ARRAY_ON_HOST)
        return device_array_copy_rows(array, image, rows, packed, direction, error);
    /* A row of adjacent elements is one piece; otherwise each element is. */
    const bool is_adjacent = array->stride_bytes[2] == (int64_t)array->element_bytes;
    const int pieces = is_adjacent ? 1 : array->shape[2];
    const size_t piece_bytes = array->element_bytes * (size_t)(is_adjacent ? array->shape[2] : 1);
    for (int row = rows.first; row < span_end(rows); row++)
        for (int i = 0; i < pieces; i++, packed += piece_bytes) {
            char *piece = strided_array_row(array, image, row) + i * array->stride_bytes[2];
            if (direction == COPY_TO_ARRAY)
                memcpy(piece, packed, piece_bytes);
            else
                memcpy(packed, piece, piece_bytes);
        }
    return true;
}

bool array_read_rows(const struct strided_array *array, int image, struct span rows, void *packed,
                     struct error *error)
{
    return copy_rows(array, image, rows, packed, COPY_FROM_ARRAY, error);
}

static bool write_slices(void *context, struct span slices, const void *voxels, struct error *error)
{
    const struct strided_array *array = context;
    const size_t slice_bytes = array->element_bytes * (size_t)array->shape[1] * (size_t)array->shape[2];
    bool ok = true;
    for (int i = 0; ok && i < slices.count; i++)
        ok = copy_rows(array, slices.first + i, (struct span){0, array->shape[1]},
                       (char *)voxels + slice_bytes * (size_t)i, COPY_TO_ARRAY, error);
    return ok;
}

struct sink array_sink(struct strided_array *volume)
{
    return (struct sink){write_slices, volume, .array = volume};
}

bool array_supply_volume(const struct array_supplier *supplier, const struct grid *grid, enum voxel_type type,
                         struct strided_array *array, struct error *error)
{
    const int shape[3] = {grid->size[2], grid->size[1], grid->size[0]};
    return supplier->supply(supplier->context, ARRAY_VOLUME, shape, type, array, error);
}

bool array_supply_images(const struct array_supplier *supplier, enum array_role role, const int shape[3],
                         enum sample_type type, struct strided_array *array, struct error *error)
{
    static const enum voxel_type types[] = {
        [SAMPLE_UINT8] = VOXEL_UINT8, [SAMPLE_UINT16] = VOXEL_UINT16, [SAMPLE_FLOAT32] = VOXEL_FLOAT32};
    return supplier->supply(supplier->context, role, shape, types[type], array, error);
}

struct copy {
    const struct source *source;
    const struct observer *observer;
    struct strided_array array;
    _Atomic int next_image;
};

static bool copy_images(void *context, int index, int thread, struct error *error)
{
    (void)index, (void)thread;
    struct copy *copy = context;
    const struct source *source = copy->source;
    const struct span rows = {0, source->rows};
    char *samples = malloc(size_max(source_row_bytes(source) * (uint64_t)rows.count, 1));
    bool ok = samples || OUT_OF_MEMORY(error, "an image");
    for (int image; ok && (image = copy->next_image++) < source->count;) {
        ok = observer_may_continue(copy->observer, error) &&
             source->read(source, image, rows, samples, error) &&
             copy_rows(&copy->array, image, rows, samples, COPY_TO_ARRAY, error);
        observer_progress(copy->observer, (image + 1.0) / source->count);
    }
    if (!ok)
        copy->next_image = source->count;
    free(samples);
    return ok;
}

bool array_supply_copy(const struct array_supplier *supplier, enum array_role role,
                       const struct source *source, struct pool *pool, const struct observer *observer,
                       struct error *error)
{
    struct copy copy = {source, .observer = observer};
    return array_supply_images(supplier, role, (int[]){source->count, source->rows, source->columns},
                               source->type, &copy.array, error) &&
           pool_run(pool, copy_images, &copy, source->cost.is_sequential ? 1 : pool_threads(pool), error);
}
