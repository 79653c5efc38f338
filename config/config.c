#include "config/config.h"

#include "config/json_text.h"
#include "config/members.h"
#include "config/rules.h"
#include "config/settings.h"
#include "io/text_file.h"

#include <stdlib.h>
#include <string.h>

static bool is_scanner_file(const char *path)
{
    static const char *const endings[] = {".xtekct", ".log", ".pca", ".xml"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(path, endings[i]))
            return true;
    return false;
}

static char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? strndup(path, slash == path ? 1 : (size_t)(slash - path)) : strdup(".");
}

static bool read_document(const char *path, cJSON **document, struct error *error)
{
    if (is_scanner_file(path))
        return REFUSE(error,
                      "%s: reading a scanner's own file is not supported in this version; write a JSON "
                      "config (see fdkrecon --help config)",
                      path);
    char *text = NULL;
    if (!text_file_read(path, &text, error))
        return false;
    const bool parsed = json_text_parse(text, document, error);
    free(text);
    if (!parsed)
        return WITHIN(error, "%s", path);
    return cJSON_IsObject(*document) ||
           REFUSE(error, "%s: found %s; expected an object at the top level, {...}", path,
                  json_show(*document).text);
}

static struct excerpt shown_setting(const char *setting)
{
    return json_excerpt(setting, strlen(setting));
}

/* Puts the key in front of the message, and the setting or the file that it came from in front of that. */
static bool name_the_source(const struct reader *reader, const char *path, const char *const *settings,
                            int setting_count)
{
    const char *place = reader->place, *rival = reader->rival;
    error_prefix(reader->error, "%s", place);
    for (int i = setting_count - 1; i >= 0; i--) {
        const bool covers = setting_covers(settings[i], place);
        if (covers && !rival)
            return WITHIN(reader->error, "--set %s", shown_setting(settings[i]).text);
        if (covers || setting_lies_within(settings[i], place) ||
            (rival && setting_covers(settings[i], rival)))
            return WITHIN(reader->error, "%s with --set %s", path, shown_setting(settings[i]).text);
    }
    return WITHIN(reader->error, "%s", path);
}

bool config_load(const char *path, const char *const *settings, int setting_count,
                 enum config_purpose purpose, struct config *config, struct error *error)
{
    *config = (struct config){.folder = folder_of(path)};
    if (!config->folder)
        return OUT_OF_MEMORY(error, "a path");
    if (!read_document(path, &config->document, error))
        return false;
    for (int i = 0; i < setting_count; i++)
        if (!setting_apply(settings[i], config->document, error))
            return WITHIN(error, "--set %s", shown_setting(settings[i]).text);

    struct reader reader = {.config = config, .error = error};
    return (members_read(&reader, "", config->document, config) && rules_check(&reader, purpose)) ||
           name_the_source(&reader, path, settings, setting_count);
}

void config_free(struct config *config)
{
    free(config->projections.files.entries);
    free(config->projections.flats.images.entries);
    free(config->projections.darks.images.entries);
    free(config->geometry.angles.list_deg);
    free(config->geometry.angles.path);
    free(config->geometry.vectors_path);
    free(config->geometry.matrices_path);
    free(config->output.path);
    free(config->simulation.phantom.ellipsoids);
    free(config->folder);
    cJSON_Delete(config->document);
    *config = (struct config){0};
}

cJSON *config_section_to_json(const struct config *config, const char *section)
{
    return members_print(config, section, config);
}
