#include "correct/flux.h"

#include "core/statistics.h"

#include <stdlib.h>

/* Air is looked for in cells along a few bands of rows, so that little of each view is read. */
enum {
    MOST_BANDS = 5,
    BAND_ROWS = 6,
    MOST_CELLS_ACROSS = 128,
    MOST_CELLS = MOST_BANDS * MOST_CELLS_ACROSS,
    LEAST_CELL_COLUMNS = 3,
    SCOUTED_VIEWS = 32,
    ENOUGH_PIXELS = 8192,
};

/* Cells this close in attenuation see the same thing. */
static const float LEVEL_ATTENUATION = 0.01F;

/* The brightest cells pass for air if in some view they come this close to the flats' level. Down to half its
 * brightness, they do so if they form a wide plateau, which the thin end of a truncated sample does not. */
static const float NEAR_ATTENUATION = 0.1F, FAR_ATTENUATION = 0.7F;
enum { PLATEAUS_ACROSS = 7 };

struct meter {
    const struct scan *scan;
    const struct calibration *calibration;
    struct span columns, rows; /* all that may be air */
    int bands, band_rows, across;
    bool is_air[MOST_CELLS];
    int scouted_count;
    float (*scouted)[MOST_CELLS];
    float *flux;
};

static struct span band_of(const struct meter *meter, int band)
{
    /* The outermost bands lie near the ends, where a short sample leaves air. */
    const double place = meter->bands > 1 ? 0.02 + 0.96 * band / (meter->bands - 1) : 0.5;
    return (struct span){meter->rows.first + (int)(place * (meter->rows.count - meter->band_rows)),
                         meter->band_rows};
}

static float cell_mean(const struct meter *meter, const float *band, int cell)
{
    const int first = meter->columns.first + meter->columns.count * cell / meter->across;
    const int end = meter->columns.first + meter->columns.count * (cell + 1) / meter->across;
    double sum = 0;
    for (int row = 0; row < meter->band_rows; row++)
        for (int column = first; column < end; column++)
            sum += band[(size_t)row * (size_t)meter->scan->window.columns + (size_t)column];
    return (float)(sum / meter->band_rows / (end - first));
}

/* Lists the attenuation of the cells that are taken for air so far. */
static bool read_air(const struct meter *meter, int view, float *cells, size_t *count, struct error *error)
{
    float *values = malloc((size_t)meter->scan->window.columns * BAND_ROWS * sizeof *values);
    bool ok = values || OUT_OF_MEMORY(error, "a few rows");
    *count = 0;
    for (int band = 0; band < meter->bands; band++)
        for (int cell = 0, reads = 0; ok && cell < meter->across; cell++) {
            if (!meter->is_air[band * meter->across + cell])
                continue;
            ok = reads++ || calibration_read_attenuation(meter->calibration, meter->scan, view,
                                                         band_of(meter, band), values, error);
            if (ok)
                cells[(*count)++] = cell_mean(meter, values, cell);
        }
    free(values);
    return ok;
}

static bool scout_view(void *context, int index, struct error *error)
{
    const struct meter *meter = context;
    size_t count = 0;
    return read_air(meter, spread_view(meter->scan, meter->scouted_count, index), meter->scouted[index],
                    &count, error);
}

/* The median passes over a cell that the sample enters after all. */
static bool measure_view(void *context, int view, struct error *error)
{
    const struct meter *meter = context;
    float cells[MOST_CELLS];
    size_t count = 0;
    if (!read_air(meter, view, cells, &count, error))
        return false;
    meter->flux[view] = statistics_select(cells, count, 0.5);
    return true;
}

/* Drift moves all cells alike, so air is where the mean over the views is least. Returns false if that is no
 * air. */
static bool choose_air(struct meter *meter)
{
    const int count = meter->bands * meter->across;
    float means[MOST_CELLS] = {0}, scratch[MOST_CELLS];
    for (int view = 0; view < meter->scouted_count; view++)
        for (int i = 0; i < count; i++)
            means[i] += meter->scouted[view][i] / (float)meter->scouted_count;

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
            if ((meter->is_air[i] = fabsf(means[i] - level) <= tolerance))
                scratch[found++] = means[i];
        level = statistics_select(scratch, found, 0.5);
    }
    bool has_plateau = false;
    for (int i = 0, run = 0; i < count; i++) {
        run = !meter->is_air[i] ? 0 : i % meter->across ? run + 1 : 1;
        has_plateau |= run >= int_max(meter->across / PLATEAUS_ACROSS, 3);
    }
    for (int view = 0; view < meter->scouted_count; view++) {
        size_t found = 0;
        for (int i = 0; i < count; i++)
            if (meter->is_air[i])
                scratch[found++] = meter->scouted[view][i];
        level = fminf(level, statistics_select(scratch, found, 0.5));
    }
    return level < (has_plateau ? FAR_ATTENUATION : NEAR_ATTENUATION);
}

/* Each band costs a read of every view, so only those with the most air are kept. */
static void drop_needless_bands(struct meter *meter)
{
    int cells[MOST_BANDS] = {0};
    for (int i = 0; i < meter->bands * meter->across; i++)
        cells[i / meter->across] += meter->is_air[i];
    const int enough =
        meter->scan->decodes_whole_images
            ? 1
            : divide_up(ENOUGH_PIXELS, meter->band_rows * (meter->columns.count / meter->across));
    for (int band = 0; band < meter->bands; band++) {
        int in_better_bands = 0;
        for (int other = 0; other < meter->bands; other++)
            if (cells[other] > cells[band] || (cells[other] == cells[band] && other < band))
                in_better_bands += cells[other];
        for (int cell = 0; in_better_bands >= enough && cell < meter->across; cell++)
            meter->is_air[band * meter->across + cell] = false;
    }
}

/* The binned pixels that lie wholly within a span of the whole image. */
static struct span within_window(int first_px, int count_px, int origin_px, int bin, int size)
{
    return span_between(divide_up(int_max(first_px - origin_px, 0), bin),
                        int_min(int_max(first_px + count_px - origin_px, 0) / bin, size));
}

static bool lay_out(const int *air_px, struct meter *meter, struct error *error)
{
    const struct window *window = &meter->scan->window;
    meter->columns = (struct span){0, window->columns};
    meter->rows = (struct span){0, window->rows};
    if (air_px) {
        meter->columns = within_window(air_px[0], air_px[2], window->left, window->bin, window->columns);
        meter->rows = within_window(air_px[1], air_px[3], window->top, window->bin, window->rows);
    }
    if (air_px && (meter->columns.count == 0 || meter->rows.count == 0))
        return REFUSE(
            error,
            "corrections.flux.air_px is [%d, %d, %d, %d], which holds no pixel of what projections.crop "
            "and projections.bin leave of the %d x %d image; expected [first column, first row, columns, "
            "rows]",
            air_px[0], air_px[1], air_px[2], air_px[3], window->whole_columns, window->whole_rows);
    meter->band_rows = int_min(BAND_ROWS, meter->rows.count);
    meter->bands = int_clamp(meter->rows.count / BAND_ROWS, 1, MOST_BANDS);
    meter->across = int_clamp(meter->columns.count / LEAST_CELL_COLUMNS, 1, MOST_CELLS_ACROSS);
    for (int i = 0; i < meter->bands * meter->across; i++)
        meter->is_air[i] = true;
    return true;
}

static bool scout(struct meter *meter, const struct workbench *bench, bool *has_air, struct error *error)
{
    meter->scouted_count = int_min(SCOUTED_VIEWS, meter->scan->view_count);
    meter->scouted = calloc(SCOUTED_VIEWS, sizeof *meter->scouted);
    const bool ok =
        (meter->scouted || OUT_OF_MEMORY(error, "a search for air")) &&
        band_pass_run(bench, &(struct band_pass){meter->scouted_count, BAND_ROWS, scout_view, meter}, error);
    *has_air = ok && choose_air(meter);
    free(meter->scouted);
    return ok;
}

void flux_note(const struct workbench *bench, struct calibration *calibration)
{
    float least = calibration->flux[0], most = least;
    for (int view = 0; view < bench->scan->view_count; view++) {
        least = fminf(least, calibration->flux[view]);
        most = fmaxf(most, calibration->flux[view]);
    }
    struct correction_findings *findings = &calibration->findings;
    findings->flux_drift = -expm1f(least - most);
    findings->air_levels[0] = expf(-most);
    findings->air_levels[1] = expf(-least);
    if (least == most)
        observer_note(bench->observer, NOTE_NOTICE,
                      "scaled the views to their air, which had %.1f%% of the flats' brightness",
                      100 * findings->air_levels[0]);
    else
        observer_note(bench->observer, NOTE_NOTICE,
                      "evened out the flux, which ran from %.1f%% to %.1f%% of the air level",
                      100 * findings->air_levels[0], 100 * findings->air_levels[1]);
}

bool flux_measure(const struct workbench *bench, const int *air_px, struct calibration *calibration,
                  struct error *error)
{
    const int views = bench->scan->view_count;
    struct meter meter = {bench->scan, .calibration = calibration};
    bool has_air = true;
    if (!lay_out(air_px, &meter, error) || (!air_px && !scout(&meter, bench, &has_air, error)))
        return false;
    if (!has_air) {
        observer_note(
            bench->observer, NOTE_WARNING,
            "corrections.flux is left out, since no part of the views clearly sees air throughout; if one "
            "does, name it in corrections.flux.air_px");
        return true;
    }
    drop_needless_bands(&meter);
    meter.flux = calloc((size_t)views, sizeof *meter.flux);
    const bool ok = (meter.flux || OUT_OF_MEMORY(error, "the views' flux")) &&
                    band_pass_run(bench, &(struct band_pass){views, BAND_ROWS, measure_view, &meter}, error);
    calibration->flux = meter.flux;
    if (!ok)
        return false;
    flux_note(bench, calibration);
    if (air_px && calibration->findings.air_levels[1] < expf(-NEAR_ATTENUATION))
        observer_note(bench->observer, NOTE_WARNING,
                      "corrections.flux.air_px never has more than %.0f%% of the air level; if the sample "
                      "covers it, values will be too low",
                      100 * calibration->findings.air_levels[1]);
    return true;
}
