#include "geometry/field_of_view.h"

#include "core/finding.h"
#include "geometry/stack.h"

enum { LONGEST_DEFAULT_SIDE = 1 << 18 };

/* Beyond this a geometry still runs, but is more likely mistyped than meant. */
static const double WIDEST_HALF_FAN_DEG = 60;

/* Laminography is for flat samples, so its default volume is at most this share of its width tall. */
static const double BOARD_HEIGHT = 0.25;

/* Drops the rounding noise of a derived number, so that 0.25 is shown as 0.25. */
static double tidy(double value)
{
    return text_rounded(value, 11);
}

static double height_of(const struct field_of_view *field)
{
    return field->top_mm - field->bottom_mm;
}

/* Too thin for the usual even number of slices, which would lie on the detector's edges or beyond. */
static bool is_single_slice(const struct field_of_view *field, const struct grid *grid)
{
    return height_of(field) < 1.99 * grid->voxel_mm[2];
}

static bool default_size(const struct field_of_view *field, struct grid *grid, struct error *error)
{
    const struct grid_frame frame = grid_frame_of(grid);
    for (int axis = 0; axis < 3; axis++) {
        const double upright = fabs(frame.axes[axis][2]),
                     extent_mm =
                         2 * field->radius_mm * sqrt(1 - upright * upright) + height_of(field) * upright;
        /* The slack keeps a trace of tilt from adding two slices. */
        const double size = 2 * fmax(ceil(extent_mm / grid->voxel_mm[axis] / 2 - 0.01), 1);
        if (!(size <= LONGEST_DEFAULT_SIDE))
            return REFUSE(
                error,
                "volume.voxel_mm: voxels of %g mm would need %.3g across a field of view of %.4g mm; choose "
                "larger ones, or give volume.size",
                grid->voxel_mm[axis], size, extent_mm);
        grid->size[axis] = (int)size;
    }
    grid->size[2] = is_single_slice(field, grid) && frame.axes[2][2] == 1 ? 1 : grid->size[2];
    return true;
}

/* Slices lie at half voxels from the central plane. Those whose middle is on the detector's edge or beyond it
 * are left out, as is any other that the mask would clear wholly. */
static void place_default_slices(const struct field_of_view *field, const struct coverage *coverage,
                                 struct grid *grid)
{
    const double pitch_mm = grid->voxel_mm[2], middle_mm = (field->bottom_mm + field->top_mm) / 2;
    grid->center_mm[2] = round(middle_mm / pitch_mm) * pitch_mm;
    const double margin_mm = 0.1 * coverage->row_mm;
    const struct height_range seen = coverage_at(coverage, grid->voxel_mm[0] / 2, grid->voxel_mm[1] / 2);
    const double lowest_mm = grid_position_mm(grid, 2, 0);
    const double first = fmax(ceil((seen.bottom_mm + margin_mm - lowest_mm) / pitch_mm), 0);
    const double last = fmin(floor((seen.top_mm - margin_mm - lowest_mm) / pitch_mm), grid->size[2] - 1);
    const bool is_single = grid->size[2] == 1 || last < first;
    const double center_mm = is_single ? middle_mm : grid_position_mm(grid, 2, (first + last) / 2);
    grid->size[2] = is_single ? 1 : (int)(last - first) + 1;
    /* Rounding noise is dropped, and adding zero turns a negative zero into a plain one. */
    grid->center_mm[2] = tidy(round(center_mm / pitch_mm * 1e6) / 1e6 * pitch_mm) + 0.0;
}

/* Drops the slices that the mask would clear wholly, and leaves the others where they are. A box that would
 * vanish is left to be refused. */
static bool trim_box(const struct orbit *orbit, struct grid *grid, struct error *error)
{
    const struct volume_request masked = {.grid = *grid, .mask = true};
    struct mask mask;
    const bool ok = field_create_mask(orbit, &masked, &mask, error);
    const struct span held = ok ? mask_held_slices(&mask, grid) : (struct span){0};
    mask_free(&mask);
    if (held.count == 0 || held.count == grid->size[2])
        return ok;
    grid->center_mm[2] = tidy(grid_position_mm(grid, 2, held.first + (held.count - 1) / 2.0)) + 0.0;
    grid->size[2] = held.count;
    /* Rounding may have moved a slice that lay just on the border. */
    return trim_box(orbit, grid, error);
}

static struct field_of_view default_field(const struct orbit *orbit)
{
    struct field_of_view field = orbit->field;
    if (orbit->climb_mm != 0) {
        const double middle_mm = orbit->height_mm + orbit->climb_mm, half_mm = BOARD_HEIGHT * field.radius_mm;
        field.bottom_mm = fmax(field.bottom_mm, middle_mm - half_mm);
        field.top_mm = fmin(field.top_mm, middle_mm + half_mm);
    }
    return field;
}

bool field_check_height(const struct orbit *orbit, struct error *error)
{
    return height_of(&orbit->field) > 0 ||
           REFUSE(error, "the helix is too short: in its %.3g turns, no slice is seen from all directions",
                  orbit->arc_rad / (2 * M_PI));
}

bool field_resolve_volume(const struct orbit *orbit, const struct observer *observer,
                          struct volume_request *volume, struct error *error)
{
    const struct field_of_view *field = &orbit->field, chosen = default_field(orbit);
    struct grid *grid = &volume->grid;
    if (!field_check_height(orbit, error))
        return false;
    for (int axis = 0; axis < 3 && !volume->has_voxel; axis++)
        grid->voxel_mm[axis] = tidy(vector_length(orbit->poses[0].column) / orbit->magnification);
    if (!volume->has_size && !default_size(&chosen, grid, error))
        return false;
    if (!volume->has_size && !volume->has_center && grid_is_turned(grid)) {
        grid->center_mm[2] = tidy(round((chosen.bottom_mm + chosen.top_mm) / 2 / grid->voxel_mm[2] * 1e3) /
                                  1e3 * grid->voxel_mm[2]) +
                             0.0;
    } else if (!volume->has_size && !volume->has_center) {
        const struct coverage coverage = coverage_measure(orbit);
        place_default_slices(&chosen, &coverage, grid);
    }

    /* A very wide fan puts the corners of the default square beyond the orbit, where the mask takes care of
     * them. In laminography the source may pass under the volume. */
    const double reach_mm = grid_reach_mm(grid);
    if (reach_mm >= hypot(orbit->least_radius_mm, orbit->climb_mm) && (volume->has_size || !volume->mask))
        return REFUSE(
            error,
            "the volume reaches %.4g mm from the axis, but the source is only %.4g mm from it; check "
            "volume.size, volume.voxel_mm and that all lengths are in mm (the field of view is %.4g mm "
            "across)",
            reach_mm, orbit->least_radius_mm, 2 * field->radius_mm);
    if (volume->is_scanner_box && !grid_is_turned(grid) && !trim_box(orbit, grid, error))
        return false;
    const double width_mm = fmax(grid->size[0] * grid->voxel_mm[0], grid->size[1] * grid->voxel_mm[1]);
    const double height_mm = grid->size[2] * grid->voxel_mm[2];
    if (width_mm > 3 * (grid_is_turned(grid) ? fmax(2 * field->radius_mm, height_of(field))
                                             : 2 * field->radius_mm) ||
        height_mm > 3 * fmax(field->top_mm - field->bottom_mm, 2 * field->radius_mm))
        observer_note(
            observer, NOTE_WARNING,
            "the volume (%.4g mm across, %.4g mm tall) is far larger than the field of view (%.4g mm across, "
            "%.4g mm tall); check volume.voxel_mm",
            width_mm, height_mm, 2 * field->radius_mm, field->top_mm - field->bottom_mm);
    volume->has_voxel = volume->has_size = volume->has_center = true;
    volume->is_scanner_box = false;
    return true;
}

struct field_of_view field_computed(const struct orbit *orbit, const struct volume_request *volume)
{
    return volume->mask ? orbit->field : (struct field_of_view){INFINITY, -INFINITY, INFINITY};
}

double field_reached_radius_mm(const struct orbit *orbit, const struct volume_request *volume)
{
    return fmax(orbit->field.radius_mm, volume->mask ? 0 : grid_reach_mm(&volume->grid));
}

bool field_create_mask(const struct orbit *orbit, const struct volume_request *volume, struct mask *mask,
                       struct error *error)
{
    const struct field_of_view field = field_computed(orbit, volume);
    if (!mask_create(&volume->grid, field.radius_mm, field.bottom_mm, field.top_mm, mask, error))
        return false;
    const struct coverage coverage = coverage_measure(orbit);
    if (volume->mask)
        mask_limit_to(&volume->grid, field.radius_mm, &coverage, mask);
    return true;
}

void field_warn_of_detector(const struct orbit *orbit, const struct observer *observer)
{
    if (orbit->wide_fan_rad > to_radians(WIDEST_HALF_FAN_DEG))
        observer_note(
            observer, NOTE_WARNING,
            "the fan is %.4g degrees wide; check that geometry.pixel_mm and the distances are all in mm",
            to_degrees(orbit->wide_fan_rad + orbit->narrow_fan_rad));
    const bool is_whole_core = orbit->core.bottom_mm > orbit->core.top_mm;
    if (orbit->core.radius_mm > 0)
        finding_warn(
            observer, FINDING_SMALL_OVERLAP,
            "the rotation axis lies only %.2g pixels from the detector's edge%s. Opposite projections "
            "overlap too "
            "little to reconstruct the voxels within %.3g mm of the axis%s, so volume.mask sets them to 0",
            orbit->overlap_px, is_whole_core ? "" : ", and its tilt takes it nearer still",
            orbit->core.radius_mm, is_whole_core ? "" : " at that end of the volume");
    for (int part = 0; part + 1 < orbit->part_count; part++) {
        const double distance_mm = orbit->parts[part + 1].height_mm - orbit->parts[part].height_mm,
                     overlap_mm = orbit->seen.top_mm - orbit->seen.bottom_mm - distance_mm,
                     radius_mm = overlap_mm / (orbit->edge_slopes[0] + orbit->edge_slopes[1]);
        if (!stack_seam_is_narrow(orbit, part))
            continue;
        finding_warn(
            observer, FINDING_NARROW_FIELD,
            "two parts of the stack, %.4g mm apart, overlap too little: between them the field of view "
            "narrows to about %.3g of its %.4g mm, and volume.mask sets the rest to 0",
            distance_mm, 2 * fmin(fmax(radius_mm, 0), orbit->field.radius_mm), 2 * orbit->field.radius_mm);
        break;
    }
    if (orbit->climb_mm != 0)
        observer_note(
            observer, NOTE_NOTICE,
            "this is laminography at %.3g degrees: level faces are blurred along z, and a ball reads %.3g "
            "times its attenuation, the cosine of that angle",
            to_degrees(orbit_laminography_rad(orbit)), cos(orbit_laminography_rad(orbit)));
}

void field_describe_orbit(const struct orbit *orbit, char *text, size_t capacity)
{
    if (orbit->kind == ORBIT_STACK)
        text_append(text, capacity, "stack of %d parts, each a ", orbit->part_count);
    if (orbit->kind == ORBIT_HELIX)
        text_append(text, capacity, "%shelix of %.3g turns with a pitch of %.4g mm, by %s",
                    orbit->helix.is_even ? "" : "uneven ", orbit->arc_rad / (2 * M_PI),
                    fabs(orbit->helix.pitch_mm),
                    orbit->helix.formula == HELIX_EXACT ? "Katsevich's exact formula" : "weighted FBP");
    else if (orbit->is_closed)
        text_append(text, capacity, "full turn");
    else
        text_append(text, capacity, "short scan of %.4g degrees", to_degrees(orbit->arc_rad));
    if (orbit->climb_mm != 0)
        text_append(text, capacity, ", laminography at %.3g degrees",
                    to_degrees(orbit_laminography_rad(orbit)));
    if (pose_is_parallel(orbit->poses))
        text_append(text, capacity, ", parallel beam");
    if (orbit->is_resampled)
        text_append(text, capacity, ", resampled onto a flat detector");
    if (orbit->is_closed && orbit->is_offset_detector)
        text_append(text, capacity, ", offset detector");
    if (orbit->is_uneven)
        text_append(text, capacity, ", uneven angles");
    const int angle_count = orbit->view_count - orbit->repeated_views;
    if (orbit->is_closed && orbit->repeated_views >= angle_count)
        text_append(text, capacity, ", repeated as in %d turns", orbit->view_count / angle_count);
    else if (orbit->repeated_views)
        text_append(text, capacity, ", %d repeated angle%s", orbit->repeated_views,
                    orbit->repeated_views > 1 ? "s" : "");
}
