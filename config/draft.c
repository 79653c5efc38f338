#include "config/draft.h"

#include "config/read/settings.h"
#include "config/scanner/fill.h"
#include "config/scanner/images/groups.h"
#include "config/scanner/images/search.h"
#include "config/scanner/images/views.h"
#include "config/scanner/import.h"
#include "config/scanner/sections.h"
#include "io/file/file.h"

#include <errno.h>
#include <stdlib.h>

/* Frees `text`. */
static cJSON *string_or_null(char *text)
{
    cJSON *value = text ? cJSON_CreateString(text) : cJSON_CreateNull();
    free(text);
    return value;
}

/* The draft's projections section: `files` first, then the other keys, which are moved out of `sections`. */
static cJSON *projections_with(cJSON *files, cJSON *sections)
{
    cJSON *projections = json_with(cJSON_CreateObject(), "files", files);
    cJSON *others = cJSON_GetObjectItemCaseSensitive(sections, "projections");
    while (projections && others && others->child)
        cJSON_AddItemToArray(projections, cJSON_DetachItemViaPointer(others, others->child));
    return projections;
}

/* The draft's geometry section. Lists with an entry for each projection are left out to keep the draft
 * readable; a run takes them from the scanner file. */
static cJSON *short_geometry(cJSON *sections, const struct import *import)
{
    if (!sections || json_find(sections, "geometry.vectors"))
        return sections_stated_geometry(import);
    cJSON *geometry = cJSON_DetachItemFromObjectCaseSensitive(sections, "geometry");
    if (cJSON_IsArray(json_find(geometry, "angles_deg")))
        cJSON_DeleteItemFromObjectCaseSensitive(geometry, "angles_deg");
    cJSON_DeleteItemFromObjectCaseSensitive(geometry, "shifts_px");
    return geometry;
}

static cJSON *with_output(cJSON *document, const char *name)
{
    return json_with(document, "output",
                     json_with(cJSON_CreateObject(), "path", name ? cJSON_CreateString(name) : NULL));
}

/* Missing images are only a warning, since a config may be drafted before the scan is complete. */
static bool draft_import(struct import *import, const struct observer *observer, cJSON **document,
                         struct error *error)
{
    struct error search_error;
    int used_files = 0;
    const bool has_images = views_find(import, &(struct user_keys){0}, &used_files, &search_error);
    if (import->refusal[0])
        return REFUSE(error, "%s", import->refusal);
    if (!has_images && search_error.kind != ERROR_REFUSED) {
        *error = search_error;
        return false;
    }
    const bool has_any = import->files.count > 0, can_assume = import->columns && !(has_any && import->poses);
    if (!has_images && can_assume && !views_assume(import, import->columns, import->rows, error))
        return false;
    cJSON *sections = has_images || can_assume ? sections_of_import(import, false) : NULL;
    if (!sections && (has_images || can_assume))
        return OUT_OF_MEMORY(error, "the config");
    import_tell(import, observer);
    if (!has_images)
        observer_note(observer, NOTE_WARNING, "%s: %s", import->name, search_error.message);

    cJSON *files = has_images ? files_to_json(import->files.items, import->files.count)
                              : string_or_null(has_any ? NULL : search_pattern(import));
    char *output = fill_output_name(import);
    char *scanner = path_within(import->folder, import->name);
    *document = json_with(cJSON_CreateObject(), "scanner", scanner ? string_or_null(scanner) : NULL);
    *document = json_with(*document, "projections", projections_with(files, sections));
    *document = with_output(json_with(*document, "geometry", short_geometry(sections, import)), output);
    free(output);
    cJSON_Delete(sections);
    return *document || OUT_OF_MEMORY(error, "the config");
}

static bool draft_scanner(const char *path, const struct observer *observer, cJSON **document,
                          struct error *error)
{
    struct import import;
    const bool ok = import_read(path, &import, error) &&
                    (draft_import(&import, observer, document, error) || WITHIN(error, "%s", path));
    import_free(&import);
    return ok;
}

/* How likely a group is to be the projections: its number of images, weighted by what its name suggests. The
 * name alone cannot decide, since a sample may be called "white_oak". */
static int64_t weight_as_views(const struct image_group *group)
{
    static const int WEIGHTS[] = {
        [ROLE_UNKNOWN] = 8, [ROLE_VIEWS] = 32, [ROLE_FLATS] = 1, [ROLE_DARKS] = 1, [ROLE_OTHER] = 0};
    return group->image_count > 1 ? WEIGHTS[group->role] * group->image_count : 0;
}

/* The group with the greatest weight, or NULL unless that is at least twice the next. */
static const struct image_group *choose_views(const struct image_groups *groups,
                                              const struct observer *observer)
{
    const struct image_group *best = NULL, *second = NULL;
    for (int i = 0; i < groups->count; i++) {
        const struct image_group *group = &groups->items[i];
        if (weight_as_views(group) > (best ? weight_as_views(best) : 0)) {
            second = best;
            best = group;
        } else if (weight_as_views(group) > (second ? weight_as_views(second) : 0)) {
            second = group;
        }
    }
    if (!best)
        observer_note(observer, NOTE_WARNING,
                      "no series of images looks like projections; fill in projections.files");
    if (!best || !second || 2 * weight_as_views(second) <= weight_as_views(best))
        return best;
    observer_note(observer, NOTE_WARNING,
                  "the series of %s and that of %s could both be the projections; fill in projections.files",
                  best->name, second->name);
    return NULL;
}

/* Adds the flat or dark fields to `projections`: every group of that role whose images have the projections'
 * size. Those from before and after the scan are thus averaged. */
static cJSON *with_field(cJSON *projections, const char *key, enum image_role role,
                         const struct image_groups *groups, const struct image_group *views)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < groups->count; i++) {
        const struct image_group *group = &groups->items[i];
        if (group == views || role_of_name(group->name, views ? views->name : "") != role ||
            (views && (group->columns != views->columns || group->rows != views->rows)))
            continue;
        cJSON *files = files_to_json(group->paths.items, group->paths.count);
        while (list && cJSON_IsArray(files) && files->child)
            cJSON_AddItemToArray(list, cJSON_DetachItemViaPointer(files, files->child));
        if (cJSON_IsArray(files))
            cJSON_Delete(files);
        else
            list = json_with(list, NULL, files);
    }
    if (!list || cJSON_GetArraySize(list) > 1)
        return json_with(projections, key, list);
    if (list->child)
        projections = json_with(projections, key, cJSON_DetachItemViaPointer(list, list->child));
    else if (role == ROLE_FLATS)
        projections = json_with(projections, key, cJSON_CreateString("auto"));
    cJSON_Delete(list);
    return projections;
}

static cJSON *unknown_geometry(void)
{
    cJSON *geometry = cJSON_CreateObject();
    for (const struct key *key = config_keys; key->name; key++)
        if (key->need == NEED_WITHOUT_POSES || key->need == NEED_FOR_RIGID_CONE ||
            key->need == NEED_WITHOUT_VECTORS)
            geometry = json_with(geometry, key_leaf(key), cJSON_CreateNull());
    geometry = json_with(geometry, "direction", cJSON_CreateString("auto"));
    geometry = json_with(geometry, "axis_offset_px", cJSON_CreateString("auto"));
    return json_with(geometry, "axis_tilt_deg", cJSON_CreateString("auto"));
}

static cJSON *draft_groups(const struct image_groups *groups, const struct observer *observer)
{
    const struct image_group *views = choose_views(groups, observer);
    cJSON *projections =
        json_with(cJSON_CreateObject(), "files",
                  views ? files_to_json(views->paths.items, views->paths.count) : cJSON_CreateNull());
    projections = with_field(projections, "flats", ROLE_FLATS, groups, views);
    projections = with_field(projections, "darks", ROLE_DARKS, groups, views);
    if (views && image_is_named_as_raw(views->name)) {
        cJSON *raw = json_with(cJSON_CreateObject(), "size", cJSON_CreateNull());
        projections = json_with(projections, "raw", json_with(raw, "type", cJSON_CreateNull()));
    }
    if (views)
        observer_note(
            observer, NOTE_NOTICE,
            "found %lld projections from %s on; fill in the nulls. pixel_mm is the detector's own pitch, "
            "and angles_deg is {\"range\": 360} for a full turn",
            (long long)views->image_count, views->name);
    cJSON *document = json_with(cJSON_CreateObject(), "projections", projections);
    return with_output(json_with(document, "geometry", unknown_geometry()), "volume.tif");
}

static bool draft_folder(const char *path, const struct observer *observer, cJSON **document,
                         struct error *error)
{
    struct image_groups groups = {0};
    char *folder = path_resolve(path);
    bool ok = (folder || FILE_ERROR(error, errno, "look for", path)) &&
              image_groups_find_scan(folder, &groups, error);
    *document = ok ? draft_groups(&groups, observer) : NULL;
    ok = ok && (*document || OUT_OF_MEMORY(error, "the config"));
    image_groups_free(&groups);
    free(folder);
    return ok;
}

static bool draft(const char *path, const struct observer *observer, cJSON **document, struct error *error)
{
    struct path_facts facts;
    if (!path_examine(path, &facts, error))
        return false;
    if (!facts.is_folder)
        return image_is_named_as_image(path)
                   ? REFUSE(error, "%s is an image; give its folder, or the scanner file", path)
                   : draft_scanner(path, observer, document, error);
    char *scanner = NULL;
    const bool ok = import_find_in_folder(path, &scanner, error) &&
                    (scanner ? draft_scanner(scanner, observer, document, error)
                             : draft_folder(path, observer, document, error));
    free(scanner);
    return ok;
}

bool draft_config(const char *path, const char *const *settings, int setting_count,
                  const struct observer *observer, cJSON **document, struct error *error)
{
    *document = NULL;
    return draft(path, observer, document, error) &&
           settings_apply(settings, setting_count, *document, error);
}
