#include "run/resume/log_collector.h"

#include <stdlib.h>
#include <string.h>

static const char *const LIST_NAMES[] = {[NOTE_NOTICE] = "notices", [NOTE_WARNING] = "warnings"};

static bool is_news(struct log_collector *log_collector, enum note_level level, const char *text)
{
    struct text_list *said = &log_collector->said[level];
    struct error ignored;
    mutex_lock(&log_collector->lock);
    bool is_new = true;
    for (int i = 0; is_new && i < said->count; i++)
        is_new = strcmp(said->items[i], text) != 0;
    if (is_new)
        text_list_take(said, strdup(text), &ignored);
    mutex_unlock(&log_collector->lock);
    return is_new;
}

static void note(void *context, enum note_level level, const char *text)
{
    struct log_collector *log_collector = context;
    if (is_news(log_collector, level, text) && log_collector->cluster->rank == 0)
        observer_note(log_collector->user, level, "%s", text);
}

static void progress(void *context, double fraction_done)
{
    const struct log_collector *log_collector = context;
    if (log_collector->cluster->rank == 0)
        observer_progress(log_collector->user, fraction_done);
}

static bool wants_stop(void *context)
{
    const struct log_collector *log_collector = context;
    struct error ignored;
    return !observer_may_continue(log_collector->user, &ignored) ||
           cluster_peer_has_failed(log_collector->cluster);
}

void log_collector_open(struct log_collector *log_collector, const struct observer *user,
                        struct cluster *cluster)
{
    *log_collector = (struct log_collector){
        {note, progress, wants_stop, .context = log_collector}, .user = user, .cluster = cluster};
    mutex_init(&log_collector->lock);
}

void log_collector_close(struct log_collector *log_collector)
{
    for (int level = 0; level < COUNT_OF(log_collector->said); level++)
        text_list_free(&log_collector->said[level]);
    mutex_destroy(&log_collector->lock);
}

cJSON *log_collector_to_json(struct log_collector *log_collector)
{
    cJSON *notes = cJSON_CreateObject();
    mutex_lock(&log_collector->lock);
    for (int level = NOTE_NOTICE; level <= NOTE_WARNING; level++) {
        cJSON *list = cJSON_CreateArray();
        for (int i = 0; i < log_collector->said[level].count; i++)
            list = json_with(list, NULL, cJSON_CreateString(log_collector->said[level].items[i]));
        notes = json_with(notes, LIST_NAMES[level], list);
    }
    mutex_unlock(&log_collector->lock);
    return notes;
}

static void repeat_level(struct log_collector *log_collector, const cJSON *notes, enum note_level level,
                         const char *prefix)
{
    const cJSON *list = json_find(notes, LIST_NAMES[level]);
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next)
        if (cJSON_IsString(item) && is_news(log_collector, level, item->valuestring))
            observer_note(log_collector->user, level, "%s%s", prefix, item->valuestring);
}

void log_collector_repeat(struct log_collector *log_collector, const cJSON *notes, const char *prefix)
{
    repeat_level(log_collector, notes, NOTE_NOTICE, prefix);
    repeat_level(log_collector, notes, NOTE_WARNING, prefix);
}

bool log_collector_gather(struct log_collector *log_collector, struct error *error)
{
    struct cluster *cluster = log_collector->cluster;
    if (cluster->size == 1)
        return true;
    cJSON *mine = log_collector_to_json(log_collector);
    char *text = mine ? cJSON_PrintUnformatted(mine) : NULL;
    struct text_list all;
    const bool ok = cluster_gather_texts(cluster, text, &all, error);
    for (int rank = 1; ok && cluster->rank == 0 && rank < cluster->size; rank++) {
        cJSON *notes = cJSON_Parse(all.items[rank]);
        repeat_level(log_collector, notes, NOTE_WARNING, text_short("rank %d: ", rank).text);
        cJSON_Delete(notes);
    }
    text_list_free(&all);
    cJSON_free(text);
    cJSON_Delete(mine);
    return ok;
}
