#include "app/info_image.h"

#include "app/summary.h"
#include "io/file_set.h"
#include "io/series.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const uint64_t BAND_BYTES = 64 * MIB;

/* Of the finite values. The extremes are infinite if there is none. */
struct page_values {
    double min, max, sum;
    uint64_t non_finite_count;
};

struct description {
    struct text_list paths;
    struct page_list list;
    struct page_values values; /* of the first page */
    double spacing_mm[3];
};

static void add_values(const double *band, size_t count, struct page_values *values)
{
    for (size_t i = 0; i < count; i++) {
        if (isfinite(band[i])) {
            values->min = band[i] < values->min ? band[i] : values->min;
            values->max = band[i] > values->max ? band[i] : values->max;
            values->sum += band[i];
        } else {
            values->non_finite_count++;
        }
    }
}

static bool measure_page(const struct image_page *page, const struct observer *observer,
                         struct page_values *values, struct error *error)
{
    const size_t columns = (size_t)page->format.columns;
    const int rows = page->format.rows, band_rows = size_count(BAND_BYTES, columns * sizeof(double), 1, rows);
    double *band = malloc((size_t)band_rows * columns * sizeof *band);
    *values = (struct page_values){.min = INFINITY, .max = -INFINITY};
    bool ok = band || OUT_OF_MEMORY(error, page->path);
    for (int first = 0; ok && first < rows; first += band_rows) {
        const struct span span = {first, int_min(band_rows, rows - first)};
        ok = observer_may_continue(observer, error) && image_read_exact_rows(page, span, band, error);
        if (ok)
            add_values(band, (size_t)span.count * columns, values);
    }
    free(band);
    return ok;
}

static int spacing_count(const struct description *description)
{
    const double *spacing_mm = description->spacing_mm;
    if (spacing_mm[0] == 0 || spacing_mm[1] == 0)
        return 0;
    return spacing_mm[2] != 0 && description->list.count > 1 ? 3 : 2;
}

static cJSON *finite_json(double value)
{
    return isfinite(value) ? json_number(value) : cJSON_CreateNull();
}

/* TIFF's resolutions come as floats, whose last digits are noise. */
static cJSON *spacing_json(const double spacing_mm[3], int count)
{
    double rounded_mm[3];
    for (int axis = 0; axis < count; axis++) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.7g", spacing_mm[axis]);
        rounded_mm[axis] = strtod(digits, NULL);
    }
    return json_numbers(rounded_mm, count);
}

static void print_description(const struct description *description, struct console *console)
{
    const struct image_page *page = description->list.pages;
    const struct page_values *values = &description->values;
    const double *spacing_mm = description->spacing_mm;
    const struct text_list *paths = &description->paths;
    if (paths->count > 1)
        console_print(console, "files       %d, %s to %s", paths->count, paths->items[0],
                      paths->items[paths->count - 1]);
    else
        console_print(console, "file        %s", page->path);
    console_print(console, "format      %s, %s", image_format_name(page), page->format.stored_type);
    console_print(console, "size        %d columns, %d rows, %d page%s", page->format.columns,
                  page->format.rows, description->list.count, description->list.count > 1 ? "s" : "");
    if (spacing_count(description) == 3)
        console_print(console, "spacing     %g x %g x %g mm", spacing_mm[0], spacing_mm[1], spacing_mm[2]);
    else if (spacing_count(description) == 2)
        console_print(console, "spacing     %g x %g mm", spacing_mm[0], spacing_mm[1]);
    if (values->min <= values->max)
        console_print(console, "first page  min %.10g, max %.10g, sum %.15g", values->min, values->max,
                      values->sum);
    if (values->non_finite_count)
        console_print(console, "not finite  %" PRIu64 " of the first page's pixels",
                      values->non_finite_count);
}

static cJSON *description_json(const struct description *description)
{
    const struct image_page *page = description->list.pages;
    const struct page_values *values = &description->values;
    cJSON *result = json_with(cJSON_CreateObject(), "format", cJSON_CreateString(image_format_name(page)));
    result = json_with_number(result, "files", description->paths.count);
    result = json_with_number(result, "pages", description->list.count);
    result = json_with_number(result, "columns", page->format.columns);
    result = json_with_number(result, "rows", page->format.rows);
    result = json_with(result, "type", cJSON_CreateString(page->format.stored_type));
    if (spacing_count(description))
        result = json_with(result, "spacing_mm",
                           spacing_json(description->spacing_mm, spacing_count(description)));
    result = json_with(result, "min", finite_json(values->min));
    result = json_with(result, "max", finite_json(values->max));
    result = json_with(result, "sum", finite_json(values->sum));
    return json_with_number(result, "non_finite", (double)values->non_finite_count);
}

static void warn_of_faults(const struct description *description, const struct observer *observer)
{
    struct error fault;
    char gap[1024];
    if (!file_set_check_series(&description->paths, gap, sizeof gap, &fault))
        observer_note(observer, NOTE_WARNING, "%s", fault.message);
    else if (gap[0])
        observer_note(observer, NOTE_WARNING, "%s", gap);
    if (!series_check_alike(&description->list, &fault))
        observer_note(observer, NOTE_WARNING, "%s", fault.message);
    if (description->list.pages->is_white_zero)
        observer_note(observer, NOTE_WARNING,
                      "%s is tagged as a negative (MinIsWhite); its values are used as stored",
                      description->list.pages->path);
}

bool info_image(const char *path, struct console *console, struct error *error)
{
    const struct observer *observer = &console->observer;
    struct description description = {0};
    bool ok = file_set_list(&(struct file_set){.entries = &path, .count = 1}, &description.paths, error);
    for (int i = 0; ok && i < description.paths.count; i++)
        ok = observer_may_continue(observer, error) &&
             image_index(description.paths.items[i], &description.list, error);
    ok = ok && description.list.count > 0 &&
         measure_page(description.list.pages, observer, &description.values, error) &&
         image_read_spacing(description.list.pages, description.spacing_mm, error);
    if (ok) {
        warn_of_faults(&description, observer);
        print_description(&description, console);
        ok = console_print_json(console, description_json(&description), error);
    }
    page_list_free(&description.list);
    text_list_free(&description.paths);
    return ok;
}
