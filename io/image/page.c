#include "io/image/page.h"

#include "core/array.h"
#include "core/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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
