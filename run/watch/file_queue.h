/* Tracks the files of one series (projections, flat fields or dark fields) as they appear, and the unbroken
 * sequence of complete images at its start. */
#ifndef FDK_RUN_WATCH_FILE_QUEUE_H
#define FDK_RUN_WATCH_FILE_QUEUE_H

#include "core/pool.h"
#include "io/file/file_set.h"
#include "run/watch/pending_file.h"

struct pending_file_list {
    struct pending_file **items;
    int count, capacity;
};

struct complete_page {
    const struct pending_file *file;
    int index, generation;
};

struct complete_pages {
    struct complete_page *items;
    int count, capacity;
};

/* The caller sets the members up to `rules`, and zeroes the rest. */
struct file_queue {
    const char *key;
    const struct file_set *set; /* NULL if the config names no files, so none are expected */
    int expected_count;         /* of images; 0 if unknown */
    bool is_numbered;           /* a gap in the numbering means that a file is late */
    struct pending_file_rules rules;

    struct text_list names; /* the paths that the last listing found */
    uint64_t listing_count;
    struct pending_file_list known; /* every file that was ever found, sorted by path */
    struct pending_file_list
        /* The series in order, up to the first file whose position is uncertain. */
        listed;
    bool has_more; /* there are files beyond that, or patterns that match nothing yet */
    struct complete_pages complete;
    double changed_seconds;     /* when any file last appeared or changed */
    uint64_t latest_written_ns; /* on the file system's clock */
    uint64_t bytes_read;        /* from its files */
    char problem[1024];         /* what is wrong with the listing, for messages; or empty */
};

/* Lists the series' files. List the projections before the flat and dark fields: the projections' pattern may
 * match those too, and one that appears between the two listings must not be taken for a projection. */
bool file_queue_list(struct file_queue *queue, struct error *error);

/* Which files a poll checks. */
enum poll_scope {
    POLL_RECENT, /* those that are incomplete, or have changed recently */
    POLL_ALL,
    POLL_VERIFY, /* all, at CHECK_EVERYTHING */
};

/* Checks the listed files, except those that belong to one of `others`, and updates `complete`. */
bool file_queue_check(struct file_queue *queue, const struct file_queue *others, int other_count,
                      enum poll_scope scope, struct pool *pool, struct error *error);

/* Whether there is at least one image, and no sign of an incomplete one. */
bool file_queue_is_complete(const struct file_queue *queue);

/* Whether all expected images exist, and the last ones only have to stay unchanged a little longer. */
bool file_queue_is_nearly_complete(const struct file_queue *queue);

/* Describes, for the time-out's message, which file is awaited and what is wrong with it. */
void file_queue_describe_wait(const struct file_queue *queue, char *text, size_t capacity);

void file_queue_free(struct file_queue *queue);

bool complete_pages_add(struct complete_pages *pages, struct complete_page page, struct error *error);

#endif
