#include "app/info_image.h"

#include "app/summary.h"
#include "io/series.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t BAND_BYTES = 64 * MIB;

/* Of the finite values. The extremes are infinite if there is none. */
struct page_values {
    double min, max, sum;
    uint64_t non_finite_count;
};

static void add_samples(const void *samples, enum sample_type type, size_t count, struct page_values *values)
{
    for (size_t i = 0; i < count; i++) {
        const double value = sample_at(samples, type, i);
        if (isfinite(value)) {
            values->min = value < values->min ? value : values->min;
            values->max = value > values->max ? value : values->max;
            values->sum += value;
        } else {
            values->non_finite_count++;
        }
    }
}

static bool measure_page(const struct image_page *page, const struct observer *observer,
                         struct page_values *values, struct error *error)
{
    const struct image_format *format = &page->format;
    const int band_rows = size_count(BAND_BYTES, image_row_bytes(format), 1, format->rows);
    void *samples = malloc((size_t)band_rows * image_row_bytes(format));
    *values = (struct page_values){.min = INFINITY, .max = -INFINITY};
    bool ok = samples || OUT_OF_MEMORY(error, page->path);
    for (int first = 0; ok && first < format->rows; first += band_rows) {
        const struct span rows = {first, int_min(band_rows, format->rows - first)};
        ok = observer_may_continue(observer, error) && image_read_rows(page, rows, samples, error);
        if (ok)
            add_samples(samples, format->type, (size_t)rows.count * (size_t)format->columns, values);
    }
    free(samples);
    return ok;
}

static cJSON *extreme_json(double value)
{
    return isfinite(value) ? json_number(value) : cJSON_CreateNull();
}

static bool describe(const char *path, const struct page_list *list, const struct page_values *values,
                     struct console *console, struct error *error)
{
    const struct image_format *format = &list->pages[0].format;
    console_print(console, "%s", path);
    console_print(console, "  pages       %d", list->count);
    console_print(console, "  size        %d columns x %d rows", format->columns, format->rows);
    console_print(console, "  type        %s", format->stored_type);
    if (values->min <= values->max)
        console_print(console, "  first page  min %.9g, max %.9g, sum %.15g", values->min, values->max,
                      values->sum);
    if (values->non_finite_count)
        console_print(console, "  not finite  %" PRIu64 " of the first page's pixels",
                      values->non_finite_count);

    cJSON *result = json_with_number(cJSON_CreateObject(), "pages", list->count);
    result = json_with_number(result, "columns", format->columns);
    result = json_with_number(result, "rows", format->rows);
    result = json_with(result, "type", cJSON_CreateString(format->stored_type));
    result = json_with(result, "min", extreme_json(values->min));
    result = json_with(result, "max", extreme_json(values->max));
    result = json_with_number(result, "sum", values->sum);
    result = json_with_number(result, "non_finite", (double)values->non_finite_count);
    return console_print_json(console, result, error);
}

bool info_image(const char *path, struct console *console, struct error *error)
{
    struct page_list list = {0};
    struct page_values values;
    bool ok =
        image_index(path, &list, error) && measure_page(&list.pages[0], &console->observer, &values, error);
    if (ok && list.pages[0].is_white_zero)
        observer_note(&console->observer, NOTE_WARNING,
                      "%s is tagged as a negative (MinIsWhite); its values are used as stored", path);
    ok = ok && describe(path, &list, &values, console, error);
    page_list_free(&list);
    return ok;
}
