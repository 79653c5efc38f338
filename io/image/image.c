#include "io/image/image.h"

#include "core/array.h"
#include "core/text.h"
#include "io/file/file_kind.h"
#include "io/image/readers.h"
#include "io/image/stored_type.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct image_reader *const readers[] = {&tiff_reader, &png_reader, &pfm_reader,
                                                     &metaimage_reader};

bool page_list_add(struct page_list *list, const struct image_page *page, struct error *error)
{
    if (list->observer && !observer_may_continue(list->observer, error))
        return false;
    if (list->count == IMAGE_MOST_PAGES)
        return REFUSE(error, "with %s there are more than %d images, the most that can be read", page->path,
                      IMAGE_MOST_PAGES);
    struct image_page *pages = array_with_room(list->pages, list->count, &list->capacity, sizeof *pages);
    if (!pages)
        return OUT_OF_MEMORY(error, "a list of images");
    list->pages = pages;
    list->pages[list->count++] = *page;
    return true;
}

bool page_list_take(struct page_list *list, struct page_list *other, struct error *error)
{
    while (other->stores) {
        struct page_store *store = other->stores;
        other->stores = store->next;
        store->next = list->stores;
        list->stores = store;
    }
    list->held_bytes += other->held_bytes;
    bool ok = true;
    for (int i = 0; ok && i < other->count; i++)
        ok = page_list_add(list, &other->pages[i], error);
    page_list_free(other);
    return ok;
}

void page_list_free(struct page_list *list)
{
    while (list->stores) {
        struct page_store *store = list->stores;
        list->stores = store->next;
        store->destroy(store);
    }
    free(list->pages);
    *list = (struct page_list){0};
}

void page_list_stamp(struct page_list *list, int first, const struct file_stamp *stamp)
{
    for (struct image_page *page = list->pages + first; page < list->pages + list->count; page++)
        if (!page->is_stamped) {
            page->is_stamped = true;
            page->stamp = *stamp;
        }
}

void page_list_allow_changes(struct page_list *list)
{
    for (int i = 0; i < list->count; i++)
        list->pages[i].is_stamped = false;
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
    return (columns >= 1 && rows >= 1 && columns <= IMAGE_LONGEST_SIDE && rows <= IMAGE_LONGEST_SIDE &&
            (uint64_t)columns * rows <= IMAGE_MOST_PIXELS) ||
           REFUSE(error,
                  "%s claims to be %" PRIu32 " x %" PRIu32
                  " pixels; each side must be from 1 to %d, and the whole "
                  "at most %d",
                  name, columns, rows, IMAGE_LONGEST_SIDE, IMAGE_MOST_PIXELS);
}

bool image_check_page_count(const char *name, uint64_t pages, struct error *error)
{
    return pages <= IMAGE_MOST_PAGES ||
           REFUSE(error,
                  "%s would hold %" PRIu64
                  " images, and at most %d can be read; check the size stated for them",
                  name, pages, IMAGE_MOST_PAGES);
}

bool image_check_ratio(const char *name, const struct image_format *format, uint64_t promised_bytes,
                       uint64_t present_bytes, uint64_t best_ratio, struct error *error)
{
    return promised_bytes / best_ratio <= present_bytes ||
           REFUSE(error,
                  "%s is damaged or unfinished (it claims %s in images of %d x %d pixels, which its %" PRIu64
                  " compressed bytes cannot hold); copy or export it again",
                  name, text_bytes(promised_bytes).text, format->columns, format->rows, present_bytes);
}

bool image_check_unchanged(const struct image_page *page, const struct image_format *found,
                           struct error *error)
{
    return image_formats_agree(found, &page->format) || REFUSE(error, "%s " CHANGED_ADVICE, page->path);
}

bool file_start_read(const struct input_file *file, struct file_start *start, struct error *error)
{
    *start = (struct file_start){0};
    return input_read(file, 0, start->text, size_max(size_min(file->bytes, sizeof start->text - 1), 1),
                      error);
}

static bool has_ending_of(const struct image_reader *reader, const char *path)
{
    for (int i = 0; i < COUNT_OF(reader->endings); i++)
        if (reader->endings[i] && text_ends_with(path, reader->endings[i]))
            return true;
    return false;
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

const char *image_format_name(const struct image_page *page)
{
    return page->reader->name;
}

bool image_read_spacing(const struct image_page *page, double spacing_mm[3], struct error *error)
{
    spacing_mm[0] = spacing_mm[1] = spacing_mm[2] = 0;
    return !page->reader->read_spacing || page->reader->read_spacing(page->path, spacing_mm, error);
}

bool image_is_raw(const struct image_page *page)
{
    return page->reader == &raw_reader;
}

/* NULL for a file that no reader knows. */
static const struct image_reader *find_reader(const char *path, const struct file_start *start)
{
    const struct image_reader *reader = NULL;
    for (int i = 0; !reader && i < COUNT_OF(readers); i++)
        if (readers[i]->recognises(start))
            reader = readers[i];
    /* A MetaImage's keys may come in any order, and its writer's own among them. */
    return !reader && has_ending_of(&metaimage_reader, path) ? &metaimage_reader : reader;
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
    const struct image_reader *named = reader_by_name(path);
    if (named)
        return REFUSE(
            error, "%s is not a %s image, whatever its name says; copy or export it again, or leave it out",
            path, named->name);
    if (image_is_named_as_raw(path))
        return REFUSE(
            error,
            "%s has no header; describe its pixels in the config, as in projections.raw = {\"size\": "
            "[columns, rows], \"type\": \"uint16\"}, or name its .mhd file if it has one",
            path);
    return REFUSE(error,
                  "%s is not a TIFF, PNG, PFM or MetaImage file; convert it to one, leave it out, or if it "
                  "holds bare pixels describe them with projections.raw",
                  path);
}

static bool index_by_content(const struct input_file *file, const struct raw_layout *raw,
                             struct page_list *list, struct error *error)
{
    const char *path = file->path;
    struct file_start start;
    if (!file_start_read(file, &start, error))
        return false;
    const struct image_reader *reader = find_reader(path, &start);
    /* A TIFF that has lost its header is damaged, not raw. */
    if (!reader)
        return (raw && !image_is_named_as_image(path) ? raw_index(path, raw, list, error)
                                                      : refuse_unknown(path, error)) ||
               name_other_format(file, error);
    const int count_before = list->count;
    if (reader->index(file, list, error))
        return true;

    /* Two pixels can spell a TIFF's mark by chance. */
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

bool image_read_rows(const struct image_page *page, struct span rows, void *samples, struct error *error)
{
    if (rows.count == 0)
        return true;
    if (rows.first < 0 || rows.count < 0 || rows.count > page->format.rows - rows.first)
        return FAIL(error, "%s has %d rows, but %d from row %d were asked for", page->path, page->format.rows,
                    rows.count, rows.first);
    struct input_file file;
    if (!input_open(image_pixels_path(page), &file, error))
        return page->is_stamped && error->kind == ERROR_REFUSED
                   ? WITHIN(error, "an input changed during the run")
                   : false;
    const bool is_read =
        (page->is_plain ? read_plain_rows : page->reader->read_rows)(page, &file, rows, samples, error);
    /* A change is the cause to name even where it made the read fail. */
    const bool is_unchanged = !page->is_stamped || file_stamp_check(&file, &page->stamp, error);
    input_close(&file);
    return is_read && is_unchanged;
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
