#include "config/scanner/sections.h"

#include "config/scanner/rigid.h"

/* Poses within RIGID_PX of a rigid scanner, and angles within EVEN_DEG of even steps, differ from those only
 * by the rounding in the files. */
static const double RIGID_PX = 0.05, EVEN_DEG = 1e-3;

/* cJSON prints up to 15 significant digits so that they read back as the same double. */
enum { STATED_DIGITS = 13 };

static double to_digits(double value, int digits)
{
    return text_rounded(value, digits) + 0.0;
}

static double to_places(double value, double per_unit)
{
    return round(value * per_unit) / per_unit + 0.0;
}

static cJSON *number(double value)
{
    return cJSON_CreateNumber(to_digits(value, STATED_DIGITS));
}

static cJSON *numbers(const double *values, int count)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < count && list; i++)
        list = json_with(list, NULL, number(values[i]));
    return list;
}

static cJSON *with_unless_zero(cJSON *object, const char *name, double value)
{
    return value == 0 ? object : json_with(object, name, number(value));
}

static cJSON *with_if(cJSON *object, const char *name, bool is_on)
{
    return is_on ? json_with(object, name, cJSON_CreateTrue()) : object;
}

static cJSON *distances(const struct scanner *scanner)
{
    const double *pixel_mm = scanner->pixel_mm;
    const bool is_square = to_digits(pixel_mm[0], PITCH_DIGITS) == to_digits(pixel_mm[1], PITCH_DIGITS);
    cJSON *geometry =
        json_with(cJSON_CreateObject(), "source_to_axis_mm", number(scanner->source_to_axis_mm));
    geometry = json_with(geometry, "source_to_detector_mm", number(scanner->source_to_detector_mm));
    return json_with(geometry, "pixel_mm",
                     pixel_mm[0] == 0 ? cJSON_CreateNull()
                     : is_square      ? number(pixel_mm[0])
                                      : numbers(pixel_mm, 2));
}

cJSON *sections_stated_geometry(const struct import *import)
{
    return distances(&import->scanner);
}

/* geometry.angles_deg: a start and a step if the angles are evenly spaced, and otherwise a list. A full turn
 * gets a step of exactly 360 / count, so that the backprojector can use the symmetry of projections 90
 * degrees apart. */
static cJSON *angles(const struct import *import)
{
    const double *angles_deg = import->angles_deg;
    const int count = import->entry_count;
    double step_deg = count > 1 ? (angles_deg[count - 1] - angles_deg[0]) / (count - 1) : import->step_deg;
    if (fabs(fabs(step_deg) * count - 360) < EVEN_DEG)
        step_deg = copysign(360.0 / count, step_deg);
    for (int i = 0; i < count; i++)
        if (fabs(angles_deg[0] + i * step_deg - angles_deg[i]) > EVEN_DEG)
            return numbers(angles_deg, count);
    const double start_deg = import->poses ? to_places(angles_deg[0], 1e5) : angles_deg[0];
    return json_with(json_with(cJSON_CreateObject(), "start", number(start_deg)), "step", number(step_deg));
}

static bool has_shifts(const struct import *import)
{
    for (int i = 0; import->shifts_px && i < import->entry_count; i++)
        if (import->shifts_px[i] != 0)
            return true;
    return false;
}

static cJSON *rigid_geometry(const struct scanner *scanner, struct import *import)
{
    import->stated.row_offset_px = scanner->row_offset_px;
    cJSON *geometry = json_with(distances(scanner), "angles_deg", angles(import));
    geometry = json_with(geometry, "direction", cJSON_CreateString("auto"));
    geometry = json_with(geometry, "axis_offset_px", cJSON_CreateString("auto"));
    geometry = import->stated.is_calibrated
                   ? with_unless_zero(geometry, "axis_tilt_deg", scanner->axis_tilt_deg)
                   : json_with(geometry, "axis_tilt_deg", cJSON_CreateString("auto"));
    geometry = import->seeks_row_offset ? json_with(geometry, "row_offset_px", cJSON_CreateString("auto"))
                                        : with_unless_zero(geometry, "row_offset_px", scanner->row_offset_px);
    geometry = with_unless_zero(geometry, "detector_yaw_deg", scanner->detector_yaw_deg);
    geometry = with_unless_zero(geometry, "detector_pitch_deg", scanner->detector_pitch_deg);
    if (!has_shifts(import))
        return geometry;
    geometry = json_with(geometry, "shifts_px", numbers(import->shifts_px, import->entry_count));
    return json_with(geometry, "shift_factor", cJSON_CreateString("auto"));
}

static cJSON *listed_geometry(const struct import *import)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < import->entry_count && list; i++) {
        const struct pose *pose = &import->poses[i];
        const struct vector parts[] = {pose->source, pose->middle, pose->column, pose->row};
        cJSON *record = cJSON_CreateArray();
        for (int part = 0; part < COUNT_OF(parts); part++) {
            record = json_with(record, NULL, number(parts[part].x));
            record = json_with(json_with(record, NULL, number(parts[part].y)), NULL, number(parts[part].z));
        }
        list = json_with(list, NULL, record);
    }
    return json_with(cJSON_CreateObject(), "vectors", list);
}

static cJSON *heights(const struct import *import)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < import->entry_count && list; i++)
        list = json_with(list, NULL, number(import->poses[i].source.z));
    return list;
}

static cJSON *posed_geometry(struct import *import, const struct rigid_fit *fit, bool must_be_rigid)
{
    const bool is_rigid = fit->deviation_px <= RIGID_PX;
    if (!is_rigid && !must_be_rigid)
        return listed_geometry(import);
    if (!is_rigid)
        import_note(import, NOTE_WARNING,
                    "the keys in geometry describe a rigid scanner, so the file's poses are replaced by "
                    "their mean; they "
                    "differ from it by up to %.3g pixels",
                    fit->deviation_px);
    const struct scanner scanner = rigid_rounded(fit->scanner);
    import->stated.axis_offset_px = scanner.axis_offset_px;
    import->stated.axis_tilt_deg = scanner.axis_tilt_deg;
    import->stated.direction = DIRECTION_AS_GIVEN;
    cJSON *geometry = rigid_geometry(&scanner, import);
    return fit->has_heights ? json_with(geometry, "heights_mm", heights(import)) : geometry;
}

/* Sets to null the keys that the user is required to give, so that a draft shows them as still to be filled
 * in. */
static cJSON *with_required_keys_null(cJSON *sections, const struct import *import)
{
    for (int i = 0; sections && i < import->required_key_count; i++) {
        const struct key *key = key_find(import->required_keys[i].name);
        for (cJSON *section = sections->child; section; section = section->next)
            if (key_is_in(key, section->string) && json_find(section, key_leaf(key)) &&
                !json_put(section, key_leaf(key), cJSON_CreateNull())) {
                cJSON_Delete(sections);
                return NULL;
            }
    }
    return sections;
}

cJSON *sections_of_import(struct import *import, bool must_be_rigid)
{
    cJSON *projections = cJSON_CreateObject(), *geometry = NULL;
    if (import->is_attenuation)
        projections = json_with(projections, "values", cJSON_CreateString("attenuation"));
    else
        projections =
            json_with(projections, "flats",
                      import->air_level > 0 ? number(import->air_level) : cJSON_CreateString("auto"));
    if (import->raw.size[0]) {
        cJSON *raw = json_with(cJSON_CreateObject(), "size", cJSON_CreateIntArray(import->raw.size, 2));
        projections = json_with(projections, "raw", json_with(raw, "type", cJSON_CreateString("float32")));
    }
    if (import->poses) {
        const struct rigid_fit fit =
            rigid_fit(import->poses, import->entry_count, import->columns, import->rows);
        projections = with_unless_zero(projections, "rotate_deg", fit.rotate_deg);
        projections =
            with_if(with_if(projections, "flip_columns", fit.flip_columns), "flip_rows", fit.flip_rows);
        geometry = posed_geometry(import, &fit, must_be_rigid);
    } else {
        struct scanner scanner = import->scanner;
        if (import->exact_distances_mm[0] > 0) {
            scanner.source_to_axis_mm = import->exact_distances_mm[0];
            scanner.source_to_detector_mm = import->exact_distances_mm[1];
        }
        projections = with_if(projections, "flip_columns", import->flip_columns);
        geometry = rigid_geometry(&scanner, import);
    }
    const int *crop = import->crop;
    if (crop[0] || crop[1] || crop[2] || crop[3])
        projections = json_with(projections, "crop", cJSON_CreateIntArray(crop, 4));
    cJSON *sections =
        json_with(json_with(cJSON_CreateObject(), "projections", projections), "geometry", geometry);
    const struct polynomial *hardening = &import->beam_hardening;
    if (hardening->count)
        sections = json_with(sections, "corrections",
                             json_with(cJSON_CreateObject(), "beam_hardening",
                                       numbers(hardening->coefficients, hardening->count)));
    const struct grid *box = &import->volume;
    if (box->size[0]) {
        cJSON *volume = json_with(cJSON_CreateObject(), "voxel_mm", numbers(box->voxel_mm, 3));
        volume = json_with(volume, "size", cJSON_CreateIntArray(box->size, 3));
        sections = json_with(sections, "volume", json_with(volume, "center_mm", numbers(box->center_mm, 3)));
    }
    return with_required_keys_null(sections, import);
}
