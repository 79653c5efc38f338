#include "io/image/raw_check.h"

#include <math.h>
#include <stdlib.h>

enum { SURVEYED_PIXELS = 1 << 17, LEAST_SIDE = 16 };

/* Pure noise has a roughness of about 1.4, and a projection a few hundredths. */
static const double ROUGH = 0.3, CLEARLY_SMOOTHER = 0.25, ROUGHEST = 2;

/* The roughness at four lags. If the true type is twice as wide, its upper halves are smooth at a lag of
 * 2. */
struct roughness {
    double next, next_but_one, next_row, next_row_if_exchanged;
};

/* Roughness is mean |v[i] - v[i - lag]| / mean |v[i] - mean v|, over every `stride`-th value. */
static double roughness_at(const double *values, size_t count, size_t lag, size_t stride)
{
    double sum = 0, terms = 0, spread = 0, difference = 0;
    for (size_t i = lag; i < count; i += stride) {
        sum += values[i];
        terms++;
    }
    for (size_t i = lag; i < count; i += stride) {
        spread += fabs(values[i] - sum / terms);
        difference += fabs(values[i] - values[i - lag]);
    }
    return spread > 0 && isfinite(spread) ? difference / spread : ROUGHEST;
}

static bool measure(const char *path, const struct raw_layout *layout, struct roughness *roughness,
                    struct error *error)
{
    const int columns = layout->size[0], rows = layout->size[1];
    const int band_rows = int_clamp(SURVEYED_PIXELS / columns, 1, rows);
    const size_t count = (size_t)band_rows * (size_t)columns;
    double *values = malloc(count * sizeof *values);
    struct page_list list = {0};
    const bool ok =
        (values || OUT_OF_MEMORY(error, path)) && raw_index(path, layout, &list, error) &&
        image_read_exact_rows(list.pages, (struct span){(rows - band_rows) / 2, band_rows}, values, error);
    if (ok) {
        for (size_t i = 0; i < count; i++)
            values[i] = isfinite(values[i]) ? values[i] : 0;
        *roughness =
            (struct roughness){.next = roughness_at(values, count, 1, 1),
                               .next_but_one = fmin(roughness_at(values, count, 2, 2),
                                                    roughness_at(values + 1, count - 1, 2, 2)),
                               .next_row = roughness_at(values, count, (size_t)columns, 1),
                               .next_row_if_exchanged = roughness_at(values, count, (size_t)rows, 1)};
    }
    page_list_free(&list);
    free(values);
    return ok;
}

static bool is_clearly_smoother(double other, double stated)
{
    return stated > ROUGH && other < CLEARLY_SMOOTHER * stated;
}

bool raw_find_mismatch(const char *path, const struct raw_layout *layout, enum raw_mismatch *mismatch,
                       struct error *error)
{
    struct raw_layout reversed = *layout;
    reversed.big_endian = !layout->big_endian;
    struct roughness stated, other;
    if (!measure(path, layout, &stated, error) || !measure(path, &reversed, &other, error))
        return false;
    *mismatch = RAW_PLAUSIBLE;
    if (is_clearly_smoother(other.next, stated.next))
        *mismatch = RAW_OTHER_BYTE_ORDER;
    else if (is_clearly_smoother(stated.next_but_one, stated.next))
        *mismatch = RAW_WIDER_TYPE;
    else if (int_min(layout->size[0], layout->size[1]) >= LEAST_SIDE &&
             is_clearly_smoother(stated.next_row_if_exchanged, stated.next_row))
        *mismatch = RAW_SIDES_EXCHANGED;
    return true;
}
