#include "run/watch/poller.h"

#include "os/clock.h"
#include "os/host.h"

#include <math.h>
#include <stdlib.h>

/* Polls come quickly while files do, and thin out while nothing happens. */
static const double SHORTEST_PAUSE_SECONDS = 0.01, LONGEST_PAUSE_SECONDS = 0.2, IDLE_PAUSE_SHARE = 0.1;
static const double SWEEP_SECONDS = 1;

/* Flats come at about the views' pace, so after this many times that no more are expected. */
static const double MISSED_BEATS = 3;

enum { MOST_THREADS = 8, NAP_NS = 2000000 };

static struct file_queue field_file_queue(const char *key, const struct field_config *field, int count,
                                          struct pending_file_rules rules)
{
    return (struct file_queue){key, field->kind == FIELD_IMAGES ? &field->images : NULL, count,
                               .rules = rules};
}

bool poller_create(const struct config *config, int view_count, const struct observer *observer,
                   struct poller *poller, struct error *error)
{
    const struct projections_config *projections = &config->projections;
    const struct pending_file_rules rules = {projections_raw_layout(projections),
                                             config->watch.settle_s,
                                             -1,
                                             projections->values == VALUES_ATTENUATION,
                                             false,
                                             .observer = observer};
    struct pending_file_rules dark_rules = rules;
    dark_rules.has_true_zeros = dark_rules.may_be_all_zero = true;
    *poller = (struct poller){
        .queues = {field_file_queue("projections.darks", &projections->darks, config->watch.dark_count,
                                    dark_rules),
                   field_file_queue("projections.flats", &projections->flats, config->watch.flat_count,
                                    rules),
                   {"projections.files", &projections->files, view_count, true, .rules = rules}},
        .table = {geometry_table_path(&config->geometry),
                  .stamp = file_stamp_of(geometry_table_path(&config->geometry))},
        .config = config->watch,
        .observer = observer,
        .start_seconds = clock_seconds()};
    /* Each thread may hold a whole image, which no plan allows for. */
    const int cores = config->compute.threads ? config->compute.threads : host_cores("");
    return pool_create(config->compute.host_memory_mb ? 1 : int_min(cores, MOST_THREADS), &poller->pool,
                       error);
}

void poller_free(struct poller *poller)
{
    for (int kind = 0; kind < SERIES_KINDS; kind++) {
        file_queue_free(&poller->queues[kind]);
        free(poller->used[kind].items);
    }
    pool_destroy(poller->pool);
}

static bool look(struct poller *poller, enum sweep sweep, struct error *error)
{
    bool ok = true;
    for (int kind = SERIES_KINDS - 1; ok && kind >= 0; kind--)
        ok = file_queue_list(&poller->queues[kind], error);
    for (int kind = 0; ok && kind < SERIES_KINDS; kind++)
        ok = file_queue_look(&poller->queues[kind], poller->queues, kind, sweep, poller->pool, error);
    const double now_seconds = clock_seconds();
    const struct file_stamp table_stamp = file_stamp_of(poller->table.path);
    if (file_stamp_is_rewritten(table_stamp, poller->table.stamp))
        poller->table.changed_seconds = now_seconds;
    poller->table.stamp = table_stamp;
    if (sweep != SWEEP_RECENT)
        poller->swept_seconds = now_seconds;
    if (poller->first_poll_end_seconds == 0)
        poller->first_poll_end_seconds = now_seconds;
    if (poller->first_view_seconds == 0 && poller->queues[SERIES_VIEWS].listed.count)
        poller->first_view_seconds = now_seconds;
    return ok;
}

bool poller_inspect(struct poller *poller, struct error *error)
{
    return look(poller, SWEEP_FINAL, error);
}

static double field_pause_seconds(const struct poller *poller)
{
    const struct file_queue *views = &poller->queues[SERIES_VIEWS];
    const double beat_seconds =
        views->whole.count ? (views->changed_seconds - poller->first_view_seconds) / views->whole.count : 0;
    return fmax(poller->config.settle_s, MISSED_BEATS * beat_seconds);
}

/* Without a count, the flats are over once the scanner has gone on to the views, or has fallen silent. */
static bool is_field_settled(const struct poller *poller, const struct file_queue *field)
{
    const struct file_queue *views = &poller->queues[SERIES_VIEWS];
    if (!file_queue_is_tidy(field) || field->expected_count)
        return file_queue_is_tidy(field) && field->whole.count >= field->expected_count;
    const bool were_both_there =
        fmax(field->changed_seconds, views->changed_seconds) <= poller->first_poll_end_seconds;
    const bool has_gone_on = were_both_there
                                 ? views->latest_written_ns > field->latest_written_ns
                                 : views->changed_seconds > field->changed_seconds + SHORTEST_PAUSE_SECONDS;
    return has_gone_on || clock_seconds() - field->changed_seconds >= field_pause_seconds(poller);
}

const struct file_queue *poller_awaited_field(const struct poller *poller)
{
    for (int kind = SERIES_FLATS; kind >= SERIES_DARKS; kind--)
        if (poller->queues[kind].set && !is_field_settled(poller, &poller->queues[kind]))
            return &poller->queues[kind];
    return NULL;
}

bool poller_awaits_table(const struct poller *poller)
{
    const struct pose_table *table = &poller->table;
    return table->path &&
           (table->stamp.bytes == 0 || (table->changed_seconds > 0 &&
                                        clock_seconds() - table->changed_seconds < poller->config.settle_s));
}

static bool time_out(const struct poller *poller, struct error *error)
{
    const struct file_queue *field = poller_has_all_views(poller) ? poller_awaited_field(poller) : NULL;
    char wait[sizeof error->message] = "";
    if (poller_has_all_views(poller) && !field)
        text_append(wait, sizeof wait, "%s is missing or empty", poller->table.path);
    else
        file_queue_describe_wait(field ? field : &poller->queues[SERIES_VIEWS], wait, sizeof wait);
    return FAIL(error, "the scanner has written nothing for %g s (watch.timeout_s). %s",
                poller->config.timeout_s, wait);
}

bool poller_poll(struct poller *poller, struct error *error)
{
    const double start_seconds = clock_seconds();
    if (!observer_may_continue(poller->observer, error))
        return false;
    if (start_seconds < poller->next_poll_seconds)
        return true;
    const int views_before = poller_whole_views(poller);
    const bool is_sweep = start_seconds - poller->swept_seconds >= SWEEP_SECONDS;
    if (!look(poller, is_sweep ? SWEEP_ALL : SWEEP_RECENT, error))
        return false;

    double changed_seconds = fmax(poller->start_seconds, poller->table.changed_seconds);
    for (int kind = 0; kind < SERIES_KINDS; kind++)
        changed_seconds = fmax(changed_seconds, poller->queues[kind].changed_seconds);
    const double idle_seconds = start_seconds - changed_seconds;
    poller->next_poll_seconds =
        clock_seconds() +
        fmin(fmax(IDLE_PAUSE_SHARE * idle_seconds, SHORTEST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS);

    /* A time-out shorter than the waits for files to settle must not cut those short. */
    const double patience_seconds =
        fmax(poller->config.timeout_s, field_pause_seconds(poller) + 2 * LONGEST_PAUSE_SECONDS);
    const bool is_waiting =
        !poller_has_all_views(poller) || poller_awaited_field(poller) || poller_awaits_table(poller);
    return idle_seconds < patience_seconds || !is_waiting || poller_whole_views(poller) > views_before ||
           time_out(poller, error);
}

void poller_nap(void)
{
    sleep_seconds(1e-9 * NAP_NS);
}

bool poller_use(struct poller *poller, enum series_kind kind, struct error *error)
{
    const struct whole_pages *whole = &poller->queues[kind].whole;
    struct whole_pages *used = &poller->used[kind];
    if (kind == SERIES_VIEWS && !poller->table.is_used) {
        poller->table.used_stamp = poller->table.stamp;
        poller->table.is_used = true;
    }
    bool ok = true;
    while (ok && used->count < whole->count)
        ok = whole_pages_add(used, whole->items[used->count], error);
    return ok;
}

void poller_forget_use(struct poller *poller)
{
    for (int kind = 0; kind < SERIES_KINDS; kind++)
        poller->used[kind].count = 0;
    poller->table.is_used = false;
}

static bool finds_change(const struct file_queue *file_queue, const struct whole_pages *used, char *text,
                         size_t capacity)
{
    for (int i = 0; i < used->count; i++) {
        const struct whole_page *then = &used->items[i];
        const struct whole_page *now = i < file_queue->whole.count ? &file_queue->whole.items[i] : NULL;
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

bool poller_finds_change(const struct poller *poller, char *text, size_t capacity)
{
    const struct pose_table *table = &poller->table;
    if (table->is_used && file_stamp_is_rewritten(table->stamp, table->used_stamp)) {
        text_append(text, capacity, "%s has changed since it was used", table->path);
        return true;
    }
    for (int kind = 0; kind < SERIES_KINDS; kind++) {
        const struct file_queue *file_queue = &poller->queues[kind];
        const struct whole_pages *used = &poller->used[kind];
        if (finds_change(file_queue, used, text, capacity))
            return true;
        if (kind != SERIES_VIEWS && used->count &&
            (file_queue->whole.count > used->count || !file_queue_is_tidy(file_queue))) {
            text_append(text, capacity, "the images of %s have changed since %d of them were used",
                        file_queue->key, used->count);
            return true;
        }
    }
    return false;
}
