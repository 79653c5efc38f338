#include "correct/flux/air.h"

#include "core/statistics.h"

#include "kernels/pixel.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_RUN = 3,    /* of cells side by side; fewer may be the thin end of a sample */
    WINDOW_REACH = 4, /* of a window of cells; a bright stripe no wider than this does not pass for air */
    ENOUGH_AGREEING_CELLS = 10, /* to give a view's level, even if the sample covers most of the others */
    ENOUGH_CELLS = 48,
    MOST_USED_BANDS = 3,
    MOST_CELLS = AIR_MOST_BANDS * AIR_CELLS_ACROSS,
};

/* Beyond their noise, two cells have one level if they differ by less than the first; a cell is steady if
 * it changes by less than the second from view to view. */
static const float LEVEL_ATTENUATION = 0.01F, STEADY_ATTENUATION = 0.003F;

static int cells_across(const struct scan *scan)
{
    return int_min(scan->transform.columns, AIR_CELLS_ACROSS);
}

int air_band_count(const struct scan *scan)
{
    return int_clamp(scan->transform.rows / AIR_BAND_ROWS, 1, AIR_BANDS);
}

struct span air_band_rows(const struct scan *scan, int band)
{
    const int bands = air_band_count(scan), count = int_min(AIR_BAND_ROWS, scan->transform.rows);
    /* The outermost bands lie near the ends, where a short sample leaves air. */
    const double place = bands > 1 ? 0.02 + 0.96 * band / (bands - 1) : 0.5;
    return (struct span){(int)(place * (scan->transform.rows - count)), count};
}

void air_measure_rows(const struct scan *scan, const struct calibration *calibration, struct span rows,
                      const void *samples, float means[AIR_CELLS_ACROSS])
{
    const size_t columns = (size_t)scan->transform.columns, across = (size_t)cells_across(scan);
    for (size_t cell = 0; cell < across; cell++) {
        const size_t first = columns * cell / across, end = columns * (cell + 1) / across;
        float sum = 0;
        int count = 0;
        for (size_t row = 0; row < (size_t)rows.count; row++)
            for (size_t i = row * columns + first; i < row * columns + end; i++) {
                const struct pixel_gain gain =
                    calibration_gain(calibration, (size_t)rows.first * columns + i);
                const float value = (sample_at(samples, scan->type, i) - gain.dark) * gain.inverse_flat;
                if (gain.inverse_flat != 0 && fabsf(value) < 1e30F) {
                    sum += value;
                    count++;
                }
            }
        means[cell] = count ? sum / (float)count : NAN;
    }
}

void air_measure_band(const struct scan *scan, const struct calibration *calibration, int band,
                      const void *samples, struct air_cells *cells)
{
    air_measure_rows(scan, calibration, air_band_rows(scan, band), samples, cells->means[band]);
}

static float attenuation_of(const struct air *air, float mean, double air_level)
{
    if (!air->takes_logarithm || isnan(mean))
        return mean;
    return -quick_log(clamp_float(mean / (float)air_level, LEAST_TRANSMISSION, 1 / LEAST_TRANSMISSION));
}

float air_squared_place(const struct air *air, int cell)
{
    const float x = (float)(2 * cell + 1) / (float)air->across - 1;
    return x * x;
}

/* The cells of a few views as attenuation. Each view's brightest level is subtracted, which removes any
 * change of the source. A cell without a value counts as opaque. */
struct search {
    struct air *air;
    int view_count;
    struct air_cells *views;
    float *scratch; /* for every cell of every view */
    float bright_level;
};

static void subtract_bright_levels(struct search *search, const struct air_cells *views, double air_level)
{
    const struct air *air = search->air;
    float *brightest = search->scratch + MOST_CELLS;
    for (int view = 0; view < search->view_count; view++) {
        size_t count = 0;
        for (int band = 0; band < search->air->bands; band++)
            for (int i = 0; i < air->across; i++) {
                const float value = attenuation_of(air, views[view].means[band][i], air_level);
                search->scratch[count++] = search->views[view].means[band][i] = isnan(value) ? 1e30F : value;
            }
        brightest[view] = statistics_select(search->scratch, count, 0.03);
        for (int band = 0; band < search->air->bands; band++)
            for (int i = 0; i < air->across; i++)
                search->views[view].means[band][i] -= brightest[view];
    }
    search->bright_level = statistics_select(brightest, (size_t)search->view_count, 0.5);
}

/* Sets each cell's offset to its median over the views, which ignores a sample that covers it in a few. */
static void take_medians(const struct search *search)
{
    for (int band = 0; band < search->air->bands; band++)
        for (int i = 0; i < search->air->across; i++) {
            for (int view = 0; view < search->view_count; view++)
                search->scratch[view] = search->views[view].means[band][i];
            search->air->offsets[band][i] =
                statistics_select(search->scratch, (size_t)search->view_count, 0.49);
        }
}

/* The scatter of the offsets, from second differences along the bands, among the cells that are taken for
 * air so far. */
static float scatter_of_offsets(const struct search *search)
{
    const struct air *air = search->air;
    size_t count = 0;
    for (int band = 0; band < search->air->bands; band++)
        for (int i = 1; i + 1 < air->across; i++) {
            const float *offset = &air->offsets[band][i];
            if (air->is_air[band][i - 1] && air->is_air[band][i + 1])
                search->scratch[count++] = (offset[-1] - 2 * offset[0] + offset[1]) / sqrtf(6);
        }
    return statistics_scatter(search->scratch, count);
}

/* Lists the offsets of the air's cells in the scratch space. */
static size_t list_offsets(const struct search *search)
{
    size_t count = 0;
    for (int band = 0; band < search->air->bands; band++)
        for (int i = 0; i < search->air->across; i++)
            if (search->air->is_air[band][i])
                search->scratch[count++] = search->air->offsets[band][i];
    return count;
}

/* Drops the runs of fewer than LEAST_RUN cells, and returns the number of cells that are left. */
static int drop_short_runs(const struct search *search, bool is_air[AIR_MOST_BANDS][AIR_CELLS_ACROSS])
{
    int count = 0;
    for (int band = 0; band < search->air->bands; band++)
        for (int first = 0, end = 0; first < search->air->across; first = ++end) {
            while (end < search->air->across && is_air[band][end])
                end++;
            if (end - first < LEAST_RUN)
                memset(&is_air[band][first], 0, (size_t)(end - first) * sizeof(bool));
            else
                count += end - first;
        }
    return count;
}

/* Drops the cells whose mean over a window is too dark. A faint part of the sample hides in the noise of
 * single cells, but not in that mean. */
static void drop_faintly_covered_cells(const struct search *search)
{
    struct air *air = search->air;
    float means[AIR_MOST_BANDS][AIR_CELLS_ACROSS], errors[AIR_MOST_BANDS][AIR_CELLS_ACROSS];
    size_t count = 0;
    for (int band = 0; band < air->bands; band++)
        for (int i = 0; i < air->across; i++) {
            float sum = 0, cells = 0;
            for (int j = int_max(i - WINDOW_REACH, 0); j <= int_min(i + WINDOW_REACH, air->across - 1); j++) {
                sum += air->is_air[band][j] ? air->offsets[band][j] : 0;
                cells += air->is_air[band][j] ? 1.0F : 0;
            }
            means[band][i] = sum / fmaxf(cells, 1);
            errors[band][i] = air->scatter / sqrtf(fmaxf(cells, 1));
            if (air->is_air[band][i])
                search->scratch[count++] = means[band][i];
        }
    const float level = statistics_select(search->scratch, count, 0.3);
    for (int band = 0; band < air->bands; band++)
        for (int i = 0; i < air->across; i++)
            air->is_air[band][i] &=
                means[band][i] - level <= fmaxf(LEVEL_ATTENUATION / 2, 3 * errors[band][i]);
}

/* The median offset round a cell. The window shrinks at the image's sides, where the air may be narrow. */
static float local_offset(const struct air *air, int band, int cell)
{
    const int reach = int_min(WINDOW_REACH, int_min(cell, air->across - 1 - cell));
    const size_t count = 2 * (size_t)reach + 1;
    float run[2 * WINDOW_REACH + 1];
    return statistics_select(memcpy(run, &air->offsets[band][cell - reach], count * sizeof *run), count, 0.5);
}

/* Starts from the brightest window of cells, and takes all cells that match its level. The level and the
 * tolerance are refined in turns. */
static void choose_level_cells(const struct search *search)
{
    struct air *air = search->air;
    float level = FLT_MAX;
    for (int band = 0; band < search->air->bands; band++)
        for (int i = 1; i + 1 < air->across; i++)
            level = fminf(level, local_offset(air, band, i));
    /* The noise is not known yet, so the first choice is wide. */
    float tolerance = 10 * LEVEL_ATTENUATION;
    for (int round = 0; round < 4; round++) {
        for (int band = 0; band < search->air->bands; band++)
            for (int i = 0; i < air->across; i++)
                air->is_air[band][i] = fabsf(air->offsets[band][i] - level) <= tolerance;
        air->scatter = scatter_of_offsets(search);
        tolerance = fmaxf(LEVEL_ATTENUATION, 3 * air->scatter);
        if (round > 0)
            level = statistics_select(search->scratch, list_offsets(search), 0.5);
    }
    for (int round = 0; round < 3; round++)
        drop_faintly_covered_cells(search);
    air->cell_count = drop_short_runs(search, air->is_air);
}

/* The noise of a cell in one view. It comes from the double difference between two cells and two views, in
 * which both the source's changes and the pixels' gains cancel. The cells lie three apart, since a
 * scintillator spreads the noise over neighbours. */
static float noise_of_cells(const struct search *search)
{
    const struct air *air = search->air;
    int cells[MOST_CELLS] = {0}, cell_count = 0;
    for (int i = 0; i < search->air->bands * AIR_CELLS_ACROSS; i++)
        if (air->is_air[i / AIR_CELLS_ACROSS][i % AIR_CELLS_ACROSS])
            cells[cell_count++] = i;
    const int lag = int_min(3, cell_count - 1);
    size_t count = 0;
    for (int view = 1; view < search->view_count; view++)
        for (int i = 0; i + lag < cell_count; i++) {
            float changes[2];
            for (int end = 0; end < 2; end++) {
                const div_t cell = div(cells[i + end * lag], AIR_CELLS_ACROSS);
                changes[end] = search->views[view].means[cell.quot][cell.rem] -
                               search->views[view - 1].means[cell.quot][cell.rem];
            }
            search->scratch[count++] = (changes[0] - changes[1]) / 2;
        }
    /* Large differences come from the sample passing by, and are rejected. */
    for (int round = 0; round < 3; round++) {
        const float most = 3 * statistics_scatter(search->scratch, count);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (search->scratch[i] <= most)
                search->scratch[kept++] = search->scratch[i];
        count = kept;
    }
    return statistics_scatter(search->scratch, count);
}

/* Keeps only the cells that the sample never covers, if there are enough of them. One dark view is
 * forgiven, since it may be garbled. */
static void prefer_uncovered_cells(const struct search *search)
{
    struct air *air = search->air;
    bool is_uncovered[AIR_MOST_BANDS][AIR_CELLS_ACROSS] = {{false}};
    for (int band = 0; band < air->bands; band++)
        for (int i = 0; i < air->across; i++) {
            int covered = 0;
            for (int view = 0; view < search->view_count; view++)
                covered += search->views[view].means[band][i] - air->offsets[band][i] >
                           4 * air->noise + STEADY_ATTENUATION;
            is_uncovered[band][i] = air->is_air[band][i] && covered <= 1;
        }
    if (drop_short_runs(search, is_uncovered) >= 2 * LEAST_RUN)
        memcpy(air->is_air, is_uncovered, sizeof is_uncovered);
}

/* A cell that ends a long run of air may hold the sample's rim, and is left out. */
bool air_is_fitted(const struct air *air, int band, int cell)
{
    const bool *is_air = air->is_air[band];
    for (int step = -1; step <= 1; step += 2) {
        const int next = cell + step, far = cell - 2 * LEAST_RUN * step;
        if (next >= 0 && next < air->across && !is_air[next] && far >= 0 && far < air->across &&
            is_air[far] && is_air[cell - LEAST_RUN * step])
            return false;
    }
    return is_air[cell];
}

/* Fits the curvature by least squares. It also subtracts the offsets' mean from them, and returns that
 * mean. */
static float fit_curvature(const struct search *search)
{
    struct air *air = search->air;
    double count = 0, x = 0, y = 0, xx = 0, xy = 0;
    for (int band = 0; band < air->bands; band++)
        for (int i = 0; i < air->across; i++)
            if (air_is_fitted(air, band, i)) {
                const double place = air_squared_place(air, i), offset = air->offsets[band][i];
                count++;
                x += place;
                y += offset;
                xx += place * place;
                xy += place * offset;
            }
    const double spread = fmax(xx - x * x / count, 1e-12);
    air->curvature = (float)((xy - x * y / count) / spread);
    air->curvature_error = (float)(air->scatter / sqrt(spread));
    for (int band = 0; band < air->bands; band++)
        for (int i = 0; i < air->across; i++)
            air->offsets[band][i] -= (float)(y / count);
    return (float)(y / count);
}

float air_shading(const struct air *air, float most)
{
    float shading = 0;
    for (int i = 0; i < 2 * air->bands; i++) {
        const float offset = local_offset(air, i / 2, i % 2 ? air->across - 2 : 1);
        shading = offset < most ? fmaxf(shading, offset - 2 * air->scatter) : shading;
    }
    return shading;
}

/* Chooses the bands in which each view's level is measured. Each costs a read of every view, so those with
 * the most air come first. */
static void choose_bands(const struct search *search, int most_bands)
{
    struct air *air = search->air;
    air->cell_count = 0;
    for (int used = 0; used < most_bands && air->cell_count < ENOUGH_CELLS; used++) {
        int best = 0, best_count = 0;
        for (int band = 0; band < search->air->bands; band++) {
            int count = 0;
            for (int i = 0; !air->is_used[band] && i < air->across; i++)
                count += air->is_air[band][i];
            best = count > best_count ? band : best;
            best_count = int_max(best_count, count);
        }
        air->is_used[best] |= best_count > 0;
        air->cell_count += best_count;
    }
    bool has_side[2] = {false, false};
    for (int band = 0; band < air->bands; band++)
        for (int i = 0; air->is_used[band] && i < air->across; i++)
            has_side[2 * i >= air->across] |= air->is_air[band][i] && air_squared_place(air, i) > 0.8F;
    air->has_both_sides = has_side[0] && has_side[1];
}

bool air_find(const struct scan *scan, const struct calibration *calibration, const struct air_cells *views,
              int view_count, int bands, double air_level, struct air *air, struct error *error)
{
    *air = (struct air){cells_across(scan), bands, .takes_logarithm = calibration->row.takes_logarithm};
    air->pixels_per_cell =
        (float)(air_band_rows(scan, 0).count * scan->transform.columns) / (float)air->across;
    struct search search = {air, view_count, calloc((size_t)view_count, sizeof *search.views),
                            .scratch = calloc(((size_t)view_count + 1) * MOST_CELLS, sizeof *search.scratch)};
    const bool ok = (search.views && search.scratch) || OUT_OF_MEMORY(error, "a search for air");
    if (ok) {
        subtract_bright_levels(&search, views, air_level);
        take_medians(&search);
        choose_level_cells(&search);
    }
    if (ok && air->cell_count > 0) {
        air->share = (float)air->cell_count / (float)(air->bands * air->across);
        air->noise = noise_of_cells(&search);
        prefer_uncovered_cells(&search);
        air->level = search.bright_level + fit_curvature(&search);
        choose_bands(&search, MOST_USED_BANDS);
    }
    free(search.views);
    free(search.scratch);
    return ok;
}

/* The air's cells in one view: their attenuations less their offsets, and their x^2. */
struct cell_list {
    size_t count;
    float values[AIR_CELLS], places[AIR_CELLS];
};

/* Keeps the brightest cells that agree, and returns their mean. Darker ones see the sample, and a few
 * brighter ones zingers. */
static float keep_agreeing(struct cell_list *list, float start, float tolerance)
{
    float level = start;
    for (int round = 0; round < 3; round++) {
        float sum = 0;
        size_t kept = 0;
        for (size_t i = 0; i < list->count; i++) {
            if (fabsf(list->values[i] - level) > tolerance)
                continue;
            sum += list->values[i] - level;
            if (round == 2) {
                list->values[kept] = list->values[i];
                list->places[kept] = list->places[i];
            }
            kept++;
        }
        level += sum / fmaxf((float)kept, 1);
        list->count = round == 2 ? kept : list->count;
    }
    return level;
}

static float inward_rise_of(const struct cell_list *list)
{
    float place_sum = 0, sums[2] = {0, 0}, counts[2] = {0, 0};
    for (size_t i = 0; i < list->count; i++)
        place_sum += list->places[i];
    for (size_t i = 0; i < list->count; i++) {
        const bool is_inner = list->places[i] * (float)list->count < place_sum;
        sums[is_inner] += list->values[i];
        counts[is_inner]++;
    }
    return counts[0] * counts[1] > 0 ? sums[1] / counts[1] - sums[0] / counts[0] : 0;
}

struct air_reading air_read(const struct air *air, const struct air_cells *cells, double air_level)
{
    struct cell_list list = {0};
    float band_sum = 0, band_count = 0, scratch[AIR_CELLS];
    for (int band = 0; band < AIR_BANDS; band++)
        for (int i = 0; air->is_used[band] && i < air->across; i++) {
            const float value = attenuation_of(air, cells->means[band][i], air_level);
            if (isnan(value))
                continue;
            band_sum += value;
            band_count++;
            if (air->is_air[band][i]) {
                list.places[list.count] = air_squared_place(air, i);
                list.values[list.count++] = value - air->offsets[band][i];
            }
        }
    const float start = statistics_select(memcpy(scratch, list.values, sizeof scratch), list.count, 0.2);
    const float noise =
        air->noise * (air->takes_logarithm ? expf(0.5F * clamp_float(start - air->level, 0, 8)) : 1);
    const float level = keep_agreeing(&list, start, 3 * noise + STEADY_ATTENUATION);
    const int agreeing = (int)list.count;
    if (agreeing < int_clamp(2 * air->cell_count / 3, LEAST_RUN, ENOUGH_AGREEING_CELLS))
        return (struct air_reading){.level = NAN};
    return (struct air_reading){level, noise / sqrtf((float)agreeing), inward_rise_of(&list),
                                band_sum / band_count - level};
}

void air_report_flux(const struct calibration_context *context)
{
    struct calibration *calibration = context->calibration;
    float least = calibration->flux[0], most = least;
    for (int view = 0; view < context->scan->view_count; view++) {
        least = fminf(least, calibration->flux[view]);
        most = fmaxf(most, calibration->flux[view]);
    }
    struct correction_findings *findings = &calibration->findings;
    findings->flux_drift = -expm1f(least - most);
    findings->air_levels[0] = expf(-most);
    findings->air_levels[1] = expf(-least);
    if (least == most)
        finding_repair(context->observer, FINDING_FLAT_MISMATCH,
                       "scaled the projections to their air, which had %.1f%% of the flat field's brightness",
                       100 * findings->air_levels[0]);
    else
        finding_repair(context->observer, FINDING_FLUX,
                       "evened out the flux, which ran from %.1f%% to %.1f%% of the air level",
                       100 * findings->air_levels[0], 100 * findings->air_levels[1]);
}
