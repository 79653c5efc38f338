/* Follows a scan's views, flats and darks as they arrive. It polls, since network shares give no events. One
 * thread at a time may use it. */
#ifndef FDK_RECON_WATCH_LOOKOUT_H
#define FDK_RECON_WATCH_LOOKOUT_H

#include "config/config.h"
#include "recon/watch/inbox.h"

/* A file that several series match belongs to the first. */
enum series_kind { SERIES_DARKS, SERIES_FLATS, SERIES_VIEWS, SERIES_KINDS };

/* The file of angles or poses, which scanners write as they go, or at the end. */
struct pose_table {
    const char *path; /* NULL if the config names none */
    struct file_stamp stamp, used_stamp;
    double changed_seconds;
    bool is_used;
};

struct lookout {
    struct inbox inboxes[SERIES_KINDS];
    struct whole_pages used[SERIES_KINDS];
    struct pose_table table;
    struct watch_config config;
    const struct observer *observer;
    struct pool *pool;

    double start_seconds, first_poll_end_seconds, swept_seconds, next_poll_seconds;
    double first_view_seconds;
};

/* `view_count` is before thinning. Free the lookout whether or not this succeeds. */
bool lookout_create(const struct config *config, int view_count, const struct observer *observer,
                    struct lookout *lookout, struct error *error);
void lookout_free(struct lookout *lookout);

/* Looks, if it is time to. Fails once nothing has changed for watch.timeout_s. */
bool lookout_poll(struct lookout *lookout, struct error *error);

/* The pause between two calls of that. */
void lookout_nap(void);

/* Looks now, and leaves no change to any file unnoticed. */
bool lookout_inspect(struct lookout *lookout, struct error *error);

static inline int lookout_whole_views(const struct lookout *lookout)
{
    return lookout->inboxes[SERIES_VIEWS].whole.count;
}

static inline bool lookout_has_all_views(const struct lookout *lookout)
{
    return lookout_whole_views(lookout) >= lookout->inboxes[SERIES_VIEWS].expected_count;
}

/* The flats or the darks, if more of them are to be expected; else NULL. */
const struct inbox *lookout_awaited_field(const struct lookout *lookout);

bool lookout_awaits_table(const struct lookout *lookout);

/* Remembers a series' whole images as used, the views' along with the table, and forgets all that were. */
bool lookout_use(struct lookout *lookout, enum series_kind kind, struct error *error);
void lookout_forget_use(struct lookout *lookout);

/* If the files are no longer what was used, says how in `text`. */
bool lookout_finds_change(const struct lookout *lookout, char *text, size_t capacity);

#endif
