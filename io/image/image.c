#include "io/image/image.h"

#include "core/text.h"
#include "io/file/file_kind.h"
#include "io/image/stored_type.h"

#include <stdlib.h>
#include <string.h>

/* The table of formats. The first that recognises a file reads it. */
#define IMAGE_FORMATS(ROW) ROW(tiff) ROW(png) ROW(pfm) ROW(metaimage)

#define DECLARE(name) extern const struct image_reader name##_reader;
#define ADDRESS(name) &name##_reader,
IMAGE_FORMATS(DECLARE)
static const struct image_reader *const readers[] = {IMAGE_FORMATS(ADDRESS)};

static bool has_ending_of(const struct image_reader *reader, const char *path)
{
    return text_ends_with_any(path, reader->endings, COUNT_OF(reader->endings));
}

static const struct image_reader *reader_by_name(const char *path)
{
    for (int i = 0; i < COUNT_OF(readers); i++)
        if (has_ending_of(readers[i], path))
            return readers[i];
    return NULL;
}

bool image_is_named_as_image(const char *path)
{
    return reader_by_name(path) != NULL;
}

bool image_is_named_as_raw(const char *path)
{
    return has_ending_of(&raw_reader, path);
}

struct image_list_text image_endings(void)
{
    const char *endings[(COUNT_OF(readers) + 1) * COUNT_OF(raw_reader.endings)];
    int count = 0;
    for (int i = 0; i <= COUNT_OF(readers); i++) {
        const struct image_reader *reader = i < COUNT_OF(readers) ? readers[i] : &raw_reader;
        for (int k = 0; k < COUNT_OF(reader->endings) && reader->endings[k]; k++)
            endings[count++] = reader->endings[k];
    }
    struct image_list_text list = {""};
    for (int i = 0; i < count; i++)
        text_append_choice(list.text, sizeof list.text, i, count, endings[i]);
    return list;
}

bool image_find_data_file(const char *path, char **data_path, struct error *error)
{
    const struct image_reader *reader = reader_by_name(path);
    *data_path = NULL;
    return !reader || !reader->find_data_file || reader->find_data_file(path, data_path, error);
}

const char *image_format_name(const struct image_page *page)
{
    return page->reader->name;
}

bool image_read_spacing(const struct image_page *page, double spacing_mm[3], struct error *error)
{
    spacing_mm[0] = spacing_mm[1] = spacing_mm[2] = 0;
    return !page->reader->read_spacing || page->reader->read_spacing(page->path, spacing_mm, error);
}

bool image_awaits_check(const struct image_page *page)
{
    return page->reader->awaits_check && page->reader->awaits_check(page);
}

bool image_is_raw(const struct image_page *page)
{
    return page->reader == &raw_reader;
}

/* The index in `readers`, or -1 for a file that no reader knows. */
static int find_reader(const char *path, const struct file_start *start)
{
    for (int i = 0; i < COUNT_OF(readers); i++)
        if (readers[i]->recognises(start))
            return i;
    for (int i = 0; i < COUNT_OF(readers); i++)
        if (readers[i]->trusts_ending && has_ending_of(readers[i], path))
            return i;
    return -1;
}

/* Replaces a refusal with one that names the file's format, if that is known and cannot be read. */
static bool name_other_format(const struct input_file *file, struct error *error)
{
    const struct file_kind *kind = NULL;
    if (error->kind == ERROR_REFUSED && file_kind_find(file, &kind, error) && kind && kind->advice)
        return REFUSE(error, "%s is %s, which cannot be read as a scan's image; %s", file->path, kind->name,
                      kind->advice);
    return false;
}

static bool refuse_unknown(const char *path, struct error *error)
{
    for (int i = 0; i < COUNT_OF(readers); i++)
        if (has_ending_of(readers[i], path))
            return REFUSE(
                error,
                "%s is not a %s image, whatever its name says; copy or export it again, or leave it out",
                path, readers[i]->name);
    if (image_is_named_as_raw(path))
        return REFUSE(
            error,
            "%s has no header; describe its pixels in the config, as in projections.raw = {\"size\": "
            "[columns, rows], \"type\": \"uint16\"}, or name its .mhd file if it has one",
            path);
    struct image_list_text names = {""};
    for (int i = 0; i < COUNT_OF(readers); i++)
        text_append_choice(names.text, sizeof names.text, i, COUNT_OF(readers), readers[i]->name);
    return REFUSE(error,
                  "%s is not a %s file; convert it to one, leave it out, or if it "
                  "holds bare pixels describe them with projections.raw",
                  path, names.text);
}

static bool index_by_content(const struct input_file *file, const struct raw_layout *raw,
                             struct page_list *list, struct error *error)
{
    const char *path = file->path;
    struct file_start start;
    if (!file_start_read(file, &start, error))
        return false;
    const int row = find_reader(path, &start);
    /* A TIFF that has lost its header is damaged, not raw. */
    if (row < 0)
        return (raw && !image_is_named_as_image(path) ? raw_index(path, raw, list, error)
                                                      : refuse_unknown(path, error)) ||
               name_other_format(file, error);
    const int count_before = list->count;
    if (readers[row]->index(file, list, error)) {
        for (int i = count_before; i < list->count; i++)
            list->pages[i].reader = readers[row];
        return true;
    }

    /* The first pixels of a raw file can match a format's signature by chance. */
    struct error as_raw;
    return raw && image_is_named_as_raw(path) && error->kind == ERROR_REFUSED &&
           list->count == count_before && raw_index(path, raw, list, &as_raw);
}

bool image_index_or_raw(const char *path, const struct raw_layout *raw, struct page_list *list,
                        struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    const int count_before = list->count;
    struct file_stamp stamp;
    const bool ok = file_stamp_take(&file, &stamp, error) && index_by_content(&file, raw, list, error);
    input_close(&file);
    if (ok)
        page_list_stamp(list, count_before, &stamp);
    else
        list->count = count_before;
    return ok;
}

bool image_index(const char *path, struct page_list *list, struct error *error)
{
    return image_index_or_raw(path, NULL, list, error);
}

static bool read_plain_rows(const struct image_page *page, const struct input_file *file, struct span rows,
                            void *samples, struct error *error)
{
    const uint64_t row_bytes = image_row_bytes(&page->format);
    const bool ok = input_read(file, page->plain_offset + (uint64_t)rows.first * row_bytes, samples,
                               (size_t)rows.count * row_bytes, error);
    if (ok && page->is_byte_swapped)
        swap_bytes(samples, sample_bytes(page->format.type),
                   (size_t)rows.count * (size_t)page->format.columns);
    return ok;
}

void image_handle_close(struct image_handle *handle)
{
    if (handle->file.path)
        input_close(&handle->file);
    handle->file.path = NULL;
}

bool image_handle_open(struct image_handle *handle, const struct image_page *page, struct error *error)
{
    if (handle->file.path == image_pixels_path(page))
        return true;
    image_handle_close(handle);
    if (input_open(image_pixels_path(page), &handle->file, error))
        return true;
    handle->file.path = NULL;
    return page->is_stamped && error->kind == ERROR_REFUSED ? WITHIN(error, "an input changed during the run")
                                                            : false;
}

bool image_handle_read_rows(struct image_handle *handle, const struct image_page *page, struct span rows,
                            void *samples, struct error *error)
{
    if (rows.count == 0)
        return true;
    if (rows.first < 0 || rows.count < 0 || rows.count > page->format.rows - rows.first)
        return FAIL(error, "%s has %d rows, but %d from row %d were asked for", page->path, page->format.rows,
                    rows.count, rows.first);
    if (!image_handle_open(handle, page, error))
        return false;
    const struct input_file *file = &handle->file;
    const bool is_read =
        (page->is_plain ? read_plain_rows : page->reader->read_rows)(page, file, rows, samples, error);
    /* A change is the cause to name even where it made the read fail. */
    const bool is_unchanged = !page->is_stamped || file_stamp_check(file, &page->stamp, error);
    return is_read && is_unchanged;
}

bool image_read_rows(const struct image_page *page, struct span rows, void *samples, struct error *error)
{
    struct image_handle handle = {0};
    const bool ok = image_handle_read_rows(&handle, page, rows, samples, error);
    image_handle_close(&handle);
    return ok;
}

bool image_check_file(const struct image_page *page, struct error *error)
{
    if (!page->is_stamped || file_stamp_is_current(image_pixels_path(page), &page->stamp))
        return true;
    struct image_handle handle = {0};
    const bool ok =
        image_handle_open(&handle, page, error) && file_stamp_check(&handle.file, &page->stamp, error);
    image_handle_close(&handle);
    return ok;
}

bool image_read_exact_rows(const struct image_page *page, struct span rows, double *values,
                           struct error *error)
{
    struct image_page exact = *page;
    exact.wants_doubles =
        page->format.type == SAMPLE_FLOAT32 && strcmp(page->format.stored_type, "float32") != 0;
    if (exact.wants_doubles || rows.count <= 0)
        return image_read_rows(&exact, rows, values, error);

    void *samples = malloc((size_t)rows.count * image_row_bytes(&page->format));
    const bool ok =
        (samples || OUT_OF_MEMORY(error, page->path)) && image_read_rows(page, rows, samples, error);
    for (size_t i = 0; ok && i < (size_t)rows.count * (size_t)page->format.columns; i++)
        values[i] = sample_at(samples, page->format.type, i);
    free(samples);
    return ok;
}
