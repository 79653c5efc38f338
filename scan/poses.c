#include "scan/poses.h"

#include "geometry/orbit_analysis.h"
#include "io/text/number_table.h"

#include <stdlib.h>
#include <string.h>

static bool agree_on_count(int *image_count, int listed, const char *what, struct error *error)
{
    if (*image_count && *image_count != listed)
        return REFUSE(error, "it gives %d %s, but there are %d images; each image needs exactly one", listed,
                      what, *image_count);
    *image_count = listed;
    return true;
}

static bool list_angles(const struct angles_config *angles, int *count, double **angles_deg,
                        struct error *error)
{
    int listed = angles->count;
    if (angles->kind == ANGLES_FILE)
        return number_table_read(angles->path, 1, angles_deg, &listed, error) &&
               (agree_on_count(count, listed, "angles", error) || WITHIN(error, "%s", angles->path));
    if (angles->kind == ANGLES_LIST && !agree_on_count(count, listed, "angles", error))
        return false;
    if (*count < 2)
        return REFUSE(error, "there is only %d image; a reconstruction needs projections from many angles",
                      *count);

    *angles_deg = calloc((size_t)*count, sizeof **angles_deg);
    if (!*angles_deg)
        return OUT_OF_MEMORY(error, "the angles");
    const double step_deg =
        angles->kind == ANGLES_STEP ? angles->step_deg : angles->range_deg / (*count - angles->includes_end);
    for (int i = 0; i < *count; i++)
        (*angles_deg)[i] =
            angles->kind == ANGLES_LIST ? angles->list_deg[i] : angles->start_deg + step_deg * i;
    return true;
}

static bool is_near_multiple(double value, double unit, double tolerance)
{
    return fabs(value - unit * round(value / unit)) < tolerance;
}

static bool check_unit(const double *angles_deg, int count, struct error *error)
{
    double least = INFINITY, most = -INFINITY;
    for (int i = 0; i < count; i++) {
        least = fmin(least, angles_deg[i]);
        most = fmax(most, angles_deg[i]);
    }
    const double span_deg = most - least;
    if (span_deg > 0 && span_deg < 4 * M_PI + 0.1)
        return REFUSE(error,
                      "the angles span only %.4g degrees; they look like radians, which would make %.4g "
                      "degrees. Give them in degrees",
                      span_deg, to_degrees(span_deg));

    /* Degrees that were converted as if they were radians span many turns. So do golden-angle scans, but only
     * the mistake gives a round span or step when it is undone. */
    const double meant_deg = to_radians(span_deg), meant_step_deg = meant_deg / int_max(count - 1, 1);
    const bool is_round = is_near_multiple(meant_deg, 10, 0.002) ||
                          is_near_multiple(meant_deg + meant_step_deg, 10, 0.002) ||
                          is_near_multiple(meant_step_deg, 0.05, 1e-6);
    if (meant_deg > 150 && meant_deg < 730 && is_round)
        return REFUSE(error,
                      "the angles span %.6g degrees, or %.0f turns; they look like %.5g degrees that were "
                      "taken for radians and converted. Give them in degrees",
                      span_deg, span_deg / 360, meant_deg);
    return true;
}

bool geometry_angles(const struct geometry_config *geometry, int *count, double **angles_deg,
                     struct error *error)
{
    *angles_deg = NULL;
    if (!list_angles(&geometry->angles, count, angles_deg, error) ||
        !check_unit(*angles_deg, *count, error)) {
        free(*angles_deg);
        *angles_deg = NULL;
        return WITHIN(error, "geometry.angles_deg");
    }
    for (int i = 0; i < *count && geometry->direction == DIRECTION_REVERSED; i++)
        (*angles_deg)[i] = -(*angles_deg)[i];
    return true;
}

static bool pose_of_record(const struct geometry_config *geometry, const double *numbers, int view,
                           int columns, int rows, struct pose *pose, struct error *error)
{
    if (!geometry->has_matrices) {
        *pose = (struct pose){vector_of(numbers), vector_of(numbers + 3), vector_of(numbers + 6),
                              vector_of(numbers + 9), false};
        if (geometry->beam == BEAM_PARALLEL && !(hypot(numbers[0], numbers[1]) > 0))
            return REFUSE(error, "the beam of projection %d has no direction across the rotation axis", view);
        *pose = geometry->beam == BEAM_PARALLEL ? pose_of_parallel_beam(*pose) : *pose;
        return true;
    }
    const double *pixel_mm = geometry->scanner.pixel_mm;
    if (!pose_of_matrix(numbers, pixel_mm[0], columns, rows, pose))
        return REFUSE(
            error, "the matrix of projection %d is singular; it must be a 3x4 projection matrix, row by row",
            view);
    const double height_mm = vector_length(pose->row);
    if (fabs(height_mm - pixel_mm[1]) > 0.05 * pixel_mm[1])
        return REFUSE(error,
                      "the matrix of projection %d implies pixels of %.4g x %.4g mm, but geometry.pixel_mm "
                      "is %.4g x %.4g; the matrices must map mm to (column, row), and be written row by row",
                      view, pixel_mm[0], height_mm, pixel_mm[0], pixel_mm[1]);
    return true;
}

static bool make_room(int count, struct pose **poses, struct error *error)
{
    *poses = calloc((size_t)int_max(count, 1), sizeof **poses);
    return *poses || OUT_OF_MEMORY(error, "the poses");
}

/* Gives the numbers of a list, or of its file. Those are in `*read`, which the caller frees. */
static bool read_records(const struct view_records *table, int width, const char *what, int *count,
                         double **read, const double **numbers, struct error *error)
{
    const char *path = table->path;
    int listed = table->count;
    const bool ok = (!path || number_table_read(path, width, read, &listed, error)) &&
                    (agree_on_count(count, listed, what, error) || (path && WITHIN(error, "%s", path)));
    *numbers = path ? *read : table->numbers;
    return ok;
}

static bool listed_poses(const struct geometry_config *geometry, int *count, int columns, int rows,
                         struct pose **poses, struct error *error)
{
    double *read = NULL;
    const double *numbers = NULL;
    bool ok = read_records(geometry->has_matrices ? &geometry->matrices : &geometry->vectors, POSE_NUMBERS,
                           "poses", count, &read, &numbers, error) &&
              make_room(*count, poses, error);
    for (int i = 0; ok && i < *count; i++) {
        ok = pose_of_record(geometry, numbers + (size_t)i * POSE_NUMBERS, i, columns, rows, &(*poses)[i],
                            error);
        (*poses)[i].is_arc = geometry->scanner.detector_shape == DETECTOR_ARC;
    }
    free(read);
    return ok || WITHIN(error, "geometry.%s", geometry->has_matrices ? "matrices" : "vectors");
}

bool geometry_check_shifts(const struct geometry_config *geometry, int count, struct error *error)
{
    return !geometry->shifts_px || agree_on_count(&count, geometry->shift_count, "shifts", error) ||
           WITHIN(error, "geometry.shifts_px");
}

static bool raise_poses(const struct geometry_config *geometry, const double *angles_deg, int count,
                        struct pose *poses, struct error *error)
{
    double *read = NULL, least_deg = INFINITY, most_deg = -INFINITY;
    const double *heights_mm = NULL;
    const bool ok = !geometry->has_heights ||
                    read_records(&geometry->heights, 1, "heights", &count, &read, &heights_mm, error);
    for (int i = 0; i < count; i++) {
        least_deg = fmin(least_deg, angles_deg[i]);
        most_deg = fmax(most_deg, angles_deg[i]);
    }
    /* The direction changes a helix's hand, not its heights. */
    const double feed_mm =
        geometry->direction == DIRECTION_REVERSED ? -geometry->feed_mm_per_turn : geometry->feed_mm_per_turn;
    for (int i = 0; ok && (heights_mm || feed_mm != 0) && i < count; i++)
        poses[i] = pose_moved(
            poses[i],
            (struct vector){0, 0,
                            heights_mm ? heights_mm[i]
                                       : feed_mm * (angles_deg[i] - (least_deg + most_deg) / 2) / 360});
    free(read);
    return ok || WITHIN(error, "geometry.heights_mm");
}

static bool rigid_poses(const struct geometry_config *geometry, int *count, struct pose **poses,
                        struct error *error)
{
    double *angles_deg = NULL;
    bool ok = geometry_angles(geometry, count, &angles_deg, error) &&
              geometry_check_shifts(geometry, *count, error) && make_room(*count, poses, error);
    for (int i = 0; ok && i < *count; i++) {
        struct scanner scanner = geometry->scanner;
        if (geometry->shifts_px)
            scanner.axis_offset_px -= geometry->shift_factor * geometry->shifts_px[i];
        (*poses)[i] = pose_of_scanner(&scanner, angles_deg[i]);
    }
    ok = ok && raise_poses(geometry, angles_deg, *count, *poses, error);
    free(angles_deg);
    return ok;
}

bool geometry_poses(const struct geometry_config *geometry, int *count, int columns, int rows,
                    struct pose **poses, struct error *error)
{
    *poses = NULL;
    if (geometry_has_poses(geometry) ? listed_poses(geometry, count, columns, rows, poses, error)
                                     : rigid_poses(geometry, count, poses, error))
        return true;
    free(*poses);
    *poses = NULL;
    return false;
}

bool geometry_poses_of_scan(const struct geometry_config *geometry, const struct scan *scan,
                            struct pose **poses, struct error *error)
{
    const struct image_transform *transform = &scan->transform;
    int count = scan->projections.count;
    if (!geometry_poses(geometry, &count, transform->whole_columns, transform->whole_rows, poses, error))
        return false;
    if (!scan_files_check_table(scan->files, geometry, error)) {
        free(*poses);
        *poses = NULL;
        return false;
    }
    for (int view = 0; view < scan->view_count; view++)
        (*poses)[view] =
            pose_cropped((*poses)[scan_image_of(scan, view)], transform->shift_px, transform->bin);
    return true;
}

bool poses_follow_drift(const struct corrections_config *corrections, const struct scan *scan,
                        struct pose *poses, struct error *error)
{
    const struct number_rows *shifts = &corrections->drift.shifts_px;
    int count = scan->projections.count;
    if (!corrections->drift.has_shifts)
        return true;
    if (!agree_on_count(&count, shifts->count, "shifts", error))
        return WITHIN(error, "corrections.drift.shifts_px");
    for (int view = 0; view < scan->view_count; view++) {
        const double *shift_px = shifts->numbers + 2 * (size_t)scan_image_of(scan, view);
        const int bin = scan->transform.bin;
        poses[view] = pose_cropped(poses[view], (double[2]){-shift_px[0] / bin, -shift_px[1] / bin}, 1);
    }
    return true;
}

bool geometry_orbit_of_scan(const struct geometry_config *geometry, const struct scan *scan,
                            struct pose **poses, struct orbit *orbit, struct error *error)
{
    *orbit = (struct orbit){0};
    return geometry_poses_of_scan(geometry, scan, poses, error) &&
           (orbit_analyse(*poses, scan->view_count, scan->transform.columns, scan->transform.rows, orbit,
                          error) ||
            error->kind == ERROR_REFUSED);
}

static bool follow_stack_offsets(const struct number_rows *offsets, const struct scan *scan,
                                 struct pose *poses, struct error *error)
{
    struct orbit orbit;
    const bool ok = orbit_analyse(poses, scan->view_count, scan->transform.columns, scan->transform.rows,
                                  &orbit, error) &&
                    (offsets->count == int_max(orbit.part_count, 1) ||
                     REFUSE(error,
                            "corrections.stack.offsets_mm lists %d offsets, but the projections that are "
                            "used were taken at %d height%s; remove the key to have them measured",
                            offsets->count, int_max(orbit.part_count, 1), orbit.part_count ? "s" : ""));
    for (int view = 0; ok && view < scan->view_count; view++)
        poses[view] =
            pose_moved(poses[view], vector_of(offsets->numbers + 3 * (size_t)orbit.views[view].part));
    orbit_free(&orbit);
    return ok;
}

bool poses_follow_corrections(const struct corrections_config *corrections, const struct scan *scan,
                              struct pose *poses, struct error *error)
{
    return poses_follow_drift(corrections, scan, poses, error) &&
           (!corrections->stack.has_offsets ||
            follow_stack_offsets(&corrections->stack.offsets_mm, scan, poses, error));
}

bool geometry_is_laminography(const struct geometry_config *geometry, const struct scan *scan)
{
    if (!geometry_has_poses(geometry)) {
        const struct pose pose = pose_of_scanner(&geometry->scanner, 0);
        return geometry->scanner.laminography_deg != 0 && pose_is_steep(&pose);
    }
    struct pose *poses = NULL;
    struct orbit orbit;
    struct error ignored;
    const bool is_steep = geometry_poses_of_scan(geometry, scan, &poses, &ignored) && pose_is_steep(poses) &&
                          orbit_analyse(poses, scan->view_count, scan->transform.columns,
                                        scan->transform.rows, &orbit, &ignored);
    const bool climbs = is_steep && orbit.climb_mm != 0;
    if (is_steep)
        orbit_free(&orbit);
    free(poses);
    return climbs;
}
