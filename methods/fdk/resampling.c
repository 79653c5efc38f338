#include "methods/fdk/resampling.h"

#include <stdlib.h>

/* Filtering along the image's rows errs by 0.27% at this tilt, and with its square beyond. */
static const double LARGEST_UNLEVELLED_DEG = 2.001;

struct resampling resampling_choose(const struct pose *poses, const struct orbit *orbit, int columns,
                                    int margin_rows)
{
    const bool is_nearly_level = fabs(orbit->row_slope) * vector_length(poses[0].row) <=
                                 tan(to_radians(LARGEST_UNLEVELLED_DEG)) * vector_length(poses[0].column);
    const double slope = is_nearly_level ? 0 : orbit->row_slope;
    return (struct resampling){(int)ceil(fabs(slope) * columns / 2) + margin_rows, slope};
}

struct pose resampling_levelled_pose(const struct resampling *resampling, struct pose pose)
{
    pose.column = vector_step(pose.column, resampling->row_slope, pose.row);
    return pose;
}

bool resampling_apply(const struct resampling *resampling, struct parameters *parameters, struct error *error)
{
    struct row_parameters *row = &parameters->row;
    row->filtered_rows = row->rows + 2 * resampling->extra_rows;
    row->row_shift = (float)-resampling->extra_rows;
    row->is_resampled = resampling->row_slope != 0;
    row->row_reach = (struct span){-resampling->extra_rows, 1};
    if (!row->is_resampled)
        return true;
    parameters->column_taps = calloc((size_t)row->columns, sizeof *parameters->column_taps);
    if (!parameters->column_taps)
        return OUT_OF_MEMORY(error, "resampling the detector");
    for (int column = 0; column < row->columns; column++) {
        struct taps *taps = &parameters->column_taps[column];
        *taps = taps_for_shift(-resampling->extra_rows +
                               resampling->row_slope * (column - (row->columns - 1) / 2.0));
        row->row_reach = span_hull(row->row_reach, (struct span){taps->first, TAP_COUNT});
    }
    return true;
}
