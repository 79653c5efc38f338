#include "io/image/series.h"

#include <stdatomic.h>
#include <stdlib.h>

struct indexing {
    const struct text_list *paths;
    const struct raw_layout *raw;
    const struct observer *observer;
    bool defers_checks;
    struct page_list *lists; /* one for each file */
    _Atomic uint64_t page_count, bytes_read;
};

static bool index_one_file(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct indexing *indexing = context;
    struct page_list *list = &indexing->lists[index];
    list->observer = indexing->observer;
    list->defers_checks = indexing->defers_checks;
    const uint64_t bytes_before = os_thread_bytes_read();
    if (!image_index_or_raw(indexing->paths->items[index], indexing->raw, list, error))
        return false;
    indexing->bytes_read += os_thread_bytes_read() - bytes_before;
    const uint64_t count = (uint64_t)list->count;
    return image_check_page_count("the series", atomic_fetch_add(&indexing->page_count, count) + count,
                                  error);
}

/* Finds the format of most pages by the Boyer-Moore majority vote, since the first page may be the odd
 * one. */
static const struct image_page *usual_page(const struct page_list *list)
{
    const struct image_page *usual = &list->pages[0];
    for (int i = 0, lead = 0; i < list->count; i++) {
        if (lead == 0)
            usual = &list->pages[i];
        lead += image_formats_agree(&list->pages[i].format, &usual->format) ? 1 : -1;
    }
    return usual;
}

bool series_check_alike(const struct page_list *list, struct error *error)
{
    const struct image_page *usual = usual_page(list);
    for (int i = 0; i < list->count; i++) {
        const struct image_page *page = &list->pages[i];
        if (!image_formats_agree(&page->format, &usual->format))
            return REFUSE(error,
                          "%s is %d x %d %s, but %s is %d x %d %s; all images of a series must be alike, so "
                          "replace it or leave it out",
                          page_name(page->path, page->index_in_file).text, page->format.columns,
                          page->format.rows, page->format.stored_type,
                          page_name(usual->path, usual->index_in_file).text, usual->format.columns,
                          usual->format.rows, usual->format.stored_type);
    }
    return true;
}

bool series_open(struct text_list *paths, const struct raw_layout *raw, bool defers_checks, struct pool *pool,
                 const struct observer *observer, struct series *series, struct error *error)
{
    *series = (struct series){.paths = *paths};
    *paths = (struct text_list){0};
    const int count = series->paths.count;
    if (count < 1)
        return REFUSE(error, "no image files are left to read");
    struct indexing indexing = {&series->paths, raw, observer, defers_checks,
                                .lists = calloc((size_t)count, sizeof(struct page_list))};
    if (!indexing.lists)
        return OUT_OF_MEMORY(error, "a list of images");

    bool ok = pool_run(pool, index_one_file, &indexing, count, error);
    for (int file = 0; file < count; file++) {
        ok = ok && page_list_take(&series->list, &indexing.lists[file], error);
        page_list_free(&indexing.lists[file]);
    }
    free(indexing.lists);
    series->bytes_read = indexing.bytes_read;
    if (!ok || series->list.count == 0 || !series_check_alike(&series->list, error))
        return false;
    series->format = series->list.pages[0].format;
    return true;
}

void series_free(struct series *series)
{
    page_list_free(&series->list);
    text_list_free(&series->paths);
}
