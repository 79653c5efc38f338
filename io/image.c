#include "io/image.h"

#include "io/file.h"
#include "io/readers.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct image_reader *const readers[] = {&tiff_reader, &png_reader};

bool page_list_add(struct page_list *list, const struct image_page *page, struct error *error)
{
    if (list->count == list->capacity) {
        struct image_page *pages =
            list->capacity < INT_MAX / 2
                ? realloc(list->pages, (2 * (size_t)list->capacity + 1) * sizeof *pages)
                : NULL;
        if (!pages)
            return OUT_OF_MEMORY(error, "a list of images");
        list->pages = pages;
        list->capacity = 2 * list->capacity + 1;
    }
    list->pages[list->count++] = *page;
    return true;
}

void page_list_free(struct page_list *list)
{
    free(list->pages);
    *list = (struct page_list){0};
}

struct page_name page_name(const char *path, int index_in_file)
{
    struct page_name name;
    if (index_in_file == 0)
        snprintf(name.text, sizeof name.text, "%s", path);
    else
        snprintf(name.text, sizeof name.text, "%s, page %d", path, index_in_file + 1);
    return name;
}

bool image_check_size(const char *name, uint32_t columns, uint32_t rows, struct error *error)
{
    return (columns >= 1 && rows >= 1 && columns <= IMAGE_LONGEST_SIDE && rows <= IMAGE_LONGEST_SIDE) ||
           REFUSE(error, "%s claims to be %" PRIu32 " x %" PRIu32 " pixels; each side must be from 1 to %d",
                  name, columns, rows, IMAGE_LONGEST_SIDE);
}

bool image_check_unchanged(const struct image_page *page, const struct image_format *found,
                           struct error *error)
{
    return (found->columns == page->format.columns && found->rows == page->format.rows &&
            found->type == page->format.type) ||
           REFUSE(error, "%s changed while it was in use; run again once it is complete", page->path);
}

bool image_index(const char *path, struct page_list *list, struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    unsigned char first_bytes[8];
    const bool ok = input_read(&file, 0, first_bytes, sizeof first_bytes, error);
    input_close(&file);
    if (!ok)
        return false;

    for (int i = 0; i < COUNT_OF(readers); i++)
        if (readers[i]->recognises(first_bytes)) {
            const int count_before = list->count;
            if (readers[i]->index(path, list, error))
                return true;
            list->count = count_before;
            return false;
        }
    return REFUSE(error, "%s is not a TIFF or PNG image; convert it to one, or leave it out", path);
}

static void swap_bytes(void *samples, enum sample_type type, size_t count)
{
    unsigned char *bytes = samples;
    if (type == SAMPLE_UINT16) {
        uint16_t *values = samples;
        for (size_t i = 0; i < count; i++)
            values[i] = (uint16_t)(values[i] << 8 | values[i] >> 8);
    } else if (type == SAMPLE_FLOAT32) {
        for (size_t i = 0; i < count; i++) {
            uint32_t value;
            memcpy(&value, bytes + i * sizeof value, sizeof value);
            value = __builtin_bswap32(value);
            memcpy(bytes + i * sizeof value, &value, sizeof value);
        }
    }
}

static bool read_plain_rows(const struct image_page *page, struct span rows, void *samples,
                            struct error *error)
{
    struct input_file file;
    if (!input_open(page->path, &file, error))
        return false;
    const uint64_t row_bytes = image_row_bytes(&page->format);
    const bool ok = input_read(&file, page->plain_offset + (uint64_t)rows.first * row_bytes, samples,
                               (size_t)rows.count * row_bytes, error);
    input_close(&file);
    if (ok && page->is_byte_swapped)
        swap_bytes(samples, page->format.type, (size_t)rows.count * (size_t)page->format.columns);
    return ok;
}

bool image_read_rows(const struct image_page *page, struct span rows, void *samples, struct error *error)
{
    if (rows.count == 0)
        return true;
    if (rows.first < 0 || rows.count < 0 || rows.count > page->format.rows - rows.first)
        return FAIL(error, "%s has %d rows, but %d from row %d were asked for", page->path, page->format.rows,
                    rows.count, rows.first);
    return page->is_plain ? read_plain_rows(page, rows, samples, error)
                          : page->reader->read_rows(page, rows, samples, error);
}
