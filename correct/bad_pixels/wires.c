/* Tells a dense wire, pin or wall from defective pixels, which are as dark. */
#include "correct/bad_pixels/search.h"

#include <math.h>

/* The pixels sample a tube's wall differently on its two sides, so its transmissions there may differ by
 * this factor. */
static const float MIRROR_FACTOR = 4;

/* A pixel beside a wire's black ones has less than this share of the next one's light. */
static const float SOFT_SHARE = 0.9F;

/* How far from a black line a bright pixel is sought, in bins. The kernels never fill the edges of a wider
 * shadow. */
enum { THIN_LINE_REACH = 2, OSCILLATING_LINE_REACH = 6 };

/* Whether a run is marked as defective already. Then its test does not use the axis, which could cost a
 * second calibration. */
static bool is_bad_already(const struct search *search, int row, int first, int end)
{
    for (int column = first; column < end; column++)
        if (!search->marks[index_of(search, column, row)].is_bad &&
            !search->is_bad_bin[bin_of(search, column, row)])
            return false;
    return true;
}

/* Whether a black run has the rounded profile of a wire's shadow: its outermost pixels are brighter than
 * its middle, or the pixels beside it are darker than the next ones. */
static bool has_soft_edges(const struct search *search, int row, int first, int end)
{
    if (first < 2 || end + 2 > search->columns)
        return false;
    const float middle = pixel_range_at(search, (first + end - 1) / 2, row).high;
    bool is_soft = false;
    for (int side = 0; side < 2; side++) {
        const int outwards = side ? 1 : -1, edge = side ? end - 1 : first;
        is_soft |= (end - first > 2 && pixel_range_at(search, edge, row).low > middle) ||
                   pixel_range_at(search, edge + outwards, row).high <
                       SOFT_SHARE * pixel_range_at(search, edge + 2 * outwards, row).low;
    }
    return is_soft;
}

/* What stands still in the views is round about the axis: a wire on it, or a tube's wall, which is as dark on
 * the other side. */
bool wires_is_symmetric_about_axis(const struct search *search, int row, int first, int end, double reach_px,
                                   double uncertainty_px)
{
    if (is_bad_already(search, row, first, end))
        return false;
    search->wire_flags->has_used_axis = true;
    const double axis = axis_line_column(&search->axis, row), middle = (first + end - 1) / 2.0;
    bool is_explained = fabs(middle - axis) < reach_px;
    const float own = fmaxf(pixel_range_at(search, (int)middle, row).high, DEAD_LEVEL);
    const int mirrored = (int)floor(fmin(fmax(2 * axis - middle, -2), search->columns));
    /* Two black runs may both be dead, as two borders often are. */
    const bool may_be_black =
        first > 0 && end < search->columns && (search->has_flats || has_soft_edges(search, row, first, end));
    for (int column = int_max(mirrored, 0); column <= int_min(mirrored + 1, search->columns - 1); column++)
        is_explained |= (column < first - 1 || column > end) &&
                        !search->is_bad_bin[bin_of(search, column, row)] &&
                        pixel_range_at(search, column, row).high < fminf(MIRROR_FACTOR * own, WEAK_SHARE) &&
                        (may_be_black || !is_black(search, column, row));
    if (!is_explained && fabs(middle - axis) < reach_px + uncertainty_px) {
        search->wire_flags->has_undecided_pixels = true;
        is_explained = true;
    }
    if (is_explained)
        search->wire_flags->has_wire_pixels = true;
    return is_explained;
}

/* An opaque wire on the axis looks like dead columns. It is more than a speck, and one of these tells it
 * apart: the flats show the pixels alive, it ends within the image, its edges are soft, or it is wide and
 * exactly centred. */
bool wires_may_explain(const struct search *search, int column, int row)
{
    int first = column, end = column + 1;
    while (first > 0 && is_black(search, first - 1, row))
        first--;
    while (end < search->columns && is_black(search, end, row))
        end++;
    if (is_alive(search, first, row - 1) && is_alive(search, first, row + 1) && search->rows > 1)
        return false;
    const bool ends = !(is_black(search, first, 0) && is_black(search, first, search->rows - 1));
    if (search->has_flats || ends || has_soft_edges(search, row, first, end))
        return wires_is_symmetric_about_axis(search, row, first, end, search->has_flats ? 1.5 : 0.75, 0);
    return end - first > 2 && wires_is_symmetric_about_axis(search, row, first, end, 0.3, 0);
}

/* Whether a pixel within `reach` bins of one, in some direction, is bright in every view. */
static bool has_bright_side(const struct search *search, int column, int row, int right, int down, int reach)
{
    for (int distance = 1; distance <= reach * search->bin; distance++) {
        const int x = column + distance * right, y = row + distance * down;
        if (x >= 0 && x < search->columns && y >= 0 && y < search->rows &&
            !is_nearly_black(search, calibration_gain(search->calibration, bin_of(search, x, y)),
                             search->low[index_of(search, x, y)], 4))
            return true;
    }
    return false;
}

/* The views in which a pixel lies on a thin, nearly black line: it is bright on two opposite sides, and
 * another dark pixel adjoins it. */
static unsigned line_views_at(const struct search *search, int column, int row, int reach)
{
    if (!(has_bright_side(search, column, row, -1, 0, reach) &&
          has_bright_side(search, column, row, 1, 0, reach)) &&
        !(has_bright_side(search, column, row, 0, -1, reach) &&
          has_bright_side(search, column, row, 0, 1, reach)))
        return 0;
    unsigned adjoining = search->rows == 1 ? ~0U : 0;
    for (int y = int_max(row - 1, 0); y <= int_min(row + 1, search->rows - 1); y++)
        for (int x = int_max(column - 1, 0); x <= int_min(column + 1, search->columns - 1); x++)
            adjoining |= x == column && y == row ? 0 : search->marks[index_of(search, x, y)].dark_views;
    return adjoining & search->marks[index_of(search, column, row)].dark_views;
}

/* Whether a shadow moves to and fro over a few pixels, as that of a wire near the axis does: each of two
 * pixels is dark in a view in which the other is not. A detector column that fails now and then does so in
 * all its pixels at once. */
static bool shadow_oscillates(const struct search *search, int column, int row)
{
    const unsigned own = search->marks[index_of(search, column, row)].dark_views;
    const int reach = OSCILLATING_LINE_REACH * search->bin;
    for (int x = int_max(column - reach, 0); x <= int_min(column + reach, search->columns - 1); x++) {
        const unsigned other = search->marks[index_of(search, x, row)].dark_views;
        if ((own & ~other) && (other & ~own) && line_views_at(search, x, row, OSCILLATING_LINE_REACH))
            return true;
    }
    return false;
}

/* Looks for thin, black shadows of the sample. The kernels fill a black sample between bright ones, which
 * would erase a thin wire off the axis. Unlike a failing pixel, its shadow reaches new pixels in each
 * view. A foil that stands still is known by flat images that show its pixels alive. */
static bool find_black_lines(void *context, int row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct search *search = context;
    const unsigned all = (1U << int_min(search->view_count, MARKED_VIEWS)) - 1;
    for (int column = 0; column < search->columns; column++) {
        const size_t i = index_of(search, column, row);
        const unsigned dark = search->marks[i].dark_views, first = dark & -dark;
        if (!dark || search->marks[i].is_bad || search->is_bad_bin[bin_of(search, column, row)])
            continue;
        const bool recovers = dark != (all & -first);
        if (shadow_oscillates(search, column, row))
            search->wire_flags->line_views |= line_views_at(search, column, row, OSCILLATING_LINE_REACH);
        else if (recovers)
            search->wire_flags->line_views |= first & line_views_at(search, column, row, THIN_LINE_REACH);
        else if (dark == all && search->has_flats && line_views_at(search, column, row, THIN_LINE_REACH))
            search->wire_flags->has_wire_pixels = true;
    }
    return true;
}

bool wires_find_lines(const struct search *search, struct pool *pool, bool *has_lines, struct error *error)
{
    struct search shared = *search;
    if (!pool_run(pool, find_black_lines, &shared, search->rows, error))
        return false;
    int views = 0;
    for (unsigned bits = search->wire_flags->line_views; bits; bits &= bits - 1)
        views++;
    *has_lines = search->wire_flags->has_wire_pixels || 3 * views >= search->view_count;
    return true;
}
