#include "config/scanner/fill.h"

#include "config/read/reader.h"
#include "config/scanner/images/groups.h"
#include "config/scanner/images/search.h"
#include "config/scanner/images/views.h"
#include "config/scanner/import.h"
#include "config/scanner/sections.h"
#include "io/text/number_table.h"

#include <stdlib.h>
#include <string.h>

/* The user's value for a key, or NULL if it is absent or null. */
static const cJSON *written(const cJSON *document, const char *name)
{
    const cJSON *value = json_find(document, name);
    return cJSON_IsNull(value) ? NULL : value;
}

static void drop(cJSON *document, const char *section, const char *key)
{
    cJSON *object = cJSON_GetObjectItemCaseSensitive(document, section);
    if (cJSON_IsObject(object))
        cJSON_DeleteItemFromObjectCaseSensitive(object, key);
}

/* Reads one key ahead of members_read(), ignoring any refusal, which members_read() will repeat. */
static void read_early(const struct config *config, const char *name, struct config *own)
{
    struct error ignored;
    struct reader reader = {.config = own, .error = &ignored};
    const struct key *key = key_find(name);
    const cJSON *value = written(config->document, name);
    if (value)
        (void)key->kind->read(&reader, key, value, own);
}

static bool has_own_poses(const cJSON *document)
{
    return written(document, "geometry.vectors") || written(document, "geometry.matrices");
}

/* The number of records in a file of angles or poses; 0 if it cannot be read. */
static int count_listed(const char *path, int width)
{
    struct error ignored;
    double *numbers = NULL;
    int count = 0;
    const bool ok = path && number_table_read(path, width, &numbers, &count, &ignored);
    free(numbers);
    return ok ? count : 0;
}

/* An empty set in place of one that was refused half way. */
static struct file_set usable(const struct file_set *set)
{
    for (int i = 0; i < set->count; i++)
        if (!set->entries[i])
            return (struct file_set){0};
    return *set;
}

/* Reads into `own` the user's keys that affect how the images are found and how the scanner file is applied.
 */
static struct user_keys read_user_keys(const struct config *config, struct config *own)
{
    static const char *const KEYS[] = {"projections.files",      "projections.flats",   "projections.darks",
                                       "projections.allow_gaps", "projections.count",   "projections.raw",
                                       "geometry.pixel_mm",      "geometry.angles_deg", "geometry.vectors",
                                       "geometry.matrices",      "simulation.detector", "projections.bin",
                                       "volume.voxel_mm",        "volume.size"};
    for (int i = 0; i < COUNT_OF(KEYS); i++)
        read_early(config, KEYS[i], own);
    const struct projections_config *projections = &own->projections;
    const struct geometry_config *geometry = &own->geometry;
    const int counts[] = {projections->count,
                          geometry->angles.count,
                          geometry->vectors.count,
                          geometry->matrices.count,
                          count_listed(geometry->angles.path, 1),
                          count_listed(geometry->vectors.path, POSE_NUMBERS),
                          count_listed(geometry->matrices.path, POSE_NUMBERS)};
    struct user_keys user = {usable(&projections->files),
                             usable(&projections->flats.images),
                             usable(&projections->darks.images),
                             projections->raw,
                             projections->allow_gaps,
                             .has_angles =
                                 geometry->angles.kind != ANGLES_NONE || geometry_has_poses(geometry),
                             .keeps_last = geometry->angles.includes_end};
    for (int i = 0; i < COUNT_OF(counts); i++)
        user.count = int_max(user.count, counts[i]);
    return user;
}

/* Removes distances and a pixel size that only repeat the scanner file's. `init` writes them for information,
 * but as the user's keys they would replace the file's poses by a rigid scanner. */
static bool drop_repeated_distances(cJSON *document, const struct import *import, struct error *error)
{
    cJSON *stated = sections_stated_geometry(import);
    for (const cJSON *member = stated ? stated->child : NULL; member; member = member->next) {
        const cJSON *value = json_find(json_find(document, "geometry"), member->string);
        if (cJSON_IsNull(value) || cJSON_Compare(value, member, true))
            drop(document, "geometry", member->string);
    }
    const bool ok = stated || OUT_OF_MEMORY(error, "the geometry");
    cJSON_Delete(stated);
    return ok;
}

static bool has_rigid_key(const cJSON *document)
{
    for (const struct key *key = config_keys; key->name; key++) {
        const cJSON *value = key->rigid_only ? written(document, key->name) : NULL;
        if (value && !json_is_word(value, "as-given"))
            return true;
    }
    return written(document, "geometry.pixel_mm");
}

/* A number whose sign is the direction of rotation; 0 if the angles do not tell. */
static double turn_of(const cJSON *angles)
{
    const cJSON *step = json_find(angles, "step"), *turn = step ? step : json_find(angles, "range");
    return cJSON_IsNumber(turn) ? turn->valuedouble : 0;
}

/* Reconciles the file's angles, in `geometry`, with the user's geometry.angles_deg. */
static void reconcile_angles(cJSON *document, cJSON *geometry, struct import *import)
{
    const cJSON *own = json_find(document, "geometry.angles_deg");
    cJSON *angles = cJSON_GetObjectItemCaseSensitive(geometry, "angles_deg");
    /* The file's direction applies only to angles that run the same way as its own. */
    if (!cJSON_IsObject(own) || turn_of(own) * import->step_deg < 0)
        import->stated.direction = DIRECTION_AUTO;
    if (json_find(own, "range"))
        drop(geometry, "angles_deg", "step");
    /* If the user gives only `start`, the file's list is shifted to begin there. */
    const cJSON *start = json_find(own, "start");
    if (cJSON_IsArray(angles) && cJSON_IsNumber(start) && cJSON_GetArraySize(own) == 1) {
        const double turn_deg = start->valuedouble - angles->child->valuedouble;
        for (cJSON *item = angles->child; item; item = item->next)
            item->valuedouble += turn_deg;
        drop(document, "geometry", "angles_deg");
    }
}

/* Restates the import for images that are flipped left to right. */
static void mirror(struct import *import)
{
    struct stated_alignment *stated = &import->stated;
    double *const signed_values[] = {&stated->axis_offset_px, &stated->axis_tilt_deg, &stated->shift_factor,
                                     &import->scanner.detector_yaw_deg, &import->volume.center_mm[0]};
    for (int i = 0; i < COUNT_OF(signed_values); i++)
        *signed_values[i] = 0.0 - *signed_values[i];
    if (stated->direction != DIRECTION_AUTO)
        stated->direction = stated->direction == DIRECTION_AS_GIVEN ? DIRECTION_REVERSED : DIRECTION_AS_GIVEN;
    const int left = import->crop[0];
    import->crop[0] = import->crop[2];
    import->crop[2] = left;
}

/* The scanner file's volume keeps its centre and extent when the config sets volume.voxel_mm or
 * projections.bin. */
static void adapt_box(const struct config *own, struct import *import)
{
    struct grid *box = &import->volume;
    const struct grid *user = &own->volume.grid;
    if (user->voxel_mm[2] > 0)
        box_set_voxel(box, user->voxel_mm);
    else
        box_coarsen(box, int_max(own->projections.bin, 1));
    if (!user->size[2])
        import_note(
            import, NOTE_NOTICE,
            "using the volume that the file states; set volume.size and volume.center_mm to choose another");
}

/* Adapts the import to the user's flip, poses, voxel size and beam-hardening correction. */
static void adapt_to_user(const cJSON *document, const struct config *own, struct import *import)
{
    const cJSON *flip = written(document, "projections.flip_columns");
    if (cJSON_IsBool(flip) && !import->poses && (bool)cJSON_IsTrue(flip) != import->flip_columns)
        mirror(import);
    else if (!flip && import->flip_columns && fabs(json_number_of(document, "geometry.axis_offset_px")) > 0)
        import_note(
            import, NOTE_NOTICE,
            "the images are flipped left to right (projections.flip_columns), so geometry.axis_offset_px "
            "and axis_tilt_deg have the opposite sign to what a viewer shows");
    /* The file's box and crop do not apply in the coordinates of the user's poses. */
    if (has_own_poses(document)) {
        import->volume = (struct grid){0};
        memset(import->crop, 0, sizeof import->crop);
    }
    if (import->volume.size[0])
        adapt_box(own, import);
    if (written(document, "corrections.beam_hardening"))
        import->beam_hardening = (struct polynomial){0};
    if (import->beam_hardening.count)
        import_note(import, NOTE_NOTICE,
                    "the file's beam-hardening polynomial is applied; corrections.beam_hardening=false turns "
                    "that off");
}

/* Sets a refusal if the config lacks a key that import_require_key() asked for. A simulation needs none of
 * them, since they stand for corrections to measured images. */
static void check_required_keys(cJSON *document, bool is_simulation, struct import *import)
{
    for (int i = 0; i < import->required_key_count; i++) {
        const struct key *key = key_find(import->required_keys[i].name);
        const bool is_replaced = (key->rigid_only && has_own_poses(document)) ||
                                 (key->needs_key && written(document, key->needs_key));
        if (!is_simulation && !is_replaced && !written(document, key->name))
            import_set_refusal(import, "%s", import->required_keys[i].cause);
        /* shift_factor=0 only confirms that the file's shifts may be ignored. Without shifts_px it would be
         * refused, so it is removed. */
        if (key->needs_key && !is_replaced && json_number_of(document, key->name) == 0)
            drop(document, "geometry", key_leaf(key));
    }
    import->required_key_count = 0;
}

/* Removes from `sections` the scanner file's keys that would conflict with different keys of the user's. */
static void drop_conflicting(cJSON *document, cJSON *sections, const struct config_request *request,
                             struct import *import)
{
    if (has_own_poses(document)) {
        for (const struct key *key = config_keys; key->name; key++)
            if (key->rigid_only)
                drop(sections, "geometry", key_leaf(key));
        drop(sections, "geometry", "vectors");
        drop(sections, "projections", "rotate_deg");
        drop(sections, "projections", "flip_columns");
        drop(sections, "projections", "flip_rows");
    }
    if (written(document, "geometry.angles_deg"))
        reconcile_angles(document, cJSON_GetObjectItemCaseSensitive(sections, "geometry"), import);
    const cJSON *values = written(document, "projections.values");
    if (written(document, "geometry.shifts_px"))
        drop(sections, "geometry", "shift_factor");
    if (request->has_flats || (values && !json_is_word(values, "intensity")))
        drop(sections, "projections", "flats");
    const cJSON *flats = written(document, "projections.flats"),
                *darks = written(document, "projections.darks");
    if (request->has_flats || request->has_darks || (flats && !json_is_word(flats, "auto")) ||
        (darks && cJSON_GetNumberValue(darks) != 0))
        drop(sections, "projections", "values");
}

/* Moves from `filler` into `own` the members that are absent or null there, recursively. */
static void merge(cJSON *own, cJSON *filler)
{
    for (cJSON *member = filler->child, *next; member; member = next) {
        next = member->next;
        cJSON *present = cJSON_GetObjectItemCaseSensitive(own, member->string);
        if (cJSON_IsObject(present) && cJSON_IsObject(member))
            merge(present, member);
        if (present && !cJSON_IsNull(present))
            continue;
        cJSON_Delete(cJSON_DetachItemViaPointer(own, present));
        /* cJSON_AddItemToArray() keeps the member's name, and cannot fail. */
        cJSON_AddItemToArray(own, cJSON_DetachItemViaPointer(filler, member));
    }
}

char *fill_output_name(const struct import *import)
{
    const char *stem = import->stem;
    return text_format("%s%svolume.tif", stem, !stem[0] || text_ends_with(stem, "_") ? "" : "_");
}

/* Adds `value` to a section, creating that if need be. Takes ownership of `value`, even on failure. */
static bool add(cJSON *sections, const char *section, const char *key, cJSON *value, struct error *error)
{
    cJSON *object = cJSON_GetObjectItemCaseSensitive(sections, section);
    object = object ? object : cJSON_AddObjectToObject(sections, section);
    return json_put(object, key, value) || OUT_OF_MEMORY(error, "the config");
}

static bool add_output(cJSON *sections, const char *scanner, const struct import *import, struct error *error)
{
    char *name = fill_output_name(import);
    char *path = name ? text_format("%.*s%s", (int)(path_name(scanner) - scanner), scanner, name) : NULL;
    const bool ok = add(sections, "output", "path", path ? cJSON_CreateString(path) : NULL, error);
    free(path);
    free(name);
    return ok;
}

static bool plan_simulation(struct import *import, const struct config *own, struct error *error)
{
    const int *size = own->simulation.detector;
    if (!size[0] && !import->columns)
        return REFUSE(
            error,
            "the file does not tell the images' size, which a simulation needs; give simulation.detector");
    if (size[0] && !import->poses)
        import->columns = 0;
    return views_assume(import, size[0] ? size[0] : import->columns, size[0] ? size[1] : import->rows,
                        error) &&
           search_expected_names(import, error);
}

/* Adds projections.files. If the user's own files end in one that is not used, they are replaced by a list
 * without it. */
static bool add_files(cJSON *document, cJSON *sections, const struct import *import, int used_files,
                      bool is_simulation, struct error *error)
{
    char *const *files = import->files.items;
    if (is_simulation)
        return (import->files.count == 0 ||
                add(sections, "projections", "files",
                    cJSON_CreateStringArray((const char *const *)files, import->files.count), error)) &&
               add(sections, "projections", "count", cJSON_CreateNumber(import->entry_count), error) &&
               add(sections, "simulation", "detector",
                   cJSON_CreateIntArray((int[]){import->columns, import->rows}, 2), error);
    if (!written(document, "projections.files"))
        return add(sections, "projections", "files", files_to_json(files, used_files), error);
    if (used_files == import->files.count)
        return true;
    /* The names found are relative to the working folder, not to the config's, so they are made absolute. */
    cJSON *list = cJSON_CreateArray();
    char *here = path_resolve(".");
    for (int i = 0; i < used_files && list; i++) {
        char *path = here ? path_within(here, files[i]) : NULL;
        list = json_with(list, NULL, path ? cJSON_CreateString(path) : NULL);
        free(path);
    }
    free(here);
    drop(document, "projections", "files");
    return add(sections, "projections", "files", list, error);
}

static bool fill(struct config *config, const char *scanner, const struct config_request *request,
                 struct error *error)
{
    const bool is_simulation = request->purpose == PURPOSE_SIMULATE;
    struct import *import = config->import;
    cJSON *document = config->document, *sections = NULL;
    struct config own = {.folder = config->folder};
    const struct user_keys user = read_user_keys(config, &own);
    if (own.geometry.scanner.pixel_mm[1] > 0)
        memcpy(import->user_pixel_mm, own.geometry.scanner.pixel_mm, sizeof import->user_pixel_mm);
    int used_files = 0;
    bool ok =
        is_simulation ? plan_simulation(import, &own, error) : views_find(import, &user, &used_files, error);
    if (ok)
        adapt_to_user(document, &own, import);
    members_free(&own);
    config->volume.is_scanner_box =
        import->volume.size[0] && !written(document, "volume.size") && !written(document, "volume.center_mm");
    check_required_keys(document, is_simulation, import);
    /* A malformed projections.files is kept as it is, for members_read() to refuse. */
    if (written(document, "projections.files") && user.files.count == 0)
        used_files = import->files.count;
    if (import->refusal[0])
        return REFUSE(error, "%s", import->refusal);

    ok =
        ok && (!import->poses || has_own_poses(document) || drop_repeated_distances(document, import, error));
    sections = ok ? sections_of_import(import, !has_own_poses(document) && has_rigid_key(document)) : NULL;
    ok = ok && (sections || OUT_OF_MEMORY(error, "the config")) &&
         add_files(document, sections, import, used_files, is_simulation, error) &&
         (request->returns_arrays || add_output(sections, scanner, import, error));
    if (ok) {
        drop_conflicting(document, sections, request, import);
        merge(document, sections);
    }
    cJSON_Delete(sections);
    return ok;
}

bool fill_from_scanner(struct config *config, const struct config_request *request, struct error *error)
{
    const char *scanner = cJSON_GetStringValue(json_find(config->document, "scanner"));
    if (!scanner || !scanner[0])
        return true;
    char *path = path_within(config->folder, scanner);
    config->import = calloc(1, sizeof *config->import);
    const bool ok = ((path && config->import) || OUT_OF_MEMORY(error, "a scanner file")) &&
                    import_read(path, config->import, error) &&
                    (fill(config, scanner, request, error) || WITHIN(error, "%s", path));
    free(path);
    return ok;
}

void fill_stated_alignment(struct config *config)
{
    struct geometry_config *geometry = &config->geometry;
    const struct stated_alignment *stated = &config->import->stated;
    geometry->stated = *stated;
    geometry->has_stated = true;
    if (geometry->axis_offset_origin == ORIGIN_AUTO && !isnan(stated->axis_offset_px))
        geometry->scanner.axis_offset_px = stated->axis_offset_px;
    if (geometry->axis_tilt_origin == ORIGIN_AUTO && fabs(stated->axis_tilt_deg) <= 45)
        geometry->scanner.axis_tilt_deg = stated->axis_tilt_deg;
    if (geometry->row_offset_origin == ORIGIN_AUTO && !isnan(stated->row_offset_px))
        geometry->scanner.row_offset_px = stated->row_offset_px;
    if (geometry->shift_origin == ORIGIN_AUTO && !isnan(stated->shift_factor))
        geometry->shift_factor = stated->shift_factor;
}
