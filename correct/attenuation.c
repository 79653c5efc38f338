/* attenuation_at() in kernels/pixel.h defines each value. For the pixels that need no repair, the loops
 * here compute the same bits in a form that vectorises. */
#include "correct/attenuation.h"

#include "kernels/cpu/instructions.h"
#include "kernels/pixel.h"

#include <stdlib.h>

enum { BLOCK_COLUMNS = 256 };

struct conversion {
    struct row_parameters parameters;
    struct raw_band band;
    float flux;
    struct pixel_gain uniform_gains[BLOCK_COLUMNS]; /* in place of the band's, if it has none */
};

/* Leaves NaN for a pixel that needs repair. The type and the logarithm are constants in each copy. */
INLINE void convert_good_pixels(const struct conversion *work, enum sample_type type, bool takes_logarithm,
                                size_t first_sample, const struct pixel_gain *gains, int count,
                                float *restrict values)
{
    const struct row_parameters parameters = {.takes_logarithm = takes_logarithm,
                                              .least_signal = work->parameters.least_signal};
    const void *samples = work->band.samples;
    const float flux = work->flux;
    for (int i = 0; i < count; i++) {
        const struct reading reading =
            reading_of(&parameters, sample_at(samples, type, first_sample + (size_t)i), gains[i].dark,
                       gains[i].inverse_flat);
        values[i] = reading.kind == READING_GOOD ? reading.attenuation - flux : NAN;
    }
}

INLINE void convert_block(const struct conversion *work, int row, struct span columns, float *restrict values)
{
    const struct row_parameters *parameters = &work->parameters;
    const size_t width = (size_t)parameters->columns,
                 first = (size_t)(row - work->band.first_row) * width + (size_t)columns.first;
    const struct pixel_gain *gains =
        work->band.gains ? work->band.gains + (size_t)row * width + columns.first : work->uniform_gains;
    if (!parameters->takes_logarithm)
        convert_good_pixels(work, parameters->type, false, first, gains, columns.count, values);
    else if (parameters->type == SAMPLE_UINT16)
        convert_good_pixels(work, SAMPLE_UINT16, true, first, gains, columns.count, values);
    else if (parameters->type == SAMPLE_UINT8)
        convert_good_pixels(work, SAMPLE_UINT8, true, first, gains, columns.count, values);
    else
        convert_good_pixels(work, SAMPLE_FLOAT32, true, first, gains, columns.count, values);
    for (int i = 0; parameters->repair.corrects_hardening && i < columns.count; i++)
        values[i] = without_hardening(&parameters->repair, values[i]);

    const float limit = parameters->attenuation_limit;
    int repair_count = 0;
    for (int i = 0; i < columns.count; i++)
        repair_count += !(fabsf(values[i]) <= limit);
    enum pixel_status status;
    for (int i = 0; repair_count && i < columns.count; i++)
        if (!(fabsf(values[i]) <= limit))
            values[i] = attenuation_at(parameters, &work->band, work->flux, columns.first + i, row, &status);
}

INLINE void convert(const struct conversion *work, struct span rows, float *attenuation)
{
    const int width = work->parameters.columns;
    for (int row = rows.first; row < span_end(rows); row++, attenuation += width)
        for (int first = 0; first < width; first += BLOCK_COLUMNS)
            convert_block(work, row, (struct span){first, int_min(BLOCK_COLUMNS, width - first)},
                          attenuation + first);
}

FOR_AVX512 static void convert_avx512(const struct conversion *work, struct span rows, float *attenuation)
{
    convert(work, rows, attenuation);
}

FOR_AVX2 static void convert_avx2(const struct conversion *work, struct span rows, float *attenuation)
{
    convert(work, rows, attenuation);
}

bool attenuation_read_rows(const struct calibration *calibration, const struct scan *scan, int view,
                           struct span rows, float *attenuation, struct error *error)
{
    void *samples = malloc(scan_row_bytes(scan) * (uint64_t)rows.count);
    const bool ok =
        (samples || OUT_OF_MEMORY(error, "a projection")) &&
        scan_read_filled_rows(scan, view, rows, NULL, calibration_gains(calibration), samples, error);
    struct conversion work = {calibration->row,
                              {samples, calibration->gains, rows.first},
                              .flux = calibration_flux(calibration, view)};
    work.parameters.repair.fill_rows = 0;
    work.parameters.repair.removes_zingers = false;
    work.parameters.repair.above_air_margin = 0;
    for (int i = 0; i < BLOCK_COLUMNS; i++)
        work.uniform_gains[i] = work.parameters.uniform_gain;
    if (ok && instructions_are_available(INSTRUCTIONS_AVX512))
        convert_avx512(&work, rows, attenuation);
    else if (ok && instructions_are_available(INSTRUCTIONS_AVX2))
        convert_avx2(&work, rows, attenuation);
    else if (ok)
        convert(&work, rows, attenuation);
    free(samples);
    return ok;
}
