/* The mask and the footprint, against going through every voxel. */
#include "geometry/footprint.h"
#include "geometry/mask.h"
#include "tests/support/support.h"

enum { CASES = 60, VIEWS = 24, SIDE_PX = 400 };

static const double RADIUS_MM = 16;

static struct grid random_grid(uint64_t *seed)
{
    struct grid grid = {0};
    for (int axis = 0; axis < 3; axis++) {
        grid.size[axis] = random_whole(seed, 12, axis < 2 ? 40 : 200);
        grid.voxel_mm[axis] = random_between(seed, 10, 36) / grid.size[axis];
        grid.center_mm[axis] = random_between(seed, -4, 4);
    }
    return grid;
}

static struct vector voxel_mm(const struct grid *grid, int x, int y, int z)
{
    return (struct vector){grid->center_mm[0] + (x + 0.5 - grid->size[0] / 2.0) * grid->voxel_mm[0],
                           grid->center_mm[1] + (y + 0.5 - grid->size[1] / 2.0) * grid->voxel_mm[1],
                           grid->center_mm[2] + (z + 0.5 - grid->size[2] / 2.0) * grid->voxel_mm[2]};
}

static void test_the_mask_holds_exactly_the_cylinder(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < CASES; i++) {
        const struct grid grid = random_grid(&seed);
        const double radius_mm = i ? random_between(&seed, 1, 20) : INFINITY;
        struct mask mask;
        struct error error;
        assert_ok(mask_create(&grid, radius_mm, -radius_mm, radius_mm / 2, &mask, &error), &error);
        uint64_t inside = 0;
        for (int y = 0; y < grid.size[1]; y++)
            for (int x = 0; x < grid.size[0]; x++) {
                const struct vector voxel = voxel_mm(&grid, x, y, 0);
                assert_int_equal(span_holds(mask.lines[y], x), hypot(voxel.x, voxel.y) <= radius_mm);
                inside += span_holds(mask.lines[y], x);
            }
        assert_int_equal(mask.slice_voxels, inside);
        for (int z = 0; z < grid.size[2]; z++) {
            const double height_mm = voxel_mm(&grid, 0, 0, z).z;
            assert_int_equal(span_holds(mask.slices, z),
                             height_mm >= -radius_mm && height_mm <= radius_mm / 2);
        }
        mask_free(&mask);
    }
}

/* The two pixels on either side of where a ray meets the detector, counted along `step`, which is at right
 * angles to `other`. */
static struct span pixels_hit(const struct pose *pose, struct vector voxel, struct vector step,
                              struct vector other)
{
    const struct vector normal = vector_cross(step, other), ray = vector_minus(voxel, pose->source);
    const double reach =
        vector_dot(vector_minus(pose->middle, pose->source), normal) / vector_dot(ray, normal);
    const struct vector hit = vector_minus(vector_step(pose->source, reach, ray), pose->middle);
    return (struct span){(int)floor(vector_dot(hit, step) / vector_dot(step, step) + (SIDE_PX - 1) / 2.0), 2};
}

struct pixels {
    struct span columns, rows;
};

static struct pixels pixels_needed(const struct grid *grid, struct span slices, double radius_mm,
                                   const struct pose *poses)
{
    struct pixels needed = {0};
    for (int z = slices.first; z < span_end(slices); z++)
        for (int i = 0; i < grid->size[0] * grid->size[1]; i++) {
            const struct vector voxel = voxel_mm(grid, i % grid->size[0], i / grid->size[0], z);
            for (const struct pose *pose = poses;
                 pose < poses + VIEWS && hypot(voxel.x, voxel.y) <= radius_mm; pose++) {
                needed.columns = span_hull(needed.columns, pixels_hit(pose, voxel, pose->column, pose->row));
                needed.rows = span_hull(needed.rows, pixels_hit(pose, voxel, pose->row, pose->column));
            }
        }
    return needed;
}

static void assert_covers(struct span found, struct span needed)
{
    require(span_overlap(found, needed).count == needed.count, "%d to %d leave out some of %d to %d",
            found.first, span_end(found) - 1, needed.first, span_end(needed) - 1);
}

static void test_the_footprint_holds_every_sample_and_little_more(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int i = 0; i < CASES; i++) {
        const struct grid grid = random_grid(&seed);
        const double radius_mm = i % 2 ? RADIUS_MM : INFINITY;
        struct scanner scanner = {60, 120, .pixel_mm = {0.6, 0.7}, 7.3, -11.8};
        scanner.axis_tilt_deg = random_between(&seed, -10, 10);
        scanner.detector_yaw_deg = random_between(&seed, -10, 10);
        scanner.detector_pitch_deg = random_between(&seed, -20, 20);
        struct pose poses[VIEWS];
        for (int view = 0; view < VIEWS; view++)
            poses[view] = pose_of_scanner(&scanner, i + view * (i % 3 ? 15 : 8));
        const struct footprint footprint =
            footprint_measure(&grid, span_between(2, grid.size[2]), radius_mm, poses, VIEWS);
        const int firsts[] = {2, random_whole(&seed, 2, grid.size[2] - 3), grid.size[2] - 1};
        for (int j = 0; j < COUNT_OF(firsts); j++) {
            const struct span slices = {firsts[j], j == 1 ? 3 : 1},
                              rows = footprint_rows(&footprint, slices, SIDE_PX);
            const struct pixels needed = pixels_needed(&grid, slices, radius_mm, poses);
            assert_covers(footprint_columns(&footprint, SIDE_PX, SIDE_PX), needed.columns);
            assert_covers(rows, span_overlap(needed.rows, (struct span){0, SIDE_PX}));
            assert_in_range(rows.count, 1, needed.rows.count + 6);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_mask_holds_exactly_the_cylinder),
        cmocka_unit_test(test_the_footprint_holds_every_sample_and_little_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
