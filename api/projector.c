#include "api/projector.h"

#include "api/arrays.h"
#include "engine/array.h"
#include "geometry/angle_findings.h"
#include "geometry/helix.h"
#include "geometry/orbit_analysis.h"
#include "methods/linear_fbp.h"
#include "methods/methods.h"
#include "scan/poses.h"

#include <stdlib.h>
#include <string.h>

struct array_projector {
    struct config config;
    struct pose *poses, *grid_poses; /* in the world, and in the frame of the grid */
    struct ray_problem problem;

    /* From the first call on. */
    int preferred_gpu; /* that "auto" stands for; FDK_HOST for all */
    bool has_resources;
    struct resource_cache *cache;
    struct resource_lease lease;
    struct resources resources;
    struct forward_model *model;
    struct linear_fbp fbp; /* without poses until it is first used */
};

/* These keys would make a reconstruction read other pixels than the projector writes. */
static bool check_untransformed(const struct projections_config *projections, struct error *error)
{
    const int *crop = projections->crop;
    const char *key = projections->rotate_deg                    ? "rotate_deg"
                      : projections->flip_columns                ? "flip_columns"
                      : projections->flip_rows                   ? "flip_rows"
                      : crop[0] || crop[1] || crop[2] || crop[3] ? "crop"
                      : projections->bin > 1                     ? "bin"
                      : projections->every > 1                   ? "every"
                      : projections->leave_out.count             ? "leave_out"
                      : projections->has_range                   ? "range"
                      : projections->has_windows                 ? "windows"
                                                                 : NULL;
    return !key ||
           REFUSE(error,
                  "projections.%s cannot be used with a projector; describe the projections as they are in "
                  "the array",
                  key);
}

static bool analyse_orbit(const struct array_projector *projector, const struct pose *poses,
                          struct orbit *orbit, struct error *error)
{
    const struct ray_problem *problem = &projector->problem;
    if (!orbit_analyse(poses, problem->view_count, problem->columns, problem->rows, orbit, error))
        return false;
    if (orbit->kind == ORBIT_HELIX)
        helix_choose_formula(projector->config.helix_formula, orbit);
    return true;
}

/* A volume that is left open is the one that a reconstruction would have. */
static bool resolve_grid(struct array_projector *projector, const struct observer *observer,
                         struct error *error)
{
    struct volume_request *volume = &projector->config.volume;
    if (volume->has_size && volume->has_voxel)
        return true;
    struct orbit orbit;
    const bool ok =
        (analyse_orbit(projector, projector->poses, &orbit, error) ||
         WITHIN(error, "give volume.size and volume.voxel_mm, since this geometry has no default volume")) &&
        field_resolve_volume(&orbit, observer, volume, error);
    orbit_free(&orbit);
    return ok;
}

static bool state_problem(struct array_projector *projector, const int64_t shape[3], bool is_exact,
                          const struct observer *observer, struct error *error)
{
    const struct config *config = &projector->config;
    struct ray_problem *problem = &projector->problem;
    *problem = (struct ray_problem){.view_count = (int)shape[0],
                                    .rows = (int)shape[1],
                                    .columns = (int)shape[2],
                                    .is_exact = is_exact,
                                    .most_lanes = config->compute.lanes};
    if (config->projections.count && config->projections.count != problem->view_count)
        return REFUSE(error,
                      "projections.count is %d, but the projector is to have %d projections; remove the key",
                      config->projections.count, problem->view_count);
    if (!check_untransformed(&config->projections, error) ||
        !geometry_poses(&config->geometry, &problem->view_count, problem->columns, problem->rows,
                        &projector->poses, error))
        return false;
    if (projector->poses->is_arc)
        return REFUSE(error, "geometry.detector_shape is \"arc\", and a projector needs a flat detector");
    if (!resolve_grid(projector, observer, error))
        return false;
    problem->poses = projector->grid_poses =
        poses_in_grid_frame(projector->poses, problem->view_count, &config->volume.grid);
    if (!problem->poses)
        return OUT_OF_MEMORY(error, "the poses");
    problem->grid = grid_unturned(config->volume.grid);
    /* Only to refuse degenerate poses now, and not in the first call. */
    struct ray_parameters parameters;
    const bool ok = ray_parameters_create(problem, &parameters, error);
    ray_parameters_free(&parameters);
    return ok;
}

bool array_projector_create(struct session *session, const int64_t shape[3], bool is_exact,
                            struct array_projector **result, struct error *error)
{
    if (!array_check_image_shape(shape, error))
        return WITHIN(error, "the projections' shape");
    struct array_projector *projector = calloc(1, sizeof *projector);
    if (!projector)
        return OUT_OF_MEMORY(error, "the projector");
    if (!session_read_config(session, &projector->config, error) ||
        !state_problem(projector, shape, is_exact, &session->observer, error)) {
        array_projector_destroy(projector);
        return false;
    }
    *result = projector;
    return true;
}

static void close_devices(struct array_projector *projector)
{
    linear_fbp_free(&projector->fbp);
    projector->fbp = (struct linear_fbp){0};
    forward_model_close(projector->model);
    if (projector->has_resources)
        resources_close(&projector->resources);
    resource_cache_destroy(projector->cache);
    projector->model = NULL;
    projector->cache = NULL;
    projector->has_resources = false;
}

void array_projector_destroy(struct array_projector *projector)
{
    if (!projector)
        return;
    close_devices(projector);
    free(projector->poses);
    free(projector->grid_poses);
    config_free(&projector->config);
    free(projector);
}

fdk_array array_projector_volume(const struct array_projector *projector)
{
    const int *size = projector->problem.grid.size;
    return fdk_host_array(NULL, FDK_FLOAT32, size[2], size[1], size[0]);
}

cJSON *array_projector_json(const struct array_projector *projector)
{
    struct config resolved = projector->config;
    resolved.volume.has_center = true;
    return json_with(cJSON_CreateObject(), "volume", config_section_to_json(&resolved, "volume"));
}

/* The projector has a resource cache of its own, which keeps pinned memory for the near-transpose. Under a
 * cap that memory would count against the forward projection's share. */
static bool open_devices(struct array_projector *projector, int preferred_gpu,
                         const struct observer *observer, struct error *error)
{
    struct compute_config compute = projector->config.compute;
    if (preferred_gpu != FDK_HOST)
        compute.devices = (struct devices_config){1, {preferred_gpu}};
    close_devices(projector);
    projector->preferred_gpu = preferred_gpu;
    if (!resource_cache_create(!compute.host_memory_mb, &projector->cache, error))
        return false;
    projector->lease = resource_cache_lease(projector->cache);
    projector->has_resources = true;
    return resources_open(&compute, &projector->lease, true, &projector->resources, error) &&
           forward_model_open(&projector->problem, &projector->resources, observer, &projector->model, error);
}

/* Filtered backprojection needs an orbit about the axis, which the other steps do not, so this waits for its
 * first use. */
static bool state_fbp_problem(struct array_projector *projector, const struct observer *observer,
                              struct error *error)
{
    const struct config *config = &projector->config;
    const struct ray_problem *rays = &projector->problem;
    const size_t pose_bytes = (size_t)rays->view_count * sizeof *rays->poses;
    struct problem *problem = &projector->fbp.problem;
    *problem = (struct problem){
        .method = method_at(config->method),
        .poses = malloc(pose_bytes),
        .detector.row = {.columns = rays->columns, .rows = rays->rows},
        .filter = {config->filter.window, config->filter.cutoff, .antialias = config->filter.antialias},
        .volume = config->volume,
        .most_lanes = config->compute.lanes,
        .accepts_near_symmetry = device_set_accepts_near_symmetry(
            &projector->resources.devices, config->compute.symmetry, &rays->grid, rays->view_count)};
    if (!problem->poses)
        return OUT_OF_MEMORY(error, "the poses");
    memcpy(problem->poses, projector->poses, pose_bytes);
    grid_upright_voxel_mm(&config->volume.grid, problem->filter.averaged_mm);
    if (!analyse_orbit(projector, problem->poses, &problem->orbit, error) ||
        !orbit_check_angles(&problem->orbit, config->accept, observer, error) ||
        !field_resolve_volume(&problem->orbit, observer, &problem->volume, error)) {
        problem_free(problem);
        return WITHIN(error, "filtered backprojection");
    }
    return true;
}

static bool run_step(struct array_projector *projector, enum projector_step step,
                     struct ray_operands operands, const struct observer *observer, struct error *error)
{
    if (step == STEP_FORWARD)
        return forward_model_project(projector->model, operands, observer, error);
    if (step == STEP_ADJOINT)
        return forward_model_adjoint(projector->model, operands, observer, error);
    if (!projector->fbp.problem.poses && !state_fbp_problem(projector, observer, error))
        return false;
    return step == STEP_FBP
               ? linear_fbp_apply(&projector->fbp, projector->model, operands, observer, error)
               : linear_fbp_transpose(&projector->fbp, &projector->resources, operands, observer, error);
}

bool array_projector_apply(struct array_projector *projector, enum projector_step step,
                           const fdk_array *input, const fdk_array *output, const struct observer *observer,
                           struct error *error)
{
    static const char *const names[2] = {"the volume's array", "the projections' array"};
    const bool gives_volume = step == STEP_ADJOINT || step == STEP_FBP;
    const struct ray_problem *problem = &projector->problem;
    const fdk_array wanted[2] = {
        array_projector_volume(projector),
        fdk_host_array(NULL, FDK_FLOAT32, problem->view_count, problem->rows, problem->columns)};
    struct image_array images;
    struct strided_array result;
    if (!input || !output)
        return REFUSE(error, "%s is NULL", names[input ? !gives_volume : gives_volume]);
    if (!array_of_input(input, &wanted[gives_volume], names[gives_volume], &images, error) ||
        !array_of_result(output, &wanted[!gives_volume], names[!gives_volume], &result, error) ||
        !array_check_apart(&result, names[!gives_volume], &images, error))
        return false;

    /* With arrays on a GPU, "auto" means that GPU: the others may be busy with the caller's own work. */
    const int gpu = projector->config.compute.devices.count > 0 ? FDK_HOST
                    : input->device != FDK_HOST                 ? input->device
                                                                : output->device;
    if ((!projector->model || gpu != projector->preferred_gpu) &&
        !open_devices(projector, gpu, observer, error))
        return false;
    const struct source source = array_source(&images);
    const struct sink sink = array_sink(&result);
    observer_stage(observer, gives_volume ? "backprojecting" : "projecting");
    const bool ok =
        run_step(projector, step, (struct ray_operands){&source, .output = &sink}, observer, error);
    observer_stage(observer, NULL);
    return ok;
}
