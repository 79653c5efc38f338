#include "core/observer.h"

#include "core/text.h"

void observer_note(const struct observer *observer, enum note_level level, const char *format, ...)
{
    if (!observer->note)
        return;
    char text[2048];
    FORMAT_ARGUMENTS(text, sizeof text, format);
    observer->note(observer->context, level, text);
}

void observer_progress(const struct observer *observer, double fraction_done)
{
    if (observer->progress)
        observer->progress(observer->context, fraction_done);
}

void observer_stage(const struct observer *observer, const char *name)
{
    if (observer->stage)
        observer->stage(observer->context, name);
}

bool observer_may_continue(const struct observer *observer, struct error *error)
{
    if (!observer->wants_stop || !observer->wants_stop(observer->context))
        return true;
    error_set(error, ERROR_STOPPED, "stopped on request");
    return false;
}
