/* The CPU's backprojection for matrices that no scanner would give, against bilinear samples in double. */
#include "kernels/cpu/backproject.h"
#include "kernels/cpu/z_vector.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* More than one block along each axis, and no multiple of a tile. */
enum { WIDTH = 83, DEPTH = 70, HEIGHT = 29, VOXELS = WIDTH * DEPTH * HEIGHT };
enum { COLUMNS = 150, ROWS = 120, VIEWS = 6 };

/* Bands hold only these. */
static const struct span HELD_ROWS = {7, 101};

struct scene {
    struct parameters parameters;
    struct view_matrix matrices[VIEWS];
    int views[VIEWS];
    float images[VIEWS][ROWS][COLUMNS];
};

/* The first two views are upright, the next two slightly tilted, and the others turned any way. */
static struct view_matrix random_matrix(int view, double pixels_per_voxel, uint64_t *seed)
{
    const double turn = random_between(seed, 0, 2 * M_PI), nearness = 1 / 200.0;
    const double roll = view < 2 ? view * M_PI : random_between(seed, -1, 1) * (view < 4 ? 0.03 : M_PI);
    const double pitch = view < 4 ? 0 : random_between(seed, -1, 1);
    const double right[3] = {cos(turn), sin(turn), 0};
    const double beam[3] = {-sin(turn) * cos(pitch), cos(turn) * cos(pitch), sin(pitch)};
    const double down[3] = {-sin(turn) * sin(pitch), cos(turn) * sin(pitch), -cos(pitch)};
    struct view_matrix matrix = {{{0, 0, 0, 3.3F}, {0, 0, 0, -2.7F}, {0, 0, 0, 1}}};
    for (int i = 0; i < 3; i++) {
        matrix.rows[0][i] = (float)(pixels_per_voxel * (cos(roll) * right[i] + sin(roll) * down[i]));
        matrix.rows[1][i] = (float)(pixels_per_voxel * (cos(roll) * down[i] - sin(roll) * right[i]));
        matrix.rows[2][i] = (float)(nearness * beam[i]);
    }
    return matrix;
}

/* Z-vectors drift either way or not at all. Every other view has only a corner of the volume's shadow on the
 * detector. */
static struct view_matrix upright_matrix(int view, double rows_per_voxel, uint64_t *seed)
{
    static const double drifts_px[VIEWS] = {0, 0, 0.3, -0.3, -0.7, 0.7};
    const double turn = random_between(seed, 0, 2 * M_PI), nearness = 1 / 300.0, side = view < 3 ? 1 : -1;
    const float right[2] = {(float)cos(turn), (float)sin(turn)}, shift = (float)(side * (view % 2));
    return (struct view_matrix){
        {{0.9F * right[0], 0.9F * right[1], (float)(drifts_px[view] / (TILE_SLICES - 1)), 3.3F + 70 * shift},
         {0.02F * right[0], 0.02F * right[1], (float)(side * rows_per_voxel), -2.7F + 48 * shift},
         {(float)(-nearness * right[1]), (float)(nearness * right[0]), 0, 1}}};
}

static struct scene *scene_create(double pixels_per_voxel, bool is_upright)
{
    uint64_t seed = (uint64_t)(100 * pixels_per_voxel);
    struct scene *scene = allocate_zeroed(1, sizeof *scene);
    scene->parameters = (struct parameters){
        .row = {.columns = COLUMNS, .rows = ROWS, .filtered_rows = ROWS, .kept_columns = {0, COLUMNS}},
        .layout.views = scene->views,
        .matrices = scene->matrices,
        .grid = {.size = {WIDTH, DEPTH, HEIGHT}, .voxel_mm = {1, 1, 1}}};
    struct error error;
    assert_ok(mask_create(&scene->parameters.grid, 45, -INFINITY, INFINITY, &scene->parameters.mask, &error),
              &error);
    for (int view = 0; view < VIEWS; view++) {
        scene->matrices[view] = (is_upright ? upright_matrix : random_matrix)(view, pixels_per_voxel, &seed);
        for (int i = 0; i < ROWS * COLUMNS; i++)
            scene->images[view][i / COLUMNS][i % COLUMNS] = (float)random_between(&seed, -1, 1);
    }
    return scene;
}

static float pixel(const struct scene *scene, int view, int column, int row)
{
    return column >= 0 && column < COLUMNS && span_holds(HELD_ROWS, row) ? scene->images[view][row][column]
                                                                         : 0;
}

static double true_sum(const struct scene *scene, int x, int y, int z)
{
    double sum = 0;
    for (int view = 0; view < VIEWS && span_holds(scene->parameters.mask.lines[y], x); view++) {
        double mapped[3];
        for (int i = 0; i < 3; i++) {
            const float *m = scene->matrices[view].rows[i];
            mapped[i] = m[0] * (x - (WIDTH - 1) / 2.0) + m[1] * (y - (DEPTH - 1) / 2.0) +
                        m[2] * (z - (HEIGHT - 1) / 2.0) + m[3];
        }
        const double u = mapped[0] / mapped[2] + (COLUMNS - 1) / 2.0,
                     v = mapped[1] / mapped[2] + (ROWS - 1) / 2.0;
        for (int corner = 0; corner < 4; corner++) {
            const int column = (int)floor(u) + corner % 2, row = (int)floor(v) + corner / 2;
            sum += (1 - fabs(u - column)) * (1 - fabs(v - row)) * pixel(scene, view, column, row) /
                   (mapped[2] * mapped[2]);
        }
    }
    return sum;
}

/* From the heap and no larger than need be, so that a sanitiser sees any stray load. What no kernel may use
 * is not a number. */
static struct band_cell *bands_of(const struct scene *scene, bool is_scalar)
{
    const size_t cells = band_cells(&scene->parameters, HELD_ROWS.count);
    const size_t count = cells * VIEWS + (is_scalar ? BAND_SLACK_BEFORE + BAND_SLACK_AFTER : 0);
    struct band_cell *bands = allocate_zeroed(count, sizeof *bands);
    memset(bands, 0xFF, count * sizeof *bands);
    for (int view = 0; view < VIEWS; view++) {
        struct band_cell *band = bands + (is_scalar ? BAND_SLACK_BEFORE : 0) + cells * (size_t)view;
        for (int u = 0; u < COLUMNS + 2 * BAND_BORDER; u++)
            for (int v = 0; v < HELD_ROWS.count + 2 * BAND_BORDER; v++) {
                const int column = u - BAND_BORDER, row = HELD_ROWS.first + v - BAND_BORDER;
                const int i = u * band_pitch(HELD_ROWS.count, is_scalar) + v;
                const float value = pixel(scene, view, column, row);
                if (is_scalar)
                    ((float *)band)[SCALAR_OFFSET + i] = value;
                else
                    band[i] = (struct band_cell){value, pixel(scene, view, column + 1, row) - value};
            }
    }
    return bands;
}

static float *backproject(const struct scene *scene, enum instruction_set instructions, int slab_slices,
                          unsigned *paths)
{
    struct band_cell *bands = bands_of(scene, false), *scalars = bands_of(scene, true);
    float *sums = allocate_zeroed(VOXELS, sizeof *sums);
    float *scratch =
        aligned_alloc(CACHE_LINE_BYTES, backproject_scratch_bytes(&scene->parameters, slab_slices));
    require(scratch, "out of memory");
    for (int z = 0; z < HEIGHT; z += slab_slices) {
        const struct span views = {0, VIEWS}, slices = span_between(z, int_min(z + slab_slices, HEIGHT));
        const bool uses_z_vectors =
            backproject_suits_z_vectors(&scene->parameters, instructions, views, slices);
        const struct backprojection work = {&scene->parameters,
                                            instructions,
                                            views,
                                            slices,
                                            HELD_ROWS,
                                            uses_z_vectors ? scalars + BAND_SLACK_BEFORE : bands,
                                            sums + (ptrdiff_t)z * WIDTH * DEPTH,
                                            uses_z_vectors};
        for (int block = 0; block < backproject_block_count(&work); block++)
            *paths |= backproject_block(&work, block, scratch);
    }
    free(scratch);
    free(bands);
    free(scalars);
    return sums;
}

static bool have_same_bits(const void *a, const void *b)
{
    return memcmp(a, b, VOXELS * sizeof(float)) == 0;
}

/* Returns the paths that z-vectors took. */
static unsigned check_spacing(double pixels_per_voxel, bool is_upright)
{
    struct scene *scene = scene_create(pixels_per_voxel, is_upright);
    unsigned paths = 0;
    float *sums[INSTRUCTION_SETS] = {NULL};
    for (enum instruction_set set = 0; set < INSTRUCTION_SETS && instructions_are_available(set); set++) {
        sums[set] = backproject(scene, set, HEIGHT, &paths);
        for (int slices = 1; slices <= 13; slices += 12) {
            float *thin = backproject(scene, set, slices, &paths);
            require(have_same_bits(thin, sums[set]), "%s: slabs of %d changed the bits",
                    instructions_title(set), slices);
            free(thin);
        }
    }
    for (int i = 0; i < VOXELS; i++) {
        const double wanted = true_sum(scene, i % WIDTH, i / WIDTH % DEPTH, i / WIDTH / DEPTH);
        for (int set = 0; set < INSTRUCTION_SETS && sums[set]; set++)
            assert_near(sums[set][i], wanted, 3e-4);
    }
    if (sums[INSTRUCTIONS_AVX512])
        require(have_same_bits(sums[INSTRUCTIONS_AVX2], sums[INSTRUCTIONS_AVX512]),
                "AVX2 and AVX-512 differ");
    for (int set = 0; set < INSTRUCTION_SETS; set++)
        free(sums[set]);
    mask_free(&scene->parameters.mask);
    free(scene);
    return paths;
}

static void takes_any_pose_and_voxel_size(void **state)
{
    (void)state;
    static const double spacings[] = {0.3, 1, 2.4, 9};
    for (int i = 0; i < COUNT_OF(spacings); i++)
        assert_int_equal(check_spacing(spacings[i], false), 0);
}

static void every_path_of_z_vectors_gives_the_same_bits(void **state)
{
    (void)state;
    static const double spacings[] = {0.3, 0.9, 1.45, 2, 2.5, 3.1};
    unsigned paths = 0, wanted = 0;
    for (int i = 0; i < COUNT_OF(spacings); i++)
        paths |= check_spacing(spacings[i], true);
    for (int vectors = 1; instructions_are_available(INSTRUCTIONS_AVX512) && vectors <= MOST_SEGMENT_VECTORS;
         vectors++)
        for (enum drift drift = 0; drift < DRIFTS; drift++)
            wanted |= z_vector_path(drift, vectors, false) | z_vector_path(drift, vectors, true);
    assert_int_equal(paths, wanted);
}

static void z_vectors_decline_what_they_cannot_take(void **state)
{
    (void)state;
    struct scene *scene = scene_create(1, true);
    const struct span views = {0, VIEWS}, slices = {0, HEIGHT};
    assert_true(backproject_suits_z_vectors(&scene->parameters, INSTRUCTIONS_AVX512, views, slices));
    /* In one view only: a drift of over a pixel, rows far apart, and the slightest pitch. */
    static const float along_z[3] = {0.07F, 4.2F, 1e-8F};
    for (int i = 0; i < 3; i++) {
        const struct view_matrix fitting = scene->matrices[VIEWS - 1];
        scene->matrices[VIEWS - 1].rows[i][2] = along_z[i];
        assert_false(backproject_suits_z_vectors(&scene->parameters, INSTRUCTIONS_AVX512, views, slices));
        scene->matrices[VIEWS - 1] = fitting;
    }
    mask_free(&scene->parameters.mask);
    free(scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(takes_any_pose_and_voxel_size),
                                       cmocka_unit_test(every_path_of_z_vectors_gives_the_same_bits),
                                       cmocka_unit_test(z_vectors_decline_what_they_cannot_take)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
