/* Tracks one file that the scanner may still be writing, and decides which of its images are complete.
 *
 * No portable interface tells when a writer has finished. An image counts as complete once its header and all
 * its pixels can be read, it has no more zero-filled space than the previous image (a preallocated file is
 * filled with zeros), and it has not changed for a moment. Waits are timed by this machine's clock. File
 * times are compared only with each other, since a file server's clock may be off. */
#ifndef FDK_RUN_WATCH_PENDING_FILE_H
#define FDK_RUN_WATCH_PENDING_FILE_H

#include "core/observer.h"
#include "io/image/image.h"

/* What was seen when a page was last read. */
struct observation {
    bool is_seen;
    struct file_stamp stamp; /* from before the pixels were read */
    uint32_t checksum;
    int64_t blank_pixels; /* in all-zero rows, and in the run of zeros that ends the image */
    double since_seconds; /* since when it has had this content */
};

struct pending_file {
    char *path;
    double listed_seconds, changed_seconds; /* when it was first found, and last seen to change */
    uint64_t listing;                       /* the number of the last listing that found it */
    bool is_field;    /* a flat or dark field that the projections' pattern matches too */
    bool is_accepted; /* its position in the series is accepted */

    struct file_stamp stamp; /* if the pixels are in a separate file, the sums for both */
    bool is_indexed;         /* `list` is up to date with `stamp` */
    struct page_list list;
    struct observation *observations; /* for each page */
    int complete_count;               /* how many of its leading pages are complete */
    int generation;                   /* increases whenever complete pages turn out to have changed */
    char *wait_reason;                /* why the next page is not complete; may be NULL */
};

struct pending_file_rules {
    const struct raw_layout *raw;  /* or NULL */
    double settle_seconds;         /* how long an image with suspicious zeros must stay unchanged */
    int64_t previous_blank_pixels; /* of the series' latest complete image; negative if there is none */
    bool has_true_zeros;           /* zero is a valid value: dark fields and line integrals */
    bool may_be_all_zero;
    const struct observer *observer;
    bool ends_scan; /* this is the last projection file so far */
};

/* How much of a file to read again. */
enum check_level {
    CHECK_CHANGES,    /* only what has been written since the last check */
    CHECK_INCOMPLETE, /* also incomplete pages: writing through mmap leaves the stamp unchanged */
    CHECK_EVERYTHING, /* also the complete pages of a file that has been written to since */
};

/* NULL if out of memory. */
struct pending_file *pending_file_create(const char *path, double now_seconds);
void pending_file_destroy(struct pending_file *file);

/* Updates the file's state. An unreadable file is not an error here: the cause is stored in `wait_reason`. */
bool pending_file_check(struct pending_file *file, const struct pending_file_rules *rules,
                        enum check_level level, struct error *error);

static inline bool pending_file_is_complete(const struct pending_file *file)
{
    return file->is_indexed && file->complete_count == file->list.count;
}

#endif
