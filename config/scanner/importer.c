#include "config/scanner/importer.h"

#include "config/scanner/images/listing.h"
#include "io/text/text_file.h"

#include <stdlib.h>
#include <string.h>

bool import_read_text(const char *path, char **text, struct error *error)
{
    char *bytes = NULL;
    if (!text_file_read(path, &bytes, error))
        return false;
    *text = text_decode(bytes);
    free(bytes);
    return *text || OUT_OF_MEMORY(error, path);
}

const char *scanner_file_text(struct scanner_file *file)
{
    if (!file->text && !file->is_not_text)
        file->is_not_text = !import_read_text(file->path, &file->text, &file->text_error);
    return file->text ? file->text : "";
}

bool scanner_file_holds(struct scanner_file *file, const char *phrase)
{
    return strcasestr(scanner_file_text(file), phrase);
}

void box_set_voxel(struct grid *box, const double voxel_mm[3])
{
    for (int axis = 0; axis < 3; axis++) {
        /* The 0.01 keeps a voxel size that was rounded down from adding a slice. */
        const double count = ceil(box->size[axis] * box->voxel_mm[axis] / voxel_mm[axis] - 0.01);
        box->size[axis] = (int)fmin(fmax(count, 1), INT32_MAX);
        box->voxel_mm[axis] = voxel_mm[axis];
    }
}

void box_coarsen(struct grid *box, double factor)
{
    const double *voxel_mm = box->voxel_mm;
    box_set_voxel(box, (double[]){factor * voxel_mm[0], factor * voxel_mm[1], factor * voxel_mm[2]});
}

void import_note(struct import *import, enum note_level level, const char *format, ...)
{
    if (import->note_count == MOST_NOTES)
        return;
    struct import_note *note = &import->notes[import->note_count++];
    note->level = level;
    FORMAT_ARGUMENTS(note->text, sizeof note->text, format);
}

void import_report_unused(struct import *import, const char *key, const char *value)
{
    text_append(import->unused, sizeof import->unused, "%s%.60s=%.24s", import->unused[0] ? ", " : "", key,
                value);
}

void import_set_refusal(struct import *import, const char *format, ...)
{
    if (import->refusal[0])
        return;
    FORMAT_ARGUMENTS(import->refusal, sizeof import->refusal, format);
}

void import_require_key(struct import *import, const char *name, const char *format, ...)
{
    for (int i = 0; i < import->required_key_count; i++)
        if (strcmp(import->required_keys[i].name, name) == 0)
            return;
    if (import->required_key_count == MOST_REQUIRED_KEYS)
        return;
    struct required_key *key = &import->required_keys[import->required_key_count++];
    key->name = name;
    FORMAT_ARGUMENTS(key->cause, sizeof key->cause, format);
}

void import_require_feed(struct import *import, const char *evidence)
{
    import_require_key(import, "geometry.feed_mm_per_turn",
                       "%s: this is a helical scan, whose pitch cannot be read from the file; give "
                       "geometry.feed_mm_per_turn, which is positive if the sample sinks as the angle rises, "
                       "and check geometry.angles_deg",
                       evidence);
}

bool import_defer_refusal(struct import *import, double start_deg, struct error *error)
{
    if (error->kind != ERROR_REFUSED)
        return false;
    import_set_refusal(import, "%s", error->message);
    return import_step_angles(import, start_deg, error);
}

bool import_check_size(struct import *import, const struct image_page *image, struct error *error)
{
    const struct image_format *format = &image->format;
    if (import->columns == 0 || (format->columns == import->columns && format->rows == import->rows))
        return true;
    if (import->user_pixel_mm[0] == 0 ||
        fabs(import->user_pixel_mm[0] / import->scanner.pixel_mm[0] - 1) < 1e-9)
        return REFUSE(
            error,
            "the file states images of %d x %d pixels, but %s has %d x %d. If they were binned since, "
            "give their pitch as geometry.pixel_mm",
            import->columns, import->rows, image->path, format->columns, format->rows);
    const double scale = import->scanner.pixel_mm[0] / import->user_pixel_mm[0];
    import->stated.axis_offset_px *= scale;
    import->scanner.row_offset_px *= import->scanner.pixel_mm[1] / import->user_pixel_mm[1];
    for (int i = 0; import->shifts_px && i < import->entry_count; i++)
        import->shifts_px[i] *= scale;
    for (int side = 0; side < 4; side++)
        import->crop[side] = (int)fmin(ceil(import->crop[side] * scale), MOST_VIEWS);
    if (import->volume.size[0])
        box_coarsen(&import->volume, 1 / scale);
    return true;
}

bool import_reserve(struct import *import, int entry_count, bool with_poses, struct error *error)
{
    free(import->angles_deg);
    free(import->poses);
    import->entry_count = entry_count;
    import->angles_deg = calloc((size_t)entry_count, sizeof *import->angles_deg);
    import->poses = with_poses ? calloc((size_t)entry_count, sizeof *import->poses) : NULL;
    return (import->angles_deg && (import->poses || !with_poses)) || OUT_OF_MEMORY(error, "the projections");
}

bool import_step_angles(struct import *import, double start_deg, struct error *error)
{
    if (!import_reserve(import, import->view_count + 1, false, error))
        return false;
    for (int i = 0; i < import->entry_count; i++)
        import->angles_deg[i] = start_deg + i * import->step_deg;
    return true;
}

void import_angles_from_poses(struct import *import)
{
    const struct pose *poses = import->poses;
    const int last = import->entry_count - 1;

    for (int i = 0; i <= last; i++) {
        const double angle_deg = to_degrees(atan2(poses[i].source.x, -poses[i].source.y));
        const double before_deg =
            i ? import->angles_deg[i - 1] : 179.5; /* so that the first angle is in (-0.5, 359.5) */
        import->angles_deg[i] = angle_deg + 360 * round((before_deg - angle_deg) / 360);
    }
    import->step_deg = (import->angles_deg[last] - import->angles_deg[0]) / int_max(last, 1);
}

bool import_find_sibling(const struct import *import, const char *stem, const char *ending, char **path,
                         struct error *error)
{
    char *name = text_format("%s%s", stem, ending), *decoded = name ? text_decode(name) : NULL;
    *path = NULL;
    const bool ok =
        decoded ? listing_find(import->folder, decoded, path, error) : OUT_OF_MEMORY(error, "a path");
    free(decoded);
    free(name);
    return ok;
}
