/* Callbacks for messages, progress and cancelling. They may be called from any thread. */
#ifndef FDK_CORE_OBSERVER_H
#define FDK_CORE_OBSERVER_H

#include "core/error.h"

enum note_level {
    NOTE_DETAIL,  /* why a choice was made */
    NOTE_NOTICE,  /* something was assumed or measured for the user */
    NOTE_WARNING, /* the result may not be what the user wants */
    NOTE_STATUS,  /* a line of the run's summary */
    NOTE_RESULT,  /* a line of the result that a command prints */
};

/* Any callback may be NULL. */
struct observer {
    void (*note)(void *context, enum note_level level, const char *text);
    void (*progress)(void *context, double fraction_done);
    bool (*wants_stop)(void *context);
    void *context;
    /* Names what the coming progress is about, such as "reconstructing"; NULL when that is over. */
    void (*stage)(void *context, const char *name);
};

void observer_note(const struct observer *observer, enum note_level level, const char *format, ...)
    PRINTF_LIKE(3);
void observer_progress(const struct observer *observer, double fraction_done);
void observer_stage(const struct observer *observer, const char *name);

/* An observer that drops messages and progress, but cancels the work when `observer` does. */
static inline struct observer observer_silenced(const struct observer *observer)
{
    return (struct observer){.wants_stop = observer->wants_stop, .context = observer->context};
}

/* Returns false, with ERROR_STOPPED, once the caller wants the work to end. */
bool observer_may_continue(const struct observer *observer, struct error *error);

#endif
