#include "correct/outline.h"

#include "core/statistics.h"
#include "correct/image_pass.h"
#include "kernels/pixel.h"

#include <math.h>

enum { MOST_BAND_ROWS = 12 };

/* NaN for a defective pixel. */
static float value_at(const struct calibration *calibration, const void *samples, size_t pixel)
{
    const struct pixel_gain gain = calibration_gain(calibration, pixel);
    const float value = (sample_at(samples, calibration->row.type, pixel) - gain.dark) * gain.inverse_flat;
    return gain.inverse_flat != 0 && isfinite(value) ? value : NAN;
}

/* Defective pixels and zingers are not known yet, so each pixel is the median of three in its row. */
void outline_measure(const struct calibration *calibration, const void *samples, struct outline *outline)
{
    const int columns = calibration->row.columns, rows = calibration->row.rows;
    outline->bands = int_clamp(rows / 4, 1, OUTLINE_BANDS);
    outline->cells = int_min(columns, OUTLINE_CELLS);
    for (int band = 0; band < outline->bands && columns >= OUTLINE_LEAST_CELLS; band++) {
        const struct span part = part_of(rows, outline->bands, band);
        const int step = divide_up(part.count, MOST_BAND_ROWS);
        for (int cell = 0; cell < outline->cells; cell++) {
            const struct span across = part_of(columns, outline->cells, cell);
            double sum = 0, count = 0;
            for (int row = part.first + step / 2; row < span_end(part); row += step)
                for (int column = across.first; column < span_end(across); column += 1 + across.count / 8) {
                    const size_t i =
                        (size_t)row * (size_t)columns + (size_t)int_clamp(column, 1, columns - 2);
                    const float a = value_at(calibration, samples, i - 1),
                                b = value_at(calibration, samples, i),
                                c = value_at(calibration, samples, i + 1);
                    if (!isnan(a + b + c)) {
                        sum += statistics_median_of_three(a, b, c);
                        count++;
                    }
                }
            outline->means[band][cell] = count ? (float)(sum / count) : NAN;
        }
    }
}
