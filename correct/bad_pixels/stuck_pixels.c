/* Finds the defective pixels that show in the projections themselves: dead, weak, stuck, or never finite. */
#include "correct/bad_pixels/search.h"
#include "os/memory.h"

#include <float.h>
#include <limits.h>

enum {
    LEAST_VIEWS = 4,
    MOST_VIEWS_SEEN = 8, /* a bit for each fits in a byte */
    LONGEST_DEAD_RUN_PX = 16,
    LONGEST_STUCK_RUN_PX = 4,
    TALLEST_DEAD_ROWS = 8,
    ROW_PROBES = 32, /* columns in which a row is tested for being stuck */
};

/* A pixel with so few counts in one view may have none in the next. */
static const float BLACK_COUNTS = 10;

/* A row is dead if this share of it is black. A thin horizontal plate is black in every view too, but not
 * along the whole row. */
static const float DEAD_ROW_SHARE = 0.97F;

/* A stuck pixel never changes, and is off its neighbours by this share. */
static const float STUCK_SHARE = 0.05F;

/* The scan without binning, which would dilute a defect. */
static struct scan searched_scan(const struct scan *scan)
{
    struct scan searched = *scan;
    searched.transform = transform_unbinned(&scan->transform);
    searched.type = transform_sample_type(&searched.transform, &scan->projections);
    return searched;
}

uint64_t stuck_pixels_table_bytes(const struct scan *scan)
{
    const struct scan searched = searched_scan(scan);
    return scan_pixels(&searched) * (2 * sizeof(float) + sizeof(struct pixel_marks));
}

uint64_t stuck_pixels_image_bytes(const struct scan *scan)
{
    const struct scan searched = searched_scan(scan);
    return image_pass_bytes(&searched, &searched.projections);
}

static void track_extremes(void *context, int image, int row, const float *values)
{
    const struct search *search = context;
    const int columns = search->columns;
    float *low = search->low + index_of(search, 0, row), *high = search->high + index_of(search, 0, row);
    for (int i = 0; image == 0 && i < columns; i++)
        low[i] = FLT_MAX, high[i] = -FLT_MAX;
    for (int i = 0; i < columns; i++) {
        const bool is_finite = fabsf(values[i]) <= FLT_MAX;
        low[i] = is_finite && values[i] < low[i] ? values[i] : low[i];
        high[i] = is_finite && values[i] > high[i] ? values[i] : high[i];
    }
    if (!search->calibration->row.takes_logarithm || image >= MARKED_VIEWS)
        return;
    /* One gain serves `bin` pixels side by side. */
    struct pixel_marks *marks = search->marks + index_of(search, 0, row);
    const size_t first_bin = bin_of(search, 0, row);
    for (int bin = 0, i = 0; i < columns; bin++) {
        const struct pixel_gain gain = calibration_gain(search->calibration, first_bin + (size_t)bin);
        for (const int end = i + search->bin; i < end; i++)
            if (is_nearly_black(search, gain, values[i], 1))
                marks[i].dark_views |= 1U << image;
    }
}

/* Whether the pixel beside a black run has its full brightness at once. At the edge of a shadow, the
 * signal goes on rising outwards. */
static bool is_sharp_edge(const struct search *search, int column, int row, int outwards)
{
    const int next = column + outwards;
    return is_alive(search, column, row) &&
           (next < 0 || next >= search->columns ||
            pixel_range_at(search, column, row).high > 0.7F * pixel_range_at(search, next, row).low);
}

static void mark_run(const struct search *search, int row, int first, int end)
{
    for (int column = first; column < end; column++)
        search->marks[index_of(search, column, row)].is_bad = true;
}

/* Marks short runs that are always far darker than two neighbours of about equal brightness. */
static void find_weak_runs(const struct search *search, int row)
{
    for (int first = 1; first + 1 < search->columns; first++) {
        const float before = pixel_range_at(search, first - 1, row).low;
        float brightest = pixel_range_at(search, first, row).high;
        for (int end = first + 1; end <= first + LONGEST_STUCK_RUN_PX && end < search->columns &&
                                  brightest < WEAK_SHARE * before && before > ALIVE_LEVEL;
             end++) {
            const struct pixel_range after = pixel_range_at(search, end, row);
            if (brightest < WEAK_SHARE * after.low && after.low > 0.7F * before &&
                before > 0.7F * after.low &&
                !wires_is_symmetric_about_axis(search, row, first, end, LONGEST_STUCK_RUN_PX,
                                               search->axis_uncertainty_px))
                mark_run(search, row, first, end);
            brightest = fmaxf(brightest, after.high);
        }
    }
}

/* Marks black runs with sharp edges. A run at the border of the image may be longer than one inside it. */
static void find_dead_runs(const struct search *search, int row)
{
    for (int first = 0, end = 0; first < search->columns; first = ++end) {
        while (end < search->columns && is_black(search, end, row))
            end++;
        const bool is_border = first == 0 || end == search->columns;
        if (end > first &&
            end - first <= int_min(is_border ? INT_MAX : LONGEST_DEAD_RUN_PX, search->columns / 4) &&
            is_sharp_edge(search, first - 1, row, -1) && is_sharp_edge(search, end, row, 1) &&
            !wires_may_explain(search, first, row))
            mark_run(search, row, first, end);
    }
}

/* Whether a pixel is constant, and differs from the pixels before and after its run. A wire on the axis is
 * constant too, but then so are its neighbours. So those must vary, unless the pixel is at the top of the
 * range. */
static bool is_stuck(const struct search *search, int column, int row, struct pixel_range before,
                     struct pixel_range after)
{
    const size_t i = index_of(search, column, row);
    const struct pixel_range own = pixel_range_at(search, column, row);
    const bool is_at_top = search->high[i] == (search->type == SAMPLE_UINT8 ? UINT8_MAX : UINT16_MAX);
    const bool neighbours_vary = before.varies && after.varies;
    return search->high[i] == search->low[i] &&
           (is_at_top || (neighbours_vary && fminf(before.low, after.low) > ALIVE_LEVEL)) &&
           (own.high < (1 - STUCK_SHARE) * fminf(before.low, after.low) ||
            own.low > (1 + STUCK_SHARE) * fmaxf(before.high, after.high));
}

static void find_stuck_runs(const struct search *search, int row)
{
    for (int first = 1; first + 1 < search->columns; first++) {
        if (search->high[index_of(search, first, row)] != search->low[index_of(search, first, row)])
            continue;
        const struct pixel_range before = pixel_range_at(search, first - 1, row);
        for (int end = first + 1; end <= first + LONGEST_STUCK_RUN_PX && end < search->columns &&
                                  is_stuck(search, end - 1, row, before, before);
             end++) {
            int column = first;
            while (column < end && is_stuck(search, column, row, before, pixel_range_at(search, end, row)))
                column++;
            /* Black pixels are constant behind a wire too. */
            if (column == end && !(is_black(search, first, row) && wires_may_explain(search, first, row)))
                mark_run(search, row, first, end);
        }
    }
}

static bool is_black_row(const struct search *search, int row)
{
    int others = 0;
    for (int column = 0; column < search->columns; column++)
        if (!is_black(search, column, row) && (float)++others > (1 - DEAD_ROW_SHARE) * (float)search->columns)
            return false;
    return true;
}

/* Whether a row belongs to a band of a few black rows with live pixels above and below. */
static bool is_dead_row(const struct search *search, int row)
{
    if (!is_black_row(search, row))
        return false;
    int above = row - 1, below = row + 1, alive = 0;
    while (above >= 0 && row - above <= TALLEST_DEAD_ROWS && is_black_row(search, above))
        above--;
    while (below < search->rows && below - row <= TALLEST_DEAD_ROWS && is_black_row(search, below))
        below++;
    for (int column = 0; column < search->columns; column++)
        alive += is_alive(search, column, above) && is_alive(search, column, below);
    return below - above - 1 <= int_min(TALLEST_DEAD_ROWS, search->rows / 4) && alive > search->columns / 8;
}

static bool is_constant_row(const struct search *search, int row)
{
    for (int column = 0; column < search->columns; column += divide_up(search->columns, ROW_PROBES))
        if (search->high[index_of(search, column, row)] > search->low[index_of(search, column, row)])
            return false;
    return true;
}

/* Whether a row belongs to a band of a few constant rows, most of whose pixels are stuck by the measure of
 * the rows above and below. */
static bool is_stuck_row(const struct search *search, int row)
{
    if (!is_constant_row(search, row))
        return false;
    int above = row - 1, below = row + 1, votes = 0;
    while (above >= 0 && row - above <= LONGEST_STUCK_RUN_PX && is_constant_row(search, above))
        above--;
    while (below < search->rows && below - row <= LONGEST_STUCK_RUN_PX && is_constant_row(search, below))
        below++;
    if (above < 0 || below == search->rows || below - above - 1 > LONGEST_STUCK_RUN_PX)
        return false;
    for (int column = 0; column < search->columns; column++)
        votes += is_stuck(search, column, row, pixel_range_at(search, column, above),
                          pixel_range_at(search, column, below));
    return votes > search->columns / 2;
}

static bool classify_row(void *context, int row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct search *search = context;
    for (size_t i = index_of(search, 0, row); i < index_of(search, 0, row + 1); i++)
        search->marks[i].is_bad = search->low[i] > search->high[i];
    if (!search->calibration->row.takes_logarithm)
        return true;
    if (is_dead_row(search, row) || is_stuck_row(search, row))
        mark_run(search, row, 0, search->columns);
    find_stuck_runs(search, row);
    find_dead_runs(search, row);
    find_weak_runs(search, row);
    return true;
}

/* Completes the columns that are stuck in part of their rows. Where such a column happens to match its
 * neighbours it does not stand out, but it still has the same constant value. */
static void complete_columns(const struct search *search)
{
    for (int column = 0; column < search->columns; column++) {
        int count = 0;
        float low = FLT_MAX, high = -FLT_MAX;
        for (int row = 0; row < search->rows; row++)
            if (search->marks[index_of(search, column, row)].is_bad) {
                count++;
                low = fminf(low, search->low[index_of(search, column, row)]);
                high = fmaxf(high, search->high[index_of(search, column, row)]);
            }
        for (int row = 0; count > search->rows / 8 && low >= 0.9F * high && row < search->rows; row++) {
            const size_t i = index_of(search, column, row);
            search->marks[i].is_bad |= search->low[i] >= low && search->high[i] <= high &&
                                       search->low[i] == search->high[i] && column > 0 &&
                                       pixel_range_at(search, column - 1, row).varies;
        }
    }
}

/* Marks a bin if a sixteenth of its pixels are defective. Fewer do less harm than interpolating the bin
 * would. */
static void mark_bins(const struct search *search, bool *is_bad)
{
    const int bin = search->bin;
    for (int top = 0; top < search->rows; top += bin)
        for (int left = 0; left < search->columns; left += bin) {
            int64_t count = 0;
            for (int row = top; row < top + bin; row++)
                for (int column = left; column < left + bin; column++)
                    count += search->marks[index_of(search, column, row)].is_bad;
            *is_bad++ |= 16 * count >= (int64_t)bin * bin;
        }
}

static bool classify_rows(const struct calibration_context *context, struct search *search,
                          struct error *error)
{
    *search->wire_flags = (struct wire_flags){.has_used_axis = false};
    return pool_run(context->pool, classify_row, search, search->rows, error);
}

/* Per-view poses come from a file, which a scan that is still being written may lack. So their axis is
 * computed only if a first pass shows that it matters. */
static bool classify_with_axis(const struct calibration_context *context,
                               const struct geometry_config *geometry, struct search *search,
                               struct error *error)
{
    if (geometry_has_poses(geometry)) {
        if (!classify_rows(context, search, error))
            return false;
        if (!search->wire_flags->has_used_axis)
            return true;
    }
    return axis_line_find(geometry, context->scan, &search->axis, error) &&
           classify_rows(context, search, error);
}

bool stuck_pixels_find(const struct calibration_context *context, const struct geometry_config *geometry,
                       struct calibration *calibration, bool *is_bad, struct error *error)
{
    if (context->scan->view_count < LEAST_VIEWS)
        return true;
    const struct scan scan = searched_scan(context->scan);
    struct calibration_context unbinned = *context;
    unbinned.scan = &scan;
    struct pages pages = pages_allocate(stuck_pixels_table_bytes(context->scan));
    if (!pages.memory)
        return OUT_OF_MEMORY(error, "a search for defective pixels");
    const size_t pixels = scan_pixels(&scan);
    float *low = (float *)pages.memory, *high = low + pixels;
    struct wire_flags wire_flags;
    struct search search = {.calibration = calibration,
                            .bin = context->scan->transform.bin,
                            .columns = scan.transform.columns,
                            .rows = scan.transform.rows,
                            .view_count = int_clamp(scan.view_count / 16, LEAST_VIEWS, MOST_VIEWS_SEEN),
                            .type = scan.type,
                            .axis_uncertainty_px =
                                !geometry_has_poses(geometry) && geometry->axis_offset_origin == ORIGIN_AUTO
                                    ? scan.transform.columns / 10.0
                                    : 0,
                            .black_counts = calibration->row.least_signal > 0 ? BLACK_COUNTS : 0,
                            .has_flats = scan.flats.count > 0,
                            .low = low,
                            .high = high,
                            .marks = (struct pixel_marks *)(high + pixels),
                            .is_bad_bin = is_bad,
                            .wire_flags = &wire_flags};
    const struct image_pass pass = {&scan.projections, search.view_count, NULL, track_extremes, &search};
    bool ok =
        image_pass_run(&unbinned, &pass, error) && classify_with_axis(&unbinned, geometry, &search, error);
    if (ok)
        complete_columns(&search);
    ok = ok && wires_find_lines(&search, context->pool, &calibration->row.repair.keeps_black_lines, error);
    if (ok) {
        mark_bins(&search, is_bad);
        calibration->axis = search.axis;
        calibration->depends_on_axis = wire_flags.has_used_axis && axis_line_may_move(geometry);
        calibration->has_undecided_pixels = wire_flags.has_undecided_pixels;
    }
    pages_free(&pages);
    return ok;
}
