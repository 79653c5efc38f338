/* The FDK method (Feldkamp, Davis and Kress, J. Opt. Soc. Am. A 1, 612, 1984): works out its weights and
 * projection matrices in double, for the back ends to apply in float. */
#include "engine/engine.h"
#include "geometry/field_of_view.h"
#include "kernels/row.h"
#include "methods/fdk/antialias.h"
#include "methods/fdk/resampling.h"
#include "methods/fdk/truncation.h"

#include <stdlib.h>

/* The largest attenuation is stored as this. The ramp at most halves it, so halves (up to 65504) cannot
 * overflow, and nothing that matters is left subnormal. */
static const double STORED_LIMIT = 16384;

/* From the axis to the last pixel. With less, Wang's weights leave errors of over 1% near the axis. */
static const double NARROW_OVERLAP_PX = 10;

/* The detector that the filtered rows form. */
struct filtered_detector {
    struct resampling resampling;
    struct pose *poses;
};

static bool choose_redundancy(const struct problem *problem, const struct observer *observer,
                              struct row_parameters *row, struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const int wide = orbit->last_column_is_wide, narrow = !wide;
    bool is_truncated[2] = {problem->truncation.is_truncated[0], problem->truncation.is_truncated[1]};

    /* A sample that is known to be wider than the field is truncated, however faint its edges are. */
    if (!is_truncated[0] && !is_truncated[1] &&
        problem->truncation.diameter_mm > 2 * orbit->least_radius_mm * sin(orbit->wide_fan_rad))
        is_truncated[0] = is_truncated[1] = true;

    /* Even weights have the least noise, but they need the sample inside both edges. Where it leaves only by
     * the narrow side, the wide side takes over in a strip that grows with the offset until it is the whole
     * overlap. */
    const double pixel_rad = (orbit->narrow_fan_rad + orbit->wide_fan_rad) / row->columns;
    const double excess_rad = orbit->wide_fan_rad - orbit->narrow_fan_rad;
    const bool needs_wide_side = is_truncated[narrow] && !is_truncated[wide] && excess_rad > 2 * pixel_rad;
    if (!orbit->is_closed) {
        row->redundancy = REDUNDANCY_SHORT;
        row->arc_rad = (float)orbit->arc_rad;
    } else if (orbit->is_offset_detector || needs_wide_side) {
        row->redundancy = REDUNDANCY_OFFSET;
        /* A narrow overlap needs all its room, and weights have to be 0 only in the first missing pixel. */
        row->is_overlap_narrow =
            orbit->is_offset_detector && orbit->overlap_fan_rad < NARROW_OVERLAP_PX * pixel_rad;
        const double overlap_rad = orbit->overlap_fan_rad + (row->is_overlap_narrow ? pixel_rad : 0);
        row->overlap_rad = (float)overlap_rad;
        row->feather_rad = (float)fmin(2 * overlap_rad, 8 * excess_rad);
        row->wide_side = (float)orbit->wide_side;
        is_truncated[narrow] = false;
    }
    return truncation_plan(&problem->truncation, orbit, is_truncated, observer, row, error);
}

/* The columns of the ramp's output that the kept ones draw on. */
static struct span used_columns(const struct row_parameters *row)
{
    if (!row->is_stretched)
        return row->kept_columns;
    struct span used = {0, 0};
    for (int corner = 0; corner < 4; corner++) {
        const float position = stretched_position(row, corner & 1 ? row->filtered_rows - 1 : 0,
                                                  corner & 2 ? row->kept_columns.count - 1 : 0);
        used = span_hull(used, (struct span){(int)floorf(position) - STRETCH_TAPS / 2, STRETCH_TAPS + 2});
    }
    return used;
}

/* Twice the longest lag between an input and a kept output keeps a circular transform from wrapping round.
 * The last few lags may wrap: the kernel is all but level there, and a power of two is much the fastest
 * length. */
static int transform_length_of(const struct row_parameters *row)
{
    const struct span used = used_columns(row);
    const int longest_lag =
        row->column_reach + int_max(span_end(used) - 1 + row->extension_columns[0],
                                    row->columns - 1 + row->extension_columns[1] - used.first);
    const int inputs = row->columns + row->extension_columns[0] + row->extension_columns[1];
    const int slack = row->columns / 32 + int_min(row->columns / 8, 3);
    return ramp_transform_length(int_max(inputs, 2 * int_max(row->columns, longest_lag - slack)));
}

static double depth_at_axis(const struct pose *pose)
{
    const struct projector projector = pose_projector(pose);
    return projector_map(&projector, (struct vector){0, 0, pose->source.z}).depth;
}

/* From the source to the detector within the source's plane. That is the distance in FDK's weight; a pitched
 * detector's plane passes closer than that. */
static double level_distance_mm(const struct pose *pose)
{
    const struct vector normal = vector_cross(pose->column, pose->row);
    return fabs(vector_dot(pose_ray(pose, 0, 0), normal)) / hypot(normal.x, normal.y);
}

/* FDK's weight of a filtered sample, for a voxel on the axis. */
static double weight_at_axis(const struct pose *pose, const struct orbit_view *view)
{
    const double depth = depth_at_axis(pose);
    return view->share_rad * pose_radius_mm(pose) /
           (level_distance_mm(pose) * vector_length(pose->column) * depth * depth);
}

static struct view_weights weights_of(const struct pose *pose, double scale, double position_rad)
{
    struct view_weights weights = {.scale = (float)scale, .position_rad = (float)position_rad};
    const struct vector terms[3] = {pose->column, pose->row, pose_ray(pose, 0, 0)};
    for (int i = 0; i < 3; i++) {
        const struct vector term =
            vector_scale(pose_in_view_frame(pose, terms[i]), 1 / vector_length(terms[2]));
        weights.ray[0][i] = (float)term.x;
        weights.ray[1][i] = (float)term.y;
        weights.ray[2][i] = (float)term.z;
    }
    const struct vector normal = vector_cross(pose->column, pose->row);
    weights.lean = (float)(normal.z * vector_length(terms[2]) / vector_dot(terms[2], normal));
    return weights;
}

static struct view_matrix matrix_of(const struct pose *pose, const struct grid *grid, double w_at_axis)
{
    const struct projector projector = pose_projector(pose);
    const struct vector center = {grid->center_mm[0], grid->center_mm[1], grid->center_mm[2]};
    const double scale = w_at_axis / depth_at_axis(pose);
    struct view_matrix matrix;
    for (int i = 0; i < 3; i++) {
        const struct vector line = vector_scale(projector.rows[i], scale);
        matrix.rows[i][0] = (float)(line.x * grid->voxel_mm[0]);
        matrix.rows[i][1] = (float)(line.y * grid->voxel_mm[1]);
        matrix.rows[i][2] = (float)(line.z * grid->voxel_mm[2]);
        matrix.rows[i][3] = (float)vector_dot(line, vector_minus(center, pose->source));
    }
    return matrix;
}

/* The sides of the voxel's mean in x and y, in columns. */
static void find_averaged_widths(const struct problem *problem, double widths_px[2])
{
    const double pixel_mm = vector_length(problem->poses[0].column) / problem->orbit.magnification;
    for (int axis = 0; axis < 2; axis++)
        widths_px[axis] = problem->filter.antialias ? problem->filter.averaged_mm[axis] / pixel_mm : 1;
}

static struct row_box column_box_of(const struct problem *problem, const struct pose *pose, int columns)
{
    double widths_px[2];
    find_averaged_widths(problem, widths_px);
    const double along = widths_px[0] > widths_px[1] ? pose->source.y : pose->source.x;
    return antialias_oblong_box(widths_px, along / pose_radius_mm(pose), columns);
}

/* What differs from view to view goes into the filtered data. What is common goes into the matrices, along
 * with undoing the scale for halves, so that backprojection needs no factor of its own. */
static bool fill_slots(const struct problem *problem, const struct filtered_detector *detector,
                       struct parameters *parameters, struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const struct lane_layout *layout = &parameters->layout;
    parameters->weights = calloc((size_t)layout->slot_count, sizeof *parameters->weights);
    parameters->matrices = calloc((size_t)layout->slot_count, sizeof *parameters->matrices);
    if (!parameters->weights || !parameters->matrices)
        return OUT_OF_MEMORY(error, "the views' matrices");
    double heaviest = 0;
    for (int view = 0; view < orbit->view_count; view++) {
        const struct pose levelled = resampling_levelled_pose(&detector->resampling, problem->poses[view]);
        heaviest = fmax(heaviest, weight_at_axis(&levelled, &orbit->views[view]));
    }
    const double stored_scale = STORED_LIMIT / parameters->row.attenuation_limit / heaviest;
    for (int slot = 0; slot < layout->slot_count; slot++) {
        const int view = layout->views[slot];
        if (view == EMPTY_SLOT)
            continue;
        const struct pose levelled = resampling_levelled_pose(&detector->resampling, problem->poses[view]);
        const struct pose shared = lanes_slot_pose(layout, &parameters->grid, detector->poses, slot);
        parameters->weights[slot] =
            weights_of(&levelled, stored_scale * weight_at_axis(&levelled, &orbit->views[view]),
                       orbit->views[view].position_rad);
        parameters->weights[slot].flux = problem->detector.flux ? problem->detector.flux[view] : 0;
        parameters->weights[slot].column_box = column_box_of(problem, &levelled, parameters->row.columns);
        parameters->matrices[slot] = matrix_of(&shared, &parameters->grid, sqrt(stored_scale));
    }
    return true;
}

static struct field_of_view computed_field(const struct problem *problem)
{
    return field_computed(&problem->orbit, &problem->volume);
}

static bool mask_volume(const struct problem *problem, struct parameters *parameters, struct error *error)
{
    const struct field_of_view *field = &problem->orbit.field;
    return field_create_mask(problem->poses, &problem->orbit, parameters->row.rows, &problem->volume,
                             &parameters->mask, error) &&
           (mask_holds_any(&parameters->mask, &parameters->grid) ||
            REFUSE(error,
                   "no voxel lies in the field of view, which is %.4g mm across and on the axis runs from "
                   "z = %.4g to %.4g mm; check volume.center_mm and volume.voxel_mm",
                   2 * field->radius_mm, field->bottom_mm, field->top_mm));
}

static bool place_detector(const struct problem *problem, struct filtered_detector *detector,
                           struct error *error)
{
    detector->poses = calloc((size_t)problem->orbit.view_count, sizeof *detector->poses);
    for (int view = 0; detector->poses && view < problem->orbit.view_count; view++)
        detector->poses[view] = resampling_final_pose(&detector->resampling, problem->poses[view]);
    return detector->poses || OUT_OF_MEMORY(error, "the poses");
}

/* The lanes decide between the two detectors. */
static bool choose_lanes(const struct problem *problem, struct filtered_detector *plain,
                         struct filtered_detector *upright, struct parameters *parameters,
                         struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const bool is_near = problem->accepts_near_symmetry;
    const double radius_mm = fmin(computed_field(problem).radius_mm, grid_reach_mm(&parameters->grid));
    struct lane_request request = {.orbit = orbit,
                                   .grid = &parameters->grid,
                                   .slices = parameters->mask.slices,
                                   .radius_mm = is_near ? fmax(radius_mm, orbit->field.radius_mm) : radius_mm,
                                   .tolerance_px = is_near ? NEAR_PX : EXACT_PX,
                                   .most_lanes = problem->most_lanes};
    const struct image_shape image = {parameters->row.columns, parameters->row.rows,
                                      mask_has_end_slices(&parameters->mask, parameters->mask.slices)};
    plain->resampling = resampling_plain(problem->poses, orbit, &image);
    if (!resampling_upright(problem->poses, orbit, &image, &upright->resampling))
        request.mirror_obstacle = "the source's plane misses the detector";
    else if (upright->resampling.is_needed && !plain->resampling.is_needed && !is_near)
        request.mirror_obstacle = "the mirror needs resampling, which compute.symmetry \"exact\" rules out";
    if (!place_detector(problem, plain, error) ||
        (!request.mirror_obstacle && !place_detector(problem, upright, error)))
        return false;
    request.poses = plain->poses;
    request.upright_poses = upright->poses;
    request.upright_stretch = upright->resampling.column_slope == 0 ? 1 : STRETCH;
    return lanes_choose(&request, &parameters->layout, error);
}

static bool cover_volume(const struct problem *problem, const struct pose *poses,
                         struct parameters *parameters, struct footprint *footprint, struct error *error)
{
    *footprint = footprint_measure(&parameters->grid, parameters->mask.slices,
                                   computed_field(problem).radius_mm, poses, problem->orbit.view_count);
    if (!(footprint->least_depth > 0))
        return REFUSE(error,
                      "part of the volume lies behind the source, as the tilted detector sees it; make the "
                      "volume smaller, or check the detector's yaw and pitch");
    /* A filtered row goes on beyond the detector, but a detector's width away it no longer matters. */
    parameters->row.kept_columns =
        footprint_columns(footprint, parameters->row.columns, parameters->row.columns);
    return true;
}

static bool make_filter(const struct problem *problem, struct parameters *parameters, struct error *error)
{
    double widths_px[2];
    find_averaged_widths(problem, widths_px);
    parameters->row.column_reach = antialias_oblong_box(widths_px, 1, parameters->row.columns).reach;
    const int length = parameters->row.transform_length = transform_length_of(&parameters->row);
    parameters->spectrum = calloc((size_t)length, sizeof *parameters->spectrum);
    if (!parameters->spectrum)
        return OUT_OF_MEMORY(error, "the ramp filter");
    if (!ramp_spectrum(problem->filter.window, problem->filter.cutoff, length, parameters->spectrum, error))
        return false;
    antialias_spectrum(fmin(widths_px[0], widths_px[1]), length, parameters->spectrum);
    const double row_mm = vector_length(problem->poses[0].row) / problem->orbit.magnification;
    if (problem->filter.antialias)
        parameters->row.box = antialias_box(problem->filter.averaged_mm[2] / row_mm, parameters->row.rows);
    return true;
}

static bool prepare(const struct problem *problem, const struct observer *observer,
                    struct parameters *parameters, struct footprint *footprint, struct error *error)
{
    *parameters = (struct parameters){.row = problem->detector.row,
                                      .gains = problem->detector.gains,
                                      .grid = problem->volume.grid,
                                      .encoding = problem->encoding};
    struct filtered_detector plain = {0}, upright = {0};
    bool ok = choose_redundancy(problem, observer, &parameters->row, error) &&
              mask_volume(problem, parameters, error) &&
              choose_lanes(problem, &plain, &upright, parameters, error);
    const struct filtered_detector *detector = parameters->layout.symmetry.is_mirrored ? &upright : &plain;
    ok = ok && resampling_apply(&detector->resampling, parameters, error) &&
         cover_volume(problem, detector->poses, parameters, footprint, error) &&
         make_filter(problem, parameters, error) && fill_slots(problem, detector, parameters, error);
    free(upright.poses);
    free(plain.poses);
    return ok;
}

const struct method METHOD_FDK = {prepare, pipeline_run};
