/* Follows a scan's projections, flat fields and dark fields as they arrive. It polls, because network shares
 * deliver no file events. Only one thread at a time may use it. */
#ifndef FDK_RUN_WATCH_POLLER_H
#define FDK_RUN_WATCH_POLLER_H

#include "config/config.h"
#include "run/watch/file_queue.h"

/* A file that several series match belongs to the first. */
enum series_kind { SERIES_DARKS, SERIES_FLATS, SERIES_VIEWS, SERIES_KINDS };

/* A file of angles, poses or heights, which a scanner may write during the scan or after it. */
struct pose_table {
    const char *path; /* NULL if the config names none */
    struct file_stamp stamp, used_stamp;
    double changed_seconds;
    bool is_used;
};

struct poller {
    struct file_queue queues[SERIES_KINDS];
    struct complete_pages used[SERIES_KINDS];
    struct pose_table tables[GEOMETRY_TABLES];
    struct watch_config config;
    const struct observer *observer;
    struct pool *pool;

    double start_seconds, first_poll_end_seconds, full_poll_seconds, next_poll_seconds;
    double first_view_seconds;
};

/* `view_count` is before projections.every is applied. The caller frees the poller whether or not this
 * succeeds. */
bool poller_create(const struct config *config, int view_count, const struct observer *observer,
                   struct poller *poller, struct error *error);
void poller_free(struct poller *poller);

/* Checks the files, if the next poll is due. Fails once nothing has changed for watch.timeout_s. */
bool poller_poll(struct poller *poller, struct error *error);

/* Sleeps between two calls of poller_poll(). */
void poller_sleep(void);

/* Checks all files now, thoroughly enough to notice any change. */
bool poller_verify(struct poller *poller, struct error *error);

static inline int poller_complete_views(const struct poller *poller)
{
    return poller->queues[SERIES_VIEWS].complete.count;
}

static inline bool poller_has_all_views(const struct poller *poller)
{
    return poller_complete_views(poller) >= poller->queues[SERIES_VIEWS].expected_count;
}

/* The queue of the flat or the dark fields, if more of them are expected; otherwise NULL. */
const struct file_queue *poller_awaited_field(const struct poller *poller);

/* A table that is still missing or changing; otherwise NULL. */
const struct pose_table *poller_awaited_table(const struct poller *poller);

/* Records a series' complete images as used by the job, and with the projections the file of angles too; or
 * clears all such records. */
bool poller_mark_used(struct poller *poller, enum series_kind kind, struct error *error);
void poller_clear_used(struct poller *poller);

/* Whether any file has changed since it was used. If so, describes the change in `text`. */
bool poller_finds_change(const struct poller *poller, char *text, size_t capacity);

#endif
