/* Reads a config in steps: parse the JSON, upgrade an old saved config, apply the --set options, fill in keys
 * from the scanner file, read each key into the struct, and check the rules between keys. */
#include "config/config.h"

#include "config/read/reader.h"
#include "config/read/settings.h"
#include "config/scanner/fill.h"
#include "config/scanner/images/groups.h"
#include "config/scanner/import.h"
#include "io/file/file.h"
#include "io/text/text_file.h"

#include <stdlib.h>
#include <string.h>

/* What messages call the config. */
static const char *source_name(const struct config_request *request)
{
    return request->path ? request->path : "config";
}

static bool check_is_object(const cJSON *document, const char *name, struct error *error)
{
    return cJSON_IsObject(document) ||
           REFUSE(error, "%s: found %s; expected an object at the top level, {...}", name,
                  json_show(document).text);
}

/* Whether a path's bytes name existing files, or start with an existing folder whose name is not UTF-8. */
static bool exists_as_written(const char *folder, const char *path, const char *decoded)
{
    const struct file_set set = {folder, &path, 1, false};
    struct text_list found = {0};
    struct error ignored;
    const bool names_files = file_set_list(&set, &found, &ignored);
    text_list_free(&found);

    char *whole = path_within(folder, path), *parent = whole ? path_parent(whole) : NULL;
    const bool has_odd_folder =
        strncmp(path, decoded, (size_t)(path_name(path) - path)) != 0 && parent && path_is_folder(parent);
    free(parent);
    free(whole);
    return names_files || has_odd_folder;
}

/* Converts the strings of a config that was saved in Latin-1. That cannot be done for the file as a whole: a
 * file's name need not be UTF-8, and `init` and the saved config write such a name with its own bytes. */
static bool decode_strings(cJSON *value, const char *folder, struct error *error)
{
    for (cJSON *child = value->child; child; child = child->next)
        if (!decode_strings(child, folder, error))
            return false;
    if (!cJSON_IsString(value))
        return true;
    const char *text = value->valuestring;
    char *decoded = text_decode(text);
    const bool ok = decoded && (strcmp(decoded, text) == 0 || exists_as_written(folder, text, decoded) ||
                                cJSON_SetValuestring(value, decoded));
    free(decoded);
    return ok || OUT_OF_MEMORY(error, "a path");
}

/* Suggests `fdkrecon init` only if the folder has images; otherwise the search's own refusal stands. */
static bool refuse_plain_folder(const char *path, struct error *error)
{
    struct image_groups groups;
    const bool has_images = image_groups_find_scan(path, &groups, error);
    image_groups_free(&groups);
    return has_images &&
           REFUSE(error,
                  "%s is a folder without a scanner file; `fdkrecon init` drafts a config for its images",
                  path);
}

/* A scanner file, or a folder that holds one, is read as the config {"scanner": NAME} in that folder. */
static bool read_path(const char *path, struct config *config, struct error *error)
{
    char *found = NULL;
    struct path_facts facts;
    if (!path_examine(path, &facts, error) ||
        (facts.is_folder && !import_find_in_folder(path, &found, error)))
        return false;
    if (facts.is_folder && !found)
        return refuse_plain_folder(path, error);
    const bool is_scanner = found || import_is_scanner_file(path);
    config->folder = path_parent(found ? found : path);
    if (is_scanner)
        config->document =
            json_with(cJSON_CreateObject(), "scanner", cJSON_CreateString(path_name(found ? found : path)));
    free(found);
    if (!config->folder || (is_scanner && !config->document))
        return OUT_OF_MEMORY(error, "a path");
    return is_scanner || (json_read_file(path, &config->document, error) &&
                          check_is_object(config->document, path, error) &&
                          decode_strings(config->document, config->folder, error));
}

static bool read_document(const struct config_request *request, struct config *config, struct error *error)
{
    if (!request->path == !request->json)
        return REFUSE(error, "give a config either as a path or as JSON text");
    if (request->path)
        return read_path(request->path, config, error);
    config->folder = strdup(request->folder && request->folder[0] ? request->folder : ".");
    return (config->folder || OUT_OF_MEMORY(error, "a path")) &&
           (json_parse(request->json, &config->document, error) ||
            WITHIN(error, "%s", source_name(request))) &&
           check_is_object(config->document, source_name(request), error);
}

static bool upgrade_key(cJSON *document, const struct key *key, cJSON *asked)
{
    const struct short_text scope = text_short("%.*s", (int)(key_leaf(key) - key->name - 1), key->name);
    cJSON *section = cJSON_GetObjectItemCaseSensitive(document, scope.text);
    cJSON *old_default = cJSON_Parse(key->format_1_json);
    bool ok = old_default;
    /* A rigid scanner's key is absent because poses replace it, not because it had its default. */
    if (ok && cJSON_IsObject(section) && !key->rigid_only && !json_find(section, key_leaf(key)))
        ok = json_put(section, key_leaf(key), cJSON_Duplicate(old_default, true));
    if (ok && asked && !cJSON_GetObjectItemCaseSensitive(asked, key->name) &&
        cJSON_Compare(json_find(document, key->name), old_default, true))
        ok = json_put(asked, key->name, cJSON_CreateNull());
    cJSON_Delete(old_default);
    return ok;
}

bool config_upgrade_saved(cJSON *document, struct error *error)
{
    if (json_number_of(document, "_format") != 1 || !json_find(document, "_made_by"))
        return true;
    cJSON *asked = cJSON_GetObjectItemCaseSensitive(document, "_asked");
    asked = cJSON_IsObject(asked) ? asked : NULL;
    /* Release 0.1.0 refused no finding, and its saved config must still run. */
    bool ok = json_find(document, "accept") || json_put(document, "accept", cJSON_CreateString("all"));
    for (const struct key *key = config_keys; ok && key->name; key++)
        ok = !key->format_1_json || upgrade_key(document, key, asked);
    return ok || OUT_OF_MEMORY(error, "a saved config");
}

static struct excerpt shown_setting(const char *setting)
{
    return json_excerpt(setting, strlen(setting));
}

/* Prefixes the refusal with the key, and with the file or the --set option that the key came from. Returns
 * false. */
static bool prefix_refusal(const struct reader *reader, const struct config_request *request)
{
    const char *path = source_name(request), *const *settings = request->settings;
    const char *place = reader->place, *other_key = reader->other_key;
    error_prefix(reader->error, "%s", place);
    for (int i = request->setting_count - 1; i >= 0; i--) {
        const bool covers = setting_covers(settings[i], place);
        if (covers && !other_key)
            return WITHIN(reader->error, "--set %s", shown_setting(settings[i]).text);
        if (covers || setting_lies_within(settings[i], place) ||
            (other_key && setting_covers(settings[i], other_key)))
            return WITHIN(reader->error, "%s with --set %s", path, shown_setting(settings[i]).text);
    }
    return WITHIN(reader->error, "%s", path);
}

bool config_read(const struct config_request *request, struct config *config, struct error *error)
{
    *config = (struct config){0};
    struct reader reader = {.config = config, .error = error};
    if (!read_document(request, config, error) || !config_upgrade_saved(config->document, error) ||
        !settings_apply(request->settings, request->setting_count, config->document, error))
        return false;
    if (!rules_check_arrays(&reader, request))
        return prefix_refusal(&reader, request);
    if (!fill_from_scanner(config, request, error))
        return false;
    if (!members_read(&reader, "", config->document, config))
        return prefix_refusal(&reader, request);
    if (request->has_flats)
        config->projections.flats.kind = FIELD_IMAGES;
    if (request->has_darks)
        config->projections.darks.kind = FIELD_IMAGES;
    if (!rules_check(&reader, request))
        return prefix_refusal(&reader, request);
    if (config->geometry.shift_origin == ORIGIN_AUTO)
        config->geometry.shift_factor = 1;
    struct scanner *scanner = &config->geometry.scanner;
    if (config->geometry.beam == BEAM_PARALLEL)
        scanner->source_to_axis_mm = scanner->source_to_detector_mm =
            PARALLEL_SOURCE_PX * scanner->pixel_mm[0];
    if (config->import)
        fill_stated_alignment(config);
    return true;
}

bool config_load(const char *path, const char *const *settings, int setting_count,
                 enum config_purpose purpose, struct config *config, struct error *error)
{
    const struct config_request request = {
        .path = path, .settings = settings, .setting_count = setting_count, .purpose = purpose};
    return config_read(&request, config, error);
}

void config_tell(const struct config *config, const struct observer *observer)
{
    if (config->import)
        import_tell(config->import, observer);
}

void config_free(struct config *config)
{
    members_free(config);
    if (config->import)
        import_free(config->import);
    free(config->import);
    free(config->folder);
    cJSON_Delete(config->document);
    *config = (struct config){0};
}

void config_describe_stated(const struct config *config, char *text, size_t capacity)
{
    const struct stated_alignment *stated = &config->geometry.stated;
    text[0] = '\0';
    if (!config->geometry.has_stated)
        return;
    text_append(text, capacity, "offset %.17g, tilt %.17g, shift factor %.17g, direction %d",
                stated->axis_offset_px, stated->axis_tilt_deg, stated->shift_factor, (int)stated->direction);
    if (config->geometry.row_offset_origin == ORIGIN_AUTO)
        text_append(text, capacity, ", row offset %.17g", stated->row_offset_px);
    /* The same size and centre give more slices if the user has typed them. */
    if (config->volume.is_scanner_box)
        text_append(text, capacity, ", its box");
}

cJSON *config_section_to_json(const struct config *config, const char *section)
{
    return members_print(config, section, config);
}
