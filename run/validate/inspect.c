#include "run/validate/inspect.h"

#include <stdlib.h>

enum { MOST_WALLS = 4 };

/* Values are taken this close to the source's plane, or to the part of a shape that is nearest to it. */
static const double ZONE_DEG = 1.5;

/* A shape as one slice meets it. */
struct presence {
    int index;
    double cone_share;         /* of its attenuation, that FDK may lose or smear here */
    double cap_share;          /* of its attenuation, that FDK may smear beyond a pole */
    double cap_squared_radius; /* how far that reaches, where the shape is the unit ball */
    bool is_in_zone, is_wall, is_spoiled, has_zone_voxels;
    struct marker_sums marker;
};

struct slice_work {
    const struct inspection *inspection;
    struct sums *sums;
    struct presence *presences, **on_line;
    struct presence **around; /* the shapes that the voxel is in or near */
    int count, line_count, height_bin;
    double radius_mm;
    double spill_per_mm; /* the smear of flat faces reaches beyond their rims */
};

static size_t sums_bytes(const struct inspection *inspection)
{
    return sizeof(struct sums) + (size_t)inspection->phantom->count * sizeof(struct shape_sums);
}

bool inspection_start(const struct job *job, const struct phantom *phantom, struct inspection *inspection,
                      struct error *error)
{
    const struct grid *grid = &job->parameters.grid;
    *inspection = (struct inspection){.job = job, .phantom = phantom, .lock = {{0}}};
    inspection->solids = calloc((size_t)phantom->count, sizeof *inspection->solids);
    inspection->is_done = calloc((size_t)grid->size[2], sizeof *inspection->is_done);
    inspection->sums = calloc(1, sums_bytes(inspection));
    inspection->pictures = calloc(2, sizeof *inspection->pictures);
    if (!inspection->solids || !inspection->is_done || !inspection->sums || !inspection->pictures)
        return OUT_OF_MEMORY(error, "the validation");
    const struct expectation *expectation = &inspection->expectation;
    if (!expectation_make(job, phantom, &inspection->expectation, error))
        return false;
    inspection->edge_reach_mm = (2 + expectation->blur) * expectation->pixel_mm;
    inspection->seen_mm[0] = fmax(expectation->sampled_region.bottom_mm[0], grid_position_mm(grid, 2, 0));
    inspection->seen_mm[1] =
        fmin(expectation->sampled_region.top_mm[0], grid_position_mm(grid, 2, grid->size[2] - 1));
    for (int i = 0; i < phantom->count; i++) {
        inspection->solids[i] = solid_of(&phantom->shapes[i]);
        inspection->strongest_per_mm =
            fmax(inspection->strongest_per_mm, fabs(phantom->shapes[i].attenuation_per_mm));
    }
    for (int i = 0; i < 2; i++) {
        struct error_picture *picture = &inspection->pictures[i];
        picture->axes[1] = 1 + i;
        picture->level = grid->size[2 - i] / 2;
        for (int side = 0; side < 2; side++)
            picture->counts[side] = int_min(grid->size[picture->axes[side]], PICTURE_SIDE);
    }
    return true;
}

void inspection_free(struct inspection *inspection)
{
    free(inspection->solids);
    free(inspection->is_done);
    free(inspection->sums);
    free(inspection->pictures);
}

/* A flat ellipsoid counts too. */
static bool has_faces(const struct shape *shape)
{
    return shape->kind == SHAPE_CYLINDER ||
           fmin(shape->radii_mm[0], shape->radii_mm[1]) > 2.5 * shape->radii_mm[2];
}

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

static double cone_slope(const struct orbit *orbit, double z_mm)
{
    return fabs(z_mm - orbit->height_mm) / orbit->radius_mm;
}

/* A circular orbit misses the frequencies within the cone angle of the axis. A flat face is therefore smeared
 * as far as the rays rise over it, and an ellipsoid fades with the square of that angle, the more the
 * flatter. */
static double cone_share(const struct inspection *inspection, const struct solid *solid, double z_mm)
{
    const struct shape *shape = solid->shape;
    const double slope = cone_slope(&inspection->job->problem.orbit, z_mm);
    const double width_mm = fmax(shape->radii_mm[0], shape->radii_mm[1]),
                 aspect = width_mm / shape->radii_mm[2];
    const double beyond_mm = fabs(z_mm - shape->center_mm[2]) - shape->radii_mm[2];
    const double smear_mm = 2 * slope * width_mm + inspection->expectation.margin.along_mm;
    if (beyond_mm > smear_mm)
        return 0;
    const double smeared = has_faces(shape) ? 0.7 * fmax(1 - fabs(beyond_mm) / smear_mm, 0) : 0;
    const double faded =
        2.5 * pow(slope * aspect, 2) + (inspection->expectation.is_one_sided ? 0.15 * slope * aspect : 0);
    return shape->kind == SHAPE_CYLINDER ? smeared : clamp(faded, smeared, 1);
}

/* The cap of an ellipsoid that is flatter than the rays is smeared like a face, but only outwards. */
static double cap_reach_mm(const struct orbit *orbit, const struct shape *shape, double z_mm)
{
    const double width_mm = fmax(shape->radii_mm[0], shape->radii_mm[1]);
    return has_faces(shape) ? 0 : 3 * pow(cone_slope(orbit, z_mm) * width_mm, 2) / shape->radii_mm[2];
}

static bool has_useful_wall(const struct inspection *inspection, const struct solid *solid, double z_mm)
{
    const struct shape *shape = solid->shape;
    const double rise_mm = cone_slope(&inspection->job->problem.orbit, z_mm) * 2 * solid->least_radius_mm;
    return solid->least_radius_mm > inspection->edge_reach_mm &&
           fabs(z_mm - shape->center_mm[2]) + rise_mm + inspection->expectation.margin.along_mm <
               shape->radii_mm[2];
}

static bool is_window_graded(const struct slice_work *work, const struct solid *solid)
{
    const struct grid *grid = &work->inspection->job->parameters.grid;
    const struct shape *shape = solid->shape;
    const double margin_mm = work->inspection->expectation.margin.across_mm;
    for (int axis = 0; axis < 2; axis++)
        if (fabs(shape->center_mm[axis] - grid->center_mm[axis]) + solid->half_extent_mm[axis] + margin_mm >
            grid->size[axis] * grid->voxel_mm[axis] / 2)
            return false;
    return hypot(shape->center_mm[0], shape->center_mm[1]) + fmax(shape->radii_mm[0], shape->radii_mm[1]) +
               margin_mm <
           work->radius_mm;
}

static void meet_shapes(struct slice_work *work, double z_mm)
{
    const struct inspection *inspection = work->inspection;
    const struct orbit *orbit = &inspection->job->problem.orbit;
    const struct reach margin = inspection->expectation.margin;
    const double zone_mm = orbit->radius_mm * tan(to_radians(ZONE_DEG));
    for (int i = 0; i < inspection->phantom->count; i++) {
        const struct solid *solid = &inspection->solids[i];
        const double middle_mm = solid->shape->center_mm[2], half_mm = solid->half_extent_mm[2];
        const double share = cone_share(inspection, solid, z_mm);
        if (share == 0 && fabs(z_mm - middle_mm) > half_mm + fmax(margin.along_mm, margin.across_mm))
            continue;
        if (has_faces(solid->shape))
            work->spill_per_mm += share * fabs(solid->shape->attenuation_per_mm) *
                                  fmin(solid->least_radius_mm / orbit->field.radius_mm, 1);
        const double best_mm =
            clamp(clamp(orbit->height_mm, middle_mm - half_mm / 3, middle_mm + half_mm / 3),
                  inspection->seen_mm[0], inspection->seen_mm[1]);
        const double clear_mm = solid->shape->kind == SHAPE_CYLINDER ? half_mm / 3 : half_mm;
        const double cap_mm = cap_reach_mm(orbit, solid->shape, z_mm),
                     from_pole_mm = fabs(fabs(z_mm - middle_mm) - half_mm);
        work->presences[work->count++] = (struct presence){
            .index = i,
            .cone_share = share,
            .cap_share = from_pole_mm < cap_mm ? 0.25 * (1 - from_pole_mm / cap_mm) : 0,
            .cap_squared_radius = pow(1 + cap_mm / half_mm, 2),
            .is_in_zone = fabs(z_mm - best_mm) <=
                          fmax(fmin(zone_mm, clear_mm), inspection->job->parameters.grid.voxel_mm[2]),
            .is_wall = has_useful_wall(inspection, solid, z_mm),
            .is_spoiled = !is_window_graded(work, solid)};
    }
}

/* What the phantom holds at one voxel. */
struct finding {
    double truth, cone, cone_size, caps, near_squares, near_contrast;
    int near_count, around_count;
    struct presence *owner;
    int zone;
    struct wall walls[MOST_WALLS];
    int wall_count;
    bool spoils_edge, has_centred_wall;
    double centred_distance_mm;
    double beside_walls; /* the attenuation of the shapes that are not among the walls */
};

static bool note_wall(const struct inspection *inspection, const struct solid *solid, struct vector unit,
                      struct finding *finding)
{
    const struct expectation *expectation = &inspection->expectation;
    double normal_z;
    const double distance = solid_distance_mm(solid, unit, &normal_z) / inspection->edge_reach_mm;
    if (fabs(distance) >= 1)
        return false;
    if (finding->wall_count == MOST_WALLS ||
        fabs(normal_z) * fmax(expectation->row_mm / expectation->pixel_mm, 1) > 0.25)
        finding->spoils_edge = true;
    else
        finding->walls[finding->wall_count++] =
            (struct wall){distance, solid->shape->attenuation_per_mm, solid->least_radius_mm};
    if (expectation_is_centred(expectation, solid->shape)) {
        finding->has_centred_wall = true;
        finding->centred_distance_mm = distance * inspection->edge_reach_mm;
    }
    return true;
}

static double size_of(const struct solid *solid)
{
    return solid->shape->radii_mm[0] * solid->shape->radii_mm[1] * solid->shape->radii_mm[2];
}

/* From the shape's upright axis. */
static double squared_distance_mm2(const struct shape *shape, struct vector point)
{
    const double x = point.x - shape->center_mm[0], y = point.y - shape->center_mm[1];
    return x * x + y * y;
}

static void find_shape(struct slice_work *work, struct presence *presence, struct vector point,
                       struct finding *finding)
{
    const struct inspection *inspection = work->inspection;
    const struct solid *solid = &inspection->solids[presence->index];
    const struct vector unit = solid_to_unit(solid, point);
    const double squared_radius = unit.x * unit.x + unit.y * unit.y,
                 per_mm = solid->shape->attenuation_per_mm;
    const enum side side = solid_side(solid, unit, inspection->expectation.margin);
    const double share = side == SIDE_NEAR
                             ? solid_share(solid, point, inspection->job->parameters.grid.voxel_mm)
                             : side == SIDE_INSIDE;
    finding->truth += share * per_mm;
    if (squared_radius < 1) {
        finding->cone += presence->cone_share * per_mm;
        finding->cone_size += presence->cone_share * fabs(per_mm);
    }
    if (side == SIDE_OUTSIDE && squared_radius + unit.z * unit.z < presence->cap_squared_radius)
        finding->caps += presence->cap_share * fabs(per_mm);
    if (!(presence->is_wall && note_wall(inspection, solid, unit, finding))) {
        finding->beside_walls += share * per_mm;
        finding->spoils_edge |= side == SIDE_NEAR && !presence->is_wall;
    }
    if (side == SIDE_OUTSIDE)
        return;
    work->around[finding->around_count++] = presence;
    presence->marker.mass += share * per_mm;
    presence->marker.mass_spread_mm2 += share * per_mm * squared_distance_mm2(solid->shape, point);
    if (side == SIDE_NEAR) {
        finding->near_count++;
        finding->near_contrast += fabs(per_mm);
        finding->near_squares += per_mm * per_mm;
    }
    /* Another surface among a shape's voxels would pull at its centroid. */
    for (int i = 0; i < work->line_count && !presence->is_spoiled; i++) {
        const struct solid *other = &inspection->solids[work->on_line[i]->index];
        const struct reach close = {inspection->expectation.margin.across_mm / 2,
                                    inspection->expectation.margin.along_mm};
        presence->is_spoiled =
            other != solid && solid_side(other, solid_to_unit(other, point), close) == SIDE_NEAR;
    }
    if (!finding->owner || size_of(solid) <= size_of(&inspection->solids[finding->owner->index])) {
        finding->owner = presence;
        finding->zone = squared_radius < 0.1 ? 0 : 1 + 2 * (unit.x > unit.y) + (unit.x > -unit.y);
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

static void add_to_edge(struct slice_work *work, const struct finding *finding, struct vector point,
                        double value, bool is_clipped)
{
    struct edge_sums *edge = finding->has_centred_wall ? &work->sums->centred_edge : &work->sums->edge;
    edge_add(edge, finding->walls, finding->wall_count, value - finding->beside_walls);
    edge->clipped_count += is_clipped;
    edge->slices = 1;
    if (!finding->has_centred_wall)
        return;
    const double radius_px =
        (hypot(point.x, point.y) - finding->centred_distance_mm) / work->inspection->expectation.pixel_mm;
    edge->phases[0] += cos(2 * M_PI * radius_px);
    edge->phases[1] += sin(2 * M_PI * radius_px);
}

/* `bounds` are the least and the greatest attenuation that the output's type holds. Returns the error. */
static double take_voxel(struct slice_work *work, struct vector point, double value, const double bounds[2])
{
    const struct inspection *inspection = work->inspection;
    struct sums *sums = work->sums;
    struct finding finding = {0};
    for (int i = 0; i < work->line_count; i++) {
        const struct solid *solid = &inspection->solids[work->on_line[i]->index];
        if (fabs(point.x - solid->shape->center_mm[0]) <
            solid->half_extent_mm[0] + inspection->edge_reach_mm + inspection->expectation.margin.across_mm)
            find_shape(work, work->on_line[i], point, &finding);
    }
    const double truth = finding.truth,
                 cone = fabs(finding.cone) + 0.1 * finding.cone_size + finding.caps +
                        (inspection->expectation.is_one_sided ? 0.12 : 0.04) * work->spill_per_mm;
    const double error = value - (truth < bounds[0] ? bounds[0] : truth > bounds[1] ? bounds[1] : truth);
    const double half_step = inspection->expectation.step_per_mm / 2;
    const bool is_clipped = value < bounds[0] + half_step || value > bounds[1] - half_step;
    add_moments(&sums->all, truth, error, cone, is_clipped);
    sums->near_squares += finding.near_squares;
    if (finding.wall_count && !finding.spoils_edge)
        add_to_edge(work, &finding, point, value, is_clipped);
    for (int i = 0; i < finding.around_count; i++) {
        struct marker_sums *marker = &work->around[i]->marker;
        const struct shape *shape = &inspection->phantom->shapes[work->around[i]->index];
        const double *center_mm = shape->center_mm;
        marker->count++;
        marker->error += error;
        marker->cone += cone;
        marker->near_contrast += finding.near_contrast;
        marker->spill += work->spill_per_mm;
        marker->moments_mm[0] += error * (point.x - center_mm[0]);
        marker->moments_mm[1] += error * (point.y - center_mm[1]);
        marker->moments_mm[2] += error * (point.z - center_mm[2]);
        marker->error_spread_mm2 += error * squared_distance_mm2(shape, point);
    }
    if (finding.near_count)
        return error;
    add_moments(&sums->flat, truth, error, cone, is_clipped);
    if (fabs(truth) > 1e-6 * inspection->strongest_per_mm) {
        add_moments(&sums->heights[work->height_bin], truth, error, cone, is_clipped);
        sums->height_sums_mm[work->height_bin] += point.z;
    }
    if (finding.owner && finding.owner->is_in_zone) {
        add_moments(&sums->shapes[finding.owner->index].zones[finding.zone], truth, error, cone, is_clipped);
        finding.owner->has_zone_voxels = true;
    }
    return error;
}

/* The picture's pixel that shows this voxel, or -1. */
static int pixel_of(int voxel, int voxels, int pixels)
{
    const int pixel = (int)((int64_t)voxel * pixels / voxels);
    return voxel == 0 || (int64_t)(voxel - 1) * pixels / voxels != pixel ? pixel : -1;
}

static void draw(const struct inspection *inspection, const int voxel[3], double error)
{
    const int *size = inspection->job->parameters.grid.size;
    for (int i = 0; i < 2; i++) {
        struct error_picture *picture = &inspection->pictures[i];
        if (voxel[2 - i] != picture->level)
            continue;
        const int column = pixel_of(voxel[0], size[0], picture->counts[0]);
        const int row = pixel_of(voxel[1 + i], size[1 + i], picture->counts[1]);
        if (column >= 0 && row >= 0)
            picture->values[row * picture->counts[0] + column] = (float)error;
    }
}

static void take_line(struct slice_work *work, int y, int z, const void *voxels)
{
    const struct inspection *inspection = work->inspection;
    const struct grid *grid = &inspection->job->parameters.grid;
    const struct encoding *encoding = &inspection->job->config.output.encoding;
    double bounds[2] = {-INFINITY, INFINITY};
    for (int end = 0; end < 2 && encoding->type != VOXEL_FLOAT32; end++)
        bounds[end] = encoding_attenuation_of_value(encoding, encoding->range[end]);
    struct vector point = {0, grid_position_mm(grid, 1, y), grid_position_mm(grid, 2, z)};
    work->line_count = 0;
    for (int i = 0; i < work->count; i++) {
        const struct solid *solid = &inspection->solids[work->presences[i].index];
        if (fabs(point.y - solid->shape->center_mm[1]) <
            solid->half_extent_mm[1] + inspection->edge_reach_mm + inspection->expectation.margin.across_mm)
            work->on_line[work->line_count++] = &work->presences[i];
    }
    for (int x = 0; x < grid->size[0]; x++) {
        point.x = grid_position_mm(grid, 0, x);
        if (point.x * point.x + point.y * point.y > work->radius_mm * work->radius_mm)
            continue;
        const double value =
            encoding_value_at(encoding, voxels, (size_t)y * (size_t)grid->size[0] + (size_t)x);
        draw(inspection, (const int[]){x, y, z},
             take_voxel(work, point, encoding_attenuation_of_value(encoding, value), bounds));
    }
}

static void close_shapes(struct slice_work *work, double z_mm)
{
    for (int i = 0; i < work->count; i++) {
        struct presence *presence = &work->presences[i];
        const struct shape *shape = &work->inspection->phantom->shapes[presence->index];
        struct shape_sums *sums = &work->sums->shapes[presence->index];
        const double off_mm = fabs(z_mm - shape->center_mm[2]);
        sums->zone_slices = presence->has_zone_voxels;
        sums->spoiled_slices = presence->is_spoiled &&
                               off_mm < shape->radii_mm[2] + work->inspection->expectation.margin.along_mm;
        presence->marker.slices = presence->marker.count > 0;
        sums->any = presence->marker;
        if (!presence->is_spoiled)
            sums->whole = presence->marker;
        if (!presence->is_spoiled &&
            off_mm + work->inspection->expectation.margin.along_mm < 0.8 * shape->radii_mm[2])
            sums->waist = presence->marker;
    }
}

static bool take_slice(struct inspection *inspection, int z, const void *voxels, struct error *error)
{
    const struct grid *grid = &inspection->job->parameters.grid;
    const struct sampled_region *sampled_region = &inspection->expectation.sampled_region;
    const double z_mm = grid_position_mm(grid, 2, z), *seen_mm = inspection->seen_mm;
    const size_t count = (size_t)inspection->phantom->count;
    struct slice_work work = {
        inspection,
        calloc(1, sums_bytes(inspection)),
        calloc(count, sizeof(struct presence)),
        calloc(count, sizeof(struct presence *)),
        calloc(count, sizeof(struct presence *)),
        .height_bin =
            (int)clamp((z_mm - seen_mm[0]) / (seen_mm[1] - seen_mm[0] + grid->voxel_mm[2]) * HEIGHT_BINS, 0,
                       HEIGHT_BINS - 1),
        .radius_mm = fmin(sampled_region_radius_mm(sampled_region, z_mm),
                          sampled_region->radius_mm - inspection->expectation.pixel_mm)};
    const bool ok = (work.sums && work.presences && work.on_line && work.around) ||
                    OUT_OF_MEMORY(error, "the validation");
    if (ok) {
        meet_shapes(&work, z_mm);
        for (int y = 0; work.radius_mm > 0 && y < grid->size[1]; y++)
            take_line(&work, y, z, voxels);
        close_shapes(&work, z_mm);
        mutex_lock(&inspection->lock);
        for (size_t i = 0; i < sums_bytes(inspection) / sizeof(double); i++)
            ((double *)inspection->sums)[i] += ((const double *)work.sums)[i];
        mutex_unlock(&inspection->lock);
    }
    free(work.sums);
    free(work.presences);
    free(work.on_line);
    free(work.around);
    return ok;
}

bool inspection_take(struct inspection *inspection, struct span slices, const void *voxels,
                     struct error *error)
{
    const uint64_t slice_bytes = parameters_slice_bytes(&inspection->job->parameters);
    for (int z = slices.first; z < span_end(slices); z++) {
        if (!inspection->is_done[z] &&
            !take_slice(inspection, z, (const char *)voxels + (uint64_t)(z - slices.first) * slice_bytes,
                        error))
            return false;
        inspection->is_done[z] = true;
    }
    return true;
}
