#include "fit/turned_rays.h"

#include "fit/rivals.h"

#include <stdlib.h>

static const struct smoothing SMOOTHING = {1, 4};

static bool measure_misfit(struct pool *pool, const struct coarse_stack *stack, const struct pose *poses,
                           double *misfit, struct error *error)
{
    struct sinogram sinogram;
    const bool ok = sinogram_create(pool, stack, poses, NULL, &sinogram, error);
    *misfit = 1;
    if (ok && sinogram.view_count >= SINOGRAM_LEAST_VIEWS) {
        const struct rival stated = rival_changed(&(struct rival){&sinogram, .smoothing = SMOOTHING},
                                                  (struct geometry_change){1, 0}),
                           best = rival_with_any_axis(&stated);
        *misfit = rival_has_support(&best) ? rival_misfit(&best) : 1;
    }
    sinogram_free(&sinogram);
    return ok;
}

/* An upright detector that is centred on the axis, with the width and the height of the pixels exchanged. */
static struct pose transposed_pose(const struct pose *pose)
{
    const struct scanner scanner = {pose_radius_mm(pose), pose_detector_distance_mm(pose),
                                    .pixel_mm = {vector_length(pose->row), vector_length(pose->column)}};
    return pose_of_scanner(&scanner, to_degrees(pose_angle_rad(pose)));
}

bool turned_rays_compare(const struct fit_scan *checked, struct axis_misfits *misfits, struct error *error)
{
    const struct coarse_stack *stack = &checked->stack;
    const size_t count = (size_t)stack->view_count, pixels = coarse_pixels(stack);
    const struct coarse_stack transposed = {.columns = stack->rows,
                                            .rows = stack->columns,
                                            .view_count = stack->view_count,
                                            .values = malloc(count * pixels * sizeof *transposed.values)};
    struct pose *poses = calloc(count, sizeof *poses);
    bool ok = (transposed.values && poses) || OUT_OF_MEMORY(error, "the coarse projections");
    for (int image = 0; ok && image < stack->view_count; image++) {
        float *value = transposed.values + pixels * (size_t)image;
        for (int column = 0; column < stack->columns; column++)
            for (int row = 0; row < stack->rows; row++)
                *value++ = coarse_image(stack, image)[row * stack->columns + column];
        poses[image] = transposed_pose(&checked->poses[image]);
    }
    ok = ok && measure_misfit(checked->context.pool, stack, checked->poses, &misfits->upright, error) &&
         measure_misfit(checked->context.pool, &transposed, poses, &misfits->lying, error);
    free(transposed.values);
    free(poses);
    return ok;
}
