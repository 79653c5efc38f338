#include "geometry/stack.h"

#include "core/statistics.h"
#include "geometry/circle.h"

#include <stdlib.h>

/* A part turns through at least so many of the circle's sectors. */
enum { SECTORS = 16, LEAST_SECTORS = 4 };

/* Two parts are blended over at least this many rows, if they overlap that far on the axis. */
static const double LEAST_BLEND_ROWS = 4;

/* `heights_mm` are sorted. Each part's field gets the range of its sources' heights. */
static bool list_parts(const double *heights_mm, double least_gap_mm, struct orbit *orbit,
                       struct error *error)
{
    int count = 1;
    for (int i = 1; i < orbit->view_count; i++)
        count += heights_mm[i] - heights_mm[i - 1] > least_gap_mm;
    if (count < 2 || count > orbit->view_count / LEAST_SECTORS)
        return true;
    struct orbit *part = orbit->parts = calloc((size_t)count, sizeof *orbit->parts);
    if (!part)
        return OUT_OF_MEMORY(error, "the parts of the stack");
    orbit->part_count = count;
    for (int i = 0; i < orbit->view_count; i++) {
        part += i > 0 && heights_mm[i] - heights_mm[i - 1] > least_gap_mm;
        part->field.bottom_mm = part->view_count++ ? part->field.bottom_mm : heights_mm[i];
        part->field.top_mm = heights_mm[i];
        part->height_mm = (part->field.bottom_mm + part->field.top_mm) / 2;
    }
    return true;
}

/* Gives the views their parts, and returns whether each part is a level scan of its own. */
static bool assign_views(struct orbit *orbit)
{
    for (int index = 0; index < orbit->part_count; index++) {
        const struct field_of_view *range = &orbit->parts[index].field;
        unsigned sectors = 0;
        for (int view = 0; view < orbit->view_count; view++) {
            const struct pose *pose = &orbit->poses[view];
            if (pose->source.z < range->bottom_mm || pose->source.z > range->top_mm)
                continue;
            orbit->views[view].part = index;
            sectors |= 1U << (int)(pose_angle_rad(pose) / (2 * M_PI) * SECTORS) % SECTORS;
        }
        const double distance_mm =
            fabs(orbit->parts[index].height_mm - orbit->parts[index ? index - 1 : 1].height_mm);
        if (__builtin_popcount(sectors) < LEAST_SECTORS || range->top_mm - range->bottom_mm > distance_mm / 4)
            return false;
    }
    return true;
}

bool stack_find_parts(double least_gap_mm, struct orbit *orbit, struct error *error)
{
    const size_t count = (size_t)orbit->view_count;
    double *heights_mm = calloc(count, sizeof *heights_mm);
    orbit->views = calloc(count, sizeof *orbit->views);
    bool ok = (heights_mm && orbit->views) || OUT_OF_MEMORY(error, "the angles");
    if (ok) {
        for (size_t view = 0; view < count; view++)
            heights_mm[view] = orbit->poses[view].source.z;
        statistics_sort(heights_mm, count);
        ok = list_parts(heights_mm, least_gap_mm, orbit, error);
    }
    free(heights_mm);
    if (ok && !assign_views(orbit))
        orbit->part_count = 0;
    return ok;
}

/* `poses` and `views` are scratch memory for the part's. */
static bool measure_part(struct orbit *orbit, int index, int first_rank, struct pose *poses, int *views,
                         struct error *error)
{
    struct orbit *part = &orbit->parts[index];
    for (int view = 0, count = 0; view < orbit->view_count; view++)
        if (orbit->views[view].part == index) {
            poses[count] = orbit->poses[view];
            views[count++] = view;
        }
    part->is_offset_detector = orbit->is_offset_detector;
    part->narrow_fan_rad = orbit->narrow_fan_rad;
    part->is_uneven = false;
    if (!circle_measure_angles(poses, orbit->is_closed, part, error))
        return false;
    for (int i = 0; i < part->view_count; i++) {
        orbit->views[views[i]] = part->views[i];
        orbit->views[views[i]].part = index;
        orbit->by_angle[first_rank + i] = views[part->by_angle[i]];
    }
    return true;
}

bool stack_measure_angles(struct orbit *orbit, struct error *error)
{
    const size_t count = (size_t)orbit->view_count;
    struct pose *poses = calloc(count, sizeof *poses);
    int *views = calloc(count, sizeof *views);
    orbit->by_angle = calloc(count, sizeof *orbit->by_angle);
    bool ok = (poses && views && orbit->by_angle) || OUT_OF_MEMORY(error, "the angles");
    for (int index = 0, rank = 0; ok && index < orbit->part_count;) {
        ok = measure_part(orbit, index, rank, poses, views, error);
        const bool starts_over = orbit->parts[index].is_closed && !orbit->is_closed;
        orbit->is_closed |= starts_over;
        rank = starts_over ? 0 : rank + orbit->parts[index].view_count;
        index = starts_over ? 0 : index + 1;
    }
    free(views);
    free(poses);
    orbit->arc_rad = 2 * M_PI;
    for (const struct orbit *part = orbit->parts; part < orbit->parts + orbit->part_count; part++) {
        orbit->arc_rad = fmin(orbit->arc_rad, part->arc_rad);
        orbit->step_rad = fmax(orbit->step_rad, part->step_rad);
        orbit->is_uneven |= part->is_uneven;
    }
    return ok;
}

bool stack_seam_is_narrow(const struct orbit *orbit, int lower_part)
{
    const struct height_range rim = orbit_seen_at_rim(orbit);
    const double distance_mm = orbit->parts[lower_part + 1].height_mm - orbit->parts[lower_part].height_mm;
    return rim.top_mm - rim.bottom_mm - distance_mm < LEAST_BLEND_ROWS * orbit_row_mm(orbit);
}

/* A part contributes to the slices that it sees out to the rim. At a narrow seam, both go on to just beyond
 * its middle, and the mask clears the voxels there that either of them misses. */
bool stack_share_heights(struct orbit *orbit, struct error *error)
{
    const struct height_range rim = orbit_seen_at_rim(orbit), axis = orbit->seen;
    const double half_blend_mm = LEAST_BLEND_ROWS / 2 * orbit_row_mm(orbit);
    struct orbit *first = orbit->parts, *last = first + orbit->part_count - 1;
    int narrow_count = 0;
    first->field.bottom_mm = -INFINITY;
    last->field.top_mm = INFINITY;
    for (struct orbit *lower = first, *upper = first + 1; lower < last; lower++, upper++) {
        lower->field.top_mm = lower->height_mm + rim.top_mm;
        upper->field.bottom_mm = upper->height_mm + rim.bottom_mm;
        if (!stack_seam_is_narrow(orbit, (int)(lower - first)))
            continue;
        const double top_mm = lower->height_mm + axis.top_mm, bottom_mm = upper->height_mm + axis.bottom_mm;
        lower->field.top_mm = fmin((top_mm + bottom_mm) / 2 + half_blend_mm, top_mm);
        upper->field.bottom_mm = fmax((top_mm + bottom_mm) / 2 - half_blend_mm, bottom_mm);
        narrow_count++;
    }
    orbit->field.bottom_mm = first->height_mm + axis.bottom_mm;
    orbit->field.top_mm = last->height_mm + axis.top_mm;
    return narrow_count <= MOST_NARROW_SEAMS ||
           REFUSE(error,
                  "the stack has %d seams at which its parts hardly overlap, and at most %d can be joined; "
                  "choose some of the parts with projections.range",
                  narrow_count, MOST_NARROW_SEAMS);
}
