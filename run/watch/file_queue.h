/* The files of a series as they appear, and the run of whole images that it begins with. */
#ifndef FDK_RUN_WATCH_FILE_QUEUE_H
#define FDK_RUN_WATCH_FILE_QUEUE_H

#include "core/pool.h"
#include "io/file/file_set.h"
#include "run/watch/pending_file.h"

struct pending_file_list {
    struct pending_file **items;
    int count, capacity;
};

struct whole_page {
    const struct pending_file *file;
    int index, edition;
};

struct whole_pages {
    struct whole_page *items;
    int count, capacity;
};

/* Fill in the first members, and zero the rest. */
struct file_queue {
    const char *key;
    const struct file_set *set; /* NULL if the config names no files, and nothing is awaited */
    int expected_count;         /* of images; 0 if unknown */
    bool is_numbered;           /* a break in the numbering means that a file is late */
    struct pending_file_rules rules;

    struct text_list names; /* all that the last listing found */
    uint64_t listing_count;
    struct pending_file_list known; /* every file that was ever found, sorted by path */
    struct pending_file_list
        listed;    /* the series, in its order, up to the first file whose place is in doubt */
    bool has_more; /* there are files beyond that, or entries that match nothing yet */
    struct whole_pages whole;
    double changed_seconds;     /* when any file last came or changed */
    uint64_t latest_written_ns; /* on the file system's clock */
    char doubt[1024];           /* about the listing, in words; or empty */
};

/* Finds the files' names. Those of the views must be found before the flats' and darks', which may be among
 * them. */
bool file_queue_list(struct file_queue *file_queue, struct error *error);

enum sweep {
    SWEEP_RECENT, /* files that are unfinished, or may have been a moment ago */
    SWEEP_ALL,
    SWEEP_FINAL, /* see SCRUTINY_FINAL */
};

/* Looks into the files, leaving out those that `others` have. */
bool file_queue_look(struct file_queue *file_queue, const struct file_queue *others, int other_count,
                     enum sweep sweep, struct pool *pool, struct error *error);

/* Whether there are images, and no sign of any that is unfinished. */
bool file_queue_is_tidy(const struct file_queue *file_queue);

/* Whether all images are there, and some have only to stay the same a little longer. */
bool file_queue_is_about_to_be_whole(const struct file_queue *file_queue);

/* Names the file that comes next, and what is wrong with it. */
void file_queue_describe_wait(const struct file_queue *file_queue, char *text, size_t capacity);

void file_queue_free(struct file_queue *file_queue);

bool whole_pages_add(struct whole_pages *pages, struct whole_page page, struct error *error);

#endif
