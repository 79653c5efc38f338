#include "scan/array_source.h"

#include "engine/array.h"

#include <stdlib.h>
#include <string.h>

static bool read_rows(const struct source *source, int image, struct span rows, void *samples,
                      struct error *error)
{
    const struct image_array *images = source->context;
    const bool is_converted = stored_type_needs_conversion(images->type);
    const size_t count = (size_t)source->columns * (size_t)rows.count;
    void *stored = is_converted ? malloc(size_max(count * images->array.element_bytes, 1)) : samples;
    const bool ok = (stored || OUT_OF_MEMORY(error, images->name)) &&
                    (images->cache ? array_cache_read(images->cache, image, rows, stored, error)
                                   : array_read_rows(&images->array, image, rows, stored, error));
    if (ok && images->is_byte_swapped)
        swap_bytes(stored, images->array.element_bytes, count);
    if (ok && is_converted)
        stored_type_convert(images->type, stored, 1, count, false, samples);
    if (is_converted)
        free(stored);
    return ok;
}

static const char *name_image(const struct source *source, int image)
{
    (void)image;
    return ((const struct image_array *)source->context)->name;
}

struct source array_source(struct image_array *images)
{
    const struct strided_array *array = &images->array;
    const bool is_converted = stored_type_needs_conversion(images->type);
    struct image_format format;
    stored_type_describe(images->type, &format);
    struct source source = {
        .count = array->shape[0],
        .rows = array->shape[1],
        .columns = array->shape[2],
        .type = format.type,
        .read = read_rows,
        .name = name_image,
        .context = images,
        .array = is_converted || images->is_byte_swapped ? NULL : array,
        .cost = {.held_bytes = images->cache ? array_cache_bytes() : 0,
                 .scratch_row_bytes = is_converted ? array->element_bytes * (size_t)array->shape[2] : 0,
                 .is_in_memory = true}};
    memcpy(source.stored_type, format.stored_type, sizeof source.stored_type);
    return source;
}
