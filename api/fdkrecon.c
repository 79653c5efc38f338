/* The functions of the public header: contexts, the operations on a job, and projectors.
 * api/call.c has those that set a job up. */
#include "include/fdkrecon.h"

#include "api/arrays.h"
#include "api/call.h"
#include "api/operations.h"
#include "api/projector.h"
#include "os/host.h"

#include <stdlib.h>

struct fdk_context {
    struct resource_cache *cache;
};

const char *fdk_version(void)
{
    return FDK_VERSION;
}

uint64_t fdk_available_memory(void)
{
    return host_available_bytes("");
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

/* The arrays of one call. Images that the job does not have are all zeros. It must stay in place. */
struct call_arrays {
    const fdk_job *job;
    struct image_array images[INPUT_ROLES];
    struct source sources[INPUT_ROLES];
    struct operands operands;
};

static const char *const ARRAY_NAMES[ROLES] = {"the projections' array", "the flat fields' array",
                                               "the dark fields' array", "the volume's array"};

static bool supply_array(void *context, enum array_role role, const int shape[3], enum voxel_type type,
                         struct strided_array *array, struct error *error)
{
    static const fdk_role roles[] = {[ARRAY_PROJECTIONS] = FDK_PROJECTIONS,
                                     [ARRAY_FLATS] = FDK_FLATS,
                                     [ARRAY_DARKS] = FDK_DARKS,
                                     [ARRAY_VOLUME] = FDK_VOLUME};
    const struct call_arrays *call = context;
    const fdk_job *job = call->job;
    const char *name = ARRAY_NAMES[roles[role]];
    const fdk_array wanted = array_wanted_for(shape, type);
    fdk_array given = wanted;
    if (role == ARRAY_VOLUME && job->has_array[FDK_VOLUME])
        given = job->arrays[FDK_VOLUME];
    else if (job->callbacks.allocate)
        job->callbacks.allocate(job->callbacks.user, roles[role], &given);
    if (!given.data && !(role == ARRAY_VOLUME && job->has_array[FDK_VOLUME]))
        return FAIL(error, "allocate() gave no memory for %s", name);
    bool ok = array_of_result(&given, &wanted, name, array, error);
    for (int input = 0; ok && input < INPUT_ROLES; input++)
        ok = !job->has_array[input] || array_check_apart(array, name, &call->images[input], error);
    return ok;
}

/* With arrays on a GPU, "auto" means that GPU: the others may be busy with the caller's own work. */
static void prefer_arrays_gpu(const fdk_job *job, struct devices_config *devices)
{
    for (int role = 0; role < ROLES && devices->count == 0; role++)
        if (job->has_array[role] && job->arrays[role].device > FDK_HOST)
            *devices = (struct devices_config){1, {job->arrays[role].device}};
}

/* The cache is only for speed, so it is left out under a limit of memory, or if memory is out. */
static bool open_arrays(const fdk_job *job, bool may_cache, struct call_arrays *call, struct error *error)
{
    *call = (struct call_arrays){.job = job};
    const struct source *given[INPUT_ROLES] = {NULL};
    for (int role = 0; role < INPUT_ROLES; role++) {
        if (!job->has_array[role])
            continue;
        if (!array_of_images(&job->arrays[role], ARRAY_NAMES[role], &call->images[role], error))
            return false;
        if (role == FDK_PROJECTIONS && may_cache && call->images[role].array.device != ARRAY_ON_HOST)
            call->images[role].cache = array_cache_create(&call->images[role].array);
        call->sources[role] = array_source(&call->images[role]);
        given[role] = &call->sources[role];
    }
    call->operands =
        (struct operands){{.inputs = {given[FDK_PROJECTIONS], given[FDK_FLATS], given[FDK_DARKS]}},
                          {call_options(job).config.returns_arrays ? supply_array : NULL, call}};
    return true;
}

static bool uses_arrays(const struct config_request *request)
{
    return request->has_projections || request->has_flats || request->has_darks || request->returns_arrays;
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
           REFUSE(error, "resuming, watching and MPI ranks (FDK_RESUME, FDK_WATCH, FDK_MPI_RANKS) need all "
                         "data in files, but this job has arrays");
}

static bool join_ranks(fdk_job *job, struct session *session, struct error *error)
{
    if (job->has_tried_joining)
        return job->has_joined || FAIL(error, "this job could not start MPI before, and cannot try again");
    job->has_tried_joining = true;
    job->has_joined = cluster_join(&session->observer, &job->cluster, error);
    return job->has_joined;
}

static bool run_with_arrays(operation operate, fdk_job *job, struct config *config,
                            struct resource_lease *lease, struct session *session, cJSON **result,
                            struct error *error)
{
    struct call_arrays call;
    bool ok = open_arrays(job, !config->compute.host_memory_mb, &call, error);
    call.operands.supplies.lease = lease;
    prefer_arrays_gpu(job, &config->compute.devices);
    ok = ok && operate(config, &call.operands, session, result, error);
    array_cache_destroy(call.images[FDK_PROJECTIONS].cache);
    return ok;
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
                        ? run_with_arrays(reconstruct_arrays, job, config, lease, session, &result, error)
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

fdk_status fdk_reconstruct(fdk_context *context, fdk_job *job)
{
    if (!job)
        return FDK_FAILED;
    struct call call;
    call_begin(job, call_options(job), &call);
    return call_end(&call, run(context, job, &call.session, &job->error));
}

/* For a call that has no use but its result. */
static fdk_status end_with_result(struct call *call, bool ok, cJSON *result)
{
    fdk_job *job = call->job;
    job->result = result ? session_result_text(&call->session, result) : NULL;
    return call_end(call, ok && (job->result || OUT_OF_MEMORY(&job->error, "the JSON result")));
}

static fdk_status run_operation(operation operate, enum config_purpose purpose, fdk_job *job)
{
    if (!job)
        return FDK_FAILED;
    struct session_options options = call_options(job);
    options.config.purpose = purpose;
    options.watches = false;
    struct call call;
    call_begin(job, options, &call);
    struct config config = {0};
    cJSON *result = NULL;
    bool ok = check_setup(job, &options.config, &job->error) &&
              session_read_config(&call.session, &config, &job->error);
    if (ok) {
        config_tell(&config, &call.session.observer);
        ok = run_with_arrays(operate, job, &config, NULL, &call.session, &result, &job->error);
    }
    config_free(&config);
    return end_with_result(&call, ok, result);
}

fdk_status fdk_align(fdk_job *job)
{
    return run_operation(operation_align, PURPOSE_ALIGN, job);
}

fdk_status fdk_check(fdk_job *job)
{
    return run_operation(operation_check, PURPOSE_RECONSTRUCT, job);
}

fdk_status fdk_simulate(fdk_job *job)
{
    return run_operation(operation_simulate, PURPOSE_SIMULATE, job);
}

fdk_status fdk_validate(fdk_job *job)
{
    return run_operation(operation_validate, PURPOSE_RECONSTRUCT, job);
}

fdk_status fdk_read_scan(fdk_job *job)
{
    return run_operation(operation_read_scan, PURPOSE_RECONSTRUCT, job);
}

fdk_status fdk_read_volume(fdk_job *job, const char *path)
{
    if (!job)
        return FDK_FAILED;
    struct call call;
    call_begin(job, call_options(job), &call);
    struct call_arrays arrays;
    cJSON *result = NULL;
    const bool ok =
        (path || REFUSE(&job->error, "fdk_read_volume() was given NULL for its path")) &&
        open_arrays(job, false, &arrays, &job->error) &&
        operation_read_volume(path, &arrays.operands.outputs, &call.session, &result, &job->error);

    return end_with_result(&call, ok, result);
}

struct fdk_projector {
    fdk_job *job;
    struct array_projector *arrays;
};

/* The projector's arrays stand in for all files. */
static struct session_options projector_options(const fdk_job *job)
{
    struct session_options options = call_options(job);
    options.config.has_projections = options.config.returns_arrays = true;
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
    call_begin(job, projector_options(job), &call);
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
    return call_end(&call, ok);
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

static fdk_status apply(fdk_projector *projector, enum projector_step step, const fdk_array *input,
                        const fdk_array *output)
{
    if (!projector)
        return FDK_FAILED;
    fdk_job *job = projector->job;
    struct call call;
    call_begin(job, projector_options(job), &call);
    return call_end(&call, array_projector_apply(projector->arrays, step, input, output,
                                                 &call.session.observer, &job->error));
}

fdk_status fdk_forward(fdk_projector *projector, const fdk_array *volume, const fdk_array *projections)
{
    return apply(projector, STEP_FORWARD, volume, projections);
}

fdk_status fdk_adjoint(fdk_projector *projector, const fdk_array *projections, const fdk_array *volume)
{
    return apply(projector, STEP_ADJOINT, projections, volume);
}

fdk_status fdk_fbp(fdk_projector *projector, const fdk_array *projections, const fdk_array *volume)
{
    return apply(projector, STEP_FBP, projections, volume);
}

fdk_status fdk_fbp_adjoint(fdk_projector *projector, const fdk_array *volume, const fdk_array *projections)
{
    return apply(projector, STEP_FBP_ADJOINT, volume, projections);
}
