#include "api/call.h"

#include <stdlib.h>
#include <string.h>

fdk_job *fdk_job_create(void)
{
    return calloc(1, sizeof(fdk_job));
}

void fdk_job_destroy(fdk_job *job)
{
    if (!job)
        return;
    if (job->has_tried_joining)
        cluster_leave(&job->cluster);
    free(job->path);
    free(job->json);
    free(job->folder);
    text_list_free(&job->settings);
    free(job->result);
    free(job);
}

static void replace_text(fdk_job *job, char **text, const char *with)
{
    free(*text);
    *text = with ? strdup(with) : NULL;
    if (with && !*text)
        (void)OUT_OF_MEMORY(&job->setup_error, "the job");
}

static void set_config(fdk_job *job, const char *path, const char *json, const char *folder)
{
    if (!job)
        return;
    replace_text(job, &job->path, path);
    replace_text(job, &job->json, json);
    replace_text(job, &job->folder, folder);
}

void fdk_job_set_config_file(fdk_job *job, const char *path)
{
    set_config(job, path, NULL, NULL);
}

void fdk_job_set_config_text(fdk_job *job, const char *json, const char *folder)
{
    set_config(job, NULL, json, folder);
}

void fdk_job_add_setting(fdk_job *job, const char *setting)
{
    if (job && !setting)
        (void)REFUSE(&job->setup_error, "fdk_job_add_setting() was given NULL");
    else if (job)
        text_list_take(&job->settings, strdup(setting), &job->setup_error);
}

void fdk_job_set_array(fdk_job *job, fdk_role role, const fdk_array *array)
{
    if (job && (unsigned)role >= ROLES) {
        (void)REFUSE(&job->setup_error, "fdk_job_set_array() was given an unknown fdk_role");
    } else if (job) {
        job->has_array[role] = array != NULL;
        job->arrays[role] = array ? *array : (fdk_array){0};
    }
}

void fdk_job_set_options(fdk_job *job, unsigned options)
{
    if (job)
        job->options = options;
}

void fdk_job_set_callbacks(fdk_job *job, const fdk_callbacks *callbacks)
{
    if (job)
        job->callbacks = callbacks ? *callbacks : (fdk_callbacks){0};
}

void fdk_job_set_cancelled(fdk_job *job, int is_cancelled)
{
    if (job)
        job->is_set_cancelled = is_cancelled;
}

const char *fdk_job_progress(const fdk_job *job, double *fraction_done)
{
    const char *stage = job ? job->stage : NULL;
    if (fraction_done)
        *fraction_done = stage ? job->fraction_done : 0;
    return stage;
}

const char *fdk_job_error(const fdk_job *job)
{
    return job ? job->error.message : "out of memory for the job";
}

const char *fdk_job_result(const fdk_job *job)
{
    return job ? job->result : NULL;
}

int fdk_job_rank(const fdk_job *job)
{
    return job && job->has_joined ? job->cluster.rank : 0;
}

static void pass_note(void *context, enum note_level level, const char *text)
{
    static const fdk_message_kind kinds[] = {[NOTE_DETAIL] = FDK_MESSAGE_DETAIL,
                                             [NOTE_NOTICE] = FDK_MESSAGE_NOTE,
                                             [NOTE_WARNING] = FDK_MESSAGE_WARNING,
                                             [NOTE_STATUS] = FDK_MESSAGE_STATUS,
                                             [NOTE_RESULT] = FDK_MESSAGE_STATUS};
    const fdk_job *job = context;
    if (job->callbacks.message && fdk_job_rank(job) == 0)
        job->callbacks.message(job->callbacks.user, kinds[level], text);
}

static void pass_stage(void *context, const char *name)
{
    fdk_job *job = context;
    job->fraction_done = 0;
    job->stage = name;
    if (job->callbacks.progress)
        job->callbacks.progress(job->callbacks.user, name, 0);
}

static void pass_progress(void *context, double fraction_done)
{
    fdk_job *job = context;
    job->fraction_done = fraction_done;
    if (job->callbacks.progress && job->stage)
        job->callbacks.progress(job->callbacks.user, job->stage, fraction_done);
}

/* Several threads ask, and all must come to know, so one yes holds for the rest of the call. */
static bool wants_stop(void *context)
{
    fdk_job *job = context;
    job->is_cancelled = job->is_cancelled || job->is_set_cancelled ||
                        (job->callbacks.should_cancel && job->callbacks.should_cancel(job->callbacks.user));
    return job->is_cancelled;
}

struct session_options call_options(const fdk_job *job)
{
    return (struct session_options){
        .config = {.path = job->path,
                   .json = job->json,
                   .folder = job->folder,
                   .settings = (const char *const *)job->settings.items,
                   .setting_count = job->settings.count,
                   .purpose = PURPOSE_RECONSTRUCT,
                   .has_projections = job->has_array[FDK_PROJECTIONS],
                   .has_flats = job->has_array[FDK_FLATS],
                   .has_darks = job->has_array[FDK_DARKS],
                   .returns_arrays = job->has_array[FDK_VOLUME] || job->callbacks.allocate},
        .overwrites = job->options & FDK_OVERWRITE,
        .resumes = job->options & FDK_RESUME,
        .watches = job->options & FDK_WATCH,
        .is_verbose = job->options & FDK_VERBOSE,
        .tunes_malloc = job->options & FDK_TUNE_MALLOC,
        .wants_truth = job->options & FDK_GROUND_TRUTH,
        .wants_line_integrals = job->options & FDK_LINE_INTEGRALS};
}

void call_begin(fdk_job *job, struct session_options options, struct call *call)
{
    call->job = job;
    call->callers_locale = os_locale_enter();
    free(job->result);
    job->result = NULL;
    job->stage = NULL;
    job->is_cancelled = false;
    session_open(&call->session, (struct observer){pass_note, pass_progress, wants_stop, job, pass_stage},
                 options);
}

fdk_status call_end(struct call *call, bool ok)
{
    static const fdk_status statuses[] = {[ERROR_NONE] = FDK_OK,
                                          [ERROR_FAILED] = FDK_FAILED,
                                          [ERROR_REFUSED] = FDK_REFUSED,
                                          [ERROR_STOPPED] = FDK_CANCELLED};
    if (ok)
        call->job->error = (struct error){ERROR_NONE, ""};
    session_close(&call->session);
    os_locale_leave(call->callers_locale);
    return statuses[call->job->error.kind];
}
