/* A coarse stack cannot tell which line of a bin has failed, and skips most rows. So lines are judged at full
 * resolution, in a few views spread over the scan, by their residual against the lines on either side. A wire
 * or a thin wall stands out in the same way, but it moves into a column from the next one. A line has failed
 * only if it changes all at once from one view to the next, while its neighbours do not. Bisection finds that
 * view. */
#include "fit/lines.h"

#include "core/statistics.h"
#include "correct/attenuation.h"
#include "correct/image_pass.h"

#include <stdlib.h>

enum {
    SAMPLE_VIEWS = 9,
    PROBES = 32, /* the places along a line at which it is tested */
    WIDEST_RUN = 32,
    MARGIN = 2,      /* the good lines that are compared on each side of a run */
    MOST_RUNS = 24,  /* that are followed up, in each direction */
    LEAST_VIEWS = 5, /* a wire that turns round may rest in one column for fewer */
    BAND_PIXELS = 1 << 16,
};

/* At this share of the probes, a failed line differs from both its neighbours by this line integral, and by
 * this many times what they differ from theirs. The share is under a half for panels with split columns. */
static const float LEAST_SHARE = 0.4F, LEAST_DEVIATION = 0.05F, SHARPNESS = 3;

/* Some adjacent lines of one view, at the probes. */
struct line_profile {
    struct span lines;
    int probe_count;
    float (*values)[PROBES];
    bool is_change; /* the values are the differences between two views */
};

static int line_count(const struct scan *scan, bool is_row)
{
    return is_row ? scan->transform.rows : scan->transform.columns;
}

static int probe_place(int length, int probe_count, int probe)
{
    return (int)((2 * (int64_t)probe + 1) * length / (2 * (int64_t)probe_count));
}

static int band_rows(const struct scan *scan)
{
    return scan->decodes_whole_images
               ? scan->transform.rows
               : int_clamp(BAND_PIXELS / scan->transform.columns, 1, scan->transform.rows);
}

/* The profile's lines must be set, and its values have room for them. */
static bool read_profile(const struct fit_scan *checked, int view, bool is_row, struct line_profile *profile,
                         struct error *error)
{
    struct scan_reader reader;
    const struct scan *scan = scan_reader_open(checked->scan, &reader);
    const int length = line_count(scan, !is_row), columns = scan->transform.columns;
    const int most_rows = is_row || prefers_one_band(scan) ? band_rows(scan) : 1;
    const struct span lines = profile->lines, rows = is_row ? lines : (struct span){0, length};
    profile->probe_count = int_min(PROBES, length);
    float *band = malloc((size_t)most_rows * (size_t)columns * sizeof *band);
    bool ok = band || OUT_OF_MEMORY(error, "the search for failed detector lines");
    struct span held = {0};
    for (int i = 0; ok && i < (is_row ? lines.count : profile->probe_count); i++) {
        const int row = is_row ? lines.first + i : probe_place(length, profile->probe_count, i);
        if (!span_holds(held, row)) {
            held = span_overlap((struct span){row, most_rows}, rows);
            ok = attenuation_read_rows(checked->calibration, scan, view, held, band, error);
        }
        const float *values = band + (size_t)(row - held.first) * (size_t)columns;
        for (int probe = 0; ok && is_row && probe < profile->probe_count; probe++)
            profile->values[i][probe] = values[probe_place(length, profile->probe_count, probe)];
        for (int line = 0; ok && !is_row && line < lines.count; line++)
            profile->values[line][i] = values[lines.first + line];
    }
    free(band);
    scan_reader_close(&reader);
    return ok;
}

/* How far a run of lines lies outside the range of its two neighbours, at LEAST_SHARE of the probes; 0 if it
 * does not stand out sharply. At the detector's edge, one neighbour stands for both. */
static float deviation_of(const struct line_profile *profile, struct span run)
{
    const int first = run.first - profile->lines.first, end = first + run.count,
              last = profile->lines.count - 1;
    if (first == 0 && end > last)
        return 0;
    const int sides[2] = {first > 0 ? first - 1 : end, end <= last ? end : first - 1};
    float deviations[PROBES];
    for (int probe = 0; probe < profile->probe_count; probe++) {
        float low = INFINITY, high = -INFINITY, roughness = 0, least = INFINITY;
        for (int side = 0; side < 2; side++) {
            const float value = profile->values[sides[side]][probe];
            const int beyond = int_clamp(sides[side] + (sides[side] < first ? -1 : 1), 0, last);
            low = fminf(low, value);
            high = fmaxf(high, value);
            roughness += fabsf(value - profile->values[beyond][probe]);
        }
        for (int line = first; line < end; line++) {
            const float value = profile->values[line][probe];
            least = fminf(least, fmaxf(value - high, low - value));
            /* Good lines stand out beside failed ones too, but have not changed. */
            least = profile->is_change ? fminf(least, fabsf(value)) : least;
        }
        deviations[probe] = least > fmaxf(LEAST_DEVIATION, SHARPNESS * roughness) ? least : 0;
    }
    return statistics_select(deviations, (size_t)profile->probe_count, 1 - LEAST_SHARE);
}

/* Whether a run can begin or end before this line. */
static bool is_step(const struct line_profile *profile, int line)
{
    if (line == 0 || line == profile->lines.count)
        return true;
    int count = 0;
    for (int probe = 0; probe < profile->probe_count; probe++)
        count += fabsf(profile->values[line][probe] - profile->values[line - 1][probe]) > LEAST_DEVIATION;
    return (float)count >= LEAST_SHARE * (float)profile->probe_count - 1 && count > 0;
}

struct line_run {
    struct span lines;
    float deviation;
};

/* The strongest runs in one view. */
struct run_list {
    struct line_run runs[MOST_RUNS];
    int count;
};

static void add_run(struct run_list *list, struct line_run run)
{
    int place = int_min(list->count, MOST_RUNS - 1);
    if (list->count == MOST_RUNS && run.deviation <= list->runs[place].deviation)
        return;
    list->count = place + 1;
    for (; place > 0 && list->runs[place - 1].deviation < run.deviation; place--)
        list->runs[place] = list->runs[place - 1];
    list->runs[place] = run;
}

struct search {
    const struct fit_scan *checked;
    bool is_row;
    int views[SAMPLE_VIEWS];
    struct run_list found[SAMPLE_VIEWS];
    int task_count;
    bool has_thin_parts; /* of the sample: some run moved on, or faded */
};

static bool survey_views(void *context, int task, int thread, struct error *error)
{
    (void)thread;
    struct search *search = context;
    const int count = line_count(search->checked->scan, search->is_row);
    struct line_profile profile = {{0, count}, .values = calloc((size_t)count, sizeof *profile.values)};
    bool ok = profile.values || OUT_OF_MEMORY(error, "the search for failed detector lines");
    for (int index = task; ok && index < SAMPLE_VIEWS; index += search->task_count) {
        ok = read_profile(search->checked, search->views[index], search->is_row, &profile, error);
        for (int first = 0; ok && first < count; first++) {
            const int widest =
                is_step(&profile, first) ? int_min(WIDEST_RUN, int_min(count - first, count / 4)) : 0;
            for (int width = 1; width <= widest; width++) {
                const struct span lines = {first, width};
                const float deviation = is_step(&profile, first + width) ? deviation_of(&profile, lines) : 0;
                if (deviation > 0)
                    add_run(&search->found[index], (struct line_run){lines, deviation});
            }
        }
    }
    free(profile.values);
    return ok;
}

/* The run's deviation in a view; or, unless `base_view` is negative, in its difference from that one. */
static bool measure_run(const struct search *search, struct span run, int view, int base_view,
                        float *deviation, struct error *error)
{
    const struct span lines = span_overlap(
        span_widened(run, MARGIN), (struct span){0, line_count(search->checked->scan, search->is_row)});
    float values[2][WIDEST_RUN + 2 * MARGIN][PROBES] = {0};
    struct line_profile profile = {lines, .values = values[0], .is_change = base_view >= 0},
                        base = {lines, .values = values[1]};
    if (!read_profile(search->checked, view, search->is_row, &profile, error) ||
        (base_view >= 0 && !read_profile(search->checked, base_view, search->is_row, &base, error)))
        return false;
    for (int line = 0; line < lines.count; line++)
        for (int probe = 0; probe < profile.probe_count; probe++)
            values[0][line][probe] -= values[1][line][probe];
    *deviation = deviation_of(&profile, run);
    return true;
}

/* Follows a run from the sampled view `index` towards the scan's start (`way` -1) or its end (1), and gives
 * the last view that way in which it has failed; or -1 if it fades out instead of changing at once. */
static bool find_end(const struct search *search, struct line_run run, int index, int way, int *end_view,
                     struct error *error)
{
    int failed = search->views[index], good = -1;
    float deviation = 0;
    for (index += way; good < 0 && index >= 0 && index < SAMPLE_VIEWS; index += way) {
        if (!measure_run(search, run.lines, search->views[index], -1, &deviation, error))
            return false;
        *(deviation > 0 ? &failed : &good) = search->views[index];
    }
    while (good >= 0 && abs(good - failed) > 1) {
        const int middle = (good + failed) / 2;
        if (!measure_run(search, run.lines, middle, -1, &deviation, error))
            return false;
        *(deviation > 0 ? &failed : &good) = middle;
    }
    deviation = run.deviation;
    if (good >= 0 && !measure_run(search, run.lines, failed, good, &deviation, error))
        return false;
    *end_view = deviation > run.deviation / 2 ? failed : -1;
    return true;
}

static bool follow_run(struct search *search, struct line_run run, int index, struct fit *fit,
                       struct error *error)
{
    int first = -1, last = -1;
    if (!find_end(search, run, index, -1, &first, error) ||
        (first >= 0 && !find_end(search, run, index, 1, &last, error)))
        return false;
    const struct span views = span_between(first, last + 1);
    bool has_failed =
        last >= 0 && views.count >= LEAST_VIEWS && views.count < search->checked->scan->view_count;
    /* Bisection assumes that it fails throughout, which noise on a detector of few rows does not. */
    for (int i = 1; has_failed && i < LEAST_VIEWS; i++) {
        float deviation = 0;
        if (!measure_run(search, run.lines, first + part_of(views.count, LEAST_VIEWS, i).first, -1,
                         &deviation, error))
            return false;
        has_failed = deviation > 0;
    }
    search->has_thin_parts |= !has_failed && views.count < search->checked->scan->view_count;
    if (has_failed)
        fit->lines[fit->line_count++] = (struct failed_line){search->is_row, run.lines, views};
    return true;
}

static bool is_known(const struct fit *fit, bool is_row, struct span lines, int view)
{
    for (const struct failed_line *line = fit->lines; line < fit->lines + fit->line_count; line++)
        if (line->is_row == is_row && span_overlap(line->lines, lines).count && span_holds(line->views, view))
            return true;
    return false;
}

static bool has_run(const struct run_list *list, struct span lines)
{
    for (int i = 0; i < list->count; i++)
        if (list->runs[i].lines.first == lines.first && list->runs[i].lines.count == lines.count)
            return true;
    return false;
}

static bool is_in_all_views(const struct search *search, struct span lines)
{
    for (int index = 0; index < SAMPLE_VIEWS; index++)
        if (!has_run(&search->found[index], lines))
            return false;
    return true;
}

/* Whether some view has a run close beside these lines instead, as a wire near the axis has. */
static bool wanders(const struct search *search, struct span lines)
{
    for (const struct run_list *list = search->found; list < search->found + SAMPLE_VIEWS; list++)
        for (int i = 0; i < list->count; i++) {
            const struct span other = list->runs[i].lines;
            if (other.count <= lines.count + MARGIN &&
                span_overlap(other, span_widened(lines, MARGIN)).count &&
                span_overlap(other, lines).count < int_min(other.count, lines.count) && !has_run(list, lines))
                return true;
        }
    return false;
}

static bool search_lines(const struct fit_scan *checked, bool is_row, struct fit *fit, struct error *error)
{
    const struct scan *scan = checked->scan;
    const uint64_t task_bytes =
        scan_scratch_bytes(scan, band_rows(scan)) +
        (uint64_t)band_rows(scan) * (scan_row_bytes(scan) + scan->transform.columns * sizeof(float)) +
        (uint64_t)line_count(scan, is_row) * PROBES * sizeof(float);
    struct search search = {
        checked, is_row, .has_thin_parts = checked->calibration->row.repair.keeps_black_lines,
        .task_count = size_count(checked->context.memory_bytes, task_bytes, 1, SAMPLE_VIEWS)};
    for (int index = 0; index < SAMPLE_VIEWS; index++)
        search.views[index] = (int)((int64_t)(scan->view_count - 1) * index / (SAMPLE_VIEWS - 1));
    if (!pool_run(checked->context.pool, survey_views, &search, search.task_count, error))
        return false;
    /* The strongest of each view come first, and the later views before the earlier. */
    const int first_line = fit->line_count;
    int followed = 0;
    for (int rank = 0; rank < MOST_RUNS; rank++)
        for (int index = SAMPLE_VIEWS - 1;
             index >= 0 && followed < MOST_RUNS && fit->line_count < MOST_FAILED_LINES; index--) {
            const struct line_run run = search.found[index].runs[rank];
            if (rank >= search.found[index].count || is_in_all_views(&search, run.lines) ||
                is_known(fit, is_row, run.lines, search.views[index]))
                continue;
            if (wanders(&search, run.lines)) {
                search.has_thin_parts = true;
                continue;
            }
            followed++;
            if (!follow_run(&search, run, index, fit, error))
                return false;
        }
    /* A wire that is thinner than a pixel may come and go at once too, but it does not stay to the end for
     * long. */
    for (int i = fit->line_count - 1; search.has_thin_parts && i >= first_line; i--)
        if (span_end(fit->lines[i].views) < scan->view_count ||
            fit->lines[i].views.count < scan->view_count / 6)
            fit->lines[i] = fit->lines[--fit->line_count];
    return true;
}

bool lines_find(const struct fit_scan *checked, struct fit *fit, struct error *error)
{
    return !checked->config->corrections.bad_pixels || checked->scan->view_count <= LEAST_VIEWS ||
           (search_lines(checked, false, fit, error) && search_lines(checked, true, fit, error));
}
