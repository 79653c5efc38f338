/* Follows a scan's views, flats and darks as they arrive. It polls, since network shares give no events. One
 * thread at a time may use it. */
#ifndef FDK_RUN_WATCH_POLLER_H
#define FDK_RUN_WATCH_POLLER_H

#include "config/config.h"
#include "run/watch/file_queue.h"

/* A file that several series match belongs to the first. */
enum series_kind { SERIES_DARKS, SERIES_FLATS, SERIES_VIEWS, SERIES_KINDS };

/* The file of angles or poses, which scanners write as they go, or at the end. */
struct pose_table {
    const char *path; /* NULL if the config names none */
    struct file_stamp stamp, used_stamp;
    double changed_seconds;
    bool is_used;
};

struct poller {
    struct file_queue queues[SERIES_KINDS];
    struct whole_pages used[SERIES_KINDS];
    struct pose_table table;
    struct watch_config config;
    const struct observer *observer;
    struct pool *pool;

    double start_seconds, first_poll_end_seconds, swept_seconds, next_poll_seconds;
    double first_view_seconds;
};

/* `view_count` is before thinning. Free the poller whether or not this succeeds. */
bool poller_create(const struct config *config, int view_count, const struct observer *observer,
                   struct poller *poller, struct error *error);
void poller_free(struct poller *poller);

/* Looks, if it is time to. Fails once nothing has changed for watch.timeout_s. */
bool poller_poll(struct poller *poller, struct error *error);

/* The pause between two calls of that. */
void poller_nap(void);

/* Looks now, and leaves no change to any file unnoticed. */
bool poller_inspect(struct poller *poller, struct error *error);

static inline int poller_whole_views(const struct poller *poller)
{
    return poller->queues[SERIES_VIEWS].whole.count;
}

static inline bool poller_has_all_views(const struct poller *poller)
{
    return poller_whole_views(poller) >= poller->queues[SERIES_VIEWS].expected_count;
}

/* The flats or the darks, if more of them are to be expected; else NULL. */
const struct file_queue *poller_awaited_field(const struct poller *poller);

bool poller_awaits_table(const struct poller *poller);

/* Remembers a series' whole images as used, the views' along with the table, and forgets all that were. */
bool poller_use(struct poller *poller, enum series_kind kind, struct error *error);
void poller_forget_use(struct poller *poller);

/* If the files are no longer what was used, says how in `text`. */
bool poller_finds_change(const struct poller *poller, char *text, size_t capacity);

#endif
