/* The CPU's backprojection for matrices that no scanner would give, against bilinear samples in double. */
#include "kernels/cpu/backproject.h"
#include "kernels/cpu/z_vector.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* More than one block along each axis, and no multiple of a tile. */
enum { WIDTH = 83, DEPTH = 70, HEIGHT = 29, MOST_VOXELS = WIDTH * WIDTH * HEIGHT };
enum { COLUMNS = 150, ROWS = 120, VIEWS = 8 };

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
    static const double drifts_px[VIEWS] = {0, 0, 0.3, -0.3, -0.7, 0.7, 0.1, -0.1};
    const double turn = random_between(seed, 0, 2 * M_PI), nearness = 1 / 300.0, side = view < 3 ? 1 : -1;
    const float right[2] = {(float)cos(turn), (float)sin(turn)}, shift = (float)(side * (view % 2));
    return (struct view_matrix){
        {{0.9F * right[0], 0.9F * right[1], (float)(drifts_px[view] / (TILE_SLICES - 1)), 3.3F + 70 * shift},
         {0.02F * right[0], 0.02F * right[1], (float)(side * rows_per_voxel), -2.7F + 48 * shift},
         {(float)(-nearness * right[1]), (float)(nearness * right[0]), 0, 1}}};
}

static struct scene *scene_create(double pixels_per_voxel, bool is_upright, int width, int depth)
{
    uint64_t seed = (uint64_t)(100 * pixels_per_voxel);
    struct scene *scene = allocate_zeroed(1, sizeof *scene);
    scene->parameters = (struct parameters){
        .row = {.columns = COLUMNS, .rows = ROWS, .filtered_rows = ROWS, .kept_columns = {0, COLUMNS}},
        .layout.views = scene->views,
        .matrices = scene->matrices,
        .grid = {.size = {width, depth, HEIGHT}, .voxel_mm = {1, 1, 1}}};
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

/* Two layers of views a quarter turn apart: one slightly tilted, and one turned any way. */
static struct scene *turned_scene_create(double pixels_per_voxel, int width)
{
    struct scene *scene = scene_create(pixels_per_voxel, false, width, width);
    scene->parameters.layout = (struct texel_layout){
        .kind = TEXEL_QUARTER_TURNS, .view_count = VIEWS, .packed_count = VIEWS, .views = scene->views};
    scene->matrices[0] = scene->matrices[2];
    for (int view = 0; view < VIEWS; view++) {
        const struct view_matrix first = scene->matrices[view / 4 * 4];
        const double cosine = round(cos(view * M_PI_2)), sine = round(sin(view * M_PI_2));
        scene->matrices[view] = first;
        for (int i = 0; i < 3; i++) {
            scene->matrices[view].rows[i][0] = (float)(cosine * first.rows[i][0] - sine * first.rows[i][1]);
            scene->matrices[view].rows[i][1] = (float)(sine * first.rows[i][0] + cosine * first.rows[i][1]);
        }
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
    const int *size = scene->parameters.grid.size;
    double sum = 0;
    for (int view = 0; view < VIEWS && span_holds(scene->parameters.mask.lines[y], x); view++) {
        double mapped[3];
        for (int i = 0; i < 3; i++) {
            const float *m = scene->matrices[view].rows[i];
            mapped[i] = m[0] * (x - (size[0] - 1) / 2.0) + m[1] * (y - (size[1] - 1) / 2.0) +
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
static float *bands_of(const struct scene *scene, enum band_format format)
{
    const size_t count = band_offset(&scene->parameters, HELD_ROWS.count, format, VIEWS) +
                         (format == BAND_SCALARS ? BAND_SLACK : 0);
    float *bands = allocate_zeroed(count, sizeof *bands);
    memset(bands, 0xFF, count * sizeof *bands);
    for (int view = 0; view < VIEWS; view++) {
        float *band = bands + band_offset(&scene->parameters, HELD_ROWS.count, format, view);
        for (int u = 0; u < COLUMNS + 2 * BAND_BORDER; u++)
            for (int v = 0; v < HELD_ROWS.count + 2 * BAND_BORDER; v++) {
                const int column = u - BAND_BORDER, row = HELD_ROWS.first + v - BAND_BORDER;
                float *held = band + (ptrdiff_t)format * (u * band_pitch(HELD_ROWS.count, format) + v);
                held[format == BAND_TEXELS ? view % 4 : 0] = pixel(scene, view, column, row);
                if (format == BAND_CELLS)
                    held[1] = pixel(scene, view, column + 1, row) - held[0];
            }
    }
    return bands;
}

static float *backproject(const struct scene *scene, enum instruction_set instructions, int slab_slices,
                          unsigned *paths)
{
    const struct parameters *parameters = &scene->parameters;
    float *bands[BAND_TEXELS + 1] = {NULL};
    float *sums = allocate_zeroed(MOST_VOXELS, sizeof *sums);
    float *scratch = aligned_alloc(CACHE_LINE_BYTES, backproject_scratch_bytes(parameters, slab_slices));
    require(scratch, "out of memory");
    for (int z = 0; z < HEIGHT; z += slab_slices) {
        const struct span slices = span_between(z, int_min(z + slab_slices, HEIGHT));
        /* Thin slabs get their views in two batches. */
        const int batch = slab_slices < HEIGHT ? VIEWS / 2 : VIEWS;
        for (struct span views = {0, batch}; views.first < VIEWS; views.first += batch) {
            const enum band_format format = backproject_format(parameters, instructions, views, slices);
            if (!bands[format])
                bands[format] = bands_of(scene, format);
            const uint64_t skipped = band_offset(parameters, HELD_ROWS.count, format, views.first) -
                                     band_offset(parameters, HELD_ROWS.count, format, 0);
            const struct backprojection work = {parameters,
                                                instructions,
                                                views,
                                                slices,
                                                HELD_ROWS,
                                                format,
                                                bands[format] + skipped,
                                                .sums =
                                                    sums + grid_slice_voxels(&parameters->grid) * (size_t)z};
            for (int block = 0; block < backproject_block_count(&work); block++)
                *paths |= backproject_block(&work, block, scratch);
        }
    }
    free(scratch);
    for (int i = 0; i < COUNT_OF(bands); i++)
        free(bands[i]);
    return sums;
}

static bool have_same_bits(const void *a, const void *b)
{
    return memcmp(a, b, MOST_VOXELS * sizeof(float)) == 0;
}

/* Frees the scene, and returns the paths that z-vectors took. */
static unsigned check_scene(struct scene *scene)
{
    const int width = scene->parameters.grid.size[0], depth = scene->parameters.grid.size[1];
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
    for (int i = 0; i < width * depth * HEIGHT; i++) {
        const double wanted = true_sum(scene, i % width, i / width % depth, i / width / depth);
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
        check_scene(scene_create(spacings[i], false, WIDTH, DEPTH));
}

/* An odd size has voxels on the borders between the quadrants, and one on the axis. */
static void texels_serve_all_four_quadrants(void **state)
{
    (void)state;
    static const struct {
        double spacing;
        int width;
    } cases[] = {{0.7, WIDTH}, {2.4, DEPTH}, {9, 33}, {1, 2}, {1, 1}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct scene *scene = turned_scene_create(cases[i].spacing, cases[i].width);
        assert_true(backproject_uses_texels(&scene->parameters));
        check_scene(scene);
    }
}

static void every_path_of_z_vectors_gives_the_same_bits(void **state)
{
    (void)state;
    static const double spacings[] = {0.3, 0.9, 1.45, 2, 2.5, 3.1};
    unsigned paths = 0, wanted = 0;
    for (int i = 0; i < COUNT_OF(spacings); i++)
        paths |= check_scene(scene_create(spacings[i], true, WIDTH, DEPTH));
    for (int vectors = 1; instructions_are_available(INSTRUCTIONS_AVX512) && vectors <= MOST_SEGMENT_VECTORS;
         vectors++)
        for (enum drift drift = 0; drift < DRIFTS; drift++)
            wanted |= z_vector_path(drift, vectors, false) | z_vector_path(drift, vectors, true);
    assert_int_equal(paths, wanted);
}

static void z_vectors_decline_what_they_cannot_take(void **state)
{
    (void)state;
    struct scene *scene = scene_create(1, true, WIDTH, DEPTH);
    const struct span views = {0, VIEWS}, slices = {0, HEIGHT};
    assert_int_equal(backproject_format(&scene->parameters, INSTRUCTIONS_AVX512, views, slices),
                     BAND_SCALARS);
    /* In one view only: a drift of over a pixel, rows far apart, and the slightest pitch. */
    static const float along_z[3] = {0.07F, 4.2F, 1e-8F};
    for (int i = 0; i < 3; i++) {
        const struct view_matrix fitting = scene->matrices[VIEWS - 1];
        scene->matrices[VIEWS - 1].rows[i][2] = along_z[i];
        assert_int_equal(backproject_format(&scene->parameters, INSTRUCTIONS_AVX512, views, slices),
                         BAND_CELLS);
        scene->matrices[VIEWS - 1] = fitting;
    }
    mask_free(&scene->parameters.mask);
    free(scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(takes_any_pose_and_voxel_size),
                                       cmocka_unit_test(texels_serve_all_four_quadrants),
                                       cmocka_unit_test(every_path_of_z_vectors_gives_the_same_bits),
                                       cmocka_unit_test(z_vectors_decline_what_they_cannot_take)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
