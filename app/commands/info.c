/* `fdkrecon info`: describes an image, a series of images, a volume or a scanner file. */
#include "api/summary.h"
#include "app/commands/commands.h"
#include "app/console.h"
#include "config/scanner/images/views.h"
#include "config/scanner/import.h"
#include "io/file/file.h"
#include "io/file/file_set.h"
#include "io/image/series.h"
#include "io/volume/reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t BAND_BYTES = 64 * MIB;

/* Statistics of one image's finite values. `min` and `max` are infinite if it has none. */
struct page_values {
    double min, max, sum;
    uint64_t non_finite_count;
};

struct description {
    const char *first_path, *last_path;
    int file_count;
    struct volume_facts facts;
    bool is_volume;
    struct page_values values; /* of the first page */
    double spacing_mm[3];
};

static void add_value(double value, struct page_values *values)
{
    if (isfinite(value)) {
        values->min = value < values->min ? value : values->min;
        values->max = value > values->max ? value : values->max;
        values->sum += value;
    } else {
        values->non_finite_count++;
    }
}

static bool measure_page(const struct image_page *page, const struct observer *observer,
                         struct page_values *values, struct error *error)
{
    const size_t columns = (size_t)page->format.columns;
    const int rows = page->format.rows, band_rows = size_count(BAND_BYTES, columns * sizeof(double), 1, rows);
    double *band = malloc((size_t)band_rows * columns * sizeof *band);
    bool ok = band || OUT_OF_MEMORY(error, page->path);
    for (int first = 0; ok && first < rows; first += band_rows) {
        const struct span span = {first, int_min(band_rows, rows - first)};
        ok = observer_may_continue(observer, error) && image_read_exact_rows(page, span, band, error);
        for (size_t i = 0; ok && i < (size_t)span.count * columns; i++)
            add_value(band[i], values);
    }
    free(band);
    return ok;
}

enum { FLOAT_DIGITS = 7 };

/* Some headers hold floats, whose digits beyond these are rounding noise. */
static cJSON *rounded_json(const double *numbers, int count)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < count; i++)
        list = json_with(list, NULL, json_number(text_rounded(numbers[i], FLOAT_DIGITS)));
    return list;
}

/* The centre is rounded to a float's precision at the grid's far edge, so that a centre of 0 prints as 0. */
static void find_positions(const struct grid *grid, double origin_mm[3], double center_mm[3])
{
    memcpy(origin_mm, grid_frame_of(grid).origin_mm, 3 * sizeof *origin_mm);
    for (int axis = 0; axis < 3; axis++) {
        const double reach_mm = fabs(grid->center_mm[axis]) + grid->size[axis] * grid->voxel_mm[axis];
        const double step_mm = pow(10, ceil(log10(reach_mm)) - (FLOAT_DIGITS - 1));

        center_mm[axis] = round(grid->center_mm[axis] / step_mm) * step_mm + 0.0;
    }
}

static void print_volume_facts(const struct volume_facts *facts, struct console *console)
{
    const struct encoding *encoding = &facts->encoding;
    double origin_mm[3], center_mm[3];
    find_positions(&facts->grid, origin_mm, center_mm);
    if (facts->has_origin)
        console_print(console, "origin      %g, %g, %g mm (the first voxel's centre)", origin_mm[0],
                      origin_mm[1], origin_mm[2]);
    if (grid_is_turned(&facts->grid))
        console_print(console, "axes        turned by %g, %g and %g degrees about x, y and z",
                      facts->grid.rotate_deg[0], facts->grid.rotate_deg[1], facts->grid.rotate_deg[2]);
    if (facts->is_skewed)
        console_print(console, "axes        mirrored or not perpendicular");
    else if (facts->has_origin)
        console_print(console, "centre      %g, %g, %g mm", center_mm[0], center_mm[1], center_mm[2]);
    if (encoding->water_per_mm > 0)
        console_print(console, "unit        HU, with water at %g /mm", encoding->water_per_mm);
    else if (facts->is_ours)
        console_print(console, "unit        %s", encoding_unit(encoding));
    if (facts->has_range)
        console_print(console, "range       %.7g to %.7g, in steps of %.4g", encoding->range[0],
                      encoding->range[1], facts->slope);
}

static cJSON *with_volume_facts(cJSON *result, const struct volume_facts *facts)
{
    const struct encoding *encoding = &facts->encoding;
    double origin_mm[3], center_mm[3];
    find_positions(&facts->grid, origin_mm, center_mm);
    result = json_with(result, "size", cJSON_CreateIntArray(facts->grid.size, 3));
    if (facts->has_origin)
        result = json_with(result, "origin_mm", rounded_json(origin_mm, 3));
    if (facts->has_origin && !facts->is_skewed)
        result = json_with(result, "center_mm", rounded_json(center_mm, 3));
    if (grid_is_turned(&facts->grid))
        result = json_with(result, "rotate_deg", rounded_json(facts->grid.rotate_deg, 3));
    if (facts->is_ours)
        result = json_with(result, "unit", cJSON_CreateString(encoding_unit(encoding)));
    if (encoding->water_per_mm > 0)
        result = json_with_number(result, "water_per_mm", encoding->water_per_mm);
    return facts->has_range ? json_with(result, "range", json_numbers(encoding->range, 2)) : result;
}

static int spacing_count(const struct description *description)
{
    const double *spacing_mm = description->spacing_mm;
    if (spacing_mm[0] == 0 || spacing_mm[1] == 0)
        return 0;
    return spacing_mm[2] != 0 && description->facts.grid.size[2] > 1 ? 3 : 2;
}

static void print_description(const struct description *description, struct console *console)
{
    const struct volume_facts *facts = &description->facts;
    const struct page_values *values = &description->values;
    const double *spacing_mm = description->spacing_mm;
    const int *size = facts->grid.size;
    if (description->file_count > 1)
        console_print(console, "files       %d, %s to %s", description->file_count, description->first_path,
                      description->last_path);
    else
        console_print(console, "file        %s", description->first_path);
    console_print(console, "format      %s, %s", facts->format, facts->stored_type);
    console_print(console, "size        %d columns, %d rows, %d page%s", size[0], size[1], size[2],
                  size[2] > 1 ? "s" : "");
    if (spacing_count(description) == 3)
        console_print(console, "spacing     %g x %g x %g mm", spacing_mm[0], spacing_mm[1], spacing_mm[2]);
    else if (spacing_count(description) == 2)
        console_print(console, "spacing     %g x %g mm", spacing_mm[0], spacing_mm[1]);
    if (description->is_volume)
        print_volume_facts(facts, console);
    if (values->min <= values->max)
        console_print(console, "first page  min %.10g, max %.10g, sum %.15g", values->min, values->max,
                      values->sum);
    if (values->non_finite_count)
        console_print(console, "not finite  %" PRIu64 " of the first page's pixels",
                      values->non_finite_count);
}

static cJSON *description_json(const struct description *description)
{
    const struct volume_facts *facts = &description->facts;
    const struct page_values *values = &description->values;
    cJSON *result = json_with(cJSON_CreateObject(), "format", cJSON_CreateString(facts->format));
    result = json_with_number(result, "files", description->file_count);
    result = json_with_number(result, "pages", facts->grid.size[2]);
    result = json_with_number(result, "columns", facts->grid.size[0]);
    result = json_with_number(result, "rows", facts->grid.size[1]);
    result = json_with(result, "type", cJSON_CreateString(facts->stored_type));
    if (spacing_count(description))
        result = json_with(result, "spacing_mm",
                           rounded_json(description->spacing_mm, spacing_count(description)));
    if (description->is_volume)
        result = with_volume_facts(result, facts);
    result = json_with_number(result, "min", values->min);
    result = json_with_number(result, "max", values->max);
    result = json_with_number(result, "sum", values->sum);
    return json_with_number(result, "non_finite", (double)values->non_finite_count);
}

static void warn_of_faults(const struct text_list *paths, const struct page_list *list,
                           const struct observer *observer)
{
    struct error fault;
    char gap[1024];
    if (!numbering_check_series(paths, gap, sizeof gap, &fault))
        observer_note(observer, NOTE_WARNING, "%s", fault.message);
    else if (gap[0])
        observer_note(observer, NOTE_WARNING, "%s", gap);
    if (!series_check_alike(list, &fault))
        observer_note(observer, NOTE_WARNING, "%s", fault.message);
    if (list->pages->is_white_zero)
        observer_note(observer, NOTE_WARNING,
                      "%s is tagged as a negative (MinIsWhite); its values are used as stored",
                      list->pages->path);
}

static bool show(const struct description *description, struct console *console, struct error *error)
{
    print_description(description, console);
    return console_print_json(console, description_json(description), error);
}

static bool describe_images(struct description description, struct console *console, struct error *error)
{
    const struct observer *observer = &console->observer;
    struct text_list paths = {0};
    struct page_list list = {.observer = observer};
    bool ok =
        file_set_list(&(struct file_set){.entries = &description.first_path, .count = 1}, &paths, error);
    for (int i = 0; ok && i < paths.count; i++)
        ok = image_index(paths.items[i], &list, error);
    ok = ok && list.count > 0 && measure_page(list.pages, observer, &description.values, error) &&
         image_read_spacing(list.pages, description.spacing_mm, error) &&
         volume_facts_of_images(&list, &description.facts, error);
    if (ok) {
        description.first_path = paths.items[0];
        description.last_path = paths.items[paths.count - 1];
        description.file_count = paths.count;
        description.is_volume = description.facts.is_ours || (description.facts.has_origin && list.count > 1);
        warn_of_faults(&paths, &list, observer);
        ok = show(&description, console, error);
    }
    page_list_free(&list);
    text_list_free(&paths);
    return ok;
}

static bool describe_volume(struct description description, struct console *console, struct error *error)
{
    struct volume_reader *reader = NULL;
    if (!volume_reader_open(description.first_path, &reader, error))
        return false;
    description.facts = *volume_reader_facts(reader);
    description.is_volume = true;
    if (description.facts.has_spacing)
        memcpy(description.spacing_mm, description.facts.grid.voxel_mm, sizeof description.spacing_mm);
    const size_t count = grid_slice_voxels(&description.facts.grid);
    float *numbers = malloc(count * sizeof *numbers);
    const bool ok =
        (numbers || OUT_OF_MEMORY(error, "a slice")) && volume_reader_read_stored(reader, 0, numbers, error);
    for (size_t i = 0; ok && i < count; i++)
        add_value(numbers[i], &description.values);
    free(numbers);
    volume_reader_close(reader);
    return ok && show(&description, console, error);
}

/* `path` is a file, a folder or a pattern. It is read as a reconstruction would read it, but problems that
 * matter only for a scan, such as a gap in the numbering, are just warnings. */
static bool info_image(const char *path, struct console *console, struct error *error)
{
    const struct description start = {
        .first_path = path, .file_count = 1, .values = {.min = INFINITY, .max = -INFINITY}};
    return (volume_is_named_as_volume(path) ? describe_volume : describe_images)(start, console, error);
}

/* A value that the file does not state is 0 in the import. NaN makes it null in the JSON. */
static double or_unknown(double value)
{
    return value == 0 ? NAN : value;
}

static const char *direction_name(const struct import *import)
{
    const enum direction direction = import->stated.direction;
    return direction == DIRECTION_AUTO ? NULL : direction_word(direction);
}

static cJSON *text_or_null(const char *text)
{
    return text && text[0] ? cJSON_CreateString(text) : cJSON_CreateNull();
}

static void print_import(const struct import *import, struct console *console)
{
    const struct scanner *scanner = &import->scanner;
    console_print(console, "scanner     %s", import->importer->vendor);
    console_print(console, "source      %.9g mm from the axis, %.9g mm from the detector",
                  scanner->source_to_axis_mm, scanner->source_to_detector_mm);
    if (import->columns)
        console_print(console, "images      %d columns, %d rows", import->columns, import->rows);
    if (scanner->pixel_mm[0] > 0 && scanner->source_to_detector_mm > 0)
        console_print(console, "pixels      %.6g x %.6g mm; %.6g mm at the axis", scanner->pixel_mm[0],
                      scanner->pixel_mm[1],
                      scanner->pixel_mm[0] * scanner->source_to_axis_mm / scanner->source_to_detector_mm);
    console_print(console, "projections %d from %.7g degrees, in steps of %.7g", import->view_count,
                  import->angles_deg[0], import->step_deg);
    if (direction_name(import))
        console_print(console, "direction   \"%s\"", direction_name(import));
    if (!isnan(import->stated.axis_offset_px))
        console_print(console, "axis        %.3f pixels from the middle column",
                      import->stated.axis_offset_px);
    if (fabs(scanner->row_offset_px) >= 0.01)
        console_print(console, "row offset  %.3f pixels below the middle row", scanner->row_offset_px);
    if (import->flip_columns)
        console_print(console, "mirrored    the images are flipped left to right; direction and axis refer "
                               "to the flipped images");
    const struct grid *box = &import->volume;
    if (box->size[0])
        console_print(console, "volume      %d x %d x %d voxels of %.6g mm", box->size[0], box->size[1],
                      box->size[2], box->voxel_mm[0]);
    if (import->air_level > 0)
        console_print(console, "air level   %g", import->air_level);
    if (import->files.count)
        console_print(console, "files       %d, from %s on", import->files.count, import->files.items[0]);
    if (import->refusal[0])
        console_print(console, "refused     %s", import->refusal);
}

static cJSON *import_json(const struct import *import)
{
    const struct scanner *scanner = &import->scanner;
    const double *pixel_mm = scanner->pixel_mm;
    const bool is_square = fabs(pixel_mm[0] - pixel_mm[1]) <= 1e-6 * pixel_mm[0];
    cJSON *result = json_with(cJSON_CreateObject(), "scanner", cJSON_CreateString(import->importer->vendor));
    result = json_with_number(result, "source_to_axis_mm", scanner->source_to_axis_mm);
    result = json_with_number(result, "source_to_detector_mm", scanner->source_to_detector_mm);
    result = json_with(result, "pixel_mm",
                       is_square ? json_number(or_unknown(pixel_mm[0])) : json_numbers(pixel_mm, 2));
    result = json_with_number(result, "columns", or_unknown(import->columns));
    result = json_with_number(result, "rows", or_unknown(import->rows));
    result = json_with_number(result, "views", import->view_count);
    result = json_with_number(result, "first_angle_deg", import->angles_deg[0]);
    result = json_with_number(result, "step_deg", import->step_deg);
    result = json_with(result, "direction", text_or_null(direction_name(import)));
    result = json_with_number(result, "axis_offset_px", import->stated.axis_offset_px);
    result = json_with_number(result, "row_offset_px", import->poses ? NAN : scanner->row_offset_px);
    result = json_with(result, "flip_columns",
                       import->poses ? cJSON_CreateNull() : cJSON_CreateBool(import->flip_columns));
    result = json_with_number(result, "air_level", or_unknown(import->air_level));
    result = json_with_number(result, "files", import->files.count);
    return json_with(result, "refusal", text_or_null(import->refusal));
}

/* If the images are there, they supply what the file leaves out, such as their size. They may be missing. */
static bool describe_import(struct import *import, struct console *console, struct error *error)
{
    int used_files = 0;
    const bool has_images = views_find(import, &(struct user_keys){0}, &used_files, error);
    if (!has_images && error->kind != ERROR_REFUSED)
        return false;
    if (import->required_key_count)
        import_set_refusal(import, "%s", import->required_keys[0].cause);
    import_tell(import, &console->observer);
    if (!has_images)
        observer_note(&console->observer, import->files.count ? NOTE_WARNING : NOTE_NOTICE, "%s: %s",
                      import->name, error->message);
    print_import(import, console);
    return console_print_json(console, import_json(import), error);
}

static bool describe_scanner_file(const char *path, struct console *console, struct error *error)
{
    struct import import;
    const bool ok = import_read(path, &import, error) && describe_import(&import, console, error);
    import_free(&import);
    return ok;
}

bool command_info(const char *path, struct console *console, struct error *error)
{
    char *found = NULL;
    if (path_is_folder(path) && !import_find_in_folder(path, &found, error))
        return false;
    const bool ok = found || import_is_scanner_file(path)
                        ? describe_scanner_file(found ? found : path, console, error)
                        : info_image(path, console, error);
    free(found);
    return ok;
}
