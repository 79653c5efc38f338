#include "recon/resume/relay.h"

#include <stdlib.h>
#include <string.h>

static const char *const LIST_NAMES[] = {[NOTE_NOTICE] = "notices", [NOTE_WARNING] = "warnings"};

static bool is_news(struct relay *relay, enum note_level level, const char *text)
{
    struct text_list *said = &relay->said[level];
    struct error ignored;
    pthread_mutex_lock(&relay->lock);
    bool is_new = true;
    for (int i = 0; is_new && i < said->count; i++)
        is_new = strcmp(said->items[i], text) != 0;
    if (is_new)
        text_list_take(said, strdup(text), &ignored);
    pthread_mutex_unlock(&relay->lock);
    return is_new;
}

static void note(void *context, enum note_level level, const char *text)
{
    struct relay *relay = context;
    if (is_news(relay, level, text) && relay->cluster->rank == 0)
        observer_note(relay->user, level, "%s", text);
}

static void progress(void *context, double fraction_done)
{
    const struct relay *relay = context;
    if (relay->cluster->rank == 0)
        observer_progress(relay->user, fraction_done);
}

static bool wants_stop(void *context)
{
    const struct relay *relay = context;
    struct error ignored;
    return !observer_may_continue(relay->user, &ignored) || cluster_is_alarmed(relay->cluster);
}

void relay_open(struct relay *relay, const struct observer *user, struct cluster *cluster)
{
    *relay = (struct relay){{note, progress, wants_stop, relay}, .user = user, .cluster = cluster};
    pthread_mutex_init(&relay->lock, NULL);
}

void relay_close(struct relay *relay)
{
    for (int level = 0; level < COUNT_OF(relay->said); level++)
        text_list_free(&relay->said[level]);
    pthread_mutex_destroy(&relay->lock);
}

cJSON *relay_to_json(struct relay *relay)
{
    cJSON *notes = cJSON_CreateObject();
    pthread_mutex_lock(&relay->lock);
    for (int level = NOTE_NOTICE; level <= NOTE_WARNING; level++) {
        cJSON *list = cJSON_CreateArray();
        for (int i = 0; i < relay->said[level].count; i++)
            list = json_with(list, NULL, cJSON_CreateString(relay->said[level].items[i]));
        notes = json_with(notes, LIST_NAMES[level], list);
    }
    pthread_mutex_unlock(&relay->lock);
    return notes;
}

static void repeat_level(struct relay *relay, const cJSON *notes, enum note_level level, const char *prefix)
{
    const cJSON *list = json_find(notes, LIST_NAMES[level]);
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next)
        if (cJSON_IsString(item) && is_news(relay, level, item->valuestring))
            observer_note(relay->user, level, "%s%s", prefix, item->valuestring);
}

void relay_repeat(struct relay *relay, const cJSON *notes, const char *prefix)
{
    repeat_level(relay, notes, NOTE_NOTICE, prefix);
    repeat_level(relay, notes, NOTE_WARNING, prefix);
}

bool relay_gather(struct relay *relay, struct error *error)
{
    struct cluster *cluster = relay->cluster;
    if (cluster->size == 1)
        return true;
    cJSON *mine = relay_to_json(relay);
    char *text = mine ? cJSON_PrintUnformatted(mine) : NULL;
    struct text_list all;
    const bool ok = cluster_gather_texts(cluster, text, &all, error);
    for (int rank = 1; ok && cluster->rank == 0 && rank < cluster->size; rank++) {
        cJSON *notes = cJSON_Parse(all.items[rank]);
        repeat_level(relay, notes, NOTE_WARNING, text_short("rank %d: ", rank).text);
        cJSON_Delete(notes);
    }
    text_list_free(&all);
    cJSON_free(text);
    cJSON_Delete(mine);
    return ok;
}
