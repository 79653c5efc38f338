/* `fdkrecon info`: describes a scanner file, and passes anything else on to info_image.c. */
#include "api/summary.h"
#include "app/commands/commands.h"
#include "app/commands/info_image.h"
#include "config/scanner/images/views.h"
#include "config/scanner/import.h"
#include "io/file/file.h"

#include <stdlib.h>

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
