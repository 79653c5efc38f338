#include "methods/fdk/resampling.h"

#include <stdlib.h>

/* Filtering along the image's rows errs by 0.27% at this tilt, and with its square beyond. */
static const double LARGEST_UNLEVELLED_DEG = 2.001;

static struct resampling unchanged(const struct image_shape *image)
{
    const int count = image->rows + 2 * image->margin_rows;
    return (struct resampling){image->rows, count, {0, count}, .row_shift = -image->margin_rows};
}

static struct resampling levelled(const struct orbit *orbit, const struct image_shape *image)
{
    const int extra_rows = (int)ceil(fabs(orbit->row_slope) * image->columns / 2) + image->margin_rows;
    const int count = image->rows + 2 * extra_rows;
    return (struct resampling){image->rows,      count, {0, count}, -extra_rows, orbit->row_slope,
                               .is_needed = true};
}

static double column_slope_of(const struct resampling *resampling, const struct pose *poses, int count)
{
    double slope = 0;
    for (int view = 0; view < count; view++) {
        const struct pose pose = resampling_levelled_pose(resampling, poses[view]);
        slope -= vector_dot(pose.row, pose.column) / vector_dot(pose.column, pose.column) / count;
    }
    /* A smaller lean is within the tolerance of the texel layout, and needs no second shear. */
    return fabs(slope) * resampling->image_rows > NEAR_PX / 4 ? slope : 0;
}

struct resampling resampling_plain(const struct pose *poses, const struct orbit *orbit,
                                   const struct image_shape *image)
{
    const bool is_nearly_level = fabs(orbit->row_slope) * vector_length(poses[0].row) <=
                                 tan(to_radians(LARGEST_UNLEVELLED_DEG)) * vector_length(poses[0].column);
    return is_nearly_level ? unchanged(image) : levelled(orbit, image);
}

bool resampling_upright(const struct pose *poses, const struct orbit *orbit, const struct image_shape *image,
                        struct resampling *resampling)
{
    const int columns = image->columns, rows = image->rows;
    double plane_row = (rows - 1) / 2.0;
    for (int view = 0; view < orbit->view_count; view++)
        plane_row += (orbit->height_mm - poses[view].middle.z) / poses[view].row.z / orbit->view_count;
    if (!(plane_row >= 0 && plane_row <= rows - 1))
        return false;

    /* Opposite rows add up to this. */
    const int sum = (int)lround(2 * plane_row);
    const double fraction = plane_row - sum / 2.0;
    *resampling = levelled(orbit, image);
    resampling->column_slope = column_slope_of(resampling, poses, orbit->view_count);
    if (fabs(fraction) + fabs(resampling->row_slope) * columns + fabs(resampling->column_slope) * rows <=
        EXACT_PX / 2)
        *resampling = unchanged(image);

    const int first_live = (int)resampling->row_shift,
              last_live = first_live + resampling->live_rows.count - 1;
    const int first = int_min(first_live, sum - last_live);
    resampling->filtered_rows = sum - 2 * first + 1;
    resampling->live_rows.first = first_live - first;
    resampling->row_shift = first + (resampling->is_needed ? fraction : 0);
    return true;
}

struct pose resampling_levelled_pose(const struct resampling *resampling, struct pose pose)
{
    pose.column = vector_step(pose.column, resampling->row_slope, pose.row);
    return pose;
}

struct pose resampling_final_pose(const struct resampling *resampling, struct pose pose)
{
    pose = resampling_levelled_pose(resampling, pose);
    const double middle_px =
        resampling->row_shift + (resampling->filtered_rows - resampling->image_rows) / 2.0;
    pose.middle = vector_step(pose.middle, middle_px, pose.row);
    pose.row = vector_step(pose.row, resampling->column_slope, pose.column);
    pose.column = vector_scale(pose.column, resampling->column_slope == 0 ? 1 : 1 / (double)STRETCH);
    return pose;
}

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

/* The Lanczos kernel for a shift, sinc(x) sinc(x / 10)^0.75, normalised; the exponent widens the usual
 * window. The volume's MTF falls to one half only at 0.9 of the Nyquist frequency, and it takes 20 taps to
 * keep the contrast there. */
static struct taps taps_for(double shift)
{
    struct taps taps = {.first = (int)floor(shift) - OWN_TAP};
    double weights[TAP_COUNT], sum = 0;
    for (int tap = 0; tap < TAP_COUNT; tap++) {
        const double distance = taps.first + tap - shift;
        weights[tap] = sinc(distance) * pow(fabs(sinc(2 * distance / TAP_COUNT)), 0.75);
        sum += weights[tap];
    }
    for (int tap = 0; tap < TAP_COUNT; tap++)
        taps.weights[tap] = (float)(weights[tap] / sum);
    return taps;
}

bool resampling_apply(const struct resampling *resampling, struct parameters *parameters, struct error *error)
{
    struct row_parameters *row = &parameters->row;
    row->filtered_rows = resampling->filtered_rows;
    row->live_rows = resampling->live_rows;
    row->row_shift = (float)resampling->row_shift;
    row->is_resampled = resampling->is_needed;
    row->row_reach = (struct span){(int)resampling->row_shift, 1};
    row->is_stretched = resampling->column_slope != 0;
    row->column_slope = (float)resampling->column_slope;
    if (!row->is_resampled)
        return true;
    parameters->column_taps = calloc((size_t)row->columns, sizeof *parameters->column_taps);
    if (!parameters->column_taps)
        return OUT_OF_MEMORY(error, "resampling the detector");
    for (int column = 0; column < row->columns; column++) {
        struct taps *taps = &parameters->column_taps[column];
        *taps = taps_for(resampling->row_shift + resampling->row_slope * (column - (row->columns - 1) / 2.0));
        row->row_reach = span_hull(row->row_reach, (struct span){taps->first, TAP_COUNT});
    }
    return true;
}
