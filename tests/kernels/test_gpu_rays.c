/* The CUDA projector's operations against the system matrix that kernels/ray.h defines, on odd sizes and
 * awkward poses, and their bits under splits and small limits. It is small enough for compute-sanitizer. */
#include "geometry/pose.h"
#include "kernels/ray_backend.h"
#include "tests/support/gpu.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_VIEWS = 24 };

struct scene {
    const char *name;
    struct grid grid;
    int columns, rows, views;
    int lanes;        /* that the fast projector is expected to use */
    double source_mm; /* from the axis; the detector is as far on the other side */
    double pixel_mm, step_deg;
    double slope_deg; /* of the beam against the slices */
    double wobble;    /* random shifts, in mm, and turns of the detector, in tenths of a radian */
    double feed_mm;   /* from view to view */
};

/* clang-format off */
static const struct scene SCENES[] = {
    {"quarter turns, even", {{20, 20, 13}, {1, 1, 1}, .center_mm = {0, 0, 0.3}}, 37, 19, 20, 4, 50, 1.7, .step_deg = 18},
    {"quarter turns, odd", {{21, 21, 10}, {1, 1, 1.3}, .center_mm = {0}}, 30, 21, 12, 4, 30, 2.1, .step_deg = 30},
    {"empty lanes", {{17, 17, 9}, {1, 1, 1}, .center_mm = {0}}, 25, 11, 7, 4, 40, 2, .step_deg = 30},
    {"wobble", {{23, 18, 11}, {1, 1.2, 0.9}, .center_mm = {1, -2, 0.5}}, 35, 18, 9, 1, 45, 1.8, .step_deg = 41,
     .wobble = 1},
    {"helix", {{14, 15, 27}, {1, 1, 1}, .center_mm = {0}}, 20, 9, 11, 1, 40, 2, .step_deg = 67, .feed_mm = 2.5},
    {"steep", {{19, 16, 14}, {1, 1, 1}, .center_mm = {0}}, 27, 26, 7, 1, 40, 2, .step_deg = 50, .slope_deg = 42,
     .wobble = 1},
    {"from above", {{11, 13, 18}, {1, 1, 1}, .center_mm = {0}}, 19, 17, 3, 1, 40, 2, .step_deg = 50, .slope_deg = -85},
    {"source inside", {{22, 19, 9}, {1, 1, 1}, .center_mm = {0}}, 19, 13, 5, 1, 7.3, 1.5, .step_deg = 73, .wobble = 1},
    {"far source", {{15, 16, 7}, {1, 1, 1}, .center_mm = {0}}, 23, 9, 5, 1, 1e6, 1.9, .step_deg = 37},
    {"fine pixels", {{6, 5, 5}, {3, 3, 3}, .center_mm = {0}}, 45, 37, 3, 1, 60, 1, .step_deg = 50, .wobble = 0.3},
    {"coarse pixels", {{70, 67, 9}, {0.3, 0.3, 0.9}, .center_mm = {0}}, 12, 5, 6, 1, 60, 3.9, .step_deg = 55},
    {"one slice", {{16, 16, 1}, {1, 1, 1}, .center_mm = {0}}, 21, 1, 8, 4, 40, 2, .step_deg = 45},
};
/* clang-format on */

static const struct device_limits AMPLE_LIMITS = {16384, 16384, 2048, 65535, (uint64_t)1 << 30, 48 << 10};

/* How the work is cut. */
struct split {
    int slab_slices, part_slices, batch_groups;
    struct device_limits limits;
};

struct trial {
    const struct ray_backend *backend;
    struct ray_parameters parameters;
    size_t slice_voxels, voxel_count, view_pixels, pixel_count;
    float *voxels, *pixels; /* the random inputs */
};

static struct vector random_vector(uint64_t *seed, double size)
{
    struct vector vector = {random_between(seed, -size, size), 0, 0};
    vector.y = random_between(seed, -size, size);
    vector.z = random_between(seed, -size, size);
    return vector;
}

/* No angle is round, so that no ray is undecided between two main axes. */
static struct pose pose_in(const struct scene *scene, int view, uint64_t *seed)
{
    const double slope_rad = to_radians(scene->slope_deg), turn = 0.1 * scene->wobble * scene->pixel_mm;
    const struct vector beam = {0, cos(slope_rad), sin(slope_rad)},
                        level = {0, 0, scene->feed_mm * (view - (scene->views - 1) / 2.0)};
    struct pose pose = {vector_step(level, -scene->source_mm, beam),
                        vector_step(level, scene->source_mm, beam),
                        {scene->pixel_mm, 0, 0},
                        .row = {0, scene->pixel_mm * beam.z, -scene->pixel_mm * beam.y}};
    pose.source = vector_minus(pose.source, random_vector(seed, scene->wobble));
    pose.middle = vector_minus(pose.middle, random_vector(seed, scene->wobble));
    pose.column = vector_minus(pose.column, random_vector(seed, turn));
    pose.row = vector_minus(pose.row, random_vector(seed, turn));
    return pose_turned(pose, to_radians(7.31 + view * scene->step_deg));
}

static float *random_floats(size_t count, uint64_t *seed)
{
    float *values = allocate_zeroed(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_between(seed, -0.5, 1);
    return values;
}

static struct trial trial_create(const struct scene *scene, bool is_exact)
{
    uint64_t seed = 5;
    struct pose poses[MOST_VIEWS];
    for (int view = 0; view < scene->views; view++)
        poses[view] = pose_in(scene, view, &seed);
    const struct ray_problem problem = {.poses = poses,
                                        .view_count = scene->views,
                                        .columns = scene->columns,
                                        .rows = scene->rows,
                                        .grid = scene->grid,
                                        .is_exact = is_exact,
                                        .most_lanes = RAY_TURNS};
    struct trial trial = {.backend = ray_backend_cuda(),
                          .slice_voxels = grid_slice_voxels(&scene->grid),
                          .view_pixels = size_times(scene->columns, scene->rows)};
    struct error error;
    assert_ok(ray_parameters_create(&problem, &trial.parameters, &error), &error);
    assert_int_equal(trial.parameters.lanes, is_exact ? 1 : scene->lanes);
    trial.voxel_count = trial.slice_voxels * (size_t)scene->grid.size[2];
    trial.pixel_count = trial.view_pixels * (size_t)scene->views;
    trial.voxels = random_floats(trial.voxel_count, &seed);
    trial.pixels = random_floats(trial.pixel_count, &seed);
    return trial;
}

static void trial_free(struct trial *trial)
{
    ray_parameters_free(&trial->parameters);
    free(trial->voxels);
    free(trial->pixels);
}

/* The matrix times the voxels, or its transpose times the pixels. */
static double *multiply(const struct trial *trial, bool is_transposed)
{
    const struct ray_grid *grid = &trial->parameters.grid;
    double *result = allocate_zeroed(is_transposed ? trial->voxel_count : trial->pixel_count, sizeof *result);
    for (size_t pixel = 0; pixel < trial->pixel_count; pixel++) {
        const int place = (int)(pixel % trial->view_pixels);
        const struct ray ray = ray_of_pixel(grid, &trial->parameters.views[pixel / trial->view_pixels],
                                            place % grid->columns, place / grid->columns);
        for (int i = 0; i < 4 * grid->size[ray.axis]; i++) {
            int index[3];
            const int plane = index[ray.axis] = i / 4;
            index[ray.axis == 0] = (int)floorf(ray_position(&ray, 0, (float)plane)) + i % 2;
            index[2 - (ray.axis == 2)] = (int)floorf(ray_position(&ray, 1, (float)plane)) + i / 2 % 2;
            bool is_inside = true;
            for (int axis = 0; axis < 3; axis++)
                is_inside &= index[axis] >= 0 && index[axis] < grid->size[axis];
            const int voxel = (index[2] * grid->size[1] + index[1]) * grid->size[0] + index[0];
            const double element = (double)ray.step_mm * ray_share(&ray, index);
            if (is_inside && is_transposed)
                result[voxel] += element * trial->pixels[pixel];
            else if (is_inside)
                result[pixel] += element * trial->voxels[voxel];
        }
    }
    return result;
}

/* An open device with room for all voxels and pixels. */
struct session {
    struct ray_device *device;
    float *voxels, *pixels;
};

/* Each output starts with the other operation's random input, which must be overwritten. */
static struct session session_open(const struct trial *trial, const struct split *split, bool transposes)
{
    const struct ray_backend *backend = trial->backend;
    const int slices = int_min(split->slab_slices + 1, trial->parameters.grid.size[2]);
    const struct ray_setup setup = {.parameters = &trial->parameters,
                                    .packed_slices = transposes ? 0 : slices,
                                    .transposes = transposes,
                                    .limits = split->limits};
    const uint64_t voxel_bytes = trial->voxel_count * sizeof(float),
                   pixel_bytes = trial->pixel_count * sizeof(float);
    struct session session;
    struct error error;
    assert_ok(backend->open(&setup, &session.device, &error) &&
                  backend->allocate(session.device, voxel_bytes, &session.voxels, &error) &&
                  backend->allocate(session.device, pixel_bytes, &session.pixels, &error) &&
                  backend->copy(session.device, session.voxels, trial->voxels, voxel_bytes, &error) &&
                  backend->copy(session.device, session.pixels, trial->pixels, pixel_bytes, &error),
              &error);
    return session;
}

/* Returns a copy of one of the session's arrays. */
static float *session_close(const struct trial *trial, struct session *session, const float *array,
                            size_t count)
{
    float *result = allocate_zeroed(count, sizeof *result);
    struct error error;
    assert_ok(trial->backend->copy(session->device, result, array, count * sizeof *result, &error), &error);
    trial->backend->free(session->device, session->voxels);
    trial->backend->free(session->device, session->pixels);
    trial->backend->close(session->device);
    return result;
}

static struct span piece_of(struct span whole, int first, int count)
{
    return span_overlap(whole, (struct span){first, count});
}

static struct ray_batch batch_of(const struct trial *trial, const struct session *session,
                                 const struct split *split, int group, struct span slices, bool has_all_rows)
{
    const struct ray_parameters *parameters = &trial->parameters;
    const struct span groups =
                          piece_of((struct span){0, parameters->group_count}, group, split->batch_groups),
                      rows = has_all_rows ? (struct span){0, parameters->grid.rows}
                                          : ray_rows_of_slices(parameters, groups, slices);
    return (struct ray_batch){
        groups, rows, session->pixels + size_times(rows.first, parameters->grid.columns), trial->view_pixels,
        true,   NULL};
}

static float *project(const struct trial *trial, const struct split *split)
{
    const struct ray_backend *backend = trial->backend;
    const struct ray_grid *grid = &trial->parameters.grid;
    struct session session = session_open(trial, split, false);
    struct ray_slab slab = {0};
    struct error error;
    assert_ok(backend->measure(session.device, session.voxels, trial->voxel_count, &slab.largest, &error),
              &error);
    for (int z = 0; z < grid->size[2]; z += split->slab_slices) {
        slab.slices = piece_of((struct span){0, grid->size[2]}, z, split->slab_slices);
        const struct span packed = ray_packed_slices(grid, slab.slices);
        for (int first = z; first < span_end(packed); first += split->part_slices)
            assert_ok(backend->pack(session.device, &slab, piece_of(packed, first, split->part_slices),
                                    session.voxels + trial->slice_voxels * (size_t)first, &error),
                      &error);
        for (int group = 0; group < trial->parameters.group_count; group += split->batch_groups) {
            const struct ray_batch batch = batch_of(trial, &session, split, group, slab.slices, z == 0);
            assert_ok(backend->project(session.device, &slab, &batch, &error), &error);
        }
    }
    return session_close(trial, &session, session.pixels, trial->pixel_count);
}

static float *transpose(const struct trial *trial, const struct split *split)
{
    const struct span all_slices = {0, trial->parameters.grid.size[2]};
    struct session session = session_open(trial, split, true);
    struct error error;
    for (int z = 0; z < all_slices.count; z += split->slab_slices)
        for (int group = 0; group < trial->parameters.group_count; group += split->batch_groups) {
            const struct span slices = piece_of(all_slices, z, split->slab_slices);
            const struct ray_batch batch = batch_of(trial, &session, split, group, slices, false);
            assert_ok(trial->backend->transpose(session.device, slices,
                                                session.voxels + trial->slice_voxels * (size_t)z, &batch,
                                                &error),
                      &error);
        }
    return session_close(trial, &session, session.voxels, trial->voxel_count);
}

/* Checks that no value is further off than `tolerance` times the largest, and that splits change no bit.
 * Returns the result. */
static float *check(const struct trial *trial, bool is_transposed, double tolerance)
{
    const int *size = trial->parameters.grid.size, side = int_max(size[0], size[1]);
    const struct split splits[] = {
        {size[2], size[2], MOST_VIEWS, AMPLE_LIMITS},
        {1, 1, MOST_VIEWS, AMPLE_LIMITS},
        {3, 2, 2, AMPLE_LIMITS},
        {7, 5, 5, {side, int_max(size[1], 8), divide_up(side, 8), 65535, 1, 0}},
        {size[2], 4, MOST_VIEWS, {side, int_max(size[1], size[2]), divide_up(side, 4), 1, 1 << 30, 0}},
    };
    const size_t count = is_transposed ? trial->voxel_count : trial->pixel_count;
    float *whole = (is_transposed ? transpose : project)(trial, &splits[0]);
    double *wanted = multiply(trial, is_transposed), largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(wanted[i]));
    assert_true(largest > 0);
    for (size_t i = 0; i < count; i++)
        require(fabs(whole[i] - wanted[i]) <= tolerance * largest,
                "value %zu is %g, not %g; the largest is %g", i, whole[i], wanted[i], largest);
    free(wanted);
    for (int i = 1; i < COUNT_OF(splits); i++) {
        float *cut = (is_transposed ? transpose : project)(trial, &splits[i]);
        require(memcmp((void *)cut, (void *)whole, count * sizeof *cut) == 0, "split %d changes the bits", i);
        free(cut);
    }
    return whole;
}

/* Weights in steps of 1/256, on voxels that differ from their neighbours as much as from 0. */
static const double FAST_TOLERANCE = 4e-3;
static const double EXACT_TOLERANCE = 2e-5;

static void check_fast(const struct scene *scene)
{
    struct trial trial = trial_create(scene, false);
    free(check(&trial, false, FAST_TOLERANCE));
    trial_free(&trial);
}

static double dot(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void check_exact(const struct scene *scene)
{
    struct trial trial = trial_create(scene, true);
    float *pixels = check(&trial, false, EXACT_TOLERANCE), *voxels = check(&trial, true, EXACT_TOLERANCE);
    assert_near(dot(pixels, trial.pixels, trial.pixel_count) / dot(voxels, trial.voxels, trial.voxel_count),
                1, 1e-6);
    free(pixels);
    free(voxels);
    trial_free(&trial);
}

static void matches_the_matrix(void **state)
{
    check_fast(*state);
    check_exact(*state);
}

/* The kernel skips the space beyond the outermost voxel that is not 0, which differs from slab to slab. */
static void a_lone_voxel_is_seen_from_all_sides(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++) {
        struct trial trial = trial_create(&SCENES[i % 2 ? 3 : 1], i % 4 == 3);
        const size_t width = (size_t)trial.parameters.grid.size[0];
        memset(trial.voxels, 0, trial.voxel_count * sizeof *trial.voxels);
        trial.voxels[3 * trial.slice_voxels + (size_t)(2 * i) * width + (size_t)(i * i % 19)] = 1;
        trial.voxels[6 * trial.slice_voxels + 9 * width + 10] = -1;
        free(check(&trial, false, 2 * FAST_TOLERANCE));
        trial_free(&trial);
    }
}

static void half_floats_take_voxels_of_any_size(void **state)
{
    (void)state;
    const float factors[] = {1e-25f, -3e7f, 1e30f};
    for (int i = 0; i < COUNT_OF(factors); i++) {
        struct trial trial = trial_create(&SCENES[2], false);
        for (size_t voxel = 0; voxel < trial.voxel_count; voxel++)
            trial.voxels[voxel] *= factors[i];
        free(check(&trial, false, FAST_TOLERANCE));
        trial_free(&trial);
    }
}

static void a_voxel_that_is_not_finite_spoils_only_its_own_rays(void **state)
{
    (void)state;
    struct trial trial = trial_create(&SCENES[0], false);
    const struct split split = {13, 13, MOST_VIEWS, AMPLE_LIMITS};
    trial.voxels[0] = 1; /* the largest */
    float *clean = project(&trial, &split);
    trial.voxels[2 * trial.slice_voxels + 50] = INFINITY;
    trial.voxels[9 * trial.slice_voxels + 250] = NAN;
    float *spoilt = project(&trial, &split);
    size_t spoilt_count = 0;
    for (size_t i = 0; i < trial.pixel_count; i++) {
        spoilt_count += !isfinite(spoilt[i]);
        assert_true(!isfinite(spoilt[i]) || spoilt[i] == clean[i]);
    }
    assert_in_range(spoilt_count, 2 * SCENES[0].views, trial.pixel_count / 20);
    free(clean);
    free(spoilt);
    trial_free(&trial);
}

static void a_grid_too_wide_for_textures_is_projected_from_floats(void **state)
{
    (void)state;
    struct trial trial = trial_create(&SCENES[2], false);
    const struct split split = {4, 3, 2, {16, 16, 2048, 65535, 1 << 30, 0}};
    float *found = project(&trial, &split);
    double *wanted = multiply(&trial, false);
    for (size_t i = 0; i < trial.pixel_count; i++)
        assert_near(found[i], wanted[i], 10 * EXACT_TOLERANCE);
    free(found);
    free(wanted);
    trial_free(&trial);
}

int main(void)
{
    if (!gpu_is_present())
        return EXIT_SKIPPED;
    struct CMUnitTest scenes[COUNT_OF(SCENES)];
    for (int i = 0; i < COUNT_OF(SCENES); i++)
        scenes[i] =
            (struct CMUnitTest){SCENES[i].name, matches_the_matrix, .initial_state = (void *)&SCENES[i]};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_voxel_is_seen_from_all_sides),
        cmocka_unit_test(half_floats_take_voxels_of_any_size),
        cmocka_unit_test(a_voxel_that_is_not_finite_spoils_only_its_own_rays),
        cmocka_unit_test(a_grid_too_wide_for_textures_is_projected_from_floats)};
    return cmocka_run_group_tests(scenes, NULL, NULL) + cmocka_run_group_tests(tests, NULL, NULL);
}
