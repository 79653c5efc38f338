#include "geometry/mask.h"

#include <stdlib.h>

/* The indices along an axis whose positions lie in [low_mm, high_mm], widened by `slack` voxels. */
static struct span indices_within(const struct grid *grid, int axis, double low_mm, double high_mm,
                                  double slack)
{
    const double origin_mm = grid_position_mm(grid, axis, 0), size = grid->size[axis];
    const double first = ceil((low_mm - origin_mm) / grid->voxel_mm[axis] - slack);
    const double end = floor((high_mm - origin_mm) / grid->voxel_mm[axis] + slack) + 1;
    return span_between((int)fmin(fmax(first, 0), size), (int)fmin(fmax(end, 0), size));
}

/* Exactly symmetric in x and y, as the GPU kernel requires: one thread takes a voxel and its quarter
 * turns. */
static bool is_inside(const struct grid *grid, int x, int y, double radius_mm)
{
    const double x_mm = grid_position_mm(grid, 0, x), y_mm = grid_position_mm(grid, 1, y);
    return x_mm * x_mm + y_mm * y_mm <= radius_mm * radius_mm;
}

bool mask_create(const struct grid *grid, double radius_mm, double bottom_mm, double top_mm,
                 struct mask *mask, struct error *error)
{
    radius_mm = grid_is_turned(grid) ? INFINITY : radius_mm;
    const struct span slices = grid_is_turned(grid) ? (struct span){0, grid->size[2]}
                                                    : indices_within(grid, 2, bottom_mm, top_mm, 1e-6);
    *mask = (struct mask){calloc((size_t)grid->size[1], sizeof *mask->lines), slices, .whole_slices = slices};
    if (!mask->lines)
        return OUT_OF_MEMORY(error, "the volume's mask");
    for (int y = 0; y < grid->size[1]; y++) {
        const double y_mm = grid_position_mm(grid, 1, y);
        const double half_mm = sqrt(fmax(radius_mm * radius_mm - y_mm * y_mm, 0));
        const struct span about = indices_within(grid, 0, -half_mm, half_mm, 1);
        int first = about.first, end = span_end(about);
        while (first < end && !is_inside(grid, first, y, radius_mm))
            first++;
        while (first < end && !is_inside(grid, end - 1, y, radius_mm))
            end--;
        mask->lines[y] = span_between(first, end);
        mask->slice_voxels += (uint64_t)mask->lines[y].count;
    }
    return true;
}

void mask_free(struct mask *mask)
{
    free(mask->lines);
    *mask = (struct mask){0};
}

void mask_limit_to(const struct grid *grid, double radius_mm, const struct coverage *coverage,
                   struct mask *mask)
{
    const struct height_range whole = coverage_inside_edges(coverage, fmin(radius_mm, grid_reach_mm(grid)));
    mask->whole_slices =
        span_overlap(mask->slices, indices_within(grid, 2, whole.bottom_mm, whole.top_mm, 0));
    mask->coverage = *coverage;
    mask->test =
        (struct voxel_test){grid_is_turned(grid) || coverage->seam_count > 0, grid_frame_of(grid), radius_mm};
    if (mask->test.is_needed)
        mask->whole_slices = (struct span){0, 0};
}

static struct span slices_at(const struct mask *mask, const struct grid *grid, int x, int y)
{
    return mask_has_end_slices(mask, mask->slices)
               ? span_overlap(mask->slices, covered_slices(grid, &mask->coverage, x, y))
               : mask->slices;
}

bool mask_holds(const struct mask *mask, const struct grid *grid, int x, int y, int z)
{
    if (mask->test.is_needed)
        return voxel_test_passes(&mask->test, &mask->coverage, x, y, z);
    return span_holds(mask->lines[y], x) &&
           (span_holds(mask->whole_slices, z) || span_holds(slices_at(mask, grid, x, y), z));
}

static int index_nearest_to_axis(const struct grid *grid, int axis)
{
    return (int)fmin(fmax(round(-grid_position_mm(grid, axis, 0) / grid->voxel_mm[axis]), 0),
                     grid->size[axis] - 1);
}

/* Apart from the core the mask is convex, so it is enough to test the corners and the voxels nearest to the
 * axis. */
bool mask_holds_all(const struct mask *mask, const struct grid *grid)
{
    const int x = index_nearest_to_axis(grid, 0), y = index_nearest_to_axis(grid, 1);
    bool holds = mask->coverage.seam_count == 0 && mask_holds(mask, grid, x, y, 0) &&
                 mask_holds(mask, grid, x, y, grid->size[2] - 1);
    for (int corner = 0; corner < 8; corner++)
        holds &= mask_holds(mask, grid, corner & 1 ? grid->size[0] - 1 : 0,
                            corner & 2 ? grid->size[1] - 1 : 0, corner & 4 ? grid->size[2] - 1 : 0);
    return holds;
}

/* In a lattice of the voxels. */
static bool some_voxel_passes(const struct mask *mask, const struct grid *grid)
{
    enum { SAMPLES = 128 };
    for (int z = 0; z < grid->size[2]; z += divide_up(grid->size[2], SAMPLES))
        for (int y = 0; y < grid->size[1]; y += divide_up(grid->size[1], SAMPLES))
            for (int x = 0; x < grid->size[0]; x += divide_up(grid->size[0], SAMPLES))
                if (mask_holds(mask, grid, x, y, z))
                    return true;
    return false;
}

bool mask_holds_any(const struct mask *mask, const struct grid *grid)
{
    if (mask->test.is_needed)
        return some_voxel_passes(mask, grid);
    for (int y = 0; y < grid->size[1]; y++)
        for (int x = mask->lines[y].first; x < span_end(mask->lines[y]); x++)
            if (slices_at(mask, grid, x, y).count > 0)
                return true;
    return false;
}

struct span mask_held_slices(const struct mask *mask, const struct grid *grid)
{
    /* A mistyped voxel size can make a vast grid. Sampling it keeps the refusal quick. */
    const int most_samples = 4096, y_step = divide_up(grid->size[1], most_samples);
    struct span held = {0};
    for (int y = 0; y < grid->size[1] && held.count < mask->slices.count; y += y_step) {
        const struct span line = mask->lines[y];
        for (int x = line.first; x < span_end(line); x += divide_up(line.count, most_samples))
            held = span_hull(held, slices_at(mask, grid, x, y));
    }
    return held;
}

void mask_clear_line(const struct mask *mask, const struct grid *grid, int y, struct span slices,
                     float *voxels)
{
    const size_t slice_voxels = grid_slice_voxels(grid);
    if (mask->test.is_needed) {
        for (int z = 0; z < slices.count; z++)
            for (int x = mask->lines[y].first; x < span_end(mask->lines[y]); x++)
                if (!voxel_test_passes(&mask->test, &mask->coverage, x, y, slices.first + z))
                    voxels[(size_t)z * slice_voxels + (size_t)y * (size_t)grid->size[0] + (size_t)x] = 0;
        return;
    }
    for (int x = mask->lines[y].first; x < span_end(mask->lines[y]); x++) {
        const struct span kept = slices_at(mask, grid, x, y);
        float *column = voxels + (size_t)y * (size_t)grid->size[0] + (size_t)x;
        for (int z = slices.first; z < int_min(kept.first, span_end(slices)); z++)
            column[(size_t)(z - slices.first) * slice_voxels] = 0;
        for (int z = int_max(span_end(kept), slices.first); z < span_end(slices); z++)
            column[(size_t)(z - slices.first) * slice_voxels] = 0;
    }
}
