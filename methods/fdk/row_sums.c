#include "methods/fdk/row_sums.h"

#include "kernels/cpu/weighting.h"

#include <stdlib.h>

enum { READ_ROWS = 8 * BATCH_ROWS };

/* That reach, over the overlap, and at most over the field's radius. Farther out, the weights are too small
 * to divide by. */
static const double OVERLAP_SHARE = 0.75, FIELD_SHARE = 0.05;

double row_sums_reach_mm(const struct parameters *parameters)
{
    const struct orbit *orbit = &parameters->orbit;
    return fmin(OVERLAP_SHARE * parameters->row.overlap_rad * orbit->radius_mm,
                FIELD_SHARE * orbit->field.radius_mm);
}

struct view_sums {
    const struct parameters *parameters;
    const struct view_weights *view;
    enum instruction_set instructions;
    struct batch_column *columns;
    float *sums[ROW_SUMS]; /* for each filtered row */
};

/* The column whose ray meets the axis. */
static float axis_column(const struct row_parameters *row, const struct view_weights *view, int filtered_row)
{
    return -view_ray_at(row, view, 0, filtered_row).along / view->ray[0][0];
}

static void fit_at_axis(const struct view_sums *work, int filtered_row, int place)
{
    const struct row_parameters *row = &work->parameters->row;
    const float axis = axis_column(row, work->view, filtered_row);
    const float pixel_mm = (float)work->parameters->orbit.radius_mm * work->view->ray[0][0] /
                           view_ray_at(row, work->view, (int)axis, filtered_row).inwards;
    const float reach = fmaxf((float)row_sums_reach_mm(work->parameters) / fabsf(pixel_mm), 1.5f);
    double moments[3] = {0}, sums[2] = {0};
    for (int column = int_max((int)(axis - reach), 0);
         column <= int_min((int)(axis + reach), row->columns - 1); column++) {
        const struct view_ray ray = view_ray_at(row, work->view, column, filtered_row);
        const double x = (float)column - axis,
                     weight = redundancy_weight(row, 0, ray.along, ray.inwards, ray.up);
        const double share = weight > 1e-3 ? fmax(reach - fabs(x), 0) : 0,
                     value = share > 0 ? work->columns[column].parts[0][place] / weight : 0;
        moments[0] += share, moments[1] += share * x, moments[2] += share * x * x;
        sums[0] += share * value, sums[1] += share * value * x;
    }
    const double determinant = moments[0] * moments[2] - moments[1] * moments[1];
    const double slope = determinant > 1e-3 ? (moments[0] * sums[1] - moments[1] * sums[0]) / determinant : 0;
    work->sums[SUM_AXIS][filtered_row] =
        moments[0] > 0 ? (float)((sums[0] - slope * moments[1]) / moments[0]) : 0;
    work->sums[SUM_AXIS_SLOPE][filtered_row] = (float)slope / pixel_mm;
}

/* The squares only serve for a typical attenuation, so the middle row's weights stand for the batch's. */
static void sum_batch(const struct view_sums *work, const struct raw_band *raw, struct span rows)
{
    const struct row_parameters *row = &work->parameters->row;
    struct slab_counters ignored = {0};
    weighting_run(&(struct row_batch){work->parameters, work->view, *raw, .rows = rows}, work->instructions,
                  work->columns, 0, &ignored);
    float masses[BATCH_ROWS] = {0}, squares[BATCH_ROWS] = {0};
    for (int column = -row->extension_columns[0]; column < row->columns + row->extension_columns[1];
         column++) {
        const float *values = work->columns[padded_index_of_column(row, column)].parts[0],
                    factor =
                        1 / fmaxf(ray_weight(row, work->view, column, rows.first + rows.count / 2), 1e-3f);
        for (int i = 0; i < BATCH_ROWS; i++) {
            masses[i] += values[i];
            squares[i] += factor * values[i] * values[i];
        }
    }
    for (int i = 0; i < rows.count; i++) {
        work->sums[SUM_MASS][rows.first + i] = masses[i];
        work->sums[SUM_SQUARES][rows.first + i] = squares[i];
        if (row->redundancy == REDUNDANCY_OFFSET)
            fit_at_axis(work, rows.first + i, i);
    }
}

static bool sum_rows(const struct view_sums *work, const struct source *source, int image,
                     struct error *error)
{
    const struct row_parameters *row = &work->parameters->row;
    const struct span all = {0, row->filtered_rows};
    const int step = source->cost.decodes_whole_images ? all.count : READ_ROWS;
    bool ok = true;
    for (int first = 0; ok && first < all.count; first += step) {
        const struct span rows = span_overlap(all, (struct span){first, step}),
                          raw_rows = slab_raw_rows_of(row, rows);
        void *samples = malloc(source_row_bytes(source) * (uint64_t)raw_rows.count);
        ok = (samples || OUT_OF_MEMORY(error, "the cone correction")) &&
             source->read(source, image, raw_rows, samples, error);
        const struct raw_band raw = {samples, work->parameters->gains, raw_rows.first};
        for (int batch = first; ok && batch < span_end(rows); batch += BATCH_ROWS)
            sum_batch(work, &raw, span_overlap(rows, (struct span){batch, BATCH_ROWS}));
        free(samples);
    }
    return ok;
}

/* The filtered row whose ray meets the axis at that slope. */
static double row_at_slope(const struct row_parameters *row, const struct view_weights *view, double slope)
{
    const float(*ray)[3] = view->ray;
    double terms[3];
    for (int i = 0; i < 3; i++)
        terms[i] = ray[2][i] - slope * ray[1][i];
    const double per_along = terms[0] / ray[0][0];
    return (row->filtered_rows - 1) / 2.0 -
           (terms[2] - per_along * ray[0][2]) / (terms[1] - per_along * ray[0][1]);
}

/* The mean between two positions, where each row has one value over its height. */
static double mean_between(const float *values, int count, double from, double to)
{
    const double low = fmin(fmax(fmin(from, to) + 0.5, 0), count - 0.5),
                 high = fmin(fmax(fmax(from, to) + 0.5, low + 0.01), count);
    double sum = 0;
    for (int row = (int)low; row < high; row++)
        sum += values[row] * (fmin(high, row + 1) - fmax(low, row));
    return sum / (high - low);
}

bool row_sums_measure(const struct pipeline_setup *setup, int index, const struct height_bins *bins,
                      float sums[ROW_SUMS][MOST_BINS], struct error *error)
{
    const struct parameters *parameters = setup->parameters;
    const struct row_parameters *row = &parameters->row;
    const struct orbit *orbit = &parameters->orbit;
    const int image = view_order_at(parameters, index);
    struct view_weights view = parameters->weights[index];
    view.scale = 1;
    float *values = calloc((size_t)row->filtered_rows, ROW_SUMS * sizeof *values);
    struct view_sums work = {parameters, &view,
                             .columns = calloc((size_t)row->transform_length, sizeof *work.columns)};
    for (int kind = 0; values && kind < ROW_SUMS; kind++)
        work.sums[kind] = values + (size_t)kind * (size_t)row->filtered_rows;
    const bool ok = ((values && work.columns) || OUT_OF_MEMORY(error, "the cone correction")) &&
                    instructions_choose(&work.instructions, error) &&
                    sum_rows(&work, setup->source, image, error);
    const struct pose *pose = &orbit->poses[image];
    const double pixel_mm = vector_length(pose->column) * orbit_axis_depth(orbit, pose);
    for (int bin = 0; ok && bin < bins->count; bin++) {
        double ends[2];
        for (int end = 0; end < 2; end++)
            ends[end] = row_at_slope(
                row, &view, (bins->first_mm + (bin + end - 0.5) * bins->step_mm) / pose_radius_mm(pose));
        for (int kind = 0; kind < ROW_SUMS; kind++)
            sums[kind][bin] = (float)(mean_between(work.sums[kind], row->filtered_rows, ends[0], ends[1]) *
                                      (kind < SUM_AXIS ? pixel_mm : 1));
    }
    free(work.columns);
    free(values);
    return ok;
}
