#include "config/resolved.h"

#include "config/json_value.h"
#include "io/file.h"
#include "io/result_companion.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Raise it if a key ever has to be read differently in configs that were saved before. */
enum { CONFIG_FORMAT = 1 };

static const char WILDCARDS[] = "*?[";

struct move {
    const char *old_folder; /* of the config that was read */
    char *new_folder;       /* a real path, with a final slash */
};

/* A new string: a folder's real path, with a final slash. */
static char *real_folder(const char *folder)
{
    char *real = realpath(folder, NULL);
    char *path = real ? text_format("%s%s", real, real[1] ? "/" : "") : NULL;
    free(real);
    return path;
}

/* A new string. The way is relative, so that a scan and its result can be archived together, unless the two
 * share nothing but the root. Brackets make wildcards in the folders' names literal. */
static char *way_between(const char *from, const char *to, bool escapes, const char *rest)
{
    size_t shared = 0, ups = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    for (const char *at = from + shared; shared > 1 && *at; at++)
        ups += *at == '/';
    char *way = malloc(3 * ups + 3 * strlen(to) + strlen(rest) + 3), *end = way;
    for (; way && ups > 0; ups--)
        end = stpcpy(end, "../");
    for (const char *at = to + (shared > 1 ? shared : 0); way && *at; at++) {
        const bool is_special = escapes && strchr(WILDCARDS, *at);
        end = stpcpy(end, is_special ? "[" : "");
        *end++ = *at;
        end = stpcpy(end, is_special ? "]" : "");
    }
    /* A bare "auto" would not be taken for a file. */
    if (way)
        stpcpy(stpcpy(end, end == way && (!rest[0] || strcmp(rest, "auto") == 0) ? "./" : ""), rest);
    return way;
}

static cJSON *moved_path(const struct move *move, const char *written)
{
    char *whole = path_within(move->old_folder, written);
    const bool is_pattern = whole && !path_exists(whole);
    size_t length = is_pattern ? strcspn(written, WILDCARDS) : strlen(written);
    /* A scan that is yet to be simulated may have no folder. */
    char *real = NULL;
    for (bool is_first = true; !real && (is_first || length-- > 0); is_first = false) {
        while (length > 0 && written[length - 1] != '/')
            length--;
        char *prefix = strndup(written, length);
        char *folder = prefix ? path_within(move->old_folder, length ? prefix : ".") : NULL;
        real = folder ? real_folder(folder) : NULL;
        free(folder);
        free(prefix);
    }
    char *way = real ? way_between(move->new_folder, real, is_pattern, written + length) : NULL;
    cJSON *value = whole && way ? cJSON_CreateString(way) : NULL;
    free(way);
    free(real);
    free(whole);
    return value;
}

static bool move_paths(const struct move *move, cJSON *section, const char *name)
{
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(section, name);
    cJSON *moved = NULL;
    if (cJSON_IsString(value) && !json_is_word(value, "auto")) {
        moved = moved_path(move, value->valuestring);
    } else if (cJSON_IsArray(value) && cJSON_IsString(value->child)) {
        moved = cJSON_CreateArray();
        for (const cJSON *item = value->child; item && moved; item = item->next)
            moved = json_with(moved, NULL, moved_path(move, item->valuestring));
    } else {
        return true;
    }
    return moved && cJSON_ReplaceItemInObjectCaseSensitive(section, name, moved);
}

static cJSON *section_moved(const struct config *config, const char *name, const struct move *move)
{
    static const char *const path_keys[] = {"files", "flats", "darks", "angles_deg", "vectors", "matrices"};
    cJSON *section = config_section_to_json(config, name);
    bool ok = section;
    for (int i = 0; ok && i < COUNT_OF(path_keys); i++)
        ok = move_paths(move, section, path_keys[i]);
    if (ok)
        return section;
    cJSON_Delete(section);
    return NULL;
}

/* Leave to overwrite was given for one run, and must not linger. */
static cJSON *output_section(const struct config *config)
{
    char *name = path_whole_name(config->output.path);
    char *path =
        name ? text_format("%s%s", path_name(name), text_ends_with(config->output.path, "/") ? "/" : "")
             : NULL;
    struct config copy = *config;
    copy.document = NULL;
    copy.output.path = path;
    copy.output.overwrite = false;
    cJSON *section = path ? config_section_to_json(&copy, "output") : NULL;
    free(path);
    free(name);
    return section;
}

static cJSON *section_without(const struct config *config, const char *name, const char *key)
{
    cJSON *section = config_section_to_json(config, name);
    cJSON_DeleteItemFromObjectCaseSensitive(section, key);
    return section;
}

bool resolved_config_save(const struct config *config, const char *made_by, const char *made_on,
                          const char *path, struct error *error)
{
    static const char *const sections[] = {"projections", "geometry", "corrections",
                                           "filter",      "volume",   "compute"};
    char *parent = path_parent(path);
    const struct move move = {config->folder, parent ? real_folder(parent) : NULL};
    free(parent);
    if (!move.new_folder)
        return FILE_ERROR(error, errno, "find the folder of", path);
    cJSON *document = json_with(cJSON_CreateObject(), "_made_by", cJSON_CreateString(made_by));
    document = json_with(document, "_made_on", cJSON_CreateString(made_on));
    document = json_with(document, "_format", json_number(CONFIG_FORMAT));
    for (int i = 0; document && i < COUNT_OF(sections); i++)
        document = json_with(document, sections[i], section_moved(config, sections[i], &move));
    document = json_with(document, "output", output_section(config));
    if (json_find(config->document, "simulation"))
        document = json_with(document, "simulation", section_without(config, "simulation", "truth"));
    if (json_find(config->document, "validation"))
        document = json_with(document, "validation", section_without(config, "validation", "scratch"));
    char *json = document ? cJSON_Print(document) : NULL, *text = json ? text_format("%s\n", json) : NULL;
    const bool ok =
        (text || OUT_OF_MEMORY(error, path)) && result_companion_save(path, text, strlen(text), error);
    /* An earlier one would describe another volume. */
    if (!text)
        unlink(path);
    free(text);
    cJSON_free(json);
    cJSON_Delete(document);
    free(move.new_folder);
    return ok;
}
