/* The volume comes from the engine's own FDK on a CPU worker of the check's, and is projected by the CPU's
 * ray back end. It is unmasked and larger than the field of view, so that matter outside the field, which the
 * rays cross too, has voxels to appear in. */
#include "fit/reproject.h"

#include "engine/array.h"
#include "engine/engine.h"
#include "geometry/orbit_analysis.h"
#include "kernels/ray_backend.h"
#include "methods/methods.h"

#include <stdlib.h>
#include <string.h>

/* Beside the field of view, for a truncated sample. */
static const double TRUNCATED_WIDTH = 1.4;

/* The grid's half width at most, over the orbit's radius. Its corners then stay clear of the source. */
static const double MOST_REACH = 0.6;

enum { MOST_SIDE = 128, MOST_SLICES = 96, MOST_TALL_SLICES = 512 };

/* More views add nothing to so small a volume. */
enum { MOST_VIEWS = 360 };

/* The volume fades at its top and bottom. With few rows no others are left, so the outer ones are repeated.
 */
enum { FEW_ROWS = 8, PADDING_ROWS = 2 };

/* The engine splits its work to fit this, at little cost in time. */
static const uint64_t MOST_ENGINE_BYTES = 16 * MIB;

/* Voxels have the size of coarse pixels at the axis. The grid is as tall as the rays climb on its far side.
 */
static struct grid grid_of(const struct problem *problem, const struct coarse_stack *stack)
{
    const struct orbit *orbit = &problem->orbit;
    const bool is_truncated[2] = {stack->is_truncated[!orbit->last_column_is_wide],
                                  stack->is_truncated[orbit->last_column_is_wide]};
    const bool is_wider = is_truncated[1] || (is_truncated[0] && !orbit->is_offset_detector);
    const double radius_mm = orbit->least_radius_mm *
                             fmin(sin(orbit->wide_fan_rad) * (is_wider ? TRUNCATED_WIDTH : 1), MOST_REACH);
    const double across_mm =
        fmax(vector_length(problem->poses[0].column) / orbit->magnification, 2 * radius_mm / MOST_SIDE);
    const double far = 1 + radius_mm / orbit->radius_mm, near = 2 - far;
    const double bottom_mm = orbit->seen.bottom_mm, top_mm = orbit->seen.top_mm;
    double way_mm = 0; /* of the source, from its middle */
    for (int view = 0; orbit->kind != ORBIT_CIRCLE && view < orbit->view_count; view++)
        way_mm = fmax(way_mm, problem->poses[view].source.z - orbit->height_mm);
    const double ends_mm[2] = {fmin(bottom_mm * far, bottom_mm * near) - way_mm,
                               fmax(top_mm * far, top_mm * near) + way_mm};
    const double down_mm = fmax(vector_length(problem->poses[0].row) / orbit->magnification,
                                (ends_mm[1] - ends_mm[0]) / (way_mm > 0 ? MOST_TALL_SLICES : MOST_SLICES));
    const int side = 2 * (int)ceil(radius_mm / across_mm);
    return (struct grid){{side, side, int_max((int)ceil((ends_mm[1] - ends_mm[0]) / down_mm), 2)},
                         {across_mm, across_mm, down_mm},
                         .center_mm = {0, 0, orbit->height_mm + (ends_mm[0] + ends_mm[1]) / 2}};
}

/* The images that make the volume. */
struct selection {
    const struct coarse_stack *stack;
    int *images, count;
    int padding_rows; /* at the top and at the bottom */
};

static bool read_rows(const struct source *source, int view, struct span rows, void *samples,
                      struct error *error)
{
    (void)error;
    const struct selection *selection = source->context;
    const float *image = coarse_image(selection->stack, selection->images[view]);
    for (int i = 0; i < rows.count; i++) {
        const int row = int_clamp(rows.first + i - selection->padding_rows, 0, selection->stack->rows - 1);
        memcpy((char *)samples + (size_t)i * source_row_bytes(source),
               image + (size_t)row * (size_t)source->columns, source_row_bytes(source));
    }
    return true;
}

static const char *name_image(const struct source *source, int view)
{
    (void)source, (void)view;
    return "the coarse projections";
}

/* The turns of a helix, or the parts of a stack; 0 for other poses. */
static int turns_of_tall_orbit(const struct pose *poses, const struct coarse_stack *stack)
{
    struct orbit orbit = {0};
    struct error ignored;
    bool is_level = true;
    for (int image = 1; is_level && image < stack->view_count; image++)
        is_level = poses[image].source.z == poses->source.z;
    if (!is_level)
        (void)orbit_analyse(poses, stack->view_count, stack->columns, stack->rows, &orbit, &ignored);
    const int turns = orbit.kind == ORBIT_HELIX ? (int)ceil(orbit.arc_rad / (2 * M_PI)) : orbit.part_count;
    orbit_free(&orbit);
    return turns;
}

static bool state_problem(const struct pose *poses, const bool *is_left_out, struct selection *selection,
                          struct problem *problem, struct error *error)
{
    const struct coarse_stack *stack = selection->stack;
    *problem = (struct problem){
        .method = &METHOD_FDK,
        .poses = calloc((size_t)stack->view_count, sizeof *poses),
        .truncation = {{stack->is_truncated[0], stack->is_truncated[1]}, .extends_rows = true},
        .filter = {WINDOW_RAM_LAK, .cutoff = 1},
        .most_lanes = 4};
    selection->images = calloc((size_t)stack->view_count, sizeof *selection->images);
    selection->padding_rows = stack->rows < FEW_ROWS ? PADDING_ROWS : 0;
    struct pose_angle *by_angle =
        problem->poses && selection->images ? poses_by_angle(poses, stack->view_count) : NULL;
    if (!by_angle)
        return OUT_OF_MEMORY(error, "the coarse volume");
    const int turns = turns_of_tall_orbit(poses, stack),
              stride = divide_up(stack->view_count, turns ? turns * MOST_VIEWS / 2 : MOST_VIEWS);
    float largest = 1e-6F;
    for (int place = 0; place < stack->view_count; place += stride) {
        const int image = stride > 1 && !turns ? by_angle[place].view : place;
        if (is_left_out && is_left_out[image])
            continue;
        problem->poses[selection->count] = poses[image];
        selection->images[selection->count++] = image;
        for (const float *value = coarse_image(stack, image); value < coarse_image(stack, image + 1); value++)
            largest = fabsf(*value) > largest ? fabsf(*value) : largest;
    }
    free(by_angle);
    const int rows = stack->rows + 2 * selection->padding_rows;
    problem->detector.row = (struct row_parameters){stack->columns, rows, SAMPLE_FLOAT32,
                                                    .uniform_gain = {0, 1}, .attenuation_limit = 2 * largest};
    if (selection->count < 2)
        return REFUSE(error, "fewer than two projections are left");
    struct orbit orbit;
    if (!orbit_analyse(problem->poses, selection->count, stack->columns, rows, &orbit, error))
        return false;
    problem->orbit = orbit;
    problem->volume = (struct volume_request){grid_of(problem, stack), .has_voxel = true, .has_size = true,
                                              .has_center = true};
    return true;
}

static bool reconstruct(const struct fit_context *context, const struct problem *problem,
                        struct selection *selection, float *voxels, struct error *error)
{
    const struct coarse_stack *stack = selection->stack;
    const struct source source = {selection->count, stack->columns, problem->detector.row.rows,
                                  SAMPLE_FLOAT32,   "float32",      read_rows,
                                  name_image,       selection,      .cost.is_in_memory = true};
    const struct grid *grid = &problem->volume.grid;
    const int64_t row_bytes = grid->size[0] * (int64_t)sizeof *voxels;
    struct strided_array volume = {(char *)voxels,
                                   ARRAY_ON_HOST,
                                   NULL,
                                   sizeof *voxels,
                                   {grid->size[2], grid->size[1], grid->size[0]},
                                   {row_bytes * grid->size[1], row_bytes, sizeof *voxels}};
    const struct sink sink = array_sink(&volume);
    struct resources *resources = calloc(1, sizeof *resources);
    if (!resources)
        return OUT_OF_MEMORY(error, "the coarse volume");
    /* A cap could be refused, and then the findings would depend on it. So the budget is what `held_bytes`
     * leaves of an unlimited memory, which the engine exceeds only if one slice needs more. */
    resources->pool = context->pool;
    resources->available_bytes = UINT64_MAX;
    resources->held_bytes = budget_host_bytes(resources) - size_min(context->memory_bytes, MOST_ENGINE_BYTES);
    device_set_start(&(struct devices_config){1, {DEVICE_CPU}}, &resources->devices);
    const struct observer silent = observer_silenced(context->observer);
    struct pipeline_report report;
    const bool ok = engine_reconstruct(problem, &source, &sink, resources, &silent, &report, error);
    resources_close(resources);
    free(resources);
    return ok;
}

static bool project(const struct fit_context *context, const struct ray_problem *problem, const float *voxels,
                    float *pixels, struct error *error)
{
    const struct ray_backend *backend = ray_backend_cpu();
    const struct observer silent = observer_silenced(context->observer);
    const struct ray_slab slab = {.slices = {0, problem->grid.size[2]}};
    struct ray_parameters parameters;
    const struct ray_setup setup = {&parameters, slab.slices.count, .threads = pool_threads(context->pool),
                                    .ordinal = DEVICE_CPU, .pool = context->pool};
    struct ray_device *device = NULL;
    bool ok = ray_parameters_create(problem, &parameters, error) && backend->open(&setup, &device, error);
    if (ok) {
        const struct ray_batch batch = {{0, parameters.group_count},
                                        {0, problem->rows},
                                        pixels,
                                        (size_t)problem->columns * (size_t)problem->rows,
                                        true,
                                        &silent};
        ok = backend->pack(device, &slab, slab.slices, voxels, error) &&
             backend->project(device, &slab, &batch, error);
        backend->close(device);
    }
    ray_parameters_free(&parameters);
    return ok;
}

/* The projector has flat detectors only. An arc's pixels are interpolated on the flat panel that touches it,
 * which is made wider by `margin` columns on each side. */
static bool project_on_arc(const struct fit_context *context, struct ray_problem problem, int margin,
                           const float *voxels, float *pixels, struct error *error)
{
    const int columns = problem.columns, rows = problem.rows;
    const struct pose *arcs = problem.poses;
    struct pose *flats = calloc((size_t)problem.view_count, sizeof *flats);
    problem.columns += 2 * margin;
    problem.poses = flats;
    float *panels =
        calloc((size_t)problem.view_count * (size_t)rows, (size_t)problem.columns * sizeof *panels);
    for (int view = 0; flats && view < problem.view_count; view++) {
        flats[view] = arcs[view];
        flats[view].is_arc = false;
    }
    const bool ok = ((flats && panels) || OUT_OF_MEMORY(error, "the coarse projections")) &&
                    project(context, &problem, voxels, panels, error);
    for (int view = 0; ok && view < problem.view_count; view++) {
        const struct projector flat = pose_projector(&flats[view]);
        for (int i = 0; i < rows * columns; i++) {
            const int row = i / columns;
            const struct vector ray =
                pose_pixel_ray(&arcs[view], i % columns - (columns - 1) / 2.0, row - (rows - 1) / 2.0);
            const struct detector_point point = projector_map(&flat, vector_step(flat.source, 1, ray));
            const struct interval across = interval_at((float)(point.column_px + (problem.columns - 1) / 2.0),
                                                       problem.columns),
                                  down = interval_at((float)(point.row_px + (rows - 1) / 2.0), rows);
            const float *above = panels +
                                 ((size_t)view * (size_t)rows + (size_t)down.first) * (size_t)problem.columns,
                        *below = above + (ptrdiff_t)(down.second - down.first) * problem.columns;
            *pixels++ = between(between(above[across.first], above[across.second], across.share),
                                between(below[across.first], below[across.second], across.share), down.share);
        }
    }
    free(panels);
    free(flats);
    return ok;
}

/* No volume is reconstructed beyond the ends of a helix, so the rays that cross the axis there count as
 * explained. */
static void excuse_ends(const struct coarse_stack *stack, const struct pose *poses, const struct orbit *orbit,
                        float *reprojected)
{
    for (int image = 0; orbit->kind == ORBIT_HELIX && image < stack->view_count; image++)
        for (int row = 0; row < stack->rows; row++) {
            const double z_mm =
                poses[image].source.z +
                pose_ray(&poses[image], 0, row - (stack->rows - 1) / 2.0).z / orbit->magnification;
            const size_t first = coarse_pixels(stack) * (size_t)image + (size_t)row * (size_t)stack->columns;
            if (z_mm < orbit->field.bottom_mm || z_mm > orbit->field.top_mm)
                memcpy(reprojected + first, stack->values + first,
                       (size_t)stack->columns * sizeof *reprojected);
        }
}

bool reproject(const struct fit_context *context, const struct coarse_stack *stack, const struct pose *poses,
               const bool *is_left_out, float *reprojected, struct error *error)
{
    struct selection selection = {.stack = stack};
    struct problem problem;
    float *voxels = NULL;
    bool ok = state_problem(poses, is_left_out, &selection, &problem, error);
    if (ok) {
        const struct ray_problem rays = {poses,       stack->view_count,   stack->columns,
                                         stack->rows, problem.volume.grid, .most_lanes = 1};
        voxels = malloc(grid_slice_bytes(&rays.grid) * (size_t)rays.grid.size[2]);
        ok = (voxels || OUT_OF_MEMORY(error, "the coarse volume")) &&
             reconstruct(context, &problem, &selection, voxels, error) &&
             (poses->is_arc ? project_on_arc(context, rays, problem.orbit.columns - stack->columns, voxels,
                                             reprojected, error)
                            : project(context, &rays, voxels, reprojected, error));
        if (ok)
            excuse_ends(stack, poses, &problem.orbit, reprojected);
    }
    free(voxels);
    free(selection.images);
    problem_free(&problem);
    return ok;
}

static double rms_ratio(double squares, double reference_squares)
{
    return reference_squares > 0 ? sqrt(fmax(squares, 0) / reference_squares) : 0;
}

/* Sums over the images, at one pixel, of a slope along the row and of its square. */
struct slope_sums {
    double sum, squares;
};

bool residual_measure(const struct coarse_stack *stack, const float *reprojected, const bool *is_left_out,
                      struct residual *residual, float *by_image, struct error *error)
{
    const struct span rows = residual_rows(stack);
    const size_t columns = (size_t)stack->columns, first = (size_t)rows.first * columns,
                 count = (size_t)rows.count * columns;
    struct slope_sums(*sums)[2] =
        calloc(size_max(count, 1), sizeof *sums); /* of the residual; of the measured values */
    if (!sums)
        return OUT_OF_MEMORY(error, "the residual");
    double plain[2] = {0}, slopes[2] = {0}, moving[2] = {0};
    int kept_count = 0;
    for (int image = 0; image < stack->view_count; image++) {
        const float *measured = coarse_image(stack, image) + first,
                    *predicted = reprojected + coarse_pixels(stack) * (size_t)image + first;
        double own[2] = {0};
        for (size_t i = 0; i < count; i++) {
            const double difference = (double)measured[i] - predicted[i];
            own[0] += difference * difference;
            own[1] += (double)measured[i] * measured[i];
        }
        if (by_image)
            by_image[image] = (float)sqrt(own[0]);
        if (is_left_out && is_left_out[image])
            continue;
        kept_count++;
        plain[0] += own[0];
        plain[1] += own[1];
        for (size_t row = 0; row < count; row += columns)
            for (size_t i = row + 1; i + 1 < row + columns; i++) {
                const double slope = (double)measured[i + 1] - measured[i - 1],
                             unexplained = slope - ((double)predicted[i + 1] - predicted[i - 1]);
                sums[i][0].sum += unexplained;
                sums[i][0].squares += unexplained * unexplained;
                sums[i][1].sum += slope;
                sums[i][1].squares += slope * slope;
            }
    }
    for (size_t i = 0; kept_count && i < count; i++)
        for (int k = 0; k < 2; k++) {
            slopes[k] += sums[i][k].squares;
            moving[k] += sums[i][k].squares - sums[i][k].sum * sums[i][k].sum / kept_count;
        }
    for (int image = 0; by_image && image < stack->view_count; image++)
        by_image[image] = (float)rms_ratio((double)by_image[image] * by_image[image] * kept_count, plain[1]);
    *residual = (struct residual){rms_ratio(plain[0], plain[1]),
                                  moving[1] > 1e-9 * slopes[1] ? rms_ratio(moving[0], moving[1]) : 0,
                                  rms_ratio(slopes[0], slopes[1])};
    free(sums);
    return true;
}

bool residual_of_poses(const struct fit_context *context, const struct coarse_stack *stack,
                       const struct pose *poses, const bool *is_left_out, struct residual *residual,
                       struct error *error)
{
    float *reprojected = malloc(coarse_pixels(stack) * (size_t)stack->view_count * sizeof *reprojected);
    const bool ok = (reprojected || OUT_OF_MEMORY(error, "the coarse projections")) &&
                    reproject(context, stack, poses, is_left_out, reprojected, error) &&
                    residual_measure(stack, reprojected, is_left_out, residual, NULL, error);
    free(reprojected);
    return ok;
}
