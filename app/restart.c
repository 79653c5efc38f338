#include "app/restart.h"

#include "core/size.h"
#include "core/text.h"
#include "io/file/file.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* This environment variable holds the descriptor of the in-memory file. Only the same binary reads the file,
 * so its format needs no version. */
#define VARIABLE "FDKRECON_HANDOVER"
static const char TITLE[] = "the batch's progress";

static char *text_of_progress(const struct batch_progress *progress, double start_seconds)
{
    cJSON *state = json_with_number(cJSON_CreateObject(), "start_seconds", start_seconds);
    state = json_with_number(state, "share_index", progress->share.index);
    state = json_with_number(state, "share_count", progress->share.count);
    state =
        json_with(state, "paths",
                  cJSON_CreateStringArray((const char *const *)progress->paths.items, progress->paths.count));
    state = json_with(state, "records", cJSON_Duplicate(progress->records, true));
    char *text = state ? cJSON_PrintUnformatted(state) : NULL;
    cJSON_Delete(state);
    return text;
}

/* A signal caught just before exec() would be lost, so let signals kill the process from here on. That is
 * safe because no scan is running. */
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
    char *text = text_of_progress(progress, console->session.start_seconds);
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

static cJSON *read_progress(void)
{
    const int descriptor = text_to_count(getenv(VARIABLE));
    const off_t bytes = descriptor > STDERR_FILENO ? lseek(descriptor, 0, SEEK_END) : -1;
    if (bytes < 0)
        return NULL;
    const struct input_file file = {TITLE, descriptor, (uint64_t)bytes};
    struct error ignored;
    char *text = input_read_text(&file, file.bytes, &ignored);
    cJSON *state = cJSON_Parse(text);
    input_close(&file);
    free(text);
    return state;
}

bool restart_receive_progress(struct batch_progress *progress, struct console *console, struct error *error)
{
    /* Restore the process name, which exec("/proc/self/exe") has changed to "exe". */
    prctl(PR_SET_NAME, program_invocation_short_name);
    cJSON *state = read_progress();
    const cJSON *paths = json_find(state, "paths");
    bool ok = paths || FAIL(error, "cannot read %s from " VARIABLE ", which only fdkrecon may set", TITLE);
    for (const cJSON *path = ok ? paths->child : NULL; ok && path; path = path->next)
        ok = text_list_take(&progress->paths, strdup(path->valuestring), error);
    if (ok) {
        progress->share = (struct share){(int)json_number_of(state, "share_index"),
                                         (int)json_number_of(state, "share_count")};
        progress->records = cJSON_DetachItemFromObjectCaseSensitive(state, "records");
        console->session.start_seconds = json_number_of(state, "start_seconds");
    }
    cJSON_Delete(state);
    return ok;
}
