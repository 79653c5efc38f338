#include "geometry/height_weights.h"

#include "geometry/helix.h"

#include <stdlib.h>
#include <string.h>

/* The window of a helix fades over this share of its height at each end; see Stierstorfer et al., Phys. Med.
 * Biol. 49, 2209 (2004). */
static const double FADING_SHARE = 0.2;

/* The views fade in over this angle at both ends of a helix, since an abrupt end would leave streaks. */
static const double END_FADE_RAD = M_PI / 4;

/* A window never closes wholly, so that a view that alone sees a height gets all the weight. */
static const double LEAST_WINDOW = 1e-6;

/* A voxel is interpolated from rows up to this far from its own. */
enum { SAMPLED_ROWS = 3 };

static double fade(double part, double whole)
{
    const double t = whole > 0 ? fmin(fmax(part / whole, 0), 1) : 1;
    return fmax(t * t * (3 - 2 * t), LEAST_WINDOW);
}

/* A part fades over its whole overlap with each neighbour, but over no more than half of what it sees. */
static double part_window(const struct orbit *orbit, int part, double z_mm)
{
    const struct field_of_view *own = &orbit->parts[part].field;
    if (z_mm < own->bottom_mm || z_mm > own->top_mm)
        return 0;
    const double most_mm = (orbit->seen.top_mm - orbit->seen.bottom_mm) / 2;
    const double below_mm = part > 0 ? orbit->parts[part - 1].field.top_mm - own->bottom_mm : 0,
                 above_mm =
                     part + 1 < orbit->part_count ? own->top_mm - orbit->parts[part + 1].field.bottom_mm : 0;
    return fade(z_mm - own->bottom_mm, fmin(below_mm, most_mm)) *
           fade(own->top_mm - z_mm, fmin(above_mm, most_mm));
}

double stack_part_weight(const struct orbit *orbit, int part, double z_mm)
{
    const double own = part_window(orbit, part, z_mm);
    double sum = own;
    for (int step = -1; own > 0 && step <= 1; step += 2)
        for (int other = part + step; other >= 0 && other < orbit->part_count; other += step) {
            const double window = part_window(orbit, other, z_mm);
            if (window == 0)
                break;
            sum += window;
        }
    return own > 0 ? own / sum : 0;
}

struct height_range height_weights_reach(const struct height_weights *weights, int view)
{
    const struct orbit *orbit = &weights->orbit;
    if (orbit->kind == ORBIT_STACK) {
        const struct field_of_view *field = &orbit->parts[orbit->views[view].part].field;
        return (struct height_range){field->bottom_mm, field->top_mm};
    }
    const double z_mm = orbit->poses[view].source.z;
    if (orbit->helix.formula == HELIX_EXACT) {
        const double middle_mm = (z_mm + orbit->poses[int_max(view - 1, 0)].source.z) / 2;
        return (struct height_range){middle_mm - weights->reach_mm, middle_mm + weights->reach_mm};
    }
    const struct height_range rim = orbit_seen_at_rim(orbit);
    return (struct height_range){z_mm + rim.bottom_mm, z_mm + rim.top_mm};
}

static struct span levels_within(const struct height_weights *weights, struct height_range range)
{
    const double count = weights->level_count;
    return span_between(
        (int)fmin(fmax(ceil((range.bottom_mm - weights->first_mm) / weights->level_mm), 0), count),
        (int)fmin(fmax(floor((range.top_mm - weights->first_mm) / weights->level_mm) + 1, 0), count));
}

static double height_of_level(const struct height_weights *weights, int level)
{
    return weights->first_mm + level * weights->level_mm;
}

/* Adds the window of the source at that position to the sums of those levels, or with `divides` divides it by
 * them. Returns false if it reaches none of them. */
static bool apply_window(const struct height_weights *weights, double position_rad, struct span levels,
                         bool divides, float *sums)
{
    const struct orbit *orbit = &weights->orbit;
    double ends_rad[2];
    helix_ends_rad(orbit, ends_rad);
    const double inside_rad = fmin(position_rad - ends_rad[0], ends_rad[1] - position_rad),
                 source_mm = helix_height_mm(orbit, position_rad), scale = fade(inside_rad, END_FADE_RAD);
    const struct height_range rim = orbit_seen_at_rim(orbit),
                              range = {source_mm + rim.bottom_mm, source_mm + rim.top_mm};
    const struct span reached = span_overlap(levels, levels_within(weights, range));
    if (!divides && (inside_rad < 0 || reached.count == 0))
        return false;
    for (int level = levels.first; level < span_end(levels); level++) {
        const double z_mm = height_of_level(weights, level);
        const float window = span_holds(reached, level)
                                 ? (float)(scale * fade(fmin(z_mm - range.bottom_mm, range.top_mm - z_mm),
                                                        FADING_SHARE * (rim.top_mm - rim.bottom_mm)))
                                 : 0;
        float *sum = &sums[level - levels.first];
        *sum = !divides ? *sum + window : window > 0 ? window / (*sum + window) : 0;
    }
    return true;
}

/* `row` is zero, and `levels` lie within the view's reach. */
static void fill_row(const struct height_weights *weights, int view, struct span levels, float *row)
{
    const struct orbit *orbit = &weights->orbit;
    if (orbit->kind == ORBIT_HELIX && orbit->helix.formula == HELIX_WEIGHTED) {
        const double position_rad = orbit->views[view].position_rad;
        for (int step = -1; step <= 1; step += 2)
            for (int turns = step;
                 apply_window(weights, position_rad + 2 * M_PI * turns, levels, false, row);)
                turns += step;
        apply_window(weights, position_rad, levels, true, row);
        return;
    }
    for (int i = 0; i < levels.count; i++)
        row[i] = orbit->kind == ORBIT_HELIX
                     ? 1
                     : (float)stack_part_weight(orbit, orbit->views[view].part,
                                                height_of_level(weights, levels.first + i));
}

void height_weights_fill(const struct height_weights *weights, const struct texel_layout *layout,
                         struct span views, struct span levels, float *table)
{
    for (int index = views.first; index < span_end(views);
         index += layout->layer_views, table += levels.count) {
        const int view = layout->views[index];
        memset(table, 0, (size_t)levels.count * sizeof *table);
        const struct span reached =
            view == NO_VIEW
                ? (struct span){0}
                : span_overlap(levels, levels_within(weights, height_weights_reach(weights, view)));
        if (reached.count > 0)
            fill_row(weights, view, reached, table + (reached.first - levels.first));
    }
}

bool grid_is_tilted(const struct grid *grid)
{
    return grid_frame_of(grid).axes[2][2] != 1;
}

static void choose_levels(const struct grid *grid, struct height_weights *weights)
{
    const struct grid_frame frame = grid_frame_of(grid);
    weights->is_tilted = grid_is_tilted(grid);
    weights->level_mm = weights->is_tilted
                            ? fmax(orbit_row_mm(&weights->orbit),
                                   fmin(fmin(grid->voxel_mm[0], grid->voxel_mm[1]), grid->voxel_mm[2]) / 2)
                            : grid->voxel_mm[2];
    weights->level_count = weights->is_tilted
                               ? 2 * (int)ceil(grid_half_extent_mm(grid, 2) / weights->level_mm) + 3
                               : grid->size[2];
    weights->first_mm = grid->center_mm[2] - (weights->level_count - 1) / 2.0 * weights->level_mm;
    for (int axis = 0; axis < 3; axis++)
        weights->plane.steps[axis] =
            weights->is_tilted ? (float)(frame.steps_mm[axis][2] / weights->level_mm) : axis == 2;
    weights->plane.steps[3] = 0.5f * (float)weights->level_count;
}

/* The exact formula takes the difference of each view and the one before. So does the other view of its pair
 * in the FFT, which affects its rounding. */
static void list_views(const struct texel_layout *layout, struct height_weights *weights)
{
    const int lead = weights->reach_mm > 0 ? 2 : 0, last = weights->level_count - 1;
    struct span *below = weights->views_below, *above = weights->views_above;
    for (int index = 0; index < layout->packed_count; index++) {
        if (layout->views[index] == NO_VIEW)
            continue;
        const struct span levels =
                              levels_within(weights, height_weights_reach(weights, layout->views[index])),
                          needed = span_between(int_max(index - lead, 0) / VIEW_MULTIPLE * VIEW_MULTIPLE,
                                                round_up(index + 1, VIEW_MULTIPLE));
        if (levels.count > 0) {
            below[levels.first] = span_hull(below[levels.first], needed);
            above[span_end(levels) - 1] = span_hull(above[span_end(levels) - 1], needed);
        }
    }
    for (int level = 1; level <= last; level++) {
        below[level] = span_hull(below[level], below[level - 1]);
        above[last - level] = span_hull(above[last - level], above[last - level + 1]);
    }
}

bool height_weights_create(const struct orbit *orbit, const struct grid *grid, double radius_mm,
                           const struct texel_layout *layout, struct height_weights *weights,
                           struct error *error)
{
    *weights = (struct height_weights){0};
    if (orbit->kind == ORBIT_CIRCLE)
        return true;
    weights->orbit = *orbit;
    choose_levels(grid, weights);
    if (orbit_is_exact_helix(orbit))
        weights->reach_mm = helix_reach_mm(orbit, radius_mm) + SAMPLED_ROWS * orbit_row_mm(orbit) +
                            (weights->is_tilted ? weights->level_mm : 0);
    weights->views_below = calloc((size_t)weights->level_count, sizeof *weights->views_below);
    weights->views_above = calloc((size_t)weights->level_count, sizeof *weights->views_above);
    if (!weights->views_below || !weights->views_above)
        return OUT_OF_MEMORY(error, "the views of each slice");
    list_views(layout, weights);
    return true;
}

void height_weights_free(struct height_weights *weights)
{
    free(weights->views_below);
    free(weights->views_above);
    *weights = (struct height_weights){0};
}

/* Half the levels that the middles of that many slices span, and one more for the rounding. */
static double half_levels(const struct height_weights *weights, const struct grid *grid, int slices)
{
    const float *steps = weights->plane.steps;
    return (fabs((double)steps[0]) * (grid->size[0] - 1) + fabs((double)steps[1]) * (grid->size[1] - 1) +
            fabs((double)steps[2]) * (slices - 1)) /
               2 +
           1;
}

struct span height_weights_levels(const struct height_weights *weights, const struct grid *grid,
                                  struct span slices)
{
    if (!weights->is_tilted || slices.count == 0)
        return slices;
    const double middle = weights->plane.steps[3] +
                          weights->plane.steps[2] * (slices.first + (slices.count - grid->size[2]) / 2.0),
                 half = half_levels(weights, grid, slices.count);
    return span_between((int)fmax(middle - half, 0), (int)fmin(middle + half + 1, weights->level_count));
}

int height_weights_most_levels(const struct height_weights *weights, const struct grid *grid, int slices)
{
    return !height_weights_apply(weights) ? 0
           : weights->is_tilted           ? (int)(2 * half_levels(weights, grid, slices)) + 3
                                          : slices;
}

struct span height_weights_views(const struct height_weights *weights, struct span levels)
{
    return levels.count == 0
               ? (struct span){0, 0}
               : span_overlap(weights->views_below[span_end(levels) - 1], weights->views_above[levels.first]);
}
