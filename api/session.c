#include "api/session.h"

#include "os/clock.h"
#include "os/memory.h"
#include "run/watch/scanner_wait.h"

#include <stdlib.h>
#include <string.h>

static void take_note(void *context, enum note_level level, const char *text)
{
    struct session *session = context;
    struct error ignored;
    mutex_lock(&session->lock);
    if (level == NOTE_WARNING || level == NOTE_NOTICE)
        session->has_lost_note |= !text_list_take(
            level == NOTE_WARNING ? &session->warnings : &session->notices, strdup(text), &ignored);
    if (session->caller.note && (level != NOTE_DETAIL || session->options.is_verbose))
        session->caller.note(session->caller.context, level, text);
    mutex_unlock(&session->lock);
}

static void pass_progress(void *context, double fraction_done)
{
    struct session *session = context;
    mutex_lock(&session->lock);
    observer_progress(&session->caller, fraction_done);
    mutex_unlock(&session->lock);
}

static void pass_stage(void *context, const char *name)
{
    struct session *session = context;
    mutex_lock(&session->lock);
    observer_stage(&session->caller, name);
    mutex_unlock(&session->lock);
}

static bool wants_stop(void *context)
{
    struct session *session = context;
    mutex_lock(&session->lock);
    const bool does = session->caller.wants_stop && session->caller.wants_stop(session->caller.context);
    mutex_unlock(&session->lock);
    return does;
}

void session_open(struct session *session, struct observer caller, struct session_options options)
{
    *session = (struct session){{take_note, pass_progress, wants_stop, session, pass_stage},
                                caller,
                                options,
                                .start_seconds = clock_seconds()};
    mutex_init(&session->lock);
}

void session_close(struct session *session)
{
    text_list_free(&session->warnings);
    text_list_free(&session->notices);
    mutex_destroy(&session->lock);
}

bool session_read_config(struct session *session, struct config *config, struct error *error)
{
    const struct session_options *options = &session->options;
    const struct config_request *request = &options->config;
    if (options->watches ? !scanner_wait_and_load(request, &session->observer, config, error)
                         : !config_read(request, config, error))
        return false;
    config->output.overwrite |= options->overwrites;
    if (options->tunes_malloc && config->compute.host_memory_mb)
        memory_return_freed_blocks();
    return true;
}

double session_seconds(const struct session *session)
{
    return clock_seconds() - session->start_seconds;
}

cJSON *session_warnings_json(const struct session *session)
{
    cJSON *warnings = session->has_lost_note ? NULL : cJSON_CreateArray();
    for (int i = 0; i < session->warnings.count; i++)
        warnings = json_with(warnings, NULL, cJSON_CreateString(session->warnings.items[i]));
    return warnings;
}

static cJSON *with_finding(cJSON *list, const struct finding_entry *entry)
{
    char *message = strndup(entry->text, (size_t)entry->length);
    cJSON *item = json_with(cJSON_CreateObject(), "name", cJSON_CreateString(FINDING_NAMES[entry->finding]));
    item = json_with(item, "action", cJSON_CreateString(finding_action_word(entry->action)));
    item = json_with(item, "message", message ? cJSON_CreateString(message) : NULL);
    free(message);
    return json_with(list, NULL, item);
}

cJSON *session_findings_json(const struct session *session, const char *refusal)
{
    cJSON *findings = session->has_lost_note ? NULL : cJSON_CreateArray();
    struct finding_entry entry;
    for (struct finding_cursor cursor = {&session->warnings, &session->notices, 0};
         finding_next(&cursor, &entry);)
        findings = with_finding(findings, &entry);
    if (!refusal || !finding_parse(refusal, &entry))
        return findings;
    entry.action = FINDING_REFUSED;
    return with_finding(findings, &entry);
}

char *session_result_text(const struct session *session, cJSON *result)
{
    result = json_with(result, "warnings", session_warnings_json(session));
    char *text = result ? cJSON_Print(result) : NULL;
    cJSON_Delete(result);
    if (text)
        text_repair_utf8(text);
    return text;
}

struct session_mark session_mark(const struct session *session)
{
    return (struct session_mark){session->warnings.count, session->notices.count};
}

void session_forget_since(struct session *session, struct session_mark mark)
{
    while (session->warnings.count > mark.warning_count)
        free(session->warnings.items[--session->warnings.count]);
    while (session->notices.count > mark.notice_count)
        free(session->notices.items[--session->notices.count]);
}
