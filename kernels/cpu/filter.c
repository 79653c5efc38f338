#include "kernels/cpu/filter.h"

#include <kiss_fft.h>
#include <stdlib.h>

struct row_filter {
    const struct recipe *recipe;
    kiss_fft_cfg forward, inverse;
    kiss_fft_cpx *row, *spectrum;
};

uint64_t row_filter_bytes(const struct recipe *recipe)
{
    /* Two rows, and a table of twiddle factors for each direction. */
    return 4 * (uint64_t)recipe->row.transform_length * sizeof(kiss_fft_cpx);
}

struct row_filter *row_filter_create(const struct recipe *recipe)
{
    const int length = recipe->row.transform_length;
    struct row_filter *filter = malloc(sizeof *filter);
    if (!filter)
        return NULL;
    *filter = (struct row_filter){
        recipe, kiss_fft_alloc(length, 0, NULL, NULL), kiss_fft_alloc(length, 1, NULL, NULL),
        calloc((size_t)length, sizeof *filter->row), calloc((size_t)length, sizeof *filter->spectrum)};
    if (filter->forward && filter->inverse && filter->row && filter->spectrum)
        return filter;
    row_filter_destroy(filter);
    return NULL;
}

void row_filter_destroy(struct row_filter *filter)
{
    if (!filter)
        return;
    kiss_fft_free(filter->forward);
    kiss_fft_free(filter->inverse);
    free(filter->row);
    free(filter->spectrum);
    free(filter);
}

static kiss_fft_cpx kept_value(const struct row_filter *filter, int filtered_row, int kept)
{
    const struct row_recipe *recipe = &filter->recipe->row;
    if (!recipe->is_resampled)
        return filter->row[padded_index(recipe, kept)];
    const struct taps *taps = &filter->recipe->row_taps[filtered_row];
    kiss_fft_cpx sum = {0, 0};
    for (int tap = 0; tap < TAP_COUNT; tap++) {
        const kiss_fft_cpx value = filter->row[padded_index(recipe, kept + taps->first + tap)];
        sum.r += taps->weights[tap] * value.r;
        sum.i += taps->weights[tap] * value.i;
    }
    return sum;
}

/* The ramp is real and even, so two real rows pass through one complex transform without mixing. */
void row_filter_run(struct row_filter *filter, int first_slot, const struct raw_band bands[2],
                    int filtered_row, float *const kept[2], struct slab_tally *tally)
{
    const struct row_recipe recipe = filter->recipe->row;
    const struct view_weights *views = &filter->recipe->weights[first_slot];
    for (int i = 0; i < recipe.transform_length; i++) {
        enum pixel_fate fates[2];
        filter->row[i].r = padded_row_value(&recipe, filter->recipe->column_taps, &views[0], &bands[0], i,
                                            filtered_row, &fates[0]);
        filter->row[i].i = padded_row_value(&recipe, filter->recipe->column_taps, &views[1], &bands[1], i,
                                            filtered_row, &fates[1]);
        for (int j = 0; j < 2; j++)
            if (fates[j] != PIXEL_KEPT)
                tally->counts[fates[j]]++;
    }
    kiss_fft(filter->forward, filter->row, filter->spectrum);
    for (int i = 0; i < recipe.transform_length; i++) {
        filter->spectrum[i].r *= filter->recipe->spectrum[i];
        filter->spectrum[i].i *= filter->recipe->spectrum[i];
    }
    kiss_fft(filter->inverse, filter->spectrum, filter->row);
    for (int i = 0; i < recipe.kept_columns.count; i++) {
        const kiss_fft_cpx value = kept_value(filter, filtered_row, i);
        kept[0][i] = value.r;
        kept[1][i] = value.i;
    }
}
