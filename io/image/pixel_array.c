#include "io/image/pixel_array.h"

#include "io/file/gzip_stream.h"
#include "io/file/zlib_index.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Numbers that need converting pass through a buffer of about this size. */
static const uint64_t CHUNK_BYTES = MIB / 4;

/* Some writers end the file with a line break. */
enum { LINE_END_BYTES = 2 };

struct array_store {
    struct page_store store;
    struct pixel_array array;
    struct zlib_index *zlib; /* one of these two, if it is compressed */
    struct gzip_stream *stream;
    char data_path[];
};

static uint64_t stored_row_bytes(const struct pixel_array *array)
{
    return (uint64_t)array->columns * (uint64_t)array->type.bits / 8;
}

static bool is_byte_swapped(const struct pixel_array *array)
{
    return array->type.bits > 8 && array->is_big_endian != HOST_IS_BIG_ENDIAN;
}

/* A compressed band is read at once, since each read may have to start from the top of its page. */
static int chunk_rows(const struct pixel_array *array)
{
    return array->is_compressed ? array->rows
                                : size_count(CHUNK_BYTES, stored_row_bytes(array), 1, array->rows);
}

static bool is_read_in_place(const struct pixel_array *array)
{
    return !stored_type_needs_conversion(array->type) && !array->is_bottom_up;
}

static bool check_length(const char *path, const struct input_file *data, const struct pixel_array *array,
                         const struct image_format *format, struct error *error)
{
    const uint64_t bytes = size_times(pixel_array_page_bytes(array), array->pages);
    const uint64_t present_bytes = size_less(data->bytes, array->offset);
    if (array->is_compressed)
        return image_check_ratio(path, format, bytes, present_bytes, DEFLATE_BEST_RATIO, error);
    if (!input_holds(data, array->offset, bytes, error))
        return false;
    const uint64_t surplus_bytes = present_bytes - bytes;
    return array->may_have_trailer || surplus_bytes <= LINE_END_BYTES ||
           surplus_bytes < stored_row_bytes(array) ||
           REFUSE(error,
                  "%s holds %" PRIu64 " bytes of pixels, but the header's %d x %d x %" PRIu64
                  " %s make %" PRIu64 "; correct the header, or export it again",
                  data->path, present_bytes, array->columns, array->rows, array->pages, format->stored_type,
                  bytes);
}

static void destroy_store(struct page_store *store)
{
    zlib_index_destroy(((struct array_store *)store)->zlib);
    gzip_stream_close(((struct array_store *)store)->stream);
    free(store);
}

static struct array_store *add_store(const struct input_file *data, const struct pixel_array *array,
                                     struct page_list *list, struct error *error)
{
    const size_t path_bytes = strlen(data->path) + 1;
    struct array_store *store = malloc(sizeof *store + path_bytes);
    if (!store) {
        (void)OUT_OF_MEMORY(error, data->path);
        return NULL;
    }
    *store = (struct array_store){.store = {list->stores, destroy_store}, .array = *array};
    memcpy(store->data_path, data->path, path_bytes);
    list->stores = &store->store;
    if (!array->is_compressed)
        return store;
    if (array->is_streamed)
        return gzip_stream_open(data, array->offset, &store->stream, error) ? store : NULL;
    if (!zlib_index_create(data, array->offset, pixel_array_page_bytes(array), (int)array->pages,
                           &store->zlib, error) ||
        (!list->defers_checks && !zlib_index_check(store->zlib, data, list->observer, error)))
        return NULL;
    list->held_bytes += zlib_index_bytes(store->zlib);
    return store;
}

bool pixel_array_index(const char *path, const struct input_file *data, const struct pixel_array *array,
                       struct page_list *list, struct error *error)
{
    struct image_page page = {
        .path = path,
        .reader = &raw_reader,
        .format = {.columns = array->columns, .rows = array->rows},
        .locator = array->is_compressed ? array->skipped_bytes : array->offset,
        .is_plain = is_read_in_place(array) && !array->is_compressed,
        .is_byte_swapped = is_byte_swapped(array),
        .is_streamed = array->is_compressed && array->is_streamed,
        .rows_per_decode = array->is_compressed ? array->rows : 1,
        .scratch_bytes =
            (is_read_in_place(array) ? 0 : (uint64_t)chunk_rows(array) * stored_row_bytes(array)) +
            (array->is_compressed ? ZLIB_READ_BYTES : 0),
    };
    stored_type_describe(array->type, &page.format);
    if (!image_check_page_count(path, array->pages, error) ||
        !check_length(path, data, array, &page.format, error))
        return false;
    struct array_store *store = add_store(data, array, list, error);
    if (!store)
        return false;
    page.store = &store->store;
    page.data_path = strcmp(path, data->path) == 0 ? NULL : store->data_path;
    for (; page.index_in_file < (int)array->pages; page.index_in_file++) {
        page.plain_offset = page.locator;
        if (!page_list_add(list, &page, error))
            return false;
        page.locator += pixel_array_page_bytes(array);
    }
    return true;
}

bool pixel_array_awaits_check(const struct image_page *page)
{
    const struct array_store *store = (const struct array_store *)page->store;
    return store->zlib &&
           zlib_index_checked_bytes(store->zlib) < page->locator + pixel_array_page_bytes(&store->array);
}

/* `rows` are in the file's order. The numbers come in the host's byte order. */
static bool read_stored(const struct image_page *page, const struct input_file *data, struct span rows,
                        void *stored, struct error *error)
{
    const struct array_store *store = (const struct array_store *)page->store;
    const struct pixel_array *array = &store->array;
    const uint64_t offset = page->locator + (uint64_t)rows.first * stored_row_bytes(array);
    const size_t bytes = (size_t)rows.count * stored_row_bytes(array);
    const bool is_last = page->index_in_file + 1 == (int)array->pages && span_end(rows) == array->rows;
    const bool ok = store->zlib ? zlib_index_read(store->zlib, data, offset, stored, bytes, error)
                    : store->stream
                        ? gzip_stream_read(store->stream, data->path, offset, stored, bytes, is_last, error)
                        : input_read(data, offset, stored, bytes, error);
    if (ok && is_byte_swapped(array))
        swap_bytes(stored, (size_t)array->type.bits / 8, (size_t)rows.count * (size_t)array->columns);
    return ok;
}

static bool read_through_buffer(const struct image_page *page, const struct input_file *data,
                                struct span rows, char *samples, struct error *error)
{
    const struct pixel_array *array = &((const struct array_store *)page->store)->array;
    const size_t columns = (size_t)array->columns, row_bytes = stored_row_bytes(array);
    const int most_rows = int_min(chunk_rows(array), rows.count);
    const int first_stored = array->is_bottom_up ? array->rows - span_end(rows) : rows.first;
    char *stored = malloc((size_t)most_rows * row_bytes);
    bool ok = stored || OUT_OF_MEMORY(error, page->path);
    for (int done = 0; ok && done < rows.count; done += most_rows) {
        const struct span chunk = {first_stored + done, int_min(most_rows, rows.count - done)};
        ok = read_stored(page, data, chunk, stored, error);
        for (int i = 0; ok && i < chunk.count; i++) {
            const int place = array->is_bottom_up ? rows.count - 1 - (done + i) : done + i;
            char *row = samples + (size_t)place * columns * delivered_sample_bytes(page);
            if (stored_type_needs_conversion(array->type))
                stored_type_convert(array->type, stored + (size_t)i * row_bytes, 1, columns,
                                    page->wants_doubles, row);
            else
                memcpy(row, stored + (size_t)i * row_bytes, row_bytes);
        }
    }
    free(stored);
    return ok;
}

bool pixel_array_read_rows(const struct image_page *page, const struct input_file *data, struct span rows,
                           void *samples, struct error *error)
{
    const struct array_store *store = (const struct array_store *)page->store;
    return is_read_in_place(&store->array) ? read_stored(page, data, rows, samples, error)
                                           : read_through_buffer(page, data, rows, samples, error);
}
