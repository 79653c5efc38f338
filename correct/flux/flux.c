/* corrections.flux = true: measures the source's brightness in every projection, as the median attenuation
 * of cells that show air throughout the scan. The kernels subtract it. The user has asked for this, so the
 * test for air is more lenient than that of "auto". */
#include "core/statistics.h"
#include "correct/attenuation.h"
#include "correct/flux/air.h"
#include "correct/flux/background.h"

#include <stdlib.h>

/* Air is looked for in cells along a few bands of rows, so that little of each view is read. */
enum {
    MOST_BANDS = 5,
    BAND_ROWS = 6,
    MOST_CELLS_ACROSS = 128,
    MOST_CELLS = MOST_BANDS * MOST_CELLS_ACROSS,
    LEAST_CELL_COLUMNS = 3,
    SAMPLED_VIEWS = 32,
    ENOUGH_PIXELS = 8192,
};

/* Cells this close in attenuation see the same thing. */
static const float LEVEL_ATTENUATION = 0.01F;

/* The brightest cells count as air if, in some view, their attenuation is below the first value. Up to the
 * second, which is half the flat field's brightness, they count if they form a plateau across a seventh of
 * the image. The thin end of a truncated sample forms none. */
static const float NEAR_ATTENUATION = 0.1F, FAR_ATTENUATION = 0.7F;
enum { PLATEAUS_ACROSS = 7 };

/* The region that serves as a flux monitor, and what it has measured. */
struct monitor {
    const struct scan *scan;
    const struct calibration *calibration;
    struct span columns, rows; /* all that may be air */
    int bands, band_rows, across;
    bool is_air[MOST_CELLS];
    int sampled_count;
    float (*sampled)[MOST_CELLS];
    float *flux;
};

static struct span band_of(const struct monitor *monitor, int band)
{
    /* The outermost bands lie near the ends, where a short sample leaves air. */
    const double place = monitor->bands > 1 ? 0.02 + 0.96 * band / (monitor->bands - 1) : 0.5;
    return (struct span){monitor->rows.first + (int)(place * (monitor->rows.count - monitor->band_rows)),
                         monitor->band_rows};
}

static float cell_mean(const struct monitor *monitor, const float *band, int cell)
{
    const int first = monitor->columns.first + monitor->columns.count * cell / monitor->across;
    const int end = monitor->columns.first + monitor->columns.count * (cell + 1) / monitor->across;
    double sum = 0;
    for (int row = 0; row < monitor->band_rows; row++)
        for (int column = first; column < end; column++)
            sum += band[(size_t)row * (size_t)monitor->scan->transform.columns + (size_t)column];
    return (float)(sum / monitor->band_rows / (end - first));
}

/* Lists the attenuation of the cells that are taken for air so far. */
static bool read_air(const struct monitor *monitor, int view, float *cells, size_t *count,
                     struct error *error)
{
    float *values = malloc((size_t)monitor->scan->transform.columns * BAND_ROWS * sizeof *values);
    bool ok = values || OUT_OF_MEMORY(error, "a few rows");
    struct scan_reader reader;
    const struct scan *scan = scan_reader_open(monitor->scan, &reader);
    *count = 0;
    for (int band = 0; band < monitor->bands; band++)
        for (int cell = 0, reads = 0; ok && cell < monitor->across; cell++) {
            if (!monitor->is_air[band * monitor->across + cell])
                continue;
            ok = reads++ || attenuation_read_rows(monitor->calibration, scan, view, band_of(monitor, band),
                                                  values, error);
            if (ok)
                cells[(*count)++] = cell_mean(monitor, values, cell);
        }
    scan_reader_close(&reader);
    free(values);
    return ok;
}

static bool sample_view(void *context, int index, struct error *error)
{
    const struct monitor *monitor = context;
    size_t count = 0;
    return read_air(monitor, spread_view(monitor->scan, monitor->sampled_count, index),
                    monitor->sampled[index], &count, error);
}

/* The median over the cells ignores one that the sample enters after all. */
static bool measure_view(void *context, int view, struct error *error)
{
    const struct monitor *monitor = context;
    float cells[MOST_CELLS];
    size_t count = 0;
    if (!read_air(monitor, view, cells, &count, error))
        return false;
    monitor->flux[view] = statistics_select(cells, count, 0.5);
    return true;
}

/* A drift changes all cells alike, so air is where the mean over the views is least. Marks the cells with
 * that level, and returns whether they are bright enough to be air. */
static bool choose_air(struct monitor *monitor)
{
    const int count = monitor->bands * monitor->across;
    float means[MOST_CELLS] = {0}, scratch[MOST_CELLS];
    for (int view = 0; view < monitor->sampled_count; view++)
        for (int i = 0; i < count; i++)
            means[i] += monitor->sampled[view][i] / (float)monitor->sampled_count;

    /* Without flats, cells differ by their pixels' gains too. */
    for (int i = 0; i + 2 < count; i++)
        scratch[i] = (means[i] - 2 * means[i + 1] + means[i + 2]) / sqrtf(6);
    const float tolerance =
        fmaxf(LEVEL_ATTENUATION, 3 * statistics_scatter(scratch, (size_t)int_max(count - 2, 0)));
    for (int i = 0; i < count; i++)
        scratch[i] = means[i];
    float level = statistics_select(scratch, (size_t)count, 0.01);
    for (int round = 0; round < 2; round++) {
        size_t found = 0;
        for (int i = 0; i < count; i++)
            if ((monitor->is_air[i] = fabsf(means[i] - level) <= tolerance))
                scratch[found++] = means[i];
        level = statistics_select(scratch, found, 0.5);
    }
    bool has_plateau = false;
    for (int i = 0, run = 0; i < count; i++) {
        run = !monitor->is_air[i] ? 0 : i % monitor->across ? run + 1 : 1;
        has_plateau |= run >= int_max(monitor->across / PLATEAUS_ACROSS, 3);
    }
    for (int view = 0; view < monitor->sampled_count; view++) {
        size_t found = 0;
        for (int i = 0; i < count; i++)
            if (monitor->is_air[i])
                scratch[found++] = monitor->sampled[view][i];
        level = fminf(level, statistics_select(scratch, found, 0.5));
    }
    return level < (has_plateau ? FAR_ATTENUATION : NEAR_ATTENUATION);
}

/* Each band costs a read of every view, so only those with the most air are kept. */
static void drop_needless_bands(struct monitor *monitor)
{
    int cells[MOST_BANDS] = {0};
    for (int i = 0; i < monitor->bands * monitor->across; i++)
        cells[i / monitor->across] += monitor->is_air[i];
    const int enough =
        monitor->scan->decodes_whole_images
            ? 1
            : divide_up(ENOUGH_PIXELS, monitor->band_rows * (monitor->columns.count / monitor->across));
    for (int band = 0; band < monitor->bands; band++) {
        int in_better_bands = 0;
        for (int other = 0; other < monitor->bands; other++)
            if (cells[other] > cells[band] || (cells[other] == cells[band] && other < band))
                in_better_bands += cells[other];
        for (int cell = 0; in_better_bands >= enough && cell < monitor->across; cell++)
            monitor->is_air[band * monitor->across + cell] = false;
    }
}

/* The binned pixels that lie wholly within a span of the whole image. */
static struct span within_window(int first_px, int count_px, int origin_px, int bin, int size)
{
    return span_between(divide_up(int_max(first_px - origin_px, 0), bin),
                        int_min(int_max(first_px + count_px - origin_px, 0) / bin, size));
}

static bool place_cells(const int *air_px, struct monitor *monitor, struct error *error)
{
    const struct image_transform *transform = &monitor->scan->transform;
    monitor->columns = (struct span){0, transform->columns};
    monitor->rows = (struct span){0, transform->rows};
    if (air_px) {
        monitor->columns =
            within_window(air_px[0], air_px[2], transform->left, transform->bin, transform->columns);
        monitor->rows = within_window(air_px[1], air_px[3], transform->top, transform->bin, transform->rows);
    }
    if (air_px && (monitor->columns.count == 0 || monitor->rows.count == 0))
        return REFUSE(
            error,
            "corrections.flux.air_px is [%d, %d, %d, %d], which holds no pixel of what projections.crop "
            "and projections.bin leave of the %d x %d image; expected [first column, first row, columns, "
            "rows]",
            air_px[0], air_px[1], air_px[2], air_px[3], transform->whole_columns, transform->whole_rows);
    monitor->band_rows = int_min(BAND_ROWS, monitor->rows.count);
    monitor->bands = int_clamp(monitor->rows.count / BAND_ROWS, 1, MOST_BANDS);
    monitor->across = int_clamp(monitor->columns.count / LEAST_CELL_COLUMNS, 1, MOST_CELLS_ACROSS);
    for (int i = 0; i < monitor->bands * monitor->across; i++)
        monitor->is_air[i] = true;
    return true;
}

static bool search_for_air(struct monitor *monitor, const struct calibration_context *context, bool *has_air,
                           struct error *error)
{
    monitor->sampled_count = int_min(SAMPLED_VIEWS, monitor->scan->view_count);
    monitor->sampled = calloc(SAMPLED_VIEWS, sizeof *monitor->sampled);
    const bool ok =
        (monitor->sampled || OUT_OF_MEMORY(error, "a search for air")) &&
        band_pass_run(context, &(struct band_pass){monitor->sampled_count, BAND_ROWS, sample_view, monitor},
                      error);
    *has_air = ok && choose_air(monitor);
    free(monitor->sampled);
    return ok;
}

/* Where it finds no air, it warns and leaves calibration->flux NULL. */
static bool measure_flux(const struct calibration_context *context, struct error *error)
{
    struct calibration *calibration = context->calibration;
    const int *air_px =
        context->config->corrections.flux.has_air ? context->config->corrections.flux.air_px : NULL;
    const int views = context->scan->view_count;
    struct monitor monitor = {context->scan, .calibration = calibration};
    bool has_air = true;
    if (!place_cells(air_px, &monitor, error) ||
        (!air_px && !search_for_air(&monitor, context, &has_air, error)))
        return false;
    /* Narrow strips of air under far brighter flats form no plateau, but can pass the test for air. */
    if (!has_air && !auto_flux_correction.measure(context, error))
        return false;
    if (!has_air) {
        if (!calibration->flux)
            finding_warn(context->observer, FINDING_FLUX,
                         "corrections.flux is left out, since no part of the projections clearly sees air "
                         "throughout; if one "
                         "does, name it in corrections.flux.air_px");
        return true;
    }
    drop_needless_bands(&monitor);
    monitor.flux = calloc((size_t)views, sizeof *monitor.flux);
    const bool ok =
        (monitor.flux || OUT_OF_MEMORY(error, "the flux of the projections")) &&
        band_pass_run(context, &(struct band_pass){views, BAND_ROWS, measure_view, &monitor}, error);
    calibration->flux = monitor.flux;
    if (!ok)
        return false;
    air_report_flux(context);
    if (air_px && calibration->findings.air_levels[1] < expf(-NEAR_ATTENUATION))
        finding_warn(context->observer, FINDING_FLUX,
                     "corrections.flux.air_px never has more than %.0f%% of the air level; if the sample "
                     "covers it, values will be too low",
                     100 * calibration->findings.air_levels[1]);
    return true;
}

static bool is_on(const struct config *config)
{
    return config->corrections.flux.mode == CORRECTION_ON;
}

static struct correction_needs needs(const struct config *config, const struct scan *scan)
{
    (void)config, (void)scan;
    return (struct correction_needs){.reads_all_views = true};
}

const struct correction flux_correction = {is_on, needs, .measure = measure_flux};
