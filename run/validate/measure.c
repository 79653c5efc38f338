#include "run/validate/measure.h"

#include <stdlib.h>

enum { MAX_WALLS = 4 };

/* Mean values are measured within this cone angle of the source's plane, or of the part of a shape nearest to
 * that plane. */
static const double ZONE_DEG = 1.5;

/* A shape's state in the current slice. */
struct slice_shape {
    int index;
    double cone_fraction;      /* the fraction of its attenuation that FDK may lose or smear here */
    double cap_fraction;       /* the fraction that FDK may smear beyond a pole */
    double cap_squared_radius; /* the extent of that smear, where the shape is the unit ball */
    bool is_in_zone, is_wall, is_obstructed, has_zone_voxels;
    struct marker_sums marker;
};

struct slice_work {
    const struct measurement *measurement;
    struct sums *sums;
    struct slice_shape *shapes, **on_line;
    struct slice_shape **around; /* the shapes that the voxel is in or near */
    int count, line_count, height_bin;
    double radius_mm;
    double spill_per_mm; /* the allowance for horizontal faces, whose smear extends beyond their rims */
};

static size_t sums_bytes(const struct measurement *measurement)
{
    return sizeof(struct sums) + (size_t)measurement->phantom->count * sizeof(struct shape_sums);
}

bool measurement_start(const struct job *job, const struct phantom *phantom, struct measurement *measurement,
                       struct error *error)
{
    const struct grid *grid = &job->parameters.grid;
    *measurement = (struct measurement){.job = job, .phantom = phantom, .lock = {{0}}};
    measurement->solids = calloc((size_t)phantom->count, sizeof *measurement->solids);
    measurement->is_done = calloc((size_t)grid->size[2], sizeof *measurement->is_done);
    measurement->sums = calloc(1, sums_bytes(measurement));
    measurement->pictures = calloc(2, sizeof *measurement->pictures);
    if (!measurement->solids || !measurement->is_done || !measurement->sums || !measurement->pictures)
        return OUT_OF_MEMORY(error, "the validation");
    const struct prediction *prediction = &measurement->prediction;
    if (!prediction_compute(job, phantom, &measurement->prediction, error))
        return false;
    measurement->edge_half_width_mm = (2 + prediction->blur) * prediction->pixel_mm;
    measurement->z_range_mm[0] =
        fmax(prediction->sampled_region.bottom_mm[0], grid->center_mm[2] - grid_half_extent_mm(grid, 2));
    measurement->z_range_mm[1] =
        fmin(prediction->sampled_region.top_mm[0], grid->center_mm[2] + grid_half_extent_mm(grid, 2));
    measurement->frame = grid_frame_of(grid);
    grid_upright_voxel_mm(grid, measurement->voxel_mm);
    for (int i = 0; i < phantom->count; i++) {
        measurement->solids[i] = solid_of(&phantom->shapes[i]);
        measurement->max_contrast_per_mm =
            fmax(measurement->max_contrast_per_mm, fabs(phantom->shapes[i].attenuation_per_mm));
    }
    for (int i = 0; i < 2; i++) {
        struct error_picture *picture = &measurement->pictures[i];
        picture->axes[1] = 1 + i;
        picture->level = grid->size[2 - i] / 2;
        for (int side = 0; side < 2; side++)
            picture->counts[side] = int_min(grid->size[picture->axes[side]], PICTURE_SIDE);
    }
    return true;
}

void measurement_free(struct measurement *measurement)
{
    free(measurement->solids);
    free(measurement->is_done);
    free(measurement->sums);
    free(measurement->pictures);
}

/* Whether a shape has horizontal faces: a cylinder, or a strongly flattened ellipsoid. */
static bool has_faces(const struct shape *shape)
{
    return shape->kind == SHAPE_CYLINDER ||
           fmin(shape->radii_mm[0], shape->radii_mm[1]) > 2.5 * shape->radii_mm[2];
}

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

/* Of the rays that reach a height. The exact formula for a helix has no cone artefacts, but blurs by about a
 * row. */
static double cone_slope(const struct orbit *orbit, double z_mm)
{
    const double rise_mm = orbit->kind == ORBIT_CIRCLE   ? fabs(z_mm - orbit->height_mm)
                           : orbit_is_exact_helix(orbit) ? 2 * orbit_row_mm(orbit)
                                                         : fmax(orbit->seen.top_mm, -orbit->seen.bottom_mm);
    return rise_mm / orbit->radius_mm;
}

/* The allowance for cone-beam artefacts, as a fraction of a shape's attenuation. A circular orbit does not
 * measure the frequencies within the cone angle of the z axis. A horizontal face is therefore smeared over
 * the height that the rays rise while crossing it, and an ellipsoid's value drops with (cone slope * width /
 * height)^2. */
static double cone_fraction(const struct measurement *measurement, const struct solid *solid, double z_mm)
{
    const struct shape *shape = solid->shape;
    const double slope = cone_slope(&measurement->job->problem.orbit, z_mm);
    const double width_mm = fmax(shape->radii_mm[0], shape->radii_mm[1]),
                 aspect = width_mm / shape->radii_mm[2];
    const double beyond_mm = fabs(z_mm - shape->center_mm[2]) - shape->radii_mm[2];
    const double smear_mm = 2 * slope * width_mm + measurement->prediction.margin.along_mm;
    if (beyond_mm > smear_mm)
        return 0;
    const double smeared = has_faces(shape) ? 0.7 * fmax(1 - fabs(beyond_mm) / smear_mm, 0) : 0;
    const double faded =
        2.5 * pow(slope * aspect, 2) + (measurement->prediction.lacks_redundancy ? 0.15 * slope * aspect : 0);
    return shape->kind == SHAPE_CYLINDER ? smeared : clamp(faded, smeared, 1);
}

/* Near its pole an ellipsoid's surface is flatter than the rays, so it is smeared like a face, but only
 * outwards. Returns how far. */
static double cap_reach_mm(const struct orbit *orbit, const struct shape *shape, double z_mm)
{
    const double width_mm = fmax(shape->radii_mm[0], shape->radii_mm[1]);
    return has_faces(shape) ? 0 : 3 * pow(cone_slope(orbit, z_mm) * width_mm, 2) / shape->radii_mm[2];
}

/* Whether the shape's wall can serve for the edge spread function here: the shape is wide enough, and the
 * slice is clear of the smear from its top and bottom. */
static bool has_useful_wall(const struct measurement *measurement, const struct solid *solid, double z_mm)
{
    const struct shape *shape = solid->shape;
    const double rise_mm = cone_slope(&measurement->job->problem.orbit, z_mm) * 2 * solid->least_radius_mm;
    return solid->least_radius_mm > measurement->edge_half_width_mm &&
           fabs(z_mm - shape->center_mm[2]) + rise_mm + measurement->prediction.margin.along_mm <
               shape->radii_mm[2];
}

/* Whether the shape, with its margin, lies wholly within the measured part of the slice. */
static bool is_fully_measured(const struct slice_work *work, const struct solid *solid)
{
    const struct grid *grid = &work->measurement->job->parameters.grid;
    const struct shape *shape = solid->shape;
    const double margin_mm = work->measurement->prediction.margin.across_mm;
    for (int axis = 0; axis < (grid_is_tilted(grid) ? 3 : 2); axis++) {
        double off_mm = 0, half_mm = margin_mm;
        for (int world = 0; world < 3; world++) {
            off_mm += work->measurement->frame.axes[axis][world] *
                      (shape->center_mm[world] - grid->center_mm[world]);
            half_mm += fabs(work->measurement->frame.axes[axis][world]) * solid->half_extent_mm[world];
        }
        if (fabs(off_mm) + half_mm > grid->size[axis] * grid->voxel_mm[axis] / 2)
            return false;
    }
    return hypot(shape->center_mm[0], shape->center_mm[1]) + fmax(shape->radii_mm[0], shape->radii_mm[1]) +
               margin_mm <
           work->radius_mm;
}

static void select_shapes(struct slice_work *work, double z_mm)
{
    const struct measurement *measurement = work->measurement;
    const struct orbit *orbit = &measurement->job->problem.orbit;
    const struct reach margin = measurement->prediction.margin;
    const double zone_mm = orbit->radius_mm * tan(to_radians(ZONE_DEG));
    for (int i = 0; i < measurement->phantom->count; i++) {
        const struct solid *solid = &measurement->solids[i];
        const double middle_mm = solid->shape->center_mm[2], half_mm = solid->half_extent_mm[2];
        const double fraction = cone_fraction(measurement, solid, z_mm);
        if (fraction == 0 && fabs(z_mm - middle_mm) > half_mm + fmax(margin.along_mm, margin.across_mm))
            continue;
        if (has_faces(solid->shape))
            work->spill_per_mm += fraction * fabs(solid->shape->attenuation_per_mm) *
                                  fmin(solid->least_radius_mm / orbit->field.radius_mm, 1);
        const double best_mm =
            clamp(clamp(orbit->height_mm, middle_mm - half_mm / 3, middle_mm + half_mm / 3),
                  measurement->z_range_mm[0], measurement->z_range_mm[1]);
        const double clear_mm = solid->shape->kind == SHAPE_CYLINDER ? half_mm / 3 : half_mm;
        const double cap_mm = cap_reach_mm(orbit, solid->shape, z_mm),
                     from_pole_mm = fabs(fabs(z_mm - middle_mm) - half_mm);
        work->shapes[work->count++] = (struct slice_shape){
            .index = i,
            .cone_fraction = fraction,
            .cap_fraction = from_pole_mm < cap_mm ? 0.25 * (1 - from_pole_mm / cap_mm) : 0,
            .cap_squared_radius = pow(1 + cap_mm / half_mm, 2),
            .is_in_zone = fabs(z_mm - best_mm) <= fmax(fmin(zone_mm, clear_mm), measurement->voxel_mm[2]),
            .is_wall = has_useful_wall(measurement, solid, z_mm),
            .is_obstructed = !is_fully_measured(work, solid)};
    }
}

/* What the phantom contains at one voxel. */
struct voxel_truth {
    double truth, cone, cone_size, caps, near_squares, near_contrast;
    int near_count, around_count;
    struct slice_shape *owner;
    int zone;
    struct wall walls[MAX_WALLS];
    int wall_count;
    bool is_unfit_for_edge, has_centred_wall;
    double centred_distance_mm;
    double beside_walls; /* the attenuation of the shapes that are not among the walls */
};

static bool add_wall(const struct measurement *measurement, const struct solid *solid, struct vector unit,
                     struct voxel_truth *local)
{
    const struct prediction *prediction = &measurement->prediction;
    double normal_z;
    const double distance = solid_distance_mm(solid, unit, &normal_z) / measurement->edge_half_width_mm;
    if (fabs(distance) >= 1)
        return false;
    if (local->wall_count == MAX_WALLS ||
        fabs(normal_z) * fmax(prediction->row_mm / prediction->pixel_mm, 1) > 0.25)
        local->is_unfit_for_edge = true;
    else
        local->walls[local->wall_count++] =
            (struct wall){distance, solid->shape->attenuation_per_mm, solid->least_radius_mm};
    if (prediction_is_centred(prediction, solid->shape)) {
        local->has_centred_wall = true;
        local->centred_distance_mm = distance * measurement->edge_half_width_mm;
    }
    return true;
}

static double size_of(const struct solid *solid)
{
    return solid->shape->radii_mm[0] * solid->shape->radii_mm[1] * solid->shape->radii_mm[2];
}

/* From the shape's vertical axis. */
static double squared_distance_mm2(const struct shape *shape, struct vector point)
{
    const double x = point.x - shape->center_mm[0], y = point.y - shape->center_mm[1];
    return x * x + y * y;
}

static void evaluate_shape(struct slice_work *work, struct slice_shape *state, struct vector point,
                           struct voxel_truth *local)
{
    const struct measurement *measurement = work->measurement;
    const struct solid *solid = &measurement->solids[state->index];
    const struct vector unit = solid_to_unit(solid, point);
    const double squared_radius = unit.x * unit.x + unit.y * unit.y,
                 per_mm = solid->shape->attenuation_per_mm;
    const enum side side = solid_side(solid, unit, measurement->prediction.margin);
    const double fraction =
        side == SIDE_NEAR ? solid_share(solid, point, measurement->voxel_mm) : side == SIDE_INSIDE;
    local->truth += fraction * per_mm;
    if (squared_radius < 1) {
        local->cone += state->cone_fraction * per_mm;
        local->cone_size += state->cone_fraction * fabs(per_mm);
    }
    if (side == SIDE_OUTSIDE && squared_radius + unit.z * unit.z < state->cap_squared_radius)
        local->caps += state->cap_fraction * fabs(per_mm);
    if (!(state->is_wall && add_wall(measurement, solid, unit, local))) {
        local->beside_walls += fraction * per_mm;
        local->is_unfit_for_edge |= side == SIDE_NEAR && !state->is_wall;
    }
    if (side == SIDE_OUTSIDE)
        return;
    work->around[local->around_count++] = state;
    state->marker.mass += fraction * per_mm;
    state->marker.mass_spread_mm2 += fraction * per_mm * squared_distance_mm2(solid->shape, point);
    if (side == SIDE_NEAR) {
        local->near_count++;
        local->near_contrast += fabs(per_mm);
        local->near_squares += per_mm * per_mm;
    }
    /* The blur of another surface among a shape's voxels would shift its centroid. */
    for (int i = 0; i < work->line_count && !state->is_obstructed; i++) {
        const struct solid *other = &measurement->solids[work->on_line[i]->index];
        const struct reach close = {measurement->prediction.margin.across_mm / 2,
                                    measurement->prediction.margin.along_mm};
        state->is_obstructed =
            other != solid && solid_side(other, solid_to_unit(other, point), close) == SIDE_NEAR;
    }
    if (!local->owner || size_of(solid) <= size_of(&measurement->solids[local->owner->index])) {
        local->owner = state;
        local->zone = squared_radius < 0.1 ? 0 : 1 + 2 * (unit.x > unit.y) + (unit.x > -unit.y);
    }
}

static void add_moments(struct moments *sum, double truth, double error, double cone, bool is_clipped)
{
    sum->count++;
    sum->clipped_count += is_clipped;
    sum->truth += fabs(truth);
    sum->truth_squares += truth * truth;
    sum->error += error;
    sum->error_squares += error * error;
    sum->cone += cone;
    sum->cone_squares += cone * cone;
}

static void add_to_edge(struct slice_work *work, const struct voxel_truth *local, struct vector point,
                        double value, bool is_clipped)
{
    struct edge_sums *edge = local->has_centred_wall ? &work->sums->centred_edge : &work->sums->edge;
    edge_add(edge, local->walls, local->wall_count, value - local->beside_walls);
    edge->clipped_count += is_clipped;
    edge->slices = 1;
    if (!local->has_centred_wall)
        return;
    const double radius_px =
        (hypot(point.x, point.y) - local->centred_distance_mm) / work->measurement->prediction.pixel_mm;
    edge->phases[0] += cos(2 * M_PI * radius_px);
    edge->phases[1] += sin(2 * M_PI * radius_px);
}

/* Adds one voxel to the sums, and returns its error. `bounds` are the least and the greatest attenuation that
 * the output type can hold. */
static double add_voxel(struct slice_work *work, struct vector point, double value, const double bounds[2])
{
    const struct measurement *measurement = work->measurement;
    struct sums *sums = work->sums;
    struct voxel_truth local = {0};
    for (int i = 0; i < work->line_count; i++) {
        const struct solid *solid = &measurement->solids[work->on_line[i]->index];
        if (fabs(point.x - solid->shape->center_mm[0]) < solid->half_extent_mm[0] +
                                                             measurement->edge_half_width_mm +
                                                             measurement->prediction.margin.across_mm)
            evaluate_shape(work, work->on_line[i], point, &local);
    }
    const double truth = local.truth,
                 cone = fabs(local.cone) + 0.1 * local.cone_size + local.caps +
                        (measurement->prediction.lacks_redundancy ? 0.12 : 0.04) * work->spill_per_mm;
    const double error = value - (truth < bounds[0] ? bounds[0] : truth > bounds[1] ? bounds[1] : truth);
    const double half_step = measurement->prediction.step_per_mm / 2;
    const bool is_clipped = value < bounds[0] + half_step || value > bounds[1] - half_step;
    add_moments(&sums->all, truth, error, cone, is_clipped);
    sums->near_squares += local.near_squares;
    if (local.wall_count && !local.is_unfit_for_edge)
        add_to_edge(work, &local, point, value, is_clipped);
    for (int i = 0; i < local.around_count; i++) {
        struct marker_sums *marker = &work->around[i]->marker;
        const struct shape *shape = &measurement->phantom->shapes[work->around[i]->index];
        const double *center_mm = shape->center_mm;
        marker->count++;
        marker->error += error;
        marker->cone += cone;
        marker->near_contrast += local.near_contrast;
        marker->spill += work->spill_per_mm;
        marker->moments_mm[0] += error * (point.x - center_mm[0]);
        marker->moments_mm[1] += error * (point.y - center_mm[1]);
        marker->moments_mm[2] += error * (point.z - center_mm[2]);
        marker->error_spread_mm2 += error * squared_distance_mm2(shape, point);
    }
    if (local.near_count)
        return error;
    add_moments(&sums->flat, truth, error, cone, is_clipped);
    if (fabs(truth) > 1e-6 * measurement->max_contrast_per_mm) {
        add_moments(&sums->heights[work->height_bin], truth, error, cone, is_clipped);
        sums->height_sums_mm[work->height_bin] += point.z;
    }
    if (local.owner && local.owner->is_in_zone) {
        add_moments(&sums->shapes[local.owner->index].zones[local.zone], truth, error, cone, is_clipped);
        local.owner->has_zone_voxels = true;
    }
    return error;
}

/* The difference image's pixel that shows this voxel, or -1. */
static int pixel_of(int voxel, int voxels, int pixels)
{
    const int pixel = (int)((int64_t)voxel * pixels / voxels);
    return voxel == 0 || (int64_t)(voxel - 1) * pixels / voxels != pixel ? pixel : -1;
}

static void draw_difference(const struct measurement *measurement, const int voxel[3], double error)
{
    const int *size = measurement->job->parameters.grid.size;
    for (int i = 0; i < 2; i++) {
        struct error_picture *picture = &measurement->pictures[i];
        if (voxel[2 - i] != picture->level)
            continue;
        const int column = pixel_of(voxel[0], size[0], picture->counts[0]);
        const int row = pixel_of(voxel[1 + i], size[1 + i], picture->counts[1]);
        if (column >= 0 && row >= 0)
            picture->values[row * picture->counts[0] + column] = (float)error;
    }
}

static void add_line(struct slice_work *work, struct span line, int y, int z, const void *voxels)
{
    const struct measurement *measurement = work->measurement;
    const struct grid *grid = &measurement->job->parameters.grid;
    const struct encoding *encoding = &measurement->job->config.output.encoding;
    double bounds[2] = {-INFINITY, INFINITY};
    for (int end = 0; end < 2 && encoding->type != VOXEL_FLOAT32; end++)
        bounds[end] = encoding_attenuation_of_value(encoding, encoding->range[end]);
    const double ends_mm[2] = {voxel_middle(&measurement->frame, line.first, y, z).y,
                               voxel_middle(&measurement->frame, span_end(line) - 1, y, z).y};
    work->line_count = 0;
    for (int i = 0; i < work->count; i++) {
        const struct solid *solid = &measurement->solids[work->shapes[i].index];
        const double nearest_mm =
            clamp(solid->shape->center_mm[1], fmin(ends_mm[0], ends_mm[1]), fmax(ends_mm[0], ends_mm[1]));
        if (fabs(nearest_mm - solid->shape->center_mm[1]) < solid->half_extent_mm[1] +
                                                                measurement->edge_half_width_mm +
                                                                measurement->prediction.margin.across_mm)
            work->on_line[work->line_count++] = &work->shapes[i];
    }
    for (int x = line.first; x < span_end(line); x++) {
        const struct vector point = voxel_middle(&measurement->frame, x, y, z);
        if (point.x * point.x + point.y * point.y > work->radius_mm * work->radius_mm)
            continue;
        const double value =
            encoding_value_at(encoding, voxels, (size_t)y * (size_t)grid->size[0] + (size_t)x);
        draw_difference(measurement, (const int[]){x, y, z},
                        add_voxel(work, point, encoding_attenuation_of_value(encoding, value), bounds));
    }
}

static void store_shape_sums(struct slice_work *work, double z_mm)
{
    for (int i = 0; i < work->count; i++) {
        struct slice_shape *state = &work->shapes[i];
        const struct shape *shape = &work->measurement->phantom->shapes[state->index];
        struct shape_sums *sums = &work->sums->shapes[state->index];
        const double off_mm = fabs(z_mm - shape->center_mm[2]);
        sums->zone_slices = state->has_zone_voxels;
        sums->obstructed_slices = state->is_obstructed &&
                                  off_mm < shape->radii_mm[2] + work->measurement->prediction.margin.along_mm;
        state->marker.slices = state->marker.count > 0;
        sums->any = state->marker;
        if (!state->is_obstructed)
            sums->whole = state->marker;
        if (!state->is_obstructed &&
            off_mm + work->measurement->prediction.margin.along_mm < 0.8 * shape->radii_mm[2])
            sums->central = state->marker;
    }
}

/* The voxels of a line that lie in the level of a voxel's height about `z_mm`. */
static struct span line_in_level(const struct measurement *measurement, int y, int z, double z_mm)
{
    const double size = measurement->job->parameters.grid.size[0],
                 step_mm = measurement->frame.steps_mm[0][2], half_mm = measurement->voxel_mm[2] / 2,
                 below_mm = z_mm - voxel_middle(&measurement->frame, 0, y, z).z;
    if (step_mm == 0)
        return (struct span){0, below_mm > -half_mm && below_mm <= half_mm ? (int)size : 0};
    return span_between((int)clamp(ceil(below_mm / step_mm - half_mm / fabs(step_mm)), 0, size),
                        (int)clamp(ceil(below_mm / step_mm + half_mm / fabs(step_mm)), 0, size));
}

/* Adds the voxels of slice z that lie in that level, which are all of them unless the grid is tilted. */
static bool add_level(struct measurement *measurement, int z, double z_mm, const void *voxels,
                      struct error *error)
{
    const struct grid *grid = &measurement->job->parameters.grid;
    const struct sampled_region *sampled_region = &measurement->prediction.sampled_region;
    const double *z_range_mm = measurement->z_range_mm;
    const size_t count = (size_t)measurement->phantom->count;
    struct slice_work work = {
        measurement,
        calloc(1, sums_bytes(measurement)),
        calloc(count, sizeof(struct slice_shape)),
        calloc(count, sizeof(struct slice_shape *)),
        calloc(count, sizeof(struct slice_shape *)),
        .height_bin = (int)clamp((z_mm - z_range_mm[0]) /
                                     (z_range_mm[1] - z_range_mm[0] + grid->voxel_mm[2]) * HEIGHT_BINS,
                                 0, HEIGHT_BINS - 1),
        .radius_mm = fmin(sampled_region_radius_mm(sampled_region, z_mm),
                          sampled_region->radius_mm - measurement->prediction.pixel_mm)};
    const bool ok =
        (work.sums && work.shapes && work.on_line && work.around) || OUT_OF_MEMORY(error, "the validation");
    if (ok) {
        select_shapes(&work, z_mm);
        for (int y = 0; work.radius_mm > 0 && y < grid->size[1]; y++)
            add_line(&work, line_in_level(measurement, y, z, z_mm), y, z, voxels);
        store_shape_sums(&work, z_mm);
        mutex_lock(&measurement->lock);
        for (size_t i = 0; i < sums_bytes(measurement) / sizeof(double); i++)
            ((double *)measurement->sums)[i] += ((const double *)work.sums)[i];
        mutex_unlock(&measurement->lock);
    }
    free(work.sums);
    free(work.shapes);
    free(work.on_line);
    free(work.around);
    return ok;
}

static bool add_slice(struct measurement *measurement, int z, const void *voxels, struct error *error)
{
    struct grid slice = measurement->job->parameters.grid;
    slice.size[2] = 1;
    const double level_mm = measurement->voxel_mm[2],
                 middle_mm = voxel_middle(&measurement->frame, (slice.size[0] - 1) / 2.0,
                                          (slice.size[1] - 1) / 2.0, z)
                                 .z;
    bool ok = true;
    for (int reach = (int)ceil(grid_half_extent_mm(&slice, 2) / level_mm), level = -reach;
         ok && level <= reach; level++)
        ok = add_level(measurement, z, middle_mm + level * level_mm, voxels, error);
    return ok;
}

bool measurement_add_slices(struct measurement *measurement, struct span slices, const void *voxels,
                            struct error *error)
{
    const uint64_t slice_bytes = parameters_slice_bytes(&measurement->job->parameters);
    for (int z = slices.first; z < span_end(slices); z++) {
        if (!measurement->is_done[z] &&
            !add_slice(measurement, z, (const char *)voxels + (uint64_t)(z - slices.first) * slice_bytes,
                       error))
            return false;
        measurement->is_done[z] = true;
    }
    return true;
}
