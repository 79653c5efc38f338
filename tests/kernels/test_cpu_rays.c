/* The CPU's forward projector and exact transpose against the formulas of kernels/ray.h, on random poses and
 * grids, in random slabs. The SIMD kernels must give the very bits of those formulas. */
#include <math.h>

/* The definition fuses each multiply-add, also where that takes a library call. */
#undef FP_FAST_FMAF
#define FP_FAST_FMAF 1 /* NOLINT(bugprone-reserved-identifier) */

#include "geometry/pose.h"
#include "kernels/cpu/instructions.h"
#include "kernels/ray_backend.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

enum { VIEWS = 3, TRIALS = 40 };

struct trial {
    struct ray_parameters parameters;
    size_t slice_voxels, voxel_count, view_pixels, pixel_count;
    float *voxels, *pixels; /* the inputs */
    int slab_slices;
};

static struct vector random_vector(uint64_t *seed, double size)
{
    struct vector vector = {random_between(seed, -size, size), 0, 0};
    vector.y = random_between(seed, -size, size);
    vector.z = random_between(seed, -size, size);
    return vector;
}

/* Every other trial has an ordinary upright detector. The others have sources anywhere, in the grid too. */
static struct pose random_pose(uint64_t *seed, bool is_upright)
{
    if (is_upright)
        return pose_turned((struct pose){{0, -40, 0}, {0.3, 20, 0}, {1.4, 0, 0}, .row = {0, 0, -0.6}},
                           random_between(seed, 0, 2 * M_PI));
    struct pose pose = {.source = random_vector(seed, 25)};
    pose.middle = vector_minus(random_vector(seed, 3), pose.source);
    pose.column = random_vector(seed, 2);
    pose.row = random_vector(seed, 1);
    return pose;
}

static float *random_floats(size_t count, uint64_t *seed)
{
    float *values = allocate_zeroed(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_between(seed, -0.5, 1);
    return values;
}

/* One axis of the grid is longer than a task's box, and the detector may be larger than a tile. */
static struct trial trial_create(int number)
{
    uint64_t seed = (uint64_t)number + 1;
    struct pose poses[VIEWS];
    for (int view = 0; view < VIEWS; view++)
        poses[view] = random_pose(&seed, number % 2);
    struct ray_problem problem = {poses, VIEWS, .is_exact = true};
    problem.columns = random_whole(&seed, 1, 20);
    problem.rows = random_whole(&seed, 1, number % 5 ? 20 : 70);
    for (int axis = 0; axis < 3; axis++) {
        problem.grid.size[axis] = random_whole(&seed, 1, 6) + (axis == number % 3 ? 33 : 0);
        problem.grid.voxel_mm[axis] = random_between(&seed, 8, 30) / problem.grid.size[axis];
        problem.grid.center_mm[axis] = random_between(&seed, -2, 2);
    }
    struct trial trial = {.slice_voxels = grid_slice_voxels(&problem.grid),
                          .view_pixels = size_times(problem.columns, problem.rows),
                          .slab_slices = random_whole(&seed, 1, 2 * problem.grid.size[2])};
    struct error error;
    assert_ok(ray_parameters_create(&problem, &trial.parameters, &error), &error);
    trial.voxel_count = trial.slice_voxels * (size_t)problem.grid.size[2];
    trial.pixel_count = trial.view_pixels * VIEWS;
    trial.voxels = random_floats(trial.voxel_count, &seed);
    trial.pixels = random_floats(trial.pixel_count, &seed);
    return trial;
}

static float voxel_or_zero(const struct trial *trial, int axis, int plane, int first, int second)
{
    const int *size = trial->parameters.grid.size;
    const int x = axis == 0 ? plane : first, z = axis == 2 ? plane : second;
    const int y = axis == 0 ? first : axis == 1 ? plane : second;
    const bool is_inside = x >= 0 && x < size[0] && y >= 0 && y < size[1] && z >= 0 && z < size[2];
    return is_inside ? trial->voxels[(z * size[1] + y) * size[0] + x] : 0;
}

static float defined_sum(const struct trial *trial, const struct ray *ray)
{
    float sum = 0;
    for (int i = 0; i < ray->end_plane - ray->first_plane; i++) {
        const int plane = ray_rises(ray) ? ray->first_plane + i : ray->end_plane - 1 - i;
        const float first = ray_position(ray, 0, (float)plane), second = ray_position(ray, 1, (float)plane);
        const int a = (int)floorf(first), b = (int)floorf(second);
        const float around[2][2] = {
            {voxel_or_zero(trial, ray->axis, plane, a, b), voxel_or_zero(trial, ray->axis, plane, a, b + 1)},
            {voxel_or_zero(trial, ray->axis, plane, a + 1, b),
             voxel_or_zero(trial, ray->axis, plane, a + 1, b + 1)}};
        sum = ray_fma(ray->step_mm, ray_sample(around, first - (float)a, second - (float)b), sum);
    }
    return sum;
}

/* Every voxel gathers every ray. */
static void apply_definition(const struct trial *trial, float *pixels, float *voxels)
{
    const struct ray_grid *grid = &trial->parameters.grid;
    for (size_t i = 0; i < trial->pixel_count; i++) {
        const int view = trial->parameters.groups[i / trial->view_pixels].views[0],
                  place = (int)(i % trial->view_pixels);
        const size_t pixel = trial->view_pixels * (size_t)view + (size_t)place;
        const struct ray ray =
            ray_of_pixel(grid, &trial->parameters.views[view], place % grid->columns, place / grid->columns);
        assert_true(trial->parameters.is_main_axis[ray.axis]);
        pixels[pixel] = defined_sum(trial, &ray);
        float *voxel = voxels;
        for (int z = 0; z < grid->size[2]; z++)
            for (int y = 0; y < grid->size[1]; y++)
                for (int x = 0; x < grid->size[0]; x++, voxel++)
                    *voxel = ray_fma(ray_share(&ray, (int[]){x, y, z}), ray.step_mm * trial->pixels[pixel],
                                     *voxel);
    }
}

static struct ray_batch batch_of(const struct trial *trial, float *pixels, struct span groups,
                                 struct span rows)
{
    return (struct ray_batch){groups, rows, pixels + size_times(rows.first, trial->parameters.grid.columns),
                              trial->view_pixels, .is_by_view = true};
}

static void apply_kernels(const struct trial *trial, struct pool *pool, float *pixels, float *voxels)
{
    const struct ray_backend *backend = ray_backend_cpu();
    const struct ray_parameters *parameters = &trial->parameters;
    const struct ray_setup setup = {parameters, trial->slab_slices + 1, true, .threads = pool_threads(pool),
                                    .pool = pool};
    struct ray_device *device = NULL;
    struct error error;
    assert_ok(backend->open(&setup, &device, &error), &error);
    for (int z = 0; z < parameters->grid.size[2]; z += trial->slab_slices) {
        const struct ray_slab slab = {
            .slices = span_between(z, int_min(z + trial->slab_slices, parameters->grid.size[2]))};
        const size_t offset = trial->slice_voxels * (size_t)z;
        assert_ok(backend->pack(device, &slab, ray_packed_slices(&parameters->grid, slab.slices),
                                trial->voxels + offset, &error),
                  &error);
        for (int first = 0; first < VIEWS; first += 2) {
            const struct span groups = span_between(first, int_min(first + 2, VIEWS)),
                              rows = ray_rows_of_slices(parameters, groups, slab.slices);
            const struct ray_batch output = batch_of(trial, pixels, groups,
                                                     z ? rows : (struct span){0, parameters->grid.rows}),
                                   input = batch_of(trial, trial->pixels, groups, rows);
            assert_ok(backend->project(device, &slab, &output, &error) &&
                          backend->transpose(device, slab.slices, voxels + offset, &input, &error),
                      &error);
        }
    }
    backend->close(device);
}

/* Returns the number of values that are not 0. */
static size_t compare(const float *found, const float *wanted, size_t count, float tolerance, int number)
{
    size_t nonzero = 0;
    for (size_t i = 0; i < count; i++) {
        require(fabsf(found[i] - wanted[i]) <= tolerance * (1 + fabsf(wanted[i])),
                "trial %d: value %zu is %.9g, not %.9g", number, i, found[i], wanted[i]);
        nonzero += wanted[i] != 0;
    }
    return nonzero;
}

static void each_instruction_set_follows_the_definition(void **state)
{
    (void)state;
    struct pool *pool = NULL;
    struct error error;
    assert_ok(pool_create(2, &pool, &error), &error);
    size_t nonzero = 0;
    for (int number = 0; number < TRIALS; number++) {
        struct trial trial = trial_create(number);
        const size_t count = trial.pixel_count + trial.voxel_count;
        float *wanted = allocate_zeroed(count, sizeof *wanted),
              *found = allocate_zeroed(count, sizeof *found);
        apply_definition(&trial, wanted, wanted + trial.pixel_count);
        for (enum instruction_set set = 0; set < INSTRUCTION_SETS; set++) {
            if (!instructions_are_available(set))
                continue;
            setenv(INSTRUCTIONS_VARIABLE, instructions_keyword(set), 1);
            memset(found, 0xff, count * sizeof *found);
            apply_kernels(&trial, pool, found, found + trial.pixel_count);
            nonzero += compare(found, wanted, count, set == INSTRUCTIONS_PLAIN ? 1e-3f : 0, number);
        }
        free(wanted);
        free(found);
        free(trial.voxels);
        free(trial.pixels);
        ray_parameters_free(&trial.parameters);
    }
    assert_true(nonzero > 200 * (size_t)TRIALS);
    pool_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_instruction_set_follows_the_definition)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
