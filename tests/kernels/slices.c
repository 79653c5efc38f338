#include "tests/kernels/slices.h"

#include "kernels/cuda/tiling.h"
#include "tests/support/support.h"

#include <limits.h>
#include <stdlib.h>

/* The voxels are narrow, since packing pays only if a slice has many more of them than a row has pixels. */
static const struct synthetic_scan BASE_SCAN = {
    .scanner = {.source_to_axis_mm = 100,
                .source_to_detector_mm = 200,
                .pixel_mm = {0.8, 0.9},
                .axis_offset_px = 0.7},
    .columns = 67,
    .rows = 37,
    .views = 7,
    .start_deg = 17,
    .step_deg = 360.0 / 7,
    .type = SAMPLE_FLOAT32,
    .is_attenuation = true,
    .uniform_gain = {0, 1},
    .grid = {.size = {171, 163, 43}, .voxel_mm = {0.16, 0.17, 0.44}},
    .most_lanes = 4,
    .is_near = true};

static const struct sliced_scan {
    const char *name;
    double tilt_deg, pitch_deg, slice_mm, center_mm[3];
    int columns;
    bool is_unmasked, shifts_columns;
} SCANS[SLICED_SCAN_COUNT] = {
    {"upright", .slice_mm = 0.44},
    {"thin slices, slightly tilted", 1.5, .slice_mm = 0.2},
    {"thick slices", .slice_mm = 0.95},
    {"region off the axis", .slice_mm = 0.3, .center_mm = {6, -4, 2.1}},
    {"beyond the detector", .slice_mm = 0.6, .is_unmasked = true},
    {"pitched", 0, 6, .slice_mm = 0.44},
    {"steeply pitched", 0, -30, 0.4, .shifts_columns = true},
    {"steeply tilted", -25, 3, 0.44, .is_unmasked = true, .shifts_columns = true},
    {"wide and tilted", 3, 0, 0.3, .columns = 141, .shifts_columns = true},
};

const char *sliced_scan_name(int index)
{
    return SCANS[index].name;
}

/* A hump with a slanting wave of about twenty pixels, so that a lane that is out of place shows. */
static void draw_views(const struct synthetic_scan *scan, uint64_t seed, float *samples)
{
    for (int view = 0; view < scan->views; view++) {
        const double across_rad = random_between(&seed, 0.2, 0.4), down_rad = random_between(&seed, 0.2, 0.4);
        for (int row = 0; row < scan->rows; row++)
            for (int column = 0; column < scan->columns; column++)
                *samples++ = (float)(pow(sin(M_PI * (column + 0.5) / scan->columns), 2) *
                                     (1 + 0.5 * sin(across_rad * column + down_rad * row + view)));
    }
}

struct test_scan sliced_scan_create(int index)
{
    const struct sliced_scan *wanted = &SCANS[index];
    struct synthetic_scan scan = BASE_SCAN;
    scan.scanner.axis_tilt_deg = wanted->tilt_deg;
    scan.scanner.detector_pitch_deg = wanted->pitch_deg;
    scan.is_unmasked = wanted->is_unmasked;
    scan.grid.voxel_mm[2] = wanted->slice_mm;
    scan.columns = wanted->columns ? wanted->columns : scan.columns;
    scan.scanner.pixel_mm[0] *= (double)BASE_SCAN.columns / scan.columns;
    for (int axis = 0; axis < 3; axis++) {
        scan.grid.center_mm[axis] = wanted->center_mm[axis];
        scan.grid.size[axis] *= wanted->shifts_columns && axis < 2 ? 2 : 1;
        scan.grid.voxel_mm[axis] /= wanted->shifts_columns && axis < 2 ? 2 : 1;
    }
    float *samples = allocate_zeroed((size_t)scan.views * scan.rows * scan.columns, sizeof *samples);
    draw_views(&scan, (uint64_t)index + 1, samples);
    const struct test_scan test_scan = {synthetic_job_create(&scan), .views = (char *)samples};
    const struct texel_layout *layout = &test_scan.job.parameters.layout;
    require(layout->kind == TEXEL_SLICES && layout->slices.shifts_columns == wanted->shifts_columns, "%s",
            layout->reason);
    return test_scan;
}

/* The filtered views as [row][view][kept column]. They are backprojected with matrices that copy each view
 * into a line of the volume, and that send all other lines far off the detector. */
static float *filter_views(const struct engine *cpu, const struct test_scan *test_scan)
{
    struct test_scan copy = *test_scan;
    struct parameters *parameters = &copy.job.parameters;
    const struct row_parameters *row = &parameters->row;
    const int views = parameters->layout.view_count, rows = row->filtered_rows;
    parameters->grid = (struct grid){{row->kept_columns.count, views, rows}, .voxel_mm = {1, 1, 1}};
    struct error error;
    assert_ok(mask_create(&parameters->grid, INFINITY, -INFINITY, INFINITY, &parameters->mask, &error),
              &error);
    parameters->matrices = allocate_zeroed(parameters->layout.packed_count, sizeof *parameters->matrices);
    const float far = 2.0F * (float)rows, middle = (float)row->kept_columns.first +
                                                   0.5F * (float)(row->kept_columns.count - row->columns);
    for (int view = 0; view < views; view++)
        parameters->matrices[view] = (struct view_matrix){
            {{1, 0, 0, middle}, {0, far, 1, far * (0.5F * (float)(views - 1) - (float)view)}, {0, 0, 0, 1}}};
    copy.job.footprint.slices = parameters->mask.slices;
    for (int knot = 0; knot < FOOTPRINT_KNOTS; knot++)
        copy.job.footprint.least_row_px[knot] = -far, copy.job.footprint.most_row_px[knot] = far;
    float *values = engine_run(cpu, &copy, &(struct split){INT_MAX, INT_MAX, cpu->info.limits}).voxels;
    free(parameters->matrices);
    mask_free(&parameters->mask);
    return values;
}

/* The layers of one view, as [class][lane][row][column]. */
struct layers {
    const struct parameters *parameters;
    int view, columns;
    struct span rows;
    float *texels;
    struct span *sources; /* for each class, lane and row: the filtered rows under its taps */
};

static size_t line_at(const struct layers *layers, int depth_class, int lane, int row)
{
    return (size_t)(depth_class * SLICE_LANES + lane) * layers->rows.count + (row - layers->rows.first);
}

static void pack_line(struct layers *layers, const float *filtered, int depth_class, int slice, int row)
{
    const struct parameters *parameters = layers->parameters;
    const struct slice_lanes *lanes = &parameters->layout.slices;
    const struct span kept = parameters->row.kept_columns;
    const int rows = parameters->row.filtered_rows, first = row & -SHIFT_RUN;
    const struct lane lane = lane_of(lanes, &parameters->matrices[layers->view], depth_class, slice);
    const struct run_source run = run_source_of(&lane, first, lanes->row_offset, 0.5F * (float)(rows - 1));
    const struct taps taps = taps_for_shift((double)run.phase / SHIFT_PHASES);
    const size_t line = line_at(layers, depth_class, slice, row);
    float *shifted = allocate_zeroed(kept.count, sizeof *shifted);
    layers->sources[line] = (struct span){0, 0};
    for (int tap = 0; tap < TAP_COUNT && run_meets_detector(run, row - first, rows); tap++) {
        const int source = int_clamp(run.first + row - first + tap, 0, rows - 1);
        layers->sources[line] = span_hull(layers->sources[line], (struct span){source, 1});
        for (int column = 0; column < kept.count; column++)
            shifted[column] +=
                lane.gain * taps.weights[tap] *
                filtered[((size_t)source * parameters->layout.view_count + layers->view) * kept.count +
                         column];
    }
    for (int column = 0; column < layers->columns; column++) {
        const struct sideways_source across =
            lanes->shifts_columns
                ? sideways_source_of(&lane, column,
                                     0.5F * (float)(parameters->row.columns - 1) - (float)kept.first)
                : (struct sideways_source){column, {1}};
        float *texel = &layers->texels[line * layers->columns + column];
        *texel = 0;
        for (int tap = 0; tap < SIDEWAYS_TAPS; tap++)
            *texel += across.weights[tap] * shifted[int_clamp(across.first + tap, 0, kept.count - 1)];
    }
    free(shifted);
}

/* What the GPU holds for the slab of one slice. */
struct held_rows {
    struct span filtered, texels;
    float class_px[MOST_DEPTH_CLASSES][2];
};

static double sample(const struct layers *layers, const struct held_rows *held, const int voxel[3])
{
    const struct parameters *parameters = layers->parameters;
    const struct slice_lanes *lanes = &parameters->layout.slices;
    const int lane = voxel[2] % SLICE_LANES;
    double products[3];
    for (int i = 0; i < 3; i++) {
        const float *line = parameters->matrices[layers->view].rows[i];
        products[i] = line[3] + line[2] * ((SLICE_LANES - 1) / 2.0 - lane);
        for (int axis = 0; axis < 3; axis++)
            products[i] += line[axis] * (voxel[axis] - (parameters->grid.size[axis] - 1) / 2.0);
    }
    const double inverse = 1 / products[2],
                 middle = (parameters->row.filtered_rows - 1) / 2.0 - lanes->row_offset;
    const int depth_class = int_clamp(
        (int)lround((inverse * lanes->axis_w - lanes->first_magnification) / lanes->magnification_step), 0,
        lanes->classes - 1);
    const double u =
        (products[0] * inverse + (parameters->row.columns - 1) / 2.0 - parameters->row.kept_columns.first) *
        slice_texels_per_column(&parameters->layout);
    const double v = products[1] * inverse + middle;
    double sum = 0;
    for (int row = (int)floor(v), end = row + 2; row < end; row++) {
        if (!span_holds(layers->rows, row))
            continue;
        const size_t line = line_at(layers, depth_class, lane, row);
        const struct span sources = layers->sources[line];
        if (span_overlap(sources, held->filtered).count < sources.count ||
            (held->filtered.count &&
             (!span_holds(held->texels, row) || row - middle < held->class_px[depth_class][0] ||
              row - middle > held->class_px[depth_class][1])))
            fail_msg("slice %d lacks what it needs for the row %d of view %d", voxel[2], row, layers->view);
        for (int column = int_max((int)floor(u), 0); column < int_min((int)floor(u) + 2, layers->columns);
             column++)
            sum += (1 - fabs(u - column)) * (1 - fabs(v - row)) *
                   layers->texels[line * layers->columns + column];
    }
    return sum * inverse * inverse;
}

static void add_slice(const struct layers *layers, const struct footprint *footprint, int z, float *voxels)
{
    const struct parameters *parameters = layers->parameters;
    const struct slab slab = slab_create(parameters, footprint, (struct span){z, 1});
    const struct voxel_box box = fetched_box_of(parameters, &slab);
    struct held_rows held = {slab.filtered_rows, .texels = texture_rows_of(parameters, &slab)};
    for (int depth_class = 0; depth_class < parameters->layout.slices.classes; depth_class++)
        find_class_rows(&parameters->layout.slices, &parameters->matrices[layers->view], depth_class, &box,
                        held.class_px[depth_class]);
    const int *size = parameters->grid.size;
    for (int y = 0; y < size[1]; y++)
        for (int x = parameters->mask.lines[y].first; x < span_end(parameters->mask.lines[y]); x++)
            voxels[((size_t)z * size[1] + y) * size[0] + x] += (float)sample(layers, &held, (int[]){x, y, z});
}

float *slices_backproject(const struct engine *cpu, const struct test_scan *test_scan)
{
    const struct parameters *parameters = &test_scan->job.parameters;
    const struct grid *grid = &parameters->grid;
    const int classes = parameters->layout.slices.classes;
    float *filtered = filter_views(cpu, test_scan);
    float *voxels = allocate_zeroed(grid_slice_voxels(grid) * grid->size[2], sizeof *voxels);
    struct layers layers = {parameters, 0, texture_columns_of(parameters),
                            .rows = span_widened((struct span){0, parameters->row.filtered_rows},
                                                 slice_texels_reach(&parameters->layout, 1))};
    const size_t lines = line_at(&layers, classes, 0, layers.rows.first);
    layers.texels = allocate_zeroed(lines * layers.columns, sizeof *layers.texels);
    layers.sources = allocate_zeroed(lines, sizeof *layers.sources);
    for (; layers.view < parameters->layout.view_count; layers.view++) {
        for (int i = 0; i < classes * SLICE_LANES; i++)
            for (int row = layers.rows.first; row < span_end(layers.rows); row++)
                pack_line(&layers, filtered, i / SLICE_LANES, i % SLICE_LANES, row);
        for (int z = parameters->mask.slices.first; z < span_end(parameters->mask.slices); z++)
            add_slice(&layers, &test_scan->job.footprint, z, voxels);
    }
    const struct span slices = {0, grid->size[2]};
    for (int y = 0; mask_has_end_slices(&parameters->mask, slices) && y < grid->size[1]; y++)
        mask_clear_line(&parameters->mask, grid, y, slices, voxels);
    free(layers.sources);
    free(layers.texels);
    free(filtered);
    return voxels;
}

static bool is_inner(const struct parameters *parameters, double inner_px, size_t index)
{
    const int *size = parameters->grid.size;
    const size_t voxel[3] = {index % size[0], index / size[0] % size[1], index / size[0] / size[1]};
    for (int view = 0; view < parameters->layout.view_count && isfinite(inner_px); view++) {
        const struct view_matrix *matrix = &parameters->matrices[view];
        double row_w = matrix->rows[1][3], w = matrix->rows[2][3];
        for (int axis = 0; axis < 3; axis++) {
            row_w += matrix->rows[1][axis] * ((double)voxel[axis] - (size[axis] - 1) / 2.0);
            w += matrix->rows[2][axis] * ((double)voxel[axis] - (size[axis] - 1) / 2.0);
        }
        if (fabs(row_w) > inner_px * w)
            return false;
    }
    return true;
}

struct difference slices_difference(const struct parameters *parameters, double inner_px, const float *wanted,
                                    const float *voxels)
{
    double squares = 0, error_squares = 0, largest = 0, worst = 0;
    for (size_t i = 0; i < grid_slice_voxels(&parameters->grid) * parameters->grid.size[2]; i++) {
        if (!is_inner(parameters, inner_px, i))
            continue;
        const double error = fabs((double)voxels[i] - wanted[i]);
        squares += (double)wanted[i] * wanted[i];
        error_squares += error * error;
        largest = fmax(largest, fabsf(wanted[i]));
        worst = fmax(worst, error);
    }
    return (struct difference){sqrt(error_squares / squares), worst / largest};
}
