#include "app/restart.h"

#include "core/host.h"
#include "core/size.h"
#include "io/file/file.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* It holds the descriptor of a file in memory. Only the same binary reads that, so it needs no version. */
#define VARIABLE "FDKRECON_HANDOVER"
static const char TITLE[] = "the batch's progress";

static char *text_of_progress(const struct batch_progress *progress, double start_seconds)
{
    cJSON *note = json_with_number(cJSON_CreateObject(), "start_seconds", start_seconds);
    note = json_with_number(note, "share_index", progress->share.index);
    note = json_with_number(note, "share_count", progress->share.count);
    note =
        json_with(note, "paths",
                  cJSON_CreateStringArray((const char *const *)progress->paths.items, progress->paths.count));
    note = json_with(note, "records", cJSON_Duplicate(progress->records, true));
    char *text = note ? cJSON_PrintUnformatted(note) : NULL;
    cJSON_Delete(note);
    return text;
}

/* A signal that is caught from here on would be forgotten, so it ends the process. No scan is under way. */
static void replace_process(const struct console *console, struct error *error)
{
    static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction actions[COUNT_OF(SIGNALS)];
    for (int i = 0; i < COUNT_OF(SIGNALS); i++)
        if (sigaction(SIGNALS[i], NULL, &actions[i]) == 0 && actions[i].sa_handler != SIG_IGN)
            signal(SIGNALS[i], SIG_DFL);
    if (observer_may_continue(&console->observer, error)) {
        /* This is the running binary even if an upgrade has replaced its file. */
        execv("/proc/self/exe", console->options->arguments);
        error_set(error, ERROR_FAILED, "%s", strerror(errno));
    }
    for (int i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaction(SIGNALS[i], &actions[i], NULL);
}

void restart_process(const struct batch_progress *progress, const struct console *console,
                     struct error *error)
{
    char *text = text_of_progress(progress, console->start_seconds);
    const int descriptor = memfd_create("fdkrecon", 0);
    if ((descriptor >= 0 || FILE_ERROR(error, errno, "keep", TITLE)) &&
        (text || OUT_OF_MEMORY(error, TITLE)) &&
        output_write(descriptor, TITLE, 0, text, strlen(text), error) &&
        (setenv(VARIABLE, text_short("%d", descriptor).text, true) == 0 || OUT_OF_MEMORY(error, TITLE)))
        replace_process(console, error);
    if (descriptor >= 0)
        close(descriptor);
    cJSON_free(text);
}

bool restart_is_waiting(void)
{
    return getenv(VARIABLE);
}

static cJSON *read_note(void)
{
    const int descriptor = host_count_in(VARIABLE);
    const off_t bytes = descriptor > STDERR_FILENO ? lseek(descriptor, 0, SEEK_END) : -1;
    if (bytes < 0)
        return NULL;
    const struct input_file file = {TITLE, descriptor, (uint64_t)bytes};
    struct error ignored;
    char *text = calloc((size_t)bytes + 1, 1);
    cJSON *note = text && input_read(&file, 0, text, (size_t)bytes, &ignored) ? cJSON_Parse(text) : NULL;
    input_close(&file);
    free(text);
    return note;
}

bool restart_receive_progress(struct batch_progress *progress, struct console *console, struct error *error)
{
    /* Else it would be "exe" to ps and pkill. */
    prctl(PR_SET_NAME, program_invocation_short_name);
    cJSON *note = read_note();
    const cJSON *paths = json_find(note, "paths");
    bool ok = paths || FAIL(error, "cannot read %s from " VARIABLE ", which only fdkrecon may set", TITLE);
    for (const cJSON *path = ok ? paths->child : NULL; ok && path; path = path->next)
        ok = text_list_take(&progress->paths, strdup(path->valuestring), error);
    if (ok) {
        progress->share = (struct share){(int)json_number_of(note, "share_index"),
                                         (int)json_number_of(note, "share_count")};
        progress->records = cJSON_DetachItemFromObjectCaseSensitive(note, "records");
        console->start_seconds = json_number_of(note, "start_seconds");
    }
    cJSON_Delete(note);
    return ok;
}
