#include "correct/view_levels.h"

#include "core/statistics.h"
#include "kernels/pixel.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PROBES = 128, MOST_NAMED = 5 };

/* A view is black if its brightest part has this much more attenuation than is usual. */
static const float BLACK_ATTENUATION = 2;

/* With less mean attenuation in the row, a view without the sample cannot be told from the others. */
static const float LEAST_SAMPLE_ATTENUATION = 0.05F;

bool view_levels_create(const struct scan *scan, const struct calibration *calibration, int row,
                        struct view_levels *levels, struct error *error)
{
    const size_t views = (size_t)scan->view_count;
    *levels = (struct view_levels){scan, calibration, row, calloc(3 * views, sizeof(float)),
                                   .is_recorded = calloc(views, sizeof *levels->is_recorded)};
    if (!levels->least || !levels->is_recorded)
        return OUT_OF_MEMORY(error, "the search for blank projections");
    levels->mean = levels->least + views;
    levels->scratch = levels->mean + views;
    return true;
}

void view_levels_free(struct view_levels *levels)
{
    free(levels->least);
    free(levels->is_recorded);
}

void view_levels_record(struct view_levels *levels, int view, struct span rows, const void *samples)
{
    if (!span_holds(rows, levels->row) || atomic_exchange(&levels->is_recorded[view], true))
        return;
    const struct row_parameters *parameters = &levels->calibration->row;
    const struct raw_band band = {samples, levels->calibration->gains, rows.first};
    const int stride = divide_up(parameters->columns, MOST_PROBES);
    float values[MOST_PROBES];
    double sum = 0;
    size_t count = 0;
    for (int column = 0; column < parameters->columns; column += stride) {
        const struct reading reading = reading_at(parameters, &band, column, levels->row);
        if (reading.kind <= READING_BLACK)
            sum += values[count++] = reading.attenuation - calibration_flux(levels->calibration, view);
    }
    /* The 5th percentile, since the very least may be a hot pixel. */
    levels->least[view] = statistics_select(values, count, 0.05);
    levels->mean[view] = count ? (float)(sum / (double)count) : 0;
}

bool view_levels_read_rest(struct view_levels *levels, struct error *error)
{
    const struct span rows = {levels->row, 1};
    void *samples = malloc(scan_row_bytes(levels->scan));
    bool ok = samples || OUT_OF_MEMORY(error, "the search for blank projections");
    for (int view = 0; ok && view < levels->scan->view_count; view++) {
        if (levels->is_recorded[view])
            continue;
        ok = calibration_read_rows(levels->calibration, levels->scan, view, rows, samples, error);
        if (ok)
            view_levels_record(levels, view, rows, samples);
    }
    free(samples);
    return ok;
}

static float median_of(const struct view_levels *levels, const float *values)
{
    const size_t views = (size_t)levels->scan->view_count;
    return statistics_select(memcpy(levels->scratch, values, views * sizeof *values), views, 0.5);
}

/* Marks the views without the sample in `scratch`. A small sample may leave the row for part of the turn, but
 * not from one view to the next. */
static void mark_empty(const struct view_levels *levels, float air, float usual)
{
    const int views = levels->scan->view_count;
    memset(levels->scratch, 0, (size_t)views * sizeof *levels->scratch);
    for (int first = 0, end = 0; usual >= LEAST_SAMPLE_ATTENUATION && first < views; first = ++end) {
        while (end < views && levels->mean[end] - air <= 0.1F * usual)
            end++;
        const bool is_abrupt = (first == 0 || levels->mean[first - 1] - air > 0.7F * usual) &&
                               (end == views || levels->mean[end] - air > 0.7F * usual);
        for (int view = first; is_abrupt && view < end; view++)
            levels->scratch[view] = 1;
    }
}

void view_levels_warn(const struct view_levels *levels, const struct observer *observer)
{
    const struct scan *scan = levels->scan;
    const float air = median_of(levels, levels->least), usual = median_of(levels, levels->mean) - air;
    mark_empty(levels, air, usual);
    char names[768] = "";
    int count = 0;
    for (int view = 0; view < scan->view_count; view++) {
        const bool is_black = levels->least[view] > air + fmaxf(BLACK_ATTENUATION, usual);
        if ((!is_black && levels->scratch[view] == 0) || ++count > MOST_NAMED)
            continue;
        text_append(names, sizeof names, "%sprojection %d, in %s (%s)", count > 1 ? "; " : "",
                    scan_image_of(scan, view), scan_view_name(scan, view), is_black ? "black" : "no sample");
    }
    if (count)
        observer_note(observer, NOTE_WARNING,
                      "%d blank projection%s will leave streaks; to avoid that, list only the other files "
                      "and their angles. "
                      "Counting from 0: %s%s",
                      count, count > 1 ? "s" : "", names, count > MOST_NAMED ? "; ..." : "");
}
