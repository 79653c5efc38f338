#include "correct/calibrated_source.h"

#include "correct/correction.h"
#include "kernels/pixel.h"

#include <stdlib.h>
#include <string.h>

static bool read_raw_rows(const struct source *source, int view, struct span rows, void *samples,
                          struct error *error)
{
    const struct calibrated_source *calibrated = source->context;
    return calibration_read_rows(calibrated->calibration, calibrated->scan, view, rows, samples, error);
}

static struct span with_halo(const struct calibration *calibration, struct span rows, int halo_rows)
{
    return span_overlap(span_between(rows.first - halo_rows, span_end(rows) + halo_rows),
                        (struct span){0, calibration->row.rows});
}

/* The rows that the steps from `first` on read beyond those that the last one gives. */
static int halo_from(const struct calibration *calibration, int first)
{
    int rows = 0;
    for (int i = first; i < calibration->step_count; i++)
        rows += calibration->steps[i].halo_rows;
    return rows;
}

/* The inverse of the kernels' conversion: the raw sample that they turn into the line integral `value`. */
static float sample_of(const struct row_parameters *row, struct pixel_gain gain, float flux, float value)
{
    return gain.dark + (row->takes_logarithm ? expf(-(value + flux)) / gain.inverse_flat : value + flux);
}

/* Converts raw rows to line integrals as the kernels would, applies the steps, and converts the result back
 * to raw samples, as floats. So the kernels need not know of steps. A sample that needs repair enters the
 * steps repaired, so that it cannot spoil its neighbours, but is handed on as it was read: the kernels repair
 * it again from its corrected neighbours, and count it. */
static bool read_rows_through_steps(const struct source *source, int view, struct span rows, void *samples,
                                    struct error *error)
{
    const struct calibrated_source *calibrated = source->context;
    const struct calibration *calibration = calibrated->calibration;
    struct row_parameters parameters = calibration->row;
    parameters.repair.corrects_hardening = false;
    const struct span first_rows = with_halo(calibration, rows, halo_from(calibration, 0)),
                      raw_rows = with_halo(calibration, first_rows, repair_reach_rows(&parameters.repair));
    const size_t columns = (size_t)source->columns, count = columns * (size_t)first_rows.count;
    void *raw = malloc(size_max(scan_row_bytes(calibrated->scan) * (uint64_t)raw_rows.count, 1));
    float *buffers = malloc(size_max(count * (2 * sizeof(float) + sizeof(bool)), 1));
    bool ok = ((raw && buffers) || OUT_OF_MEMORY(error, "the rows of a correction")) &&
              read_raw_rows(source, view, raw_rows, raw, error);
    if (!ok) {
        free(raw);
        free(buffers);
        return false;
    }

    const struct raw_band raw_band = {raw, calibration->gains, raw_rows.first};
    const float flux = calibration_flux(calibration, view);
    bool *needs_repair = (bool *)(buffers + 2 * count);
    for (size_t i = 0; i < count; i++) {
        const int column = (int)(i % columns), row = first_rows.first + (int)(i / columns);
        enum pixel_status status;
        buffers[i] = attenuation_at(&parameters, &raw_band, flux, column, row, &status);
        needs_repair[i] =
            status != PIXEL_KEPT || gain_at(&parameters, &raw_band, column, row).inverse_flat == 0;
    }

    struct step_band band = {&calibration->settings,    view,
                             source->columns,           source->rows,
                             .output_rows = first_rows, .output = buffers};
    for (int i = 0; ok && i < calibration->step_count; i++) {
        band.input = band.output;
        band.input_rows = band.output_rows;
        band.output = i % 2 ? buffers : buffers + count;
        band.output_rows = with_halo(calibration, rows, halo_from(calibration, i + 1));
        ok = calibration->steps[i].correction->apply(&band, error);
    }

    for (size_t i = 0; ok && i < columns * (size_t)rows.count; i++) {
        const struct pixel_gain gain = calibration_gain(calibration, columns * (size_t)rows.first + i);
        ((float *)samples)[i] =
            needs_repair[columns * (size_t)(rows.first - first_rows.first) + i]
                ? sample_at(raw, parameters.type, columns * (size_t)(rows.first - raw_rows.first) + i)
                : sample_of(&parameters, gain, flux, band.output[i]);
    }
    free(raw);
    free(buffers);
    return ok;
}

int calibrated_source_halo_rows(const struct calibration *calibration)
{
    return calibration->step_count ? halo_from(calibration, 0) + repair_reach_rows(&calibration->row.repair)
                                   : 0;
}

/* With steps, a read also holds its raw rows, two rows of floats and a row of flags, for each row and for the
 * halo. */
static struct source_cost cost_of(const struct scan *scan, const struct calibration *calibration)
{
    struct source_cost cost = scan_cost(scan);
    if (calibration->step_count == 0)
        return cost;
    const int halo_rows = calibrated_source_halo_rows(calibration);
    cost.scratch_row_bytes +=
        scan_row_bytes(scan) + (uint64_t)scan->transform.columns * (2 * sizeof(float) + sizeof(bool));
    cost.scratch_bytes += cost.scratch_row_bytes * (uint64_t)int_min(2 * halo_rows, scan->transform.rows);
    cost.decodes_whole_images |= 2 * halo_rows >= scan->transform.rows;
    cost.is_in_memory = false;
    return cost;
}

struct row_parameters calibrated_source_row(const struct calibration *calibration)
{
    struct row_parameters row = calibration->row;
    row.type = calibration->step_count ? SAMPLE_FLOAT32 : row.type;
    return row;
}

static const char *name_view(const struct source *source, int view)
{
    return scan_view_name(((const struct calibrated_source *)source->context)->scan, view);
}

/* n if the views are every n-th stored projection from the first; otherwise 0. */
static int even_step(const struct scan *scan)
{
    const int step = scan->view_count > 1 ? scan_image_of(scan, 1) : 1;
    for (int view = 0; scan->images && view < scan->view_count; view++)
        if (scan->images[view] != (int64_t)view * step)
            return 0;
    return step;
}

void calibrated_source_init(const struct scan *scan, const struct calibration *calibration,
                            struct calibrated_source *calibrated)
{
    const struct source *stored = &scan->projections;
    *calibrated =
        (struct calibrated_source){{.count = scan->view_count,
                                    .columns = scan->transform.columns,
                                    .rows = scan->transform.rows,
                                    .type = calibrated_source_row(calibration).type,
                                    .read = calibration->step_count ? read_rows_through_steps : read_raw_rows,
                                    .name = name_view,
                                    .context = calibrated,
                                    .cost = cost_of(scan, calibration),
                                    .growth = stored->growth},
                                   scan,
                                   .calibration = calibration};
    memcpy(calibrated->source.stored_type, stored->stored_type, sizeof stored->stored_type);
    const int step = even_step(scan);
    /* Taking every n-th view and a band of rows of an array makes another array. */
    if (!calibration->step_count && stored->array && scan->transform.is_whole_rows && step &&
        !scan->line_count) {
        struct strided_array *array = &calibrated->array;
        *array = *stored->array;
        array->data = strided_array_row(stored->array, 0, scan->transform.top);
        array->shape[0] = scan->view_count;
        array->shape[1] = scan->transform.rows;
        array->stride_bytes[0] *= step;
        calibrated->source.array = array;
    }
}
