/* The images of a list of files, checked to be alike. */
#ifndef FDK_IO_IMAGE_SERIES_H
#define FDK_IO_IMAGE_SERIES_H

#include "core/pool.h"
#include "core/text.h"
#include "io/image/image.h"

struct series {
    struct text_list paths;
    struct page_list list; /* every page of every file, in order */
    struct image_format format;
    _Atomic uint64_t bytes_read; /* from its files, headers included */
};

/* Takes over `paths` and reads every header on the pool. A page whose size or type differs from most others'
 * is refused by name. Files in no known format have the layout `raw`, unless that is NULL. The observer may
 * be NULL, and `defers_checks` is as in struct page_list. Free the series whether or not this succeeds. */
bool series_open(struct text_list *paths, const struct raw_layout *raw, bool defers_checks, struct pool *pool,
                 const struct observer *observer, struct series *series, struct error *error);

/* Refuses by name a page whose size or type differs from most others'. The list must not be empty. */
bool series_check_alike(const struct page_list *list, struct error *error);

void series_free(struct series *series);

#endif
