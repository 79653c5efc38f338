#include "kernels/cpu/weighting.h"

/* Attenuations are worked out along the image's rows, a block at a time, and then used down its columns. A
 * block has the rows that all taps need, even if those of a tilted image slide down by BLOCK_SLIDE. */
enum { BLOCK_COLUMNS = 64, BLOCK_SLIDE = 13, BLOCK_ROWS = BUNDLE_ROWS + TAP_COUNT - 1 + BLOCK_SLIDE };

struct block {
    struct span columns, rows;
    float attenuations[BLOCK_COLUMNS][BLOCK_ROWS];
};

/* From a filtered row to the first of the image's rows that it draws on. */
INLINE int first_offset(const struct parameters *parameters, int column)
{
    return parameters->row.is_resampled ? parameters->column_taps[column].first
                                        : parameters->row.row_reach.first;
}

INLINE void place_block(const struct bundle *bundle, int first_column, struct block *block)
{
    const struct parameters *parameters = bundle->parameters;
    const int most_columns = int_min(BLOCK_COLUMNS, parameters->row.columns - first_column);
    int least = first_offset(parameters, first_column), most = least;
    int count = parameters->row.is_resampled ? 1 : most_columns;
    for (; count < most_columns; count++) {
        const int offset = first_offset(parameters, first_column + count);
        if (int_max(most, offset) - int_min(least, offset) > BLOCK_SLIDE)
            break;
        least = int_min(least, offset);
        most = int_max(most, offset);
    }
    const int taps = parameters->row.is_resampled ? TAP_COUNT : 1;
    block->columns = (struct span){first_column, count};
    block->rows = span_between(bundle->rows.first + least, span_end(bundle->rows) + most + taps - 1);
}

INLINE void load_samples(const void *row, enum sample_type type, struct span columns, float *restrict samples)
{
    for (int i = 0; i < columns.count; i++)
        samples[i] = sample_at(row, type, (size_t)columns.first + (size_t)i);
}

/* GCC vectorises this only where it knows whether the logarithm is taken. */
INLINE void apply_gains(const struct row_parameters *parameters, const struct pixel_gain *gains, int count,
                        float *restrict values, int *restrict is_odd)
{
    for (int i = 0; i < count; i++) {
        const struct reading reading =
            reading_of(parameters, values[i], gains[i].dark, gains[i].inverse_flat);
        values[i] = reading.attenuation;
        is_odd[i] = reading.kind != READING_GOOD;
    }
}

/* attenuation_at() for pixels that need no repair. Returns whether there are others, and marks them. */
INLINE bool read_ordinary(const struct row_parameters *parameters, const struct bundle *bundle, int row,
                          struct span columns, float *restrict values, int *restrict is_odd)
{
    const struct raw_band *raw = &bundle->raw;
    const char *stored = (const char *)raw->samples +
                         parameters_raw_row_bytes(bundle->parameters) * (size_t)(row - raw->first_row);
    if (parameters->type == SAMPLE_UINT16)
        load_samples(stored, SAMPLE_UINT16, columns, values);
    else if (parameters->type == SAMPLE_UINT8)
        load_samples(stored, SAMPLE_UINT8, columns, values);
    else
        load_samples(stored, SAMPLE_FLOAT32, columns, values);

    struct pixel_gain uniform[BLOCK_COLUMNS];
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
            gains, columns.count, values, is_odd);
    else
        apply_gains(&(struct row_parameters){.takes_logarithm = false}, gains, columns.count, values, is_odd);
    if (parameters->repair.removes_zingers) {
        const float margin = least_zinger_step(&parameters->repair);
        is_odd[0] = is_odd[columns.count - 1] = true;
        for (int i = 1; i < columns.count - 1; i++)
            is_odd[i] |= (values[i - 1] - values[i] >= margin) | (values[i + 1] - values[i] >= margin);
    }
    const float flux = bundle->view->flux;
    const float least =
        parameters->repair.above_air_margin > 0 ? -parameters->repair.above_air_margin : -FLT_MAX;
    for (int i = 0; i < columns.count; i++) {
        values[i] -= flux;
        is_odd[i] |= values[i] < least;
    }
    if (parameters->repair.corrects_hardening)
        for (int i = 0; i < columns.count; i++)
            values[i] = without_hardening(&parameters->repair, values[i]);
    int any = 0;
    for (int i = 0; i < columns.count; i++) {
        is_odd[i] |= !(fabsf(values[i]) <= parameters->attenuation_limit);
        any |= is_odd[i];
    }
    return any;
}

__attribute__((noinline)) static float read_odd(const struct bundle *bundle, int column, int row,
                                                struct slab_counters *counters)
{
    const struct row_parameters *parameters = &bundle->parameters->row;
    enum pixel_status status;
    const float value =
        attenuation_or_nearest(parameters, &bundle->raw, bundle->view->flux, column, row, &status);
    const int owner =
        row - first_offset(bundle->parameters, column) - (parameters->is_resampled ? OWN_TAP : 0);
    if (status != PIXEL_KEPT && span_holds(bundle->rows, owner) && span_holds(bundle->counted_rows, owner))
        counters->counts[status]++;
    return value;
}

INLINE void read_row(const struct row_parameters *parameters, const struct bundle *bundle, int row,
                     struct span columns, float *values, struct slab_counters *counters)
{
    int is_odd[BLOCK_COLUMNS];
    if (read_ordinary(parameters, bundle, int_clamp(row, 0, parameters->rows - 1), columns, values, is_odd))
        for (int i = 0; i < columns.count; i++)
            if (is_odd[i])
                values[i] = read_odd(bundle, columns.first + i, row, counters);
}

INLINE void read_block(const struct row_parameters *parameters, const struct bundle *bundle,
                       struct block *block, struct slab_counters *counters)
{
    for (int place = 0; place < block->rows.count; place++) {
        float values[BLOCK_COLUMNS];
        read_row(parameters, bundle, block->rows.first + place, block->columns, values, counters);
        for (int i = 0; i < block->columns.count; i++)
            block->attenuations[i][place] = values[i];
    }
}

/* Each of the image's rows is read once, and added to all the boxes that hold it. */
INLINE void read_block_in_boxes(const struct row_parameters *parameters, const struct bundle *bundle,
                                struct block *block, struct slab_counters *counters)
{
    const int reach = parameters->box.reach;
    float sums[BLOCK_ROWS][BLOCK_COLUMNS] = {{0}}, values[BLOCK_COLUMNS] = {0};
    for (int row = -reach; row < block->rows.count + reach; row++) {
        read_row(parameters, bundle, block->rows.first + row, block->columns, values, counters);
        for (int place = int_max(row - reach, 0); place <= int_min(row + reach, block->rows.count - 1);
             place++) {
            const float weight = box_weight(&parameters->box, row - place);
            for (int i = 0; i < BLOCK_COLUMNS; i++)
                sums[place][i] += weight * values[i];
        }
    }
    for (int place = 0; place < block->rows.count; place++)
        for (int i = 0; i < block->columns.count; i++)
            block->attenuations[i][place] = sums[place][i];
}

INLINE void resample_column(const struct taps *taps, const float *restrict column, float *restrict sums)
{
    for (int row = 0; row < BUNDLE_ROWS; row++) {
        float sum = 0;
        for (int tap = 0; tap < TAP_COUNT; tap++)
            sum += taps->weights[tap] * column[row + tap];
        sums[row] = sum;
    }
}

/* The kind of redundancy is a constant in each copy of the loop. */
INLINE void weigh_block(struct row_parameters parameters, enum redundancy redundancy,
                        const struct bundle *bundle, const struct block *block, struct bundle_column *columns,
                        int part)
{
    const struct view_weights view = *bundle->view;
    const int first_row = bundle->rows.first;
    parameters.redundancy = redundancy;
    for (int i = 0; i < block->columns.count; i++) {
        const int column = block->columns.first + i;
        const float *attenuations = block->attenuations[i];
        float resampled[BUNDLE_ROWS], *weighted = columns[column].parts[part];
        if (parameters.is_resampled) {
            const struct taps *taps = &bundle->parameters->column_taps[column];
            resample_column(taps, attenuations + (first_row + taps->first - block->rows.first), resampled);
            attenuations = resampled;
        }
        INDEPENDENT
        for (int row = 0; row < BUNDLE_ROWS; row++)
            weighted[row] = attenuations[row] * ray_weight(&parameters, &view, column, first_row + row);
    }
}

static void clear_columns(struct bundle_column *columns, int part, int first, int end)
{
    for (int i = first; i < end; i++)
        memset(columns[i].parts[part], 0, sizeof columns[i].parts[part]);
}

INLINE void extend(struct row_parameters parameters, enum redundancy redundancy, const struct bundle *bundle,
                   struct bundle_column *columns, int part)
{
    const struct view_weights view = *bundle->view;
    const int first_row = bundle->rows.first;
    parameters.redundancy = redundancy;
    struct extension extensions[2][BUNDLE_ROWS];
    for (int row = 0; row < BUNDLE_ROWS; row++) {
        const struct weighted_row weighted = {&view, first_row + row, &columns->parts[part][row],
                                              2 * BUNDLE_ROWS};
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
            for (int row = 0; row < BUNDLE_ROWS; row++)
                values[row] =
                    extension_at(&parameters, &view, extensions[side][row], column, first_row + row);
        }
}

INLINE void run(const struct bundle *bundle, struct bundle_column *columns, int part,
                struct slab_counters *counters)
{
    const struct row_parameters parameters = bundle->parameters->row;
    struct block block = {0}; /* the rows that a short bundle lacks must still be numbers */
    for (int first = 0; first < parameters.columns; first = span_end(block.columns)) {
        place_block(bundle, first, &block);
        if (parameters.box.reach > 0)
            read_block_in_boxes(&parameters, bundle, &block, counters);
        else
            read_block(&parameters, bundle, &block, counters);
        if (parameters.redundancy == REDUNDANCY_EVEN)
            weigh_block(parameters, REDUNDANCY_EVEN, bundle, &block, columns, part);
        else if (parameters.redundancy == REDUNDANCY_SHORT)
            weigh_block(parameters, REDUNDANCY_SHORT, bundle, &block, columns, part);
        else
            weigh_block(parameters, REDUNDANCY_OFFSET, bundle, &block, columns, part);
    }
    clear_columns(columns, part, parameters.columns + parameters.extension_columns[1],
                  parameters.transform_length - parameters.extension_columns[0]);
    if (!parameters_extends_rows(&parameters))
        return;
    if (parameters.redundancy == REDUNDANCY_EVEN)
        extend(parameters, REDUNDANCY_EVEN, bundle, columns, part);
    else if (parameters.redundancy == REDUNDANCY_SHORT)
        extend(parameters, REDUNDANCY_SHORT, bundle, columns, part);
    else
        extend(parameters, REDUNDANCY_OFFSET, bundle, columns, part);
}

FOR_AVX512 static void run_avx512(const struct bundle *bundle, struct bundle_column *columns, int part,
                                  struct slab_counters *counters)
{
    run(bundle, columns, part, counters);
}

FOR_AVX2 static void run_avx2(const struct bundle *bundle, struct bundle_column *columns, int part,
                              struct slab_counters *counters)
{
    run(bundle, columns, part, counters);
}

void weighting_run(const struct bundle *bundle, enum instruction_set instructions,
                   struct bundle_column *columns, int part, struct slab_counters *counters)
{
    if (bundle->view->scale == 0)
        clear_columns(columns, part, 0, bundle->parameters->row.transform_length);
    else if (instructions == INSTRUCTIONS_AVX512)
        run_avx512(bundle, columns, part, counters);
    else if (instructions == INSTRUCTIONS_AVX2)
        run_avx2(bundle, columns, part, counters);
    else
        run(bundle, columns, part, counters);
}
