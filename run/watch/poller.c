#include "run/watch/poller.h"

#include "os/clock.h"
#include "os/host.h"

#include <math.h>
#include <stdlib.h>

/* The pause between polls is this fraction of the time since the last change, within these limits. */
static const double MIN_PAUSE_SECONDS = 0.01, MAX_PAUSE_SECONDS = 0.2, IDLE_PAUSE_FRACTION = 0.1;
static const double FULL_POLL_SECONDS = 1;

/* Flat fields arrive at about the projections' rate, so after this many frame intervals no more are
 * expected. */
static const double MISSED_FRAMES = 3;

enum { MAX_THREADS = 8, SLEEP_NS = 2000000 };

static struct file_queue field_queue(const char *key, const struct field_config *field, int count,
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
        .queues = {field_queue("projections.darks", &projections->darks, config->watch.dark_count,
                               dark_rules),
                   field_queue("projections.flats", &projections->flats, config->watch.flat_count, rules),
                   {"projections.files", &projections->files, view_count, true, .rules = rules}},
        .config = config->watch,
        .observer = observer,
        .start_seconds = clock_seconds()};
    for (int i = 0; i < GEOMETRY_TABLES; i++) {
        const char *path = geometry_table_path(&config->geometry, i);
        poller->tables[i] = (struct pose_table){path, .stamp = file_stamp_of(path)};
    }
    /* Each thread may hold a whole image, which the memory plan does not count, so a memory limit allows only
     * one. */
    const int cores = config->compute.threads ? config->compute.threads : host_cores("");
    return pool_create(config->compute.host_memory_mb ? 1 : int_min(cores, MAX_THREADS), &poller->pool,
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

static bool check_files(struct poller *poller, enum poll_scope scope, struct error *error)
{
    bool ok = true;
    for (int kind = SERIES_KINDS - 1; ok && kind >= 0; kind--)
        ok = file_queue_list(&poller->queues[kind], error);
    for (int kind = 0; ok && kind < SERIES_KINDS; kind++)
        ok = file_queue_check(&poller->queues[kind], poller->queues, kind, scope, poller->pool, error);
    const double now_seconds = clock_seconds();
    for (struct pose_table *table = poller->tables; table < poller->tables + GEOMETRY_TABLES; table++) {
        const struct file_stamp stamp = file_stamp_of(table->path);
        if (file_stamp_is_rewritten(stamp, table->stamp))
            table->changed_seconds = now_seconds;
        table->stamp = stamp;
    }
    if (scope != POLL_RECENT)
        poller->full_poll_seconds = now_seconds;
    if (poller->first_poll_end_seconds == 0)
        poller->first_poll_end_seconds = now_seconds;
    if (poller->first_view_seconds == 0 && poller->queues[SERIES_VIEWS].listed.count)
        poller->first_view_seconds = now_seconds;
    return ok;
}

bool poller_verify(struct poller *poller, struct error *error)
{
    return check_files(poller, POLL_VERIFY, error);
}

static double field_pause_seconds(const struct poller *poller)
{
    const struct file_queue *views = &poller->queues[SERIES_VIEWS];
    const double frame_seconds =
        views->complete.count ? (views->changed_seconds - poller->first_view_seconds) / views->complete.count
                              : 0;
    return fmax(poller->config.settle_s, MISSED_FRAMES * frame_seconds);
}

/* Whether all flat fields, or all dark fields, have arrived. Without a count in the config, that is assumed
 * once projections follow them, or after a pause. */
static bool is_field_settled(const struct poller *poller, const struct file_queue *field)
{
    const struct file_queue *views = &poller->queues[SERIES_VIEWS];
    if (!file_queue_is_complete(field) || field->expected_count)
        return file_queue_is_complete(field) && field->complete.count >= field->expected_count;
    const bool were_both_there =
        fmax(field->changed_seconds, views->changed_seconds) <= poller->first_poll_end_seconds;
    const bool has_moved_on = were_both_there
                                  ? views->latest_written_ns > field->latest_written_ns
                                  : views->changed_seconds > field->changed_seconds + MIN_PAUSE_SECONDS;
    return has_moved_on || clock_seconds() - field->changed_seconds >= field_pause_seconds(poller);
}

const struct file_queue *poller_awaited_field(const struct poller *poller)
{
    for (int kind = SERIES_FLATS; kind >= SERIES_DARKS; kind--)
        if (poller->queues[kind].set && !is_field_settled(poller, &poller->queues[kind]))
            return &poller->queues[kind];
    return NULL;
}

const struct pose_table *poller_awaited_table(const struct poller *poller)
{
    for (const struct pose_table *table = poller->tables; table < poller->tables + GEOMETRY_TABLES; table++)
        if (table->path &&
            (table->stamp.bytes == 0 || (table->changed_seconds > 0 &&
                                         clock_seconds() - table->changed_seconds < poller->config.settle_s)))
            return table;
    return NULL;
}

static bool time_out(const struct poller *poller, struct error *error)
{
    const struct file_queue *field = poller_has_all_views(poller) ? poller_awaited_field(poller) : NULL;
    char wait[sizeof error->message] = "";
    const struct pose_table *table = poller_awaited_table(poller);
    if (poller_has_all_views(poller) && !field && table)
        text_append(wait, sizeof wait, "%s is missing or empty", table->path);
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
    const int views_before = poller_complete_views(poller);
    const bool is_full_poll = start_seconds - poller->full_poll_seconds >= FULL_POLL_SECONDS;
    if (!check_files(poller, is_full_poll ? POLL_ALL : POLL_RECENT, error))
        return false;

    double changed_seconds = fmax(poller->start_seconds,
                                  fmax(poller->tables[0].changed_seconds, poller->tables[1].changed_seconds));
    for (int kind = 0; kind < SERIES_KINDS; kind++)
        changed_seconds = fmax(changed_seconds, poller->queues[kind].changed_seconds);
    const double idle_seconds = start_seconds - changed_seconds;
    poller->next_poll_seconds =
        clock_seconds() +
        fmin(fmax(IDLE_PAUSE_FRACTION * idle_seconds, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS);

    /* A time-out shorter than the waits for files to settle must not cut those short. */
    const double timeout_seconds =
        fmax(poller->config.timeout_s, field_pause_seconds(poller) + 2 * MAX_PAUSE_SECONDS);
    const bool is_waiting =
        !poller_has_all_views(poller) || poller_awaited_field(poller) || poller_awaited_table(poller);
    return idle_seconds < timeout_seconds || !is_waiting || poller_complete_views(poller) > views_before ||
           time_out(poller, error);
}

void poller_sleep(void)
{
    sleep_seconds(1e-9 * SLEEP_NS);
}

bool poller_mark_used(struct poller *poller, enum series_kind kind, struct error *error)
{
    const struct complete_pages *complete = &poller->queues[kind].complete;
    struct complete_pages *used = &poller->used[kind];
    for (struct pose_table *table = poller->tables; table < poller->tables + GEOMETRY_TABLES; table++)
        if (kind == SERIES_VIEWS && !table->is_used) {
            table->used_stamp = table->stamp;
            table->is_used = true;
        }
    bool ok = true;
    while (ok && used->count < complete->count)
        ok = complete_pages_add(used, complete->items[used->count], error);
    return ok;
}

void poller_clear_used(struct poller *poller)
{
    for (int kind = 0; kind < SERIES_KINDS; kind++)
        poller->used[kind].count = 0;
    for (int i = 0; i < GEOMETRY_TABLES; i++)
        poller->tables[i].is_used = false;
}

static bool finds_change(const struct file_queue *queue, const struct complete_pages *used, char *text,
                         size_t capacity)
{
    for (int i = 0; i < used->count; i++) {
        const struct complete_page *then = &used->items[i];
        const struct complete_page *now = i < queue->complete.count ? &queue->complete.items[i] : NULL;
        if (now && now->file == then->file && now->index == then->index &&
            now->generation == then->generation)
            continue;
        if (now && now->file != then->file)
            text_append(text, capacity, "%s has taken the place of %s", now->file->path, then->file->path);
        else if (then->generation != then->file->generation || !then->file->is_indexed)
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
    for (const struct pose_table *table = poller->tables; table < poller->tables + GEOMETRY_TABLES; table++)
        if (table->is_used && file_stamp_is_rewritten(table->stamp, table->used_stamp)) {
            text_append(text, capacity, "%s has changed since it was used", table->path);
            return true;
        }
    for (int kind = 0; kind < SERIES_KINDS; kind++) {
        const struct file_queue *queue = &poller->queues[kind];
        const struct complete_pages *used = &poller->used[kind];
        if (finds_change(queue, used, text, capacity))
            return true;
        if (kind != SERIES_VIEWS && used->count &&
            (queue->complete.count > used->count || !file_queue_is_complete(queue))) {
            text_append(text, capacity, "the images of %s have changed since %d of them were used",
                        queue->key, used->count);
            return true;
        }
    }
    return false;
}
