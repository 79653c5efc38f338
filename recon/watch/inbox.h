/* The files of a series as they appear, and the run of whole images that it begins with. */
#ifndef FDK_RECON_WATCH_INBOX_H
#define FDK_RECON_WATCH_INBOX_H

#include "core/pool.h"
#include "io/file_set.h"
#include "recon/watch/arrival.h"

struct arrival_list {
    struct arrival **items;
    int count, capacity;
};

struct whole_page {
    const struct arrival *file;
    int index, edition;
};

struct whole_pages {
    struct whole_page *items;
    int count, capacity;
};

/* Fill in the first members, and zero the rest. */
struct inbox {
    const char *key;
    const struct file_set *set; /* NULL if the config names no files, and nothing is awaited */
    int expected_count;         /* of images; 0 if unknown */
    bool is_numbered;           /* a break in the numbering means that a file is late */
    struct arrival_rules rules;

    struct text_list names; /* all that the last listing found */
    uint64_t listing_count;
    struct arrival_list known;  /* every file that was ever found, sorted by path */
    struct arrival_list listed; /* the series, in its order, up to the first file whose place is in doubt */
    bool has_more;              /* there are files beyond that, or entries that match nothing yet */
    struct whole_pages whole;
    double changed_seconds;     /* when any file last came or changed */
    uint64_t latest_written_ns; /* on the file system's clock */
    char doubt[1024];           /* about the listing, in words; or empty */
};

/* Finds the files' names. Those of the views must be found before the flats' and darks', which may be among
 * them. */
bool inbox_list(struct inbox *inbox, struct error *error);

enum sweep {
    SWEEP_RECENT, /* files that are unfinished, or may have been a moment ago */
    SWEEP_ALL,
    SWEEP_FINAL, /* see SCRUTINY_FINAL */
};

/* Looks into the files, leaving out those that `others` have. */
bool inbox_look(struct inbox *inbox, const struct inbox *others, int other_count, enum sweep sweep,
                struct pool *pool, struct error *error);

/* Whether there are images, and no sign of any that is unfinished. */
bool inbox_is_tidy(const struct inbox *inbox);

/* Whether all images are there, and some have only to stay the same a little longer. */
bool inbox_is_about_to_be_whole(const struct inbox *inbox);

/* Names the file that comes next, and what is wrong with it. */
void inbox_describe_wait(const struct inbox *inbox, char *text, size_t capacity);

void inbox_free(struct inbox *inbox);

bool whole_pages_add(struct whole_pages *pages, struct whole_page page, struct error *error);

#endif
