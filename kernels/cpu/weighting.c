#include "kernels/cpu/weighting.h"

/* Line integrals are computed along the image's rows and then used down its columns, so they are transposed
 * in small patches. A patch has the rows that all interpolation taps need, even where those of a tilted image
 * shift by PATCH_SLIDE rows across it. */
enum { PATCH_COLUMNS = 64, PATCH_SLIDE = 13, PATCH_ROWS = BATCH_ROWS + TAP_COUNT - 1 + PATCH_SLIDE };

struct patch {
    struct span columns, rows;
    float attenuations[PATCH_COLUMNS][PATCH_ROWS];
};

/* From a filtered row to the first of the image's rows that it draws on. */
INLINE int first_offset(const struct parameters *parameters, int column)
{
    return parameters->row.is_resampled ? parameters->column_taps[column].first
                                        : parameters->row.row_reach.first;
}

INLINE void place_patch(const struct row_batch *row_batch, int first_column, struct patch *patch)
{
    const struct parameters *parameters = row_batch->parameters;
    const int most_columns = int_min(PATCH_COLUMNS, parameters->row.columns - first_column);
    int least = first_offset(parameters, first_column), most = least;
    int count = parameters->row.is_resampled ? 1 : most_columns;
    for (; count < most_columns; count++) {
        const int offset = first_offset(parameters, first_column + count);
        if (int_max(most, offset) - int_min(least, offset) > PATCH_SLIDE)
            break;
        least = int_min(least, offset);
        most = int_max(most, offset);
    }
    const int taps = parameters->row.is_resampled ? TAP_COUNT : 1;
    patch->columns = (struct span){first_column, count};
    patch->rows = span_between(row_batch->rows.first + least, span_end(row_batch->rows) + most + taps - 1);
}

INLINE void load_samples(const void *row, enum sample_type type, struct span columns, float *restrict samples)
{
    for (int i = 0; i < columns.count; i++)
        samples[i] = sample_at(row, type, (size_t)columns.first + (size_t)i);
}

/* GCC vectorises this only where it knows whether the logarithm is taken. */
INLINE void apply_gains(const struct row_parameters *parameters, const struct pixel_gain *gains, int count,
                        float *restrict values, int *restrict needs_repair)
{
    for (int i = 0; i < count; i++) {
        const struct reading reading =
            reading_of(parameters, values[i], gains[i].dark, gains[i].inverse_flat);
        values[i] = reading.attenuation;
        needs_repair[i] = reading.kind != READING_GOOD;
    }
}

/* attenuation_at() for pixels that need no repair. Returns whether there are others, and marks them. */
INLINE bool read_ordinary(const struct row_parameters *parameters, const struct row_batch *row_batch, int row,
                          struct span columns, float *restrict values, int *restrict needs_repair)
{
    const struct raw_band *raw = &row_batch->raw;
    const char *stored = (const char *)raw->samples +
                         parameters_raw_row_bytes(row_batch->parameters) * (size_t)(row - raw->first_row);
    if (parameters->type == SAMPLE_UINT16)
        load_samples(stored, SAMPLE_UINT16, columns, values);
    else if (parameters->type == SAMPLE_UINT8)
        load_samples(stored, SAMPLE_UINT8, columns, values);
    else
        load_samples(stored, SAMPLE_FLOAT32, columns, values);

    struct pixel_gain uniform[PATCH_COLUMNS];
    if (!raw->gains)
        for (int i = 0; i < columns.count; i++) {
            uniform[i].dark = parameters->uniform_gain.dark;
            uniform[i].inverse_flat = parameters->uniform_gain.inverse_flat;
        }
    const struct pixel_gain *gains =
        raw->gains ? raw->gains + (ptrdiff_t)row * parameters->columns + columns.first : uniform;
    if (parameters->takes_logarithm)
        apply_gains(
            &(struct row_parameters){.takes_logarithm = true, .least_signal = parameters->least_signal},
            gains, columns.count, values, needs_repair);
    else
        apply_gains(&(struct row_parameters){.takes_logarithm = false}, gains, columns.count, values,
                    needs_repair);
    if (parameters->repair.removes_zingers) {
        const float margin = least_zinger_step(&parameters->repair);
        needs_repair[0] = needs_repair[columns.count - 1] = true;
        for (int i = 1; i < columns.count - 1; i++)
            needs_repair[i] |= (values[i - 1] - values[i] >= margin) | (values[i + 1] - values[i] >= margin);
    }
    const float flux = row_batch->view->flux;
    const float least =
        parameters->repair.above_air_margin > 0 ? -parameters->repair.above_air_margin : -FLT_MAX;
    for (int i = 0; i < columns.count; i++) {
        values[i] -= flux;
        needs_repair[i] |= values[i] < least;
    }
    if (parameters->repair.corrects_hardening)
        for (int i = 0; i < columns.count; i++)
            values[i] = without_hardening(&parameters->repair, values[i]);
    int any = 0;
    for (int i = 0; i < columns.count; i++) {
        needs_repair[i] |= !(fabsf(values[i]) <= parameters->attenuation_limit);
        any |= needs_repair[i];
    }
    return any;
}

__attribute__((noinline)) static float read_repaired(const struct row_batch *row_batch, int column, int row,
                                                     struct slab_counters *counters)
{
    const struct row_parameters *parameters = &row_batch->parameters->row;
    enum pixel_status status;
    const float value =
        attenuation_or_nearest(parameters, &row_batch->raw, row_batch->view->flux, column, row, &status);
    const int owner =
        row - first_offset(row_batch->parameters, column) - (parameters->is_resampled ? OWN_TAP : 0);
    if (status != PIXEL_KEPT && span_holds(row_batch->rows, owner) &&
        span_holds(row_batch->counted_rows, owner))
        counters->counts[status]++;
    return value;
}

INLINE void read_row(const struct row_parameters *parameters, const struct row_batch *row_batch, int row,
                     struct span columns, float *values, struct slab_counters *counters)
{
    int needs_repair[PATCH_COLUMNS];
    if (read_ordinary(parameters, row_batch, int_clamp(row, 0, parameters->rows - 1), columns, values,
                      needs_repair))
        for (int i = 0; i < columns.count; i++)
            if (needs_repair[i])
                values[i] = read_repaired(row_batch, columns.first + i, row, counters);
}

INLINE void read_patch(const struct row_parameters *parameters, const struct row_batch *row_batch,
                       struct patch *patch, struct slab_counters *counters)
{
    for (int place = 0; place < patch->rows.count; place++) {
        float values[PATCH_COLUMNS];
        read_row(parameters, row_batch, patch->rows.first + place, patch->columns, values, counters);
        for (int i = 0; i < patch->columns.count; i++)
            patch->attenuations[i][place] = values[i];
    }
}

/* For thick slices: each of the image's rows is read once, and added to every mean that includes it. */
INLINE void read_patch_in_boxes(const struct row_parameters *parameters, const struct row_batch *row_batch,
                                struct patch *patch, struct slab_counters *counters)
{
    const int reach = parameters->box.reach;
    float sums[PATCH_ROWS][PATCH_COLUMNS] = {{0}}, values[PATCH_COLUMNS] = {0};
    for (int row = -reach; row < patch->rows.count + reach; row++) {
        read_row(parameters, row_batch, patch->rows.first + row, patch->columns, values, counters);
        for (int place = int_max(row - reach, 0); place <= int_min(row + reach, patch->rows.count - 1);
             place++) {
            const float weight = box_weight(&parameters->box, row - place);
            for (int i = 0; i < PATCH_COLUMNS; i++)
                sums[place][i] += weight * values[i];
        }
    }
    for (int place = 0; place < patch->rows.count; place++)
        for (int i = 0; i < patch->columns.count; i++)
            patch->attenuations[i][place] = sums[place][i];
}

INLINE void resample_column(const struct taps *taps, const float *restrict column, float *restrict sums)
{
    for (int row = 0; row < BATCH_ROWS; row++) {
        float sum = 0;
        for (int tap = 0; tap < TAP_COUNT; tap++)
            sum += taps->weights[tap] * column[row + tap];
        sums[row] = sum;
    }
}

/* The kind of redundancy is a constant in each copy of the loop. */
INLINE void weigh_patch(struct row_parameters parameters, enum redundancy redundancy,
                        const struct row_batch *row_batch, const struct patch *patch,
                        struct batch_column *columns, int part)
{
    const struct view_weights view = *row_batch->view;
    const int first_row = row_batch->rows.first;
    parameters.redundancy = redundancy;
    for (int i = 0; i < patch->columns.count; i++) {
        const int column = patch->columns.first + i;
        const float *attenuations = patch->attenuations[i];
        float resampled[BATCH_ROWS], *weighted = columns[column].parts[part];
        if (parameters.is_resampled) {
            const struct taps *taps = &row_batch->parameters->column_taps[column];
            resample_column(taps, attenuations + (first_row + taps->first - patch->rows.first), resampled);
            attenuations = resampled;
        }
        INDEPENDENT
        for (int row = 0; row < BATCH_ROWS; row++)
            weighted[row] = attenuations[row] * ray_weight(&parameters, &view, column, first_row + row);
    }
}

static void clear_columns(struct batch_column *columns, int part, int first, int end)
{
    for (int i = first; i < end; i++)
        memset(columns[i].parts[part], 0, sizeof columns[i].parts[part]);
}

INLINE void extend(struct row_parameters parameters, enum redundancy redundancy,
                   const struct row_batch *row_batch, struct batch_column *columns, int part)
{
    const struct view_weights view = *row_batch->view;
    const int first_row = row_batch->rows.first;
    parameters.redundancy = redundancy;
    struct extension extensions[2][BATCH_ROWS];
    for (int row = 0; row < BATCH_ROWS; row++) {
        const struct weighted_row weighted = {&view, first_row + row, &columns->parts[part][row],
                                              2 * BATCH_ROWS, 0};
        const struct edge_fit fits[2] = {fit_edge(&parameters, &weighted, 0),
                                         fit_edge(&parameters, &weighted, 1)};
        for (int side = 0; side < 2; side++)
            extensions[side][row] = extension_of(&parameters, fits, side);
    }
    for (int side = 0; side < 2; side++)
        for (int distance = 1; distance <= parameters.extension_columns[side]; distance++) {
            const int column = column_beyond(&parameters, side, distance);
            float *values = columns[padded_index_of_column(&parameters, column)].parts[part];
            INDEPENDENT
            for (int row = 0; row < BATCH_ROWS; row++)
                values[row] =
                    extension_at(&parameters, &view, extensions[side][row], column, first_row + row);
        }
}

INLINE void run(const struct row_batch *row_batch, struct batch_column *columns, int part,
                struct slab_counters *counters)
{
    const struct row_parameters parameters = row_batch->parameters->row;
    struct patch patch = {0}; /* so that the unused rows of a short batch hold no NaN */
    for (int first = 0; first < parameters.columns; first = span_end(patch.columns)) {
        place_patch(row_batch, first, &patch);
        if (parameters.box.reach > 0)
            read_patch_in_boxes(&parameters, row_batch, &patch, counters);
        else
            read_patch(&parameters, row_batch, &patch, counters);
        if (parameters.redundancy == REDUNDANCY_EVEN)
            weigh_patch(parameters, REDUNDANCY_EVEN, row_batch, &patch, columns, part);
        else if (parameters.redundancy == REDUNDANCY_SHORT)
            weigh_patch(parameters, REDUNDANCY_SHORT, row_batch, &patch, columns, part);
        else
            weigh_patch(parameters, REDUNDANCY_OFFSET, row_batch, &patch, columns, part);
    }
    clear_columns(columns, part, parameters.columns + parameters.extension_columns[1],
                  parameters.transform_length - parameters.extension_columns[0]);
    if (!parameters_extends_rows(&parameters))
        return;
    if (parameters.redundancy == REDUNDANCY_EVEN)
        extend(parameters, REDUNDANCY_EVEN, row_batch, columns, part);
    else if (parameters.redundancy == REDUNDANCY_SHORT)
        extend(parameters, REDUNDANCY_SHORT, row_batch, columns, part);
    else
        extend(parameters, REDUNDANCY_OFFSET, row_batch, columns, part);
}

FOR_AVX512 static void run_avx512(const struct row_batch *row_batch, struct batch_column *columns, int part,
                                  struct slab_counters *counters)
{
    run(row_batch, columns, part, counters);
}

FOR_AVX2 static void run_avx2(const struct row_batch *row_batch, struct batch_column *columns, int part,
                              struct slab_counters *counters)
{
    run(row_batch, columns, part, counters);
}

void weighting_run(const struct row_batch *row_batch, enum instruction_set instructions,
                   struct batch_column *columns, int part, struct slab_counters *counters)
{
    if (row_batch->view->scale == 0)
        clear_columns(columns, part, 0, row_batch->parameters->row.transform_length);
    else if (instructions == INSTRUCTIONS_AVX512)
        run_avx512(row_batch, columns, part, counters);
    else if (instructions == INSTRUCTIONS_AVX2)
        run_avx2(row_batch, columns, part, counters);
    else
        run(row_batch, columns, part, counters);
}
