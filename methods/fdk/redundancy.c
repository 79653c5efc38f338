#include "methods/fdk/redundancy.h"

#include "core/finding.h"

#include <stdlib.h>

/* If the axis is nearer than this to the last pixel, Wang's weights leave errors of over 1% near the axis. */
static const double NARROW_OVERLAP_PX = 10;

/* The filter's time and memory grow with the extension. */
enum { MOST_FIELDS_IN_DIAMETER = 16 };

/* The sine of the largest fan angle to extend to. A flat detector needs ever more columns towards 90
 * degrees. */
static const double MOST_EXTENDED_SINE = 0.9;

static bool check_diameter(double diameter_mm, const struct orbit *orbit, struct error *error)
{
    if (diameter_mm >= 2 * orbit->radius_mm)
        return REFUSE(
            error, "corrections.truncation.diameter_mm is %g, but the source is only %.4g mm from the axis",
            diameter_mm, orbit->radius_mm);
    if (diameter_mm > MOST_FIELDS_IN_DIAMETER * 2 * orbit->field.radius_mm)
        return REFUSE(
            error,
            "corrections.truncation.diameter_mm is %g, and can be at most %d times the field of view, "
            "which is %.4g mm across",
            diameter_mm, MOST_FIELDS_IN_DIAMETER, 2 * orbit->field.radius_mm);
    return true;
}

/* The room on one side: the width that the detector would have if it were centred, or as far as a sample of
 * known diameter can reach, if that is more. */
static int extension_columns(const struct row_parameters *row, const struct orbit *orbit)
{
    const double wide = tan(orbit->wide_fan_rad), narrow = tan(orbit->narrow_fan_rad);
    const bool is_centred = row->redundancy == REDUNDANCY_OFFSET;
    const double far_sine =
        is_centred ? row->sample_radius : 2 * row->sample_radius - sin(orbit->narrow_fan_rad);
    const double beyond = tan(asin(fmin(far_sine, MOST_EXTENDED_SINE))) - (is_centred ? wide : narrow);
    return (int)ceil(fmax(2 * wide, beyond) / (wide + narrow) * row->columns - 0.5);
}

static void warn_of_truncation(const struct truncation *truncation, const bool is_truncated[2],
                               const struct observer *observer)
{
    const bool is_both = is_truncated[0] && is_truncated[1];
    finding_warn(
        observer, FINDING_TRUNCATION, "the projections are truncated: the sample reaches past the %s. %s%s",
        is_both           ? "first and the last column"
        : is_truncated[0] ? "first column"
                          : "last column",
        !truncation->extends_rows ? "With corrections.truncation off, expect a bright rim"
        : truncation->diameter_mm > 0
            ? "Rows are extended as for a cylinder of the given diameter, so values are approximate"
            : "Rows are extended by their slope at the edge, so values are approximate; if the sample is "
              "much "
              "wider than the field of view, give corrections.truncation.diameter_mm",
        is_both && truncation->diameter_mm == 0 ? ". If the sample does fit, check projections.values and "
                                                  "projections.flats, and crop off any collimator"
                                                : "");
}

static bool plan_extension(const struct truncation *truncation, const struct orbit *orbit,
                           const bool is_truncated[2], const struct observer *observer,
                           struct row_parameters *row, struct error *error)
{
    if (!is_truncated[0] && !is_truncated[1])
        return true;
    if (!check_diameter(truncation->diameter_mm, orbit, error))
        return false;
    warn_of_truncation(truncation, is_truncated, observer);
    row->sample_radius = (float)(truncation->diameter_mm / 2 / orbit->radius_mm);
    for (int side = 0; side < 2 && truncation->extends_rows; side++)
        row->extension_columns[side] = is_truncated[side] ? extension_columns(row, orbit) : 0;
    return true;
}

/* Opposite views of a parallel beam measure the same lines, so half a turn needs no weights within a view. */
static bool redundancy_is_in_shares(const struct orbit *orbit)
{
    return !orbit->is_closed && pose_is_parallel(orbit->poses) && orbit->climb_mm == 0;
}

/* Each view stands for its opposite too. A missing wedge is left empty. */
static void share_half_turn(struct pose_angle *ranked, int count, double step_rad, double *shares_rad)
{
    pose_angles_sort(ranked, count);
    for (int rank = 0; rank < count; rank++) {
        const struct pose_angle *next = &ranked[(rank + 1) % count];
        const double gap_rad = next->angle_rad - ranked[rank].angle_rad + (rank + 1 < count ? 0 : M_PI);
        shares_rad[ranked[rank].view] += fmin(gap_rad, step_rad);
        shares_rad[next->view] += fmin(gap_rad, step_rad);
    }
}

double *redundancy_shares_rad(const struct orbit *orbit)
{
    const size_t count = (size_t)orbit->view_count;
    double *shares_rad = calloc(count, sizeof *shares_rad);
    if (!redundancy_is_in_shares(orbit)) {
        for (size_t view = 0; shares_rad && view < count; view++)
            shares_rad[view] = orbit->views[view].share_rad;
        return shares_rad;
    }
    struct pose_angle *ranked = calloc(count, sizeof *ranked);
    for (int part = 0; shares_rad && ranked && part < int_max(orbit->part_count, 1); part++) {
        int found = 0;
        for (int view = 0; view < orbit->view_count; view++)
            if (orbit->views[view].part == part)
                ranked[found++] = (struct pose_angle){fmod(orbit->views[view].angle_rad + M_PI, M_PI), view};
        share_half_turn(ranked, found, fmax(orbit->gap_rad, 4 * orbit->step_rad), shares_rad);
    }
    if (!ranked) {
        free(shares_rad);
        return NULL;
    }
    free(ranked);
    return shares_rad;
}

/* The weight must be 0 in the first missing pixel of each row. */
static void narrow_rows(const struct orbit *orbit, struct row_parameters *row)
{
    const double *ends_px = orbit->end_overlaps_px, margin_px = row->is_overlap_narrow ? 0.5 : -0.5;
    if (!orbit->is_offset_detector || orbit->climb_mm != 0 || ends_px[0] == ends_px[1] ||
        fmin(ends_px[0], ends_px[1]) >= orbit->overlap_fan_rad / orbit->narrow_fan_rad * orbit->overlap_px)
        return;
    const double per_px = orbit->narrow_fan_rad / orbit->overlap_px,
                 slope_px = (ends_px[1] - ends_px[0]) / (orbit->seen.top_mm - orbit->seen.bottom_mm);
    row->row_overlap_rad[0] = (float)((ends_px[0] - slope_px * orbit->seen.bottom_mm + margin_px) * per_px);
    row->row_overlap_rad[1] = (float)(slope_px * orbit->radius_mm * per_px);
}

bool redundancy_choose(const struct problem *problem, const struct observer *observer,
                       struct row_parameters *row, struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const int wide = orbit->last_column_is_wide, narrow = !wide;
    bool is_truncated[2] = {problem->truncation.is_truncated[0], problem->truncation.is_truncated[1]};

    /* A sample that is known to be wider than the field is truncated, however faint its edges are. */
    if (!is_truncated[0] && !is_truncated[1] &&
        problem->truncation.diameter_mm > 2 * orbit->least_radius_mm * sin(orbit->wide_fan_rad))
        is_truncated[0] = is_truncated[1] = true;

    /* Weights of 1 / 2 have the least noise, but they need the sample inside both edges. If it leaves only by
     * the narrow side, the wide side's rays take over, in a transition whose width grows with the offset
     * until it is the whole overlap. */
    const double pixel_rad = (orbit->narrow_fan_rad + orbit->wide_fan_rad) / row->columns;
    const double excess_rad = orbit->wide_fan_rad - orbit->narrow_fan_rad;
    const bool needs_wide_side = is_truncated[narrow] && !is_truncated[wide] && excess_rad > 2 * pixel_rad;
    if (redundancy_is_in_shares(orbit) || orbit_is_exact_helix(orbit)) {
        row->redundancy = REDUNDANCY_EVEN;
    } else if (!orbit->is_closed) {
        row->redundancy = REDUNDANCY_SHORT;
        row->arc_rad = (float)orbit->arc_rad;
    } else if (orbit->is_offset_detector || needs_wide_side) {
        row->redundancy = REDUNDANCY_OFFSET;
        /* A narrow overlap is widened by a pixel: the weight need be 0 only in the first missing one. */
        row->is_overlap_narrow =
            orbit->is_offset_detector && orbit->overlap_fan_rad < NARROW_OVERLAP_PX * pixel_rad;
        const double overlap_rad = orbit->overlap_fan_rad + (row->is_overlap_narrow ? pixel_rad : 0);
        row->overlap_rad = (float)overlap_rad;
        row->feather_rad = (float)fmin(2 * overlap_rad, 8 * excess_rad);
        narrow_rows(orbit, row);
        row->wide_side = (float)orbit->wide_side;
        is_truncated[narrow] = false;
    }
    return plan_extension(&problem->truncation, orbit, is_truncated, observer, row, error);
}
