#include "run/resume/log_collector.h"

#include "core/finding.h"

#include <stdlib.h>
#include <string.h>

static const char *const LIST_NAMES[] = {[NOTE_NOTICE] = "notices", [NOTE_WARNING] = "warnings"};

static bool add_if_new(struct log_collector *collector, enum note_level level, const char *text)
{
    struct text_list *seen = &collector->seen[level];
    struct error ignored;
    mutex_lock(&collector->lock);
    bool is_new = true;
    for (int i = 0; is_new && i < seen->count; i++)
        is_new = strcmp(seen->items[i], text) != 0;
    if (is_new)
        text_list_take(seen, strdup(text), &ignored);
    mutex_unlock(&collector->lock);
    return is_new;
}

static void note(void *context, enum note_level level, const char *text)
{
    struct log_collector *collector = context;
    if ((collector->drops_findings || collector->cluster->rank > 0) && text_is_finding(text))
        return;
    if (add_if_new(collector, level, text) && collector->cluster->rank == 0)
        observer_note(collector->user, level, "%s", text);
}

static void progress(void *context, double fraction_done)
{
    const struct log_collector *collector = context;
    if (collector->cluster->rank == 0)
        observer_progress(collector->user, fraction_done);
}

static bool wants_stop(void *context)
{
    const struct log_collector *collector = context;
    struct error ignored;
    return !observer_may_continue(collector->user, &ignored) || cluster_peer_has_failed(collector->cluster);
}

void log_collector_open(struct log_collector *collector, const struct observer *user, struct cluster *cluster)
{
    *collector = (struct log_collector){
        {note, progress, wants_stop, .context = collector}, .user = user, .cluster = cluster};
    mutex_init(&collector->lock);
}

void log_collector_close(struct log_collector *collector)
{
    for (int level = 0; level < COUNT_OF(collector->seen); level++)
        text_list_free(&collector->seen[level]);
    mutex_destroy(&collector->lock);
}

cJSON *log_collector_to_json(struct log_collector *collector)
{
    cJSON *notes = cJSON_CreateObject();
    mutex_lock(&collector->lock);
    for (int level = NOTE_NOTICE; level <= NOTE_WARNING; level++) {
        cJSON *list = cJSON_CreateArray();
        for (int i = 0; i < collector->seen[level].count; i++)
            list = json_with(list, NULL, cJSON_CreateString(collector->seen[level].items[i]));
        notes = json_with(notes, LIST_NAMES[level], list);
    }
    mutex_unlock(&collector->lock);
    return notes;
}

static void repeat_level(struct log_collector *collector, const cJSON *notes, enum note_level level,
                         const char *prefix)
{
    const cJSON *list = json_find(notes, LIST_NAMES[level]);
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next)
        if (cJSON_IsString(item) && add_if_new(collector, level, item->valuestring))
            observer_note(collector->user, level, "%s%s", text_is_finding(item->valuestring) ? "" : prefix,
                          item->valuestring);
}

void log_collector_repeat(struct log_collector *collector, const cJSON *notes, const char *prefix)
{
    repeat_level(collector, notes, NOTE_NOTICE, prefix);
    repeat_level(collector, notes, NOTE_WARNING, prefix);
}

bool log_collector_gather(struct log_collector *collector, struct error *error)
{
    struct cluster *cluster = collector->cluster;
    if (cluster->size == 1)
        return true;
    cJSON *mine = log_collector_to_json(collector);
    char *text = mine ? cJSON_PrintUnformatted(mine) : NULL;
    struct text_list all;
    const bool ok = cluster_gather_texts(cluster, text, &all, error);
    for (int rank = 1; ok && cluster->rank == 0 && rank < cluster->size; rank++) {
        cJSON *notes = cJSON_Parse(all.items[rank]);
        repeat_level(collector, notes, NOTE_WARNING, text_short("rank %d: ", rank).text);
        cJSON_Delete(notes);
    }
    text_list_free(&all);
    cJSON_free(text);
    cJSON_Delete(mine);
    return ok;
}
