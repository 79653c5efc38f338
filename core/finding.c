#include "core/finding.h"

#include <string.h>

_Static_assert(FINDING_COUNT < 64, "a set of findings is 64 bits, and only \"all\" sets the last");

#define FINDING_NAME(constant, name) name,
const char *const FINDING_NAMES[FINDING_COUNT + 1] = {EACH_FINDING(FINDING_NAME) NULL};

/* Leaves room in an error's message for a prefix, the advice on `accept` and the name. */
enum { MESSAGE_BYTES = 1024 };

const char *finding_action_word(enum finding_action action)
{
    static const char *const words[] = {
        [FINDING_REPAIRED] = "repaired", [FINDING_WARNED] = "warned", [FINDING_REFUSED] = "refused"};
    return words[action];
}

static void send(const struct observer *observer, enum note_level level, enum finding finding,
                 const char *message)
{
    observer_note(observer, level, "%s [%s]", message, FINDING_NAMES[finding]);
}

void finding_repair(const struct observer *observer, enum finding finding, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    FORMAT_ARGUMENTS(message, sizeof message, format);
    send(observer, NOTE_NOTICE, finding, message);
}

void finding_warn(const struct observer *observer, enum finding finding, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    FORMAT_ARGUMENTS(message, sizeof message, format);
    send(observer, NOTE_WARNING, finding, message);
}

bool finding_refuse(const struct observer *observer, struct finding_set accepted, enum finding finding,
                    struct error *error, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    FORMAT_ARGUMENTS(message, sizeof message, format);
    if (finding_set_has(accepted, finding)) {
        send(observer, NOTE_WARNING, finding, message);
        return true;
    }
    /* --set replaces the whole list, so the advice repeats what is accepted already. */
    const char *name = FINDING_NAMES[finding];
    char others[256] = "";
    for (enum finding other = 0; other < FINDING_COUNT; other++)
        if (finding_set_has(accepted, other))
            text_append(others, sizeof others, "\"%s\", ", FINDING_NAMES[other]);
    return accepted.bits ? REFUSE(error, "%s. To reconstruct it as it is, add --set 'accept=[%s\"%s\"]' [%s]",
                                  message, others, name, name)
                         : REFUSE(error, "%s. To reconstruct it as it is, add --set accept=%s [%s]", message,
                                  name, name);
}

bool finding_parse(const char *text, struct finding_entry *entry)
{
    const char *bracket = strrchr(text, '[');
    for (enum finding each = 0; bracket && bracket > text && each < FINDING_COUNT; each++)
        if (strcmp(bracket - 1, text_short(" [%s]", FINDING_NAMES[each]).text) == 0) {
            *entry = (struct finding_entry){each, .text = text, .length = (int)(bracket - 1 - text)};
            return true;
        }
    return false;
}

static bool is_repeat(const struct text_list *list, int index)
{
    for (int i = 0; i < index; i++)
        if (strcmp(list->items[i], list->items[index]) == 0)
            return true;
    return false;
}

/* The position runs through the warnings and then the notices, once for each name. */
bool finding_next(struct finding_cursor *cursor, struct finding_entry *entry)
{
    const int warning_count = cursor->warnings->count, count = warning_count + cursor->notices->count;
    while (cursor->position < FINDING_COUNT * count) {
        const int wanted = cursor->position / count, note = cursor->position++ % count;
        const bool is_warning = note < warning_count;
        const struct text_list *list = is_warning ? cursor->warnings : cursor->notices;
        const int index = is_warning ? note : note - warning_count;
        if (finding_parse(list->items[index], entry) && (int)entry->finding == wanted &&
            !is_repeat(list, index)) {
            entry->action = is_warning ? FINDING_WARNED : FINDING_REPAIRED;
            return true;
        }
    }
    return false;
}
