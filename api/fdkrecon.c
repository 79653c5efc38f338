/* The functions of the public header: jobs, contexts, fdk_reconstruct() and projectors. */
#include "include/fdkrecon.h"

#include "api/arrays.h"
#include "api/projector.h"
#include "api/reconstruct.h"
#include "os/locale.h"

#include <stdlib.h>
#include <string.h>

enum { INPUT_ROLES = FDK_DARKS + 1, ROLES = FDK_VOLUME + 1 };

struct fdk_context {
    struct resource_cache *cache;
};

struct fdk_job {
    char *path, *json, *folder;
    struct text_list settings;
    fdk_array arrays[ROLES];
    bool has_array[ROLES];
    unsigned options;
    fdk_callbacks callbacks;
    struct error setup_error; /* the latest, which every fdk_reconstruct() then reports */

    bool has_tried_joining, has_joined;
    struct cluster cluster;

    /* Of the last call. */
    const char *stage;
    bool is_cancelled;
    struct error error;
    char *result;
};

const char *fdk_version(void)
{
    return FDK_VERSION;
}

fdk_context *fdk_context_create(void)
{
    struct error ignored;
    fdk_context *context = malloc(sizeof *context);
    if (context && resource_cache_create(true, &context->cache, &ignored))
        return context;
    free(context);
    return NULL;
}

void fdk_context_destroy(fdk_context *context)
{
    if (context)
        resource_cache_destroy(context->cache);
    free(context);
}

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
                                             [NOTE_STATUS] = FDK_MESSAGE_STATUS};
    const fdk_job *job = context;
    if (job->callbacks.message && fdk_job_rank(job) == 0)
        job->callbacks.message(job->callbacks.user, kinds[level], text);
}

static void pass_stage(void *context, const char *name)
{
    fdk_job *job = context;
    job->stage = name;
    if (job->callbacks.progress)
        job->callbacks.progress(job->callbacks.user, name, 0);
}

static void pass_progress(void *context, double fraction_done)
{
    const fdk_job *job = context;
    if (job->callbacks.progress && job->stage)
        job->callbacks.progress(job->callbacks.user, job->stage, fraction_done);
}

/* Several threads ask, and all must come to know, so one yes holds for the rest of the call. */
static bool wants_stop(void *context)
{
    fdk_job *job = context;
    job->is_cancelled = job->is_cancelled ||
                        (job->callbacks.should_cancel && job->callbacks.should_cancel(job->callbacks.user));
    return job->is_cancelled;
}

/* The arrays of one call. Images that the job does not have are all zeros. */
struct call_arrays {
    const fdk_job *job;
    struct image_array images[INPUT_ROLES];
};

static bool supply_volume(void *context, const struct grid *grid, enum voxel_type type,
                          struct strided_array *array, struct error *error)
{
    const struct call_arrays *call = context;
    const fdk_job *job = call->job;
    const fdk_array wanted = array_wanted_for(grid, type);
    fdk_array given = job->has_array[FDK_VOLUME] ? job->arrays[FDK_VOLUME] : wanted;
    if (!job->has_array[FDK_VOLUME]) {
        job->callbacks.allocate_volume(job->callbacks.user, &given);
        if (!given.data)
            return FAIL(error, "allocate_volume() gave no memory for the volume");
    }
    bool ok = array_of_volume(&given, &wanted, array, error);
    for (int role = 0; ok && role < INPUT_ROLES; role++)
        ok = !job->has_array[role] || array_check_apart(array, &call->images[role], error);
    return ok;
}

static struct session_options options_of(const fdk_job *job)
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
                   .has_volume = job->has_array[FDK_VOLUME] || job->callbacks.allocate_volume},
        .overwrites = job->options & FDK_OVERWRITE,
        .resumes = job->options & FDK_RESUME,
        .watches = job->options & FDK_WATCH,
        .is_verbose = job->options & FDK_VERBOSE,
        .tunes_malloc = job->options & FDK_TUNE_MALLOC};
}

static bool uses_arrays(const struct config_request *request)
{
    return request->has_projections || request->has_flats || request->has_darks || request->has_volume;
}

static bool check_setup(const fdk_job *job, const struct config_request *request, struct error *error)
{
    if (job->setup_error.kind != ERROR_NONE) {
        *error = job->setup_error;
        return false;
    }
    if (!job->path && !job->json)
        return REFUSE(error,
                      "the job has no config; call fdk_job_set_config_file() or fdk_job_set_config_text()");
    return !uses_arrays(request) || !(job->options & (FDK_RESUME | FDK_WATCH | FDK_MPI_RANKS)) ||
           REFUSE(error,
                  "FDK_RESUME, FDK_WATCH and FDK_MPI_RANKS need all data in files, but this job has arrays");
}

static bool join_ranks(fdk_job *job, struct session *session, struct error *error)
{
    if (job->has_tried_joining)
        return job->has_joined || FAIL(error, "this job could not start MPI before, and cannot try again");
    job->has_tried_joining = true;
    job->has_joined = cluster_join(&session->observer, &job->cluster, error);
    return job->has_joined;
}

/* With arrays on a GPU, "auto" means that GPU: the others may be busy with the caller's own work. */
static void prefer_arrays_gpu(const fdk_job *job, struct devices_config *devices)
{
    for (int role = 0; role < ROLES && devices->count == 0; role++)
        if (job->has_array[role] && job->arrays[role].device > FDK_HOST)
            *devices = (struct devices_config){1, {job->arrays[role].device}};
}

static bool run_with_arrays(fdk_job *job, struct config *config, struct resource_lease *lease,
                            struct session *session, cJSON **result, struct error *error)
{
    static const char *const names[INPUT_ROLES] = {"the projections' array", "the flat fields' array",
                                                   "the dark fields' array"};
    struct call_arrays call = {.job = job};
    struct source sources[INPUT_ROLES];
    const struct source *given[INPUT_ROLES] = {NULL};
    for (int role = 0; role < INPUT_ROLES; role++) {
        if (!job->has_array[role])
            continue;
        if (!array_of_images(&job->arrays[role], names[role], &call.images[role], error))
            return false;
        sources[role] = array_source(&call.images[role]);
        given[role] = &sources[role];
    }
    prefer_arrays_gpu(job, &config->compute.devices);
    const struct job_supplies supplies = {
        lease, .inputs = {given[FDK_PROJECTIONS], given[FDK_FLATS], given[FDK_DARKS]}};
    const struct volume_supplier supplier = {session->options.config.has_volume ? supply_volume : NULL,
                                             &call};
    return reconstruct_arrays(config, supplies, supplier, session, result, error);
}

static bool run_config(fdk_context *context, fdk_job *job, struct config *config, struct cluster *cluster,
                       struct session *session, struct error *error)
{
    config_tell(config, &session->observer);
    config->compute.node = cluster->node;
    /* Memory that a context keeps would count against a cap, unknown to the job. */
    const bool has_lease = context && !config->compute.host_memory_mb;
    struct resource_lease own_lease =
        has_lease ? resource_cache_lease_unordered(context->cache) : (struct resource_lease){0};
    struct resource_lease *lease = has_lease ? &own_lease : NULL;
    cJSON *result = NULL;
    const bool ok = uses_arrays(&session->options.config)
                        ? run_with_arrays(job, config, lease, session, &result, error)
                        : reconstruct_files(config, cluster, lease, session, &result, error);
    resource_lease_end(lease);
    /* If this small text cannot be made, the volume is still complete, so the job has succeeded. */
    if (result && cluster->rank == 0)
        job->result = session_result_text(session, result);
    else
        cJSON_Delete(result);
    return ok;
}

static bool run(fdk_context *context, fdk_job *job, struct session *session, struct error *error)
{
    const bool uses_ranks = job->options & FDK_MPI_RANKS;
    if (!check_setup(job, &session->options.config, error) ||
        (uses_ranks && !join_ranks(job, session, error)))
        return false;
    struct cluster alone = CLUSTER_ALONE, *cluster = uses_ranks ? &job->cluster : &alone;
    struct config config;
    const bool is_read = session_read_config(session, &config, error);
    const bool ok = cluster_agree(cluster, is_read, error) && is_read &&
                    run_config(context, job, &config, cluster, session, error);
    config_free(&config);
    return ok;
}

/* One call of the library on behalf of a job. It must stay in place. */
struct call {
    fdk_job *job;
    struct os_locale callers_locale;
    struct session session;
};

static void begin_call(fdk_job *job, struct session_options options, struct call *call)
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

static fdk_status end_call(struct call *call, bool ok)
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

fdk_status fdk_reconstruct(fdk_context *context, fdk_job *job)
{
    if (!job)
        return FDK_FAILED;
    struct call call;
    begin_call(job, options_of(job), &call);
    return end_call(&call, run(context, job, &call.session, &job->error));
}

struct fdk_projector {
    fdk_job *job;
    struct array_projector *arrays;
};

/* The projector's arrays stand in for all files. */
static struct session_options projector_options(const fdk_job *job)
{
    struct session_options options = options_of(job);
    options.config.has_projections = options.config.has_volume = true;
    return options;
}

fdk_status fdk_projector_create(fdk_job *job, int64_t projections, int64_t rows, int64_t columns,
                                fdk_projector **result)
{
    if (result)
        *result = NULL;
    if (!job)
        return FDK_FAILED;
    struct call call;
    begin_call(job, projector_options(job), &call);
    struct error *error = &job->error;
    fdk_projector *projector = calloc(1, sizeof *projector);
    const bool ok = (result || REFUSE(error, "fdk_projector_create() was given NULL for its result")) &&
                    (projector || OUT_OF_MEMORY(error, "the projector")) &&
                    check_setup(job, &call.session.options.config, error) &&
                    array_projector_create(&call.session, (int64_t[]){projections, rows, columns},
                                           job->options & FDK_EXACT_ADJOINT, &projector->arrays, error);
    if (ok) {
        projector->job = job;
        job->result = session_result_text(&call.session, array_projector_json(projector->arrays));
        *result = projector;
    } else {
        free(projector);
    }
    return end_call(&call, ok);
}

void fdk_projector_destroy(fdk_projector *projector)
{
    if (projector)
        array_projector_destroy(projector->arrays);
    free(projector);
}

fdk_array fdk_projector_volume(const fdk_projector *projector)
{
    return projector ? array_projector_volume(projector->arrays) : fdk_host_array(NULL, FDK_FLOAT32, 0, 0, 0);
}

static fdk_status apply(fdk_projector *projector, bool is_adjoint, const fdk_array *input,
                        const fdk_array *output)
{
    if (!projector)
        return FDK_FAILED;
    fdk_job *job = projector->job;
    struct call call;
    begin_call(job, projector_options(job), &call);
    return end_call(&call, array_projector_apply(projector->arrays, is_adjoint, input, output,
                                                 &call.session.observer, &job->error));
}

fdk_status fdk_forward(fdk_projector *projector, const fdk_array *volume, const fdk_array *projections)
{
    return apply(projector, false, volume, projections);
}

fdk_status fdk_adjoint(fdk_projector *projector, const fdk_array *projections, const fdk_array *volume)
{
    return apply(projector, true, projections, volume);
}
