#include "tests/kernels/variants.h"

#include "tests/support/support.h"

#include <stdlib.h>

/* No size is a multiple of a block, a warp or a thread's slices. The volume's corners and its end slices lie
 * outside the field of view. */
static const struct synthetic_scan BASE_SCAN = {
    .scanner = {.source_to_axis_mm = 100, .source_to_detector_mm = 200, .pixel_mm = {0.8, 0.9}},
    .columns = 67,
    .rows = 37,
    .views = 44,
    .start_deg = 17,
    .step_deg = 360.0 / 44,
    .type = SAMPLE_UINT16,
    .grid = {.size = {37, 37, 27}, .voxel_mm = {0.7, 0.7, 0.67}}};

static void keep_as_it_is(struct synthetic_scan *scan)
{
    (void)scan;
}

static void use_bytes_and_even_sizes(struct synthetic_scan *scan)
{
    scan->type = SAMPLE_UINT8;
    scan->columns = 66, scan->rows = 38;
    scan->grid.size[0] = scan->grid.size[1] = 38;
    scan->grid.size[2] = 26;
}

static void use_floats(struct synthetic_scan *scan)
{
    scan->type = SAMPLE_FLOAT32;
}

static void use_attenuation(struct synthetic_scan *scan)
{
    use_floats(scan);
    scan->is_attenuation = true;
}

static void shorten_the_arc(struct synthetic_scan *scan)
{
    scan->views = 51;
    scan->step_deg = -5;
    scan->scanner.row_offset_px = 0.3;
}

static void offset_the_detector(struct synthetic_scan *scan)
{
    scan->scanner.axis_offset_px = -19.3;
    scan->grid.voxel_mm[0] = scan->grid.voxel_mm[1] = 1.1;
}

static void tilt_far(struct synthetic_scan *scan)
{
    scan->scanner.axis_tilt_deg = -7;
}

static void truncate_both_sides(struct synthetic_scan *scan)
{
    scan->is_truncated[0] = scan->is_truncated[1] = true;
}

static void zoom_in_on_a_short_scan(struct synthetic_scan *scan)
{
    shorten_the_arc(scan);
    truncate_both_sides(scan);
    scan->diameter_mm = 70;
}

static void truncate_an_offset_detector(struct synthetic_scan *scan)
{
    offset_the_detector(scan);
    truncate_both_sides(scan);
}

static void coarsen_the_voxels(struct synthetic_scan *scan)
{
    scan->is_antialiased = true;
    scan->grid = (struct grid){{15, 15, 9}, {1.5, 1.5, 1.9}, .center_mm = {0, 0, 0}};
}

static void stretch_the_voxels(struct synthetic_scan *scan)
{
    coarsen_the_voxels(scan);
    scan->grid = (struct grid){{7, 31, 8}, {3.1, 0.7, 1.9}, .center_mm = {0, 0, 0}};
}

static void tilt_far_with_coarse_voxels(struct synthetic_scan *scan)
{
    tilt_far(scan);
    coarsen_the_voxels(scan);
}

static void skew_the_detector(struct synthetic_scan *scan)
{
    scan->scanner = (struct scanner){40,
                                     80,
                                     {0.8, 0.9},
                                     .axis_offset_px = 0.7,
                                     .row_offset_px = -3.2,
                                     .axis_tilt_deg = 1.5,
                                     .detector_yaw_deg = 3,
                                     .detector_pitch_deg = -4};
    scan->is_unmasked = true;
}

/* Its rows start and end inside the detector, and it has more layers than one launch takes. */
static void thin_an_oblong_volume(struct synthetic_scan *scan)
{
    scan->views = 134;
    scan->step_deg = 360.0 / 134;
    scan->grid = (struct grid){{35, 20, 9}, {0.6, 0.9, 0.5}, .center_mm = {0, 0, 2}};
}

static void move_the_volume(struct synthetic_scan *scan)
{
    scan->views = 45;
    scan->step_deg = 8;
    scan->grid = (struct grid){{22, 33, 19}, {0.7, 0.6, 0.6}, .center_mm = {4.1, -2.3, -3}};
}

/* Its rows span several blocks of the filter's kernels. */
static void widen_the_detector(struct synthetic_scan *scan)
{
    scan->columns = 301, scan->rows = 11;
    scan->scanner.pixel_mm[0] = 0.18;
    scan->grid.size[2] = 7;
}

static void use_an_odd_count(struct synthetic_scan *scan)
{
    scan->views = 45;
    scan->step_deg = 8;
    scan->scanner.row_offset_px = 3.5;
    scan->grid.center_mm[2] = 3 * scan->grid.voxel_mm[2];
}

static void tilt_a_region(struct synthetic_scan *scan)
{
    scan->is_near = true;
    scan->scanner.axis_tilt_deg = 1.2;
    scan->scanner.row_offset_px = -2.3;
    scan->scanner.detector_yaw_deg = 2;
    scan->grid = (struct grid){{22, 33, 24}, {0.7, 0.6, 0.6}, .center_mm = {4.1, -2.3, -1.2}};
}

/* Twice an odd count, at a step that is slightly off. */
static void use_an_uneven_count(struct synthetic_scan *scan)
{
    scan->is_near = true;
    scan->views = 46;
    scan->step_deg = 360.3 / 46;
    scan->scanner.axis_tilt_deg = -0.5;
    scan->scanner.axis_offset_px = 0.8;
    scan->scanner.row_offset_px = 1.7;
}

static void tilt_a_short_scan(struct synthetic_scan *scan)
{
    use_an_uneven_count(scan);
    scan->start_deg = 300;
    scan->views = 41;
    scan->step_deg = 5;
}

static void coarsen_and_truncate(struct synthetic_scan *scan)
{
    use_an_uneven_count(scan);
    coarsen_the_voxels(scan);
    truncate_both_sides(scan);
}

static void tilt_oblong_voxels(struct synthetic_scan *scan)
{
    use_an_uneven_count(scan);
    stretch_the_voxels(scan);
}

static void narrow_the_overlap(struct synthetic_scan *scan)
{
    offset_the_detector(scan);
    scan->scanner.axis_offset_px = scan->columns / 2.0 - 3.7;
}

const struct variant VARIANTS[VARIANT_COUNT] = {
    {"odd sizes", TRAIT_GAINS, 4, keep_as_it_is},
    {"bytes and even sizes", 0, 4, use_bytes_and_even_sizes},
    {"dead and blind pixels", TRAIT_GAINS | TRAIT_BAD_PIXELS, 4, keep_as_it_is},
    {"floats that are not finite", TRAIT_BAD_PIXELS, 4, use_floats},
    {"attenuation", 0, 4, use_attenuation},
    {"short scan", TRAIT_SHORT_SCAN | TRAIT_EMPTY_LANES, 4, shorten_the_arc},
    {"offset detector", TRAIT_GAINS | TRAIT_OFFSET, 4, offset_the_detector},
    {"levelled rows", TRAIT_GAINS | TRAIT_LEVELLED, 4, tilt_far},
    {"truncated rows", TRAIT_EXTENDED, 4, truncate_both_sides},
    {"skewed detector", 0, 4, skew_the_detector},
    {"thin oblong volume", 0, 1, thin_an_oblong_volume},
    {"off-centre volume", TRAIT_GAINS, 1, move_the_volume},
    {"wide detector", 0, 4, widen_the_detector},
    {"filled pixels", TRAIT_GAINS | TRAIT_BAD_PIXELS | TRAIT_REPAIRED, 4, keep_as_it_is},
    {"filled floats", TRAIT_BAD_PIXELS | TRAIT_REPAIRED, 4, use_floats},
    {"zingers", TRAIT_GAINS | TRAIT_ZINGERS, 4, use_floats},
    {"levelled rows with all repairs", TRAIT_LEVELLED | TRAIT_REPAIRED | TRAIT_ZINGERS, 4, tilt_far},
    {"odd count", TRAIT_GAINS | TRAIT_BAD_PIXELS, 1, use_an_odd_count},
    {"odd count with zingers", TRAIT_ZINGERS, 1, use_an_odd_count},
    {"tilted region", TRAIT_GAINS, 1, tilt_a_region},
    {"uneven count", TRAIT_GAINS | TRAIT_BAD_PIXELS, 1, use_an_uneven_count},
    {"uneven count with all repairs", TRAIT_REPAIRED | TRAIT_ZINGERS, 4, use_an_uneven_count},
    {"tilted short scan", TRAIT_SHORT_SCAN, 1, tilt_a_short_scan},
    {"short zoom scan", TRAIT_EXTENDED | TRAIT_SHORT_SCAN | TRAIT_EMPTY_LANES, 4, zoom_in_on_a_short_scan},
    {"truncated offset detector", TRAIT_EXTENDED | TRAIT_OFFSET, 4, truncate_an_offset_detector},
    {"coarse voxels", TRAIT_BOXES | TRAIT_GAINS | TRAIT_BAD_PIXELS, 4, coarsen_the_voxels},
    {"coarse voxels with all repairs", TRAIT_BOXES | TRAIT_REPAIRED | TRAIT_ZINGERS, 4, coarsen_the_voxels},
    {"coarse voxels of levelled rows", TRAIT_BOXES | TRAIT_LEVELLED | TRAIT_REPAIRED | TRAIT_ZINGERS, 4,
     tilt_far_with_coarse_voxels},
    {"coarse voxels of truncated rows", TRAIT_BOXES | TRAIT_EXTENDED, 1, coarsen_and_truncate},
    {"oblong voxels", TRAIT_BOXES | TRAIT_GAINS, 1, stretch_the_voxels},
    {"tilted oblong voxels", TRAIT_BOXES, 1, tilt_oblong_voxels},
    {"narrow overlap", TRAIT_OFFSET, 4, narrow_the_overlap},
    {"specks above the air", TRAIT_GAINS | TRAIT_ZINGERS | TRAIT_ABOVE_AIR, 4, keep_as_it_is},
    {"levelled specks above the air", TRAIT_LEVELLED | TRAIT_REPAIRED | TRAIT_ZINGERS | TRAIT_ABOVE_AIR, 4,
     tilt_far},
};

static void check_traits(const struct parameters *parameters, const struct variant *variant, int lanes)
{
    const int traits = variant->traits;
    const struct row_parameters *row = &parameters->row;
    assert_int_equal(parameters->layout.lanes, lanes);
    assert_int_equal(row->redundancy, traits & TRAIT_SHORT_SCAN ? REDUNDANCY_SHORT
                                      : traits & TRAIT_OFFSET   ? REDUNDANCY_OFFSET
                                                                : REDUNDANCY_EVEN);
    assert_int_equal(row->is_resampled, (traits & TRAIT_LEVELLED) != 0);
    assert_int_equal(parameters_extends_rows(row), (traits & TRAIT_EXTENDED) != 0);
    assert_int_equal(row->box.reach > 0, (traits & TRAIT_BOXES) != 0);
    if (traits & TRAIT_EMPTY_LANES && parameters->layout.layer_views > 1)
        assert_true(parameters->layout.layer_count * parameters->layout.layer_views >
                    parameters->layout.view_count);
}

static struct pixel_gain random_gain(enum sample_type type, uint64_t *seed)
{
    const double scale = type == SAMPLE_UINT8 ? 250 : 50000;
    return (struct pixel_gain){(float)(scale * random_between(seed, 0.002, 0.01)),
                               (float)(1 / (scale * random_between(seed, 0.8, 0.95)))};
}

static void store_sample(void *samples, enum sample_type type, size_t index, double value)
{
    if (type == SAMPLE_UINT8)
        ((uint8_t *)samples)[index] = (uint8_t)lround(value);
    else if (type == SAMPLE_UINT16)
        ((uint16_t *)samples)[index] = (uint16_t)lround(value);
    else
        ((float *)samples)[index] = (float)value;
}

/* A hump with a wave on it that differs from view to view, so that a mixed-up lane shows, and a little noise.
 * The edges are not zero, so that extensions and borders matter. */
static void draw_view(const struct synthetic_scan *scan, uint64_t *seed, void *samples)
{
    const double across_rad = random_between(seed, 4, 12), down_rad = random_between(seed, -8, 8);
    const double phase_rad = random_between(seed, 0, 2 * M_PI);
    for (int row = 0; row < scan->rows; row++)
        for (int column = 0; column < scan->columns; column++) {
            const double x = (column + 0.5) / scan->columns, y = (row + 0.5) / scan->rows;
            const double wave = 1 + 0.5 * sin(across_rad * x + down_rad * y + phase_rad);
            const double attenuation = (0.1 + sin(M_PI * x)) * wave + random_between(seed, 0, 0.01);
            const size_t index = (size_t)row * (size_t)scan->columns + (size_t)column;
            const struct pixel_gain gain = scan->gains ? scan->gains[index] : scan->uniform_gain;
            store_sample(samples, scan->type, index,
                         scan->is_attenuation ? attenuation
                                              : gain.dark + exp(-attenuation) / gain.inverse_flat);
        }
}

/* One in each view, and a blind one in the gains. They lie in the middle rows, which the volume needs. */
static void plant_bad_pixels(const struct synthetic_scan *scan, uint64_t *seed, char *views)
{
    static const double values[] = {0, NAN, INFINITY, -INFINITY, -5};
    const size_t pixels = (size_t)scan->columns * (size_t)scan->rows;
    const int first = scan->columns * (scan->rows / 4), last = 3 * first;
    for (int view = 0; view < scan->views; view++)
        store_sample(views, scan->type, pixels * (size_t)view + (size_t)random_whole(seed, first, last),
                     scan->type == SAMPLE_FLOAT32 ? values[view % COUNT_OF(values)] : 0);
    if (scan->gains)
        scan->gains[last + 20] = (struct pixel_gain){0, 0};
}

/* One in each view, where the hump is high. */
static void plant_zingers(const struct synthetic_scan *scan, uint64_t *seed, char *views)
{
    for (int view = 0; view < scan->views; view++) {
        const int row = view * scan->rows + random_whole(seed, scan->rows / 4, 3 * scan->rows / 4);
        store_sample(views, scan->type,
                     (size_t)row * scan->columns + random_whole(seed, 20, scan->columns - 20), 65535);
    }
}

static void choose_repairs(int traits, struct parameters *parameters, uint64_t *seed)
{
    const bool is_repaired = traits & TRAIT_REPAIRED;
    parameters->row.repair = (struct pixel_repair){
        is_repaired, traits & TRAIT_ZINGERS, is_repaired, 2, 0.1F, .hardening = {0.9F, 0.1F, -0.01F}};
    if (traits & TRAIT_ABOVE_AIR) {
        parameters->row.repair.removes_zingers = false;
        parameters->row.repair.above_air_margin = 0.05F;
    }
    for (int packed = 0; is_repaired && packed < parameters->layout.packed_count; packed++)
        parameters->weights[packed].flux = (float)random_between(seed, -0.05, 0.05);
}

struct test_scan test_scan_create(const struct variant *variant, int lanes)
{
    return test_scan_create_sliced(variant, lanes, 1);
}

struct test_scan test_scan_create_sliced(const struct variant *variant, int lanes, int cuts)
{
    uint64_t seed = (uint64_t)(variant - VARIANTS) + 1;
    struct synthetic_scan scan = BASE_SCAN;
    variant->adjust(&scan);
    scan.grid.size[2] *= cuts;
    scan.grid.voxel_mm[2] /= cuts;
    scan.most_lanes = lanes;
    scan.uniform_gain = scan.is_attenuation ? (struct pixel_gain){0, 1} : random_gain(scan.type, &seed);
    const size_t pixels = (size_t)scan.columns * (size_t)scan.rows;
    if (variant->traits & TRAIT_GAINS) {
        scan.gains = allocate_zeroed(pixels, sizeof *scan.gains);
        for (size_t i = 0; i < pixels; i++)
            scan.gains[i] = random_gain(scan.type, &seed);
    }

    const size_t view_bytes = pixels * sample_bytes(scan.type);
    struct test_scan test_scan = {synthetic_job_create(&scan), scan.gains,
                                  .views = allocate_zeroed((size_t)scan.views, view_bytes)};
    check_traits(&test_scan.job.parameters, variant, lanes);
    for (int view = 0; view < scan.views; view++)
        draw_view(&scan, &seed, test_scan.views + view_bytes * (size_t)view);
    choose_repairs(variant->traits, &test_scan.job.parameters, &seed);
    if (variant->traits & TRAIT_BAD_PIXELS) {
        plant_bad_pixels(&scan, &seed, test_scan.views);
        if (variant->traits & TRAIT_REPAIRED)
            test_scan.counters.counts[PIXEL_FILLED] = (uint64_t)scan.views;
        else
            test_scan.counters.counts[PIXEL_CLAMPED] = (uint64_t)scan.views * (scan.gains ? 2 : 1);
    }
    if (variant->traits & TRAIT_ZINGERS) {
        plant_zingers(&scan, &seed, test_scan.views);
        test_scan.counters.counts[PIXEL_ZINGER] = (uint64_t)scan.views;
    }
    return test_scan;
}

void test_scan_free(struct test_scan *test_scan)
{
    synthetic_job_free(&test_scan->job);
    free(test_scan->gains);
    free(test_scan->views);
}
