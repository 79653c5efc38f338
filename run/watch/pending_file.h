/* One file that may still be being written, and which of its images are whole.
 *
 * No file system says when a writer is done. An image counts as whole once its header and all its pixels can
 * be read, it has no blank stretch that its fellows lack, and it has stayed the same for a moment. Waits are
 * timed on this machine's clock, and files' times are compared only with each other. */
#ifndef FDK_RUN_WATCH_PENDING_FILE_H
#define FDK_RUN_WATCH_PENDING_FILE_H

#include "core/observer.h"
#include "io/image/image.h"

struct observation {
    bool is_seen;
    struct file_stamp stamp; /* from before the pixels were read */
    uint32_t checksum;
    int64_t blank_pixels; /* in rows of zeros, and in the zeros that end the image */
    double since_seconds;
};

struct pending_file {
    char *path;
    double listed_seconds, changed_seconds; /* when it was first found, and last seen to change */
    uint64_t listing;                       /* the last that found it */
    bool is_field;                          /* a flat or a dark that the views' pattern matches too */
    bool is_placed;                         /* its place in the series is believed */

    struct file_stamp stamp; /* with a separate file of pixels, the sums for both */
    bool is_indexed;         /* `list` goes with `stamp` */
    struct page_list list;
    struct observation *observations; /* for each page */
    int whole_count;                  /* of its first pages */
    int edition;                      /* rises whenever whole pages prove to have changed */
    char *obstacle;                   /* why the next page is not whole; may be NULL */
};

struct pending_file_rules {
    const struct raw_layout *raw; /* or NULL */
    double settle_seconds;        /* how long an image with a doubtful blank must stay the same */
    int64_t usual_blank_pixels;   /* of the latest whole image of the series; negative if there is none */
    bool has_true_zeros;          /* darks and attenuation do */
    bool may_be_all_zero;
    const struct observer *observer;
    bool ends_scan; /* the file is the last of the views so far */
};

enum scrutiny {
    SCRUTINY_CHANGES, /* read only what has been written since the last look */
    SCRUTINY_AWAITED, /* also what was unfinished, since writing through a mapping leaves the stamp alone */
    SCRUTINY_FINAL,   /* also the whole pages of a file that has been written to since */
};

/* NULL if memory is out. */
struct pending_file *pending_file_create(const char *path, double now_seconds);
void pending_file_destroy(struct pending_file *pending_file);

/* What is wrong with the file is no error, but an obstacle. */
bool pending_file_look(struct pending_file *pending_file, const struct pending_file_rules *rules,
                       enum scrutiny scrutiny, struct error *error);

static inline bool pending_file_is_whole(const struct pending_file *pending_file)
{
    return pending_file->is_indexed && pending_file->whole_count == pending_file->list.count;
}

#endif
