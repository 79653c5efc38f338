#include "config/config.h"

#include "config/charset.h"
#include "config/json_text.h"
#include "config/members.h"
#include "config/rules.h"
#include "config/scanner/fill.h"
#include "config/scanner/folder.h"
#include "config/settings.h"
#include "config/upgrade.h"
#include "io/file/file.h"
#include "io/text/text_file.h"

#include <stdlib.h>
#include <string.h>

/* What messages call the config. */
static const char *source_name(const struct config_request *request)
{
    return request->path ? request->path : "config";
}

static bool parse_document(const char *text, const char *name, cJSON **document, struct error *error)
{
    if (!json_text_parse(text, document, error))
        return WITHIN(error, "%s", name);
    return cJSON_IsObject(*document) ||
           REFUSE(error, "%s: found %s; expected an object at the top level, {...}", name,
                  json_show(*document).text);
}

static bool read_json(const char *path, cJSON **document, struct error *error)
{
    char *text = NULL;
    const bool ok = text_file_read(path, &text, error) && parse_document(text, path, document, error);
    free(text);
    return ok;
}

/* `init` is advised only where it would help. */
static bool refuse_plain_folder(const char *path, struct error *error)
{
    struct families families;
    const bool has_images = families_survey_scan(path, &families, error);
    families_free(&families);
    return has_images &&
           REFUSE(error,
                  "%s is a folder without a scanner's file; `fdkrecon init` drafts a config for its images",
                  path);
}

/* A scanner's file stands for a config beside it that names it and nothing else. */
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
    return is_scanner || (read_json(path, &config->document, error) &&
                          charset_repair(config->document, config->folder, error));
}

static bool read_document(const struct config_request *request, struct config *config, struct error *error)
{
    if (!request->path == !request->json)
        return REFUSE(error, "give a config either as a path or as JSON text");
    if (request->path)
        return read_path(request->path, config, error);
    config->folder = strdup(request->folder && request->folder[0] ? request->folder : ".");
    return config->folder ? parse_document(request->json, source_name(request), &config->document, error)
                          : OUT_OF_MEMORY(error, "a path");
}

static struct excerpt shown_setting(const char *setting)
{
    return json_excerpt(setting, strlen(setting));
}

/* In a list or in quotes, a decimal comma is sound JSON, and shows only once the value is refused. */
static void suspect_decimal_comma(const char *path, const char *place, struct error *error)
{
    char name[sizeof((struct reader *)NULL)->place] = "", *text = NULL;
    text_append(name, sizeof name, "%.*s", (int)strcspn(place, "["), place);
    const struct key *key = key_find(name);
    const struct value_kind *kind = key ? key->kind : NULL;
    struct error ignored;
    if (kind && kind != &kind_wholes && kind != &kind_devices && kind != &kind_files &&
        kind != &kind_section && !strstr(place, "].") && text_file_read(path, &text, &ignored))
        json_text_suspect_comma(text, name, error);
    free(text);
}

/* Puts the key in front of the message, and the setting or the file that it came from in front of that. */
static bool name_the_source(const struct reader *reader, const struct config_request *request)
{
    const char *path = source_name(request), *const *settings = request->settings;
    const char *place = reader->place, *rival = reader->rival;
    error_prefix(reader->error, "%s", place);
    for (int i = request->setting_count - 1; i >= 0; i--) {
        const bool covers = setting_covers(settings[i], place);
        if (covers && !rival)
            return WITHIN(reader->error, "--set %s", shown_setting(settings[i]).text);
        if (covers || setting_lies_within(settings[i], place) ||
            (rival && setting_covers(settings[i], rival)))
            return WITHIN(reader->error, "%s with --set %s", path, shown_setting(settings[i]).text);
    }
    if (request->path)
        suspect_decimal_comma(path, place, reader->error);
    return WITHIN(reader->error, "%s", path);
}

bool config_read(const struct config_request *request, struct config *config, struct error *error)
{
    *config = (struct config){0};
    struct reader reader = {.config = config, .error = error};
    if (!read_document(request, config, error) || !upgrade_saved_config(config->document, error) ||
        !settings_apply(request->settings, request->setting_count, config->document, error))
        return false;
    if (!rules_check_arrays(&reader, request))
        return name_the_source(&reader, request);
    if (!fill_from_scanner(config, request, error))
        return false;
    if (!members_read(&reader, "", config->document, config))
        return name_the_source(&reader, request);
    if (request->has_flats)
        config->projections.flats.kind = FIELD_IMAGES;
    if (request->has_darks)
        config->projections.darks.kind = FIELD_IMAGES;
    if (!rules_check(&reader, request))
        return name_the_source(&reader, request);
    if (config->geometry.shift_origin == ORIGIN_AUTO)
        config->geometry.shift_factor = 1;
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
    free(config->projections.files.entries);
    free(config->projections.flats.images.entries);
    free(config->projections.darks.images.entries);
    free(config->geometry.angles.list_deg);
    free(config->geometry.angles.path);
    free(config->geometry.shifts_px);
    free(config->geometry.vectors);
    free(config->geometry.vectors_path);
    free(config->geometry.matrices_path);
    free(config->output.path);
    free(config->simulation.phantom.list.shapes);
    free(config->simulation.truth_path);
    free(config->validation.scratch_path);
    free(config->scanner_path);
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
