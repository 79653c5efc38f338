/* Reads files that hold nothing but pixels, by the layout that the user states, and checks that layout. */
#include "io/image/image.h"
#include "io/image/pixel_array.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const struct stored_type stored_types[] = {
    [RAW_UINT8] = {NUMBER_UNSIGNED, 8}, [RAW_UINT16] = {NUMBER_UNSIGNED, 16},
    [RAW_INT16] = {NUMBER_SIGNED, 16},  [RAW_UINT32] = {NUMBER_UNSIGNED, 32},
    [RAW_INT32] = {NUMBER_SIGNED, 32},  [RAW_FLOAT32] = {NUMBER_FLOAT, 32},
    [RAW_FLOAT64] = {NUMBER_FLOAT, 64},
};

static bool count_pages(const struct input_file *file, struct pixel_array *array, struct error *error)
{
    const uint64_t page_bytes = pixel_array_page_bytes(array), bytes = size_less(file->bytes, array->offset);
    array->pages = bytes / size_max(page_bytes, 1);
    const uint64_t rest_bytes = bytes - array->pages * page_bytes;
    return (array->pages > 0 && rest_bytes == 0) ||
           REFUSE(error,
                  "%s has %" PRIu64 " bytes: a header of %" PRIu64 ", %" PRIu64
                  " image%s of %d x %d x %d = %" PRIu64 ", and %" PRIu64
                  " left over; either it is cut short, or projections.raw has the wrong size, type or "
                  "header_bytes",
                  file->path, file->bytes, size_min(array->offset, file->bytes), array->pages,
                  array->pages == 1 ? "" : "s", array->columns, array->rows, array->type.bits / 8, page_bytes,
                  rest_bytes);
}

bool raw_index(const char *path, const struct raw_layout *layout, struct page_list *list, struct error *error)
{
    struct pixel_array array = {.columns = layout->size[0],
                                .rows = layout->size[1],
                                .type = stored_types[layout->type],
                                .offset = (uint64_t)layout->header_bytes,
                                .is_big_endian = layout->big_endian};
    struct input_file file;
    if (!image_check_size(path, (uint32_t)array.columns, (uint32_t)array.rows, error) ||
        !input_open(path, &file, error))
        return false;
    const bool ok = count_pages(&file, &array, error) && pixel_array_index(path, &file, &array, list, error);
    input_close(&file);
    return ok;
}

const struct image_reader raw_reader = {"raw", {".raw", ".bin"}, .read_rows = pixel_array_read_rows};

/* The rest checks the stated layout. A wrong one often fits the file's length as well as the right one, but
 * it makes neighbouring pixels unlike each other. */

enum { SURVEYED_PIXELS = 1 << 17, LEAST_SIDE = 16 };

/* Pure noise has a roughness of about 1.4, and a projection a few hundredths. */
static const double ROUGH = 0.3, CLEARLY_SMOOTHER = 0.25, ROUGHEST = 2;

/* The roughness at four lags. If the true type is twice as wide, its upper halves are smooth at a lag of
 * 2. */
struct roughness {
    double next, next_but_one, next_row, next_row_if_exchanged;
    double relative; /* mean |v[i] - v[i - 1]| / mean |v|, which is small for a noisy image of low contrast
                        too */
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
        double steps = 0, magnitude = 0;
        for (size_t i = 0; i < count; i++) {
            values[i] = isfinite(values[i]) ? values[i] : 0;
            steps += i ? fabs(values[i] - values[i - 1]) : 0;
            magnitude += fabs(values[i]);
        }
        *roughness = (struct roughness){
            .next = roughness_at(values, count, 1, 1),
            .next_but_one =
                fmin(roughness_at(values, count, 2, 2), roughness_at(values + 1, count - 1, 2, 2)),
            .next_row = roughness_at(values, count, (size_t)columns, 1),
            .next_row_if_exchanged = roughness_at(values, count, (size_t)rows, 1),
            .relative = magnitude > 0 && isfinite(magnitude + steps) ? steps / magnitude : ROUGHEST};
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
    if (is_clearly_smoother(other.next, stated.next) || is_clearly_smoother(other.relative, stated.relative))
        *mismatch = RAW_OTHER_BYTE_ORDER;
    else if (is_clearly_smoother(stated.next_but_one, stated.next))
        *mismatch = RAW_WIDER_TYPE;
    else if (int_min(layout->size[0], layout->size[1]) >= LEAST_SIDE &&
             is_clearly_smoother(stated.next_row_if_exchanged, stated.next_row))
        *mismatch = RAW_SIDES_EXCHANGED;
    return true;
}
