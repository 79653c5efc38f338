#include "methods/fdk/filter.h"

#include "kernels/row.h"
#include "methods/fdk/katsevich.h"

#include <stdlib.h>

/* Voxels that exceed a pixel only by the rounding of a scanner's figures are left as they are. */
static const double LEAST_WIDTH_PX = 1.01;

/* The box filter for voxels that are `height_px` rows tall, on a detector of `rows`. A box of fractional
 * width w is built from whole rows and two lighter end rows. Their weight is chosen so that the box has the
 * variance of w samples a row apart, (w^2 - 1) / 12. */
struct row_box antialias_box(double height_px, int rows)
{
    const double height = fmin(height_px, rows), variance = (height * height - 1) / 12;
    if (height <= LEAST_WIDTH_PX)
        return (struct row_box){0};
    const double reach = fmax(ceil((height - 1) / 2 - 1e-6), 1), inner = 2 * reach - 1;
    const double end = inner * (variance - (inner * inner - 1) / 12) / (2 * (reach * reach - variance));
    return (struct row_box){(int)reach, (float)(1 / (inner + 2 * end)), (float)(end / (inner + 2 * end))};
}

/* The box for what the longer side of an oblong voxel adds, in a view whose rows run at that cosine to it.
 * Variances add, and a side's variance counts by the square of the cosine. */
static struct row_box antialias_oblong_box(const double widths_px[2], double cosine, int columns)
{
    const double shorter = fmax(fmin(widths_px[0], widths_px[1]), 1),
                 longer = fmax(widths_px[0], widths_px[1]);
    const double excess = longer > LEAST_WIDTH_PX * shorter ? longer * longer - shorter * shorter : 0;
    return antialias_box(sqrt(1 + excess * cosine * cosine), columns);
}

/* The response of a mean over that many samples (Dirichlet's kernel), at a frequency in cycles a sample. */
static double mean_response(double count, double frequency)
{
    return sin(M_PI * count * frequency) / (count * sin(M_PI * frequency));
}

/* One filter serves all views, so the square's response is averaged over the directions from which they see
 * it. The midpoint rule is exact for that once it has a few steps for each lobe. */
double antialias_response(double width_px, double frequency)
{
    if (width_px <= LEAST_WIDTH_PX || frequency == 0)
        return 1;
    const int steps = 4 + (int)(width_px / 2);
    double sum = 0;
    for (int step = 0; step < steps; step++) {
        const double angle_rad = M_PI_4 * (step + 0.5) / steps;
        sum += mean_response(width_px, frequency * cos(angle_rad)) *
               mean_response(width_px, frequency * sin(angle_rad));
    }
    return sum / steps;
}

/* Multiplies the ramp's gains by that response. */
static void antialias_spectrum(double width_px, int length, float *gains)
{
    const double width = fmin(width_px, length / 2.0);
    for (int bin = 1; width > LEAST_WIDTH_PX && bin <= length / 2; bin++)
        gains[bin] = gains[length - bin] =
            (float)(gains[bin] * antialias_response(width, (double)bin / length));
}

/* The widths in x and y over which a voxel is averaged, in detector columns. */
static void find_averaged_widths(const struct problem *problem, double widths_px[2])
{
    const double pixel_mm = vector_length(problem->orbit.poses[0].column) / problem->orbit.magnification;
    for (int axis = 0; axis < 2; axis++)
        widths_px[axis] = problem->filter.antialias ? problem->filter.averaged_mm[axis] / pixel_mm : 1;
}

struct row_box filter_column_box(const struct problem *problem, const struct pose *pose, int columns)
{
    double widths_px[2];
    find_averaged_widths(problem, widths_px);
    const double along = widths_px[0] > widths_px[1] ? pose->source.y : pose->source.x;
    return antialias_oblong_box(widths_px, along / pose_radius_mm(pose), columns);
}

/* The padded length. Twice the longest lag between an input and a kept output keeps the circular convolution
 * from wrapping round. The last few lags may wrap: the kernel is nearly constant there, and a power of two is
 * much the fastest length. */
static int transform_length_of(const struct row_parameters *row)
{
    const struct span used = row->kept_columns;
    const int longest_lag =
        row->column_reach + int_max(span_end(used) - 1 + row->extension_columns[0],
                                    row->columns - 1 + row->extension_columns[1] - used.first);
    const int inputs = row->columns + row->extension_columns[0] + row->extension_columns[1];
    const int slack = row->columns / 32 + int_min(row->columns / 8, 3);
    return ramp_transform_length(int_max(inputs, 2 * int_max(row->columns, longest_lag - slack)));
}

/* A steep beam sees a voxel's width along the columns too. */
static double averaged_rows(const struct problem *problem)
{
    const struct orbit *orbit = &problem->orbit;
    const double *averaged_mm = problem->filter.averaged_mm;
    if (orbit->climb_mm == 0)
        return averaged_mm[2] / orbit_row_mm(orbit);
    const struct vector per_mm = vector_scale(pose_projector(orbit->poses).rows[1], orbit->magnification);
    return hypot(per_mm.z * averaged_mm[2], hypot(per_mm.x, per_mm.y) * fmin(averaged_mm[0], averaged_mm[1]));
}

bool filter_prepare(const struct problem *problem, struct parameters *parameters, struct error *error)
{
    double widths_px[2];
    find_averaged_widths(problem, widths_px);
    parameters->row.column_reach = antialias_oblong_box(widths_px, 1, parameters->row.columns).reach;
    const struct orbit *orbit = &problem->orbit;
    parameters->row.transform_length = transform_length_of(&parameters->row);
    if (orbit_is_exact_helix(orbit)) {
        /* Its kernel is not constant at long lags, so none may wrap round, even with a window's reach. */
        katsevich_choose_lines(orbit, field_reached_radius_mm(orbit, &problem->volume), parameters);
        parameters->row.transform_length = ramp_transform_length(2 * parameters->lines.columns.count + 16);
    }
    const int length = parameters->row.transform_length;
    parameters->spectrum = calloc((size_t)length, sizeof *parameters->spectrum);
    if (!parameters->spectrum)
        return OUT_OF_MEMORY(error, "the ramp filter");
    if (!ramp_spectrum(problem->filter.window, problem->filter.cutoff, length, parameters->spectrum, error))
        return false;
    antialias_spectrum(fmin(widths_px[0], widths_px[1]), length, parameters->spectrum);
    if (problem->filter.antialias)
        parameters->row.box = antialias_box(averaged_rows(problem), parameters->row.rows);
    return true;
}
