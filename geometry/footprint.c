#include "geometry/footprint.h"

/* Covers the rounding of positions in float, and a pitched detector's bend between two knots. */
static const double MARGIN_PX = 1;

enum { CIRCLE_SIDES = 32, MOST_CORNERS = CIRCLE_SIDES + 4 };

/* A convex polygon round the computed voxels of a slice. A projection has its extremes at the corners. */
struct outline {
    struct vector corners[2 * MOST_CORNERS];
    int count;
};

/* Clips the polygon to the half plane corner . normal <= limit_mm (Sutherland-Hodgman). */
static struct outline cut(const struct outline *outline, struct vector normal, double limit_mm)
{
    struct outline result = {.count = 0};
    for (int i = 0; i < outline->count && result.count + 2 <= COUNT_OF(result.corners); i++) {
        const struct vector from = outline->corners[i], to = outline->corners[(i + 1) % outline->count];
        const double from_mm = vector_dot(from, normal) - limit_mm, to_mm = vector_dot(to, normal) - limit_mm;
        if (from_mm <= 0)
            result.corners[result.count++] = from;
        if ((from_mm <= 0) != (to_mm <= 0))
            result.corners[result.count++] =
                vector_step(from, from_mm / (from_mm - to_mm), vector_minus(to, from));
    }
    return result;
}

static struct outline outline_of(const struct grid *grid, double radius_mm)
{
    const double left = grid_position_mm(grid, 0, 0), right = grid_position_mm(grid, 0, grid->size[0] - 1);
    const double front = grid_position_mm(grid, 1, 0), back = grid_position_mm(grid, 1, grid->size[1] - 1);
    struct outline outline = {{{left, front, 0}, {right, front, 0}, {right, back, 0}, {left, back, 0}}, 4};
    for (int side = 0; side < CIRCLE_SIDES && isfinite(radius_mm); side++)
        outline = cut(&outline, vector_turn((struct vector){1, 0, 0}, 2 * M_PI * side / CIRCLE_SIDES),
                      radius_mm * (1 + 1e-9));
    return outline;
}

static void widen(double *least, double *most, double value)
{
    *least = value < *least ? value : *least;
    *most = value > *most ? value : *most;
}

/* Widens the bounds until both move one way from slice to slice, as they may not for a turned grid. */
static void make_monotonic(struct footprint *footprint)
{
    enum { LAST = FOOTPRINT_KNOTS - 1 };
    double *least = footprint->least_row_px, *most = footprint->most_row_px;
    const int step = least[LAST] + most[LAST] > least[0] + most[0] ? 1 : -1, start = step > 0 ? 0 : LAST;
    for (int i = 1, knot = start + step; i <= LAST; i++, knot += step) {
        most[knot] = fmax(most[knot], most[knot - step]);
        least[LAST - knot] = fmin(least[LAST - knot], least[LAST - knot + step]);
    }
}

void footprint_set_rows(struct footprint *footprint, double least_px, double most_px)
{
    for (int knot = 0; knot < FOOTPRINT_KNOTS; knot++) {
        footprint->least_row_px[knot] = least_px;
        footprint->most_row_px[knot] = most_px;
    }
}

struct footprint footprint_measure(const struct grid *grid, struct span slices, double radius_mm,
                                   const struct pose *poses, int pose_count)
{
    struct footprint footprint = {
        .slices = slices, .least_column_px = INFINITY, .most_column_px = -INFINITY, .least_depth = INFINITY};
    double heights_mm[FOOTPRINT_KNOTS], most_depth = 0;
    for (int knot = 0; knot < FOOTPRINT_KNOTS; knot++) {
        heights_mm[knot] =
            grid_position_mm(grid, 2, slices.first + (slices.count - 1.0) * knot / (FOOTPRINT_KNOTS - 1));
        footprint.least_row_px[knot] = INFINITY;
        footprint.most_row_px[knot] = -INFINITY;
    }
    const struct outline outline = outline_of(grid, radius_mm);
    for (int view = 0; view < pose_count; view++) {
        const struct projector projector = pose_projector(&poses[view]);
        for (int corner = 0; corner < outline.count; corner++)
            for (int knot = 0; knot < FOOTPRINT_KNOTS; knot++) {
                struct vector point = outline.corners[corner];
                point.z = heights_mm[knot];
                const struct detector_point hit = projector_map(&projector, point);
                widen(&footprint.least_row_px[knot], &footprint.most_row_px[knot], hit.row_px);
                widen(&footprint.least_column_px, &footprint.most_column_px, hit.column_px);
                widen(&footprint.least_depth, &most_depth, hit.depth);
            }
    }
    make_monotonic(&footprint);
    return footprint;
}

/* The pixels that bilinear samples in [least_px, most_px] touch, limited to `allowed`. */
static struct span pixels_touched(double least_px, double most_px, int size, struct span allowed)
{
    const double middle = (size - 1) / 2.0, low = allowed.first, high = span_end(allowed);
    const double first = floor(least_px + middle - MARGIN_PX), end = floor(most_px + middle + MARGIN_PX) + 2;
    return span_between((int)fmin(fmax(first, low), high), (int)fmin(fmax(end, low), high));
}

struct span footprint_rows(const struct footprint *footprint, struct span slices, int rows)
{
    if (slices.count == 0)
        return (struct span){0, 0};
    /* The least row is concave in z and the most is convex, so chords between knots err on the safe side.
     * Each voxel's row is monotonic in z, so the end slices hold the extremes. */
    double least_px = INFINITY, most_px = -INFINITY;
    const int ends[2] = {slices.first, span_end(slices) - 1};
    for (int i = 0; i < 2; i++) {
        const double position = (ends[i] - footprint->slices.first) * (FOOTPRINT_KNOTS - 1.0) /
                                int_max(footprint->slices.count - 1, 1);
        const int knot = int_clamp((int)position, 0, FOOTPRINT_KNOTS - 2);
        const double *bounds[2] = {footprint->least_row_px + knot, footprint->most_row_px + knot};
        for (int j = 0; j < 2; j++)
            widen(&least_px, &most_px, bounds[j][0] + (position - knot) * (bounds[j][1] - bounds[j][0]));
    }
    return pixels_touched(least_px, most_px, rows, (struct span){0, rows});
}

struct span footprint_columns(const struct footprint *footprint, int columns, int overhang)
{
    return pixels_touched(footprint->least_column_px, footprint->most_column_px, columns,
                          span_between(-overhang, columns + overhang));
}
