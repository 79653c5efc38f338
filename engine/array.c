#include "engine/array.h"

#include "kernels/device_array.h"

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
