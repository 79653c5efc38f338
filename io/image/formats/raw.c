/* Reads files that hold nothing but pixels, by the layout that the user states. */
#include "io/image/page.h"
#include "io/image/pixel_array.h"

#include <inttypes.h>

static const struct stored_type stored_types[] = {
    [RAW_UINT8] = {NUMBER_UNSIGNED, 8}, [RAW_UINT16] = {NUMBER_UNSIGNED, 16},
    [RAW_INT16] = {NUMBER_SIGNED, 16},  [RAW_UINT32] = {NUMBER_UNSIGNED, 32},
    [RAW_INT32] = {NUMBER_SIGNED, 32},  [RAW_FLOAT32] = {NUMBER_FLOAT, 32},
    [RAW_FLOAT64] = {NUMBER_FLOAT, 64},
};

static bool count_pages(const struct input_file *file, struct pixel_array *array, struct error *error)
{
    const uint64_t page_bytes = pixel_array_page_bytes(array), bytes = size_less(file->bytes, array->offset);
    array->pages = bytes / size_max(page_bytes, 1);
    const uint64_t rest_bytes = bytes - array->pages * page_bytes;
    return (array->pages > 0 && rest_bytes == 0) ||
           REFUSE(error,
                  "%s has %" PRIu64 " bytes: a header of %" PRIu64 ", %" PRIu64
                  " image%s of %d x %d x %d = %" PRIu64 ", and %" PRIu64
                  " left over; either it is cut short, or projections.raw has the wrong size, type or "
                  "header_bytes",
                  file->path, file->bytes, size_min(array->offset, file->bytes), array->pages,
                  array->pages == 1 ? "" : "s", array->columns, array->rows, array->type.bits / 8, page_bytes,
                  rest_bytes);
}

bool raw_index(const char *path, const struct raw_layout *layout, struct page_list *list, struct error *error)
{
    struct pixel_array array = {.columns = layout->size[0],
                                .rows = layout->size[1],
                                .type = stored_types[layout->type],
                                .offset = (uint64_t)layout->header_bytes,
                                .is_big_endian = layout->big_endian};
    struct input_file file;
    if (!image_check_size(path, (uint32_t)array.columns, (uint32_t)array.rows, error) ||
        !input_open(path, &file, error))
        return false;
    const bool ok = count_pages(&file, &array, error) && pixel_array_index(path, &file, &array, list, error);
    input_close(&file);
    return ok;
}

const struct image_reader raw_reader = {"raw", {".raw", ".bin"}, .read_rows = pixel_array_read_rows};
