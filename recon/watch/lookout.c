#include "recon/watch/lookout.h"

#include "core/clock.h"
#include "recon/host.h"

#include <math.h>
#include <stdlib.h>

/* Polls come quickly while files do, and thin out while nothing happens. */
static const double SHORTEST_PAUSE_SECONDS = 0.01, LONGEST_PAUSE_SECONDS = 0.2, IDLE_PAUSE_SHARE = 0.1;
static const double SWEEP_SECONDS = 1;

/* Flats come at about the views' pace, so after this many times that no more are expected. */
static const double MISSED_BEATS = 3;

enum { MOST_THREADS = 8, NAP_NS = 2000000 };

static struct inbox field_inbox(const char *key, const struct field_config *field, int count,
                                struct arrival_rules rules)
{
    return (struct inbox){key, field->kind == FIELD_IMAGES ? &field->images : NULL, count, .rules = rules};
}

bool lookout_create(const struct config *config, int view_count, const struct observer *observer,
                    struct lookout *lookout, struct error *error)
{
    const struct projections_config *projections = &config->projections;
    const struct arrival_rules rules = {projections_raw_layout(projections),
                                        config->watch.settle_s,
                                        -1,
                                        projections->values == VALUES_ATTENUATION,
                                        false,
                                        .observer = observer};
    struct arrival_rules dark_rules = rules;
    dark_rules.has_true_zeros = dark_rules.may_be_all_zero = true;
    *lookout = (struct lookout){
        .inboxes = {field_inbox("projections.darks", &projections->darks, config->watch.dark_count,
                                dark_rules),
                    field_inbox("projections.flats", &projections->flats, config->watch.flat_count, rules),
                    {"projections.files", &projections->files, view_count, true, .rules = rules}},
        .table = {geometry_table_path(&config->geometry),
                  .stamp = file_stamp_of(geometry_table_path(&config->geometry))},
        .config = config->watch,
        .observer = observer,
        .start_seconds = clock_seconds()};
    /* Each thread may hold a whole image, which no plan allows for. */
    const int cores = config->compute.threads ? config->compute.threads : host_cores("");
    return pool_create(config->compute.host_memory_mb ? 1 : int_min(cores, MOST_THREADS), &lookout->pool,
                       error);
}

void lookout_free(struct lookout *lookout)
{
    for (int kind = 0; kind < SERIES_KINDS; kind++) {
        inbox_free(&lookout->inboxes[kind]);
        free(lookout->used[kind].items);
    }
    pool_destroy(lookout->pool);
}

static bool look(struct lookout *lookout, enum sweep sweep, struct error *error)
{
    bool ok = true;
    for (int kind = SERIES_KINDS - 1; ok && kind >= 0; kind--)
        ok = inbox_list(&lookout->inboxes[kind], error);
    for (int kind = 0; ok && kind < SERIES_KINDS; kind++)
        ok = inbox_look(&lookout->inboxes[kind], lookout->inboxes, kind, sweep, lookout->pool, error);
    const double now_seconds = clock_seconds();
    const struct file_stamp table_stamp = file_stamp_of(lookout->table.path);
    if (file_stamp_is_rewritten(table_stamp, lookout->table.stamp))
        lookout->table.changed_seconds = now_seconds;
    lookout->table.stamp = table_stamp;
    if (sweep != SWEEP_RECENT)
        lookout->swept_seconds = now_seconds;
    if (lookout->first_poll_end_seconds == 0)
        lookout->first_poll_end_seconds = now_seconds;
    if (lookout->first_view_seconds == 0 && lookout->inboxes[SERIES_VIEWS].listed.count)
        lookout->first_view_seconds = now_seconds;
    return ok;
}

bool lookout_inspect(struct lookout *lookout, struct error *error)
{
    return look(lookout, SWEEP_FINAL, error);
}

static double field_pause_seconds(const struct lookout *lookout)
{
    const struct inbox *views = &lookout->inboxes[SERIES_VIEWS];
    const double beat_seconds =
        views->whole.count ? (views->changed_seconds - lookout->first_view_seconds) / views->whole.count : 0;
    return fmax(lookout->config.settle_s, MISSED_BEATS * beat_seconds);
}

/* Without a count, the flats are over once the scanner has gone on to the views, or has fallen silent. */
static bool is_field_settled(const struct lookout *lookout, const struct inbox *field)
{
    const struct inbox *views = &lookout->inboxes[SERIES_VIEWS];
    if (!inbox_is_tidy(field) || field->expected_count)
        return inbox_is_tidy(field) && field->whole.count >= field->expected_count;
    const bool were_both_there =
        fmax(field->changed_seconds, views->changed_seconds) <= lookout->first_poll_end_seconds;
    const bool has_gone_on = were_both_there
                                 ? views->latest_written_ns > field->latest_written_ns
                                 : views->changed_seconds > field->changed_seconds + SHORTEST_PAUSE_SECONDS;
    return has_gone_on || clock_seconds() - field->changed_seconds >= field_pause_seconds(lookout);
}

const struct inbox *lookout_awaited_field(const struct lookout *lookout)
{
    for (int kind = SERIES_FLATS; kind >= SERIES_DARKS; kind--)
        if (lookout->inboxes[kind].set && !is_field_settled(lookout, &lookout->inboxes[kind]))
            return &lookout->inboxes[kind];
    return NULL;
}

bool lookout_awaits_table(const struct lookout *lookout)
{
    const struct pose_table *table = &lookout->table;
    return table->path &&
           (table->stamp.bytes == 0 || (table->changed_seconds > 0 &&
                                        clock_seconds() - table->changed_seconds < lookout->config.settle_s));
}

static bool time_out(const struct lookout *lookout, struct error *error)
{
    const struct inbox *field = lookout_has_all_views(lookout) ? lookout_awaited_field(lookout) : NULL;
    char wait[sizeof error->message] = "";
    if (lookout_has_all_views(lookout) && !field)
        text_append(wait, sizeof wait, "%s is missing or empty", lookout->table.path);
    else
        inbox_describe_wait(field ? field : &lookout->inboxes[SERIES_VIEWS], wait, sizeof wait);
    return FAIL(error, "the scanner has written nothing for %g s (watch.timeout_s). %s",
                lookout->config.timeout_s, wait);
}

bool lookout_poll(struct lookout *lookout, struct error *error)
{
    const double start_seconds = clock_seconds();
    if (!observer_may_continue(lookout->observer, error))
        return false;
    if (start_seconds < lookout->next_poll_seconds)
        return true;
    const int views_before = lookout_whole_views(lookout);
    const bool is_sweep = start_seconds - lookout->swept_seconds >= SWEEP_SECONDS;
    if (!look(lookout, is_sweep ? SWEEP_ALL : SWEEP_RECENT, error))
        return false;

    double changed_seconds = fmax(lookout->start_seconds, lookout->table.changed_seconds);
    for (int kind = 0; kind < SERIES_KINDS; kind++)
        changed_seconds = fmax(changed_seconds, lookout->inboxes[kind].changed_seconds);
    const double idle_seconds = start_seconds - changed_seconds;
    lookout->next_poll_seconds =
        clock_seconds() +
        fmin(fmax(IDLE_PAUSE_SHARE * idle_seconds, SHORTEST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS);

    /* A time-out shorter than the waits for files to settle must not cut those short. */
    const double patience_seconds =
        fmax(lookout->config.timeout_s, field_pause_seconds(lookout) + 2 * LONGEST_PAUSE_SECONDS);
    const bool is_waiting =
        !lookout_has_all_views(lookout) || lookout_awaited_field(lookout) || lookout_awaits_table(lookout);
    return idle_seconds < patience_seconds || !is_waiting || lookout_whole_views(lookout) > views_before ||
           time_out(lookout, error);
}

void lookout_nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

bool lookout_use(struct lookout *lookout, enum series_kind kind, struct error *error)
{
    const struct whole_pages *whole = &lookout->inboxes[kind].whole;
    struct whole_pages *used = &lookout->used[kind];
    if (kind == SERIES_VIEWS && !lookout->table.is_used) {
        lookout->table.used_stamp = lookout->table.stamp;
        lookout->table.is_used = true;
    }
    bool ok = true;
    while (ok && used->count < whole->count)
        ok = whole_pages_add(used, whole->items[used->count], error);
    return ok;
}

void lookout_forget_use(struct lookout *lookout)
{
    for (int kind = 0; kind < SERIES_KINDS; kind++)
        lookout->used[kind].count = 0;
    lookout->table.is_used = false;
}

static bool finds_change(const struct inbox *inbox, const struct whole_pages *used, char *text,
                         size_t capacity)
{
    for (int i = 0; i < used->count; i++) {
        const struct whole_page *then = &used->items[i];
        const struct whole_page *now = i < inbox->whole.count ? &inbox->whole.items[i] : NULL;
        if (now && now->file == then->file && now->index == then->index && now->edition == then->edition)
            continue;
        if (now && now->file != then->file)
            text_append(text, capacity, "%s has taken the place of %s", now->file->path, then->file->path);
        else if (then->edition != then->file->edition || !then->file->is_indexed)
            text_append(text, capacity, "%s has changed since it was used", then->file->path);
        else
            text_append(text, capacity, "the files up to %s have changed since they were used",
                        then->file->path);
        return true;
    }
    return false;
}

bool lookout_finds_change(const struct lookout *lookout, char *text, size_t capacity)
{
    const struct pose_table *table = &lookout->table;
    if (table->is_used && file_stamp_is_rewritten(table->stamp, table->used_stamp)) {
        text_append(text, capacity, "%s has changed since it was used", table->path);
        return true;
    }
    for (int kind = 0; kind < SERIES_KINDS; kind++) {
        const struct inbox *inbox = &lookout->inboxes[kind];
        const struct whole_pages *used = &lookout->used[kind];
        if (finds_change(inbox, used, text, capacity))
            return true;
        if (kind != SERIES_VIEWS && used->count &&
            (inbox->whole.count > used->count || !inbox_is_tidy(inbox))) {
            text_append(text, capacity, "the images of %s have changed since %d of them were used",
                        inbox->key, used->count);
            return true;
        }
    }
    return false;
}
