#include "correct/calibrated_source.h"

#include <string.h>

static bool read_rows(const struct source *source, int view, struct span rows, void *samples,
                      struct error *error)
{
    const struct calibrated_source *calibrated = source->context;
    if (!calibration_read_rows(calibrated->calibration, calibrated->scan, view, rows, samples, error))
        return false;
    if (calibrated->levels)
        view_levels_record(calibrated->levels, view, rows, samples);
    return true;
}

static const char *name_view(const struct source *source, int view)
{
    return scan_view_name(((const struct calibrated_source *)source->context)->scan, view);
}

void calibrated_source_init(const struct scan *scan, const struct calibration *calibration,
                            struct calibrated_source *calibrated)
{
    const struct source *stored = &scan->projections;
    *calibrated = (struct calibrated_source){{.count = scan->view_count,
                                              .columns = scan->window.columns,
                                              .rows = scan->window.rows,
                                              .type = scan->type,
                                              .read = read_rows,
                                              .name = name_view,
                                              .context = calibrated,
                                              .cost = scan_cost(scan),
                                              .growth = stored->growth},
                                             scan,
                                             .calibration = calibration};
    memcpy(calibrated->source.stored_type, stored->stored_type, sizeof stored->stored_type);
    /* Leaving out views and rows of an array makes another array. */
    if (stored->array && scan->window.is_whole_rows) {
        struct strided_array *array = &calibrated->array;
        *array = *stored->array;
        array->data = strided_array_row(stored->array, 0, scan->window.top);
        array->shape[0] = scan->view_count;
        array->shape[1] = scan->window.rows;
        array->stride_bytes[0] *= scan->every;
        calibrated->source.array = array;
    }
}
