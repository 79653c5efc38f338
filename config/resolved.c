#include "config/resolved.h"

#include "config/json_text.h"
#include "config/json_value.h"
#include "config/keys.h"
#include "io/file.h"
#include "io/result_companion.h"
#include "io/text_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Raise it if a key ever has to be read differently in configs that were saved before. */
enum { CONFIG_FORMAT = 1 };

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
    const char *down = to + (shared > 1 ? shared : 0);
    char *downs = escapes ? pattern_of_literal(down, strlen(down)) : strdup(down);
    char *way = downs ? malloc(3 * ups + strlen(downs) + strlen(rest) + 3) : NULL, *end = way;
    for (; way && ups > 0; ups--)
        end = stpcpy(end, "../");
    end = way ? stpcpy(end, downs) : NULL;
    free(downs);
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
        const bool lacks_memory = !real && errno == ENOMEM;
        free(folder);
        free(prefix);
        if (lacks_memory)
            break;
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
    cJSON *value = cJSON_GetObjectItemCaseSensitive(section, name), *moved = NULL;
    if (cJSON_IsString(value) && !json_is_word(value, "auto")) {
        moved = moved_path(move, value->valuestring);
    } else if (cJSON_IsArray(value) && cJSON_IsString(value->child)) {
        moved = cJSON_CreateArray();
        for (const cJSON *item = value->child; item && moved; item = item->next)
            moved = json_with(moved, NULL, moved_path(move, item->valuestring));
    } else {
        return true;
    }
    if (moved)
        json_replace(section, value, moved);
    return moved;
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

/* `path` is where the document is to stand. */
static bool document_of(const struct config *config, const char *path, cJSON **document, struct error *error)
{
    static const char *const sections[] = {"projections", "geometry", "corrections",
                                           "filter",      "volume",   "compute"};
    char *parent = path_parent(path);
    const struct move move = {config->folder, parent ? real_folder(parent) : NULL};
    free(parent);
    if (!move.new_folder)
        return FILE_ERROR(error, errno, "find the folder of", path);
    for (int i = 0; *document && i < COUNT_OF(sections); i++)
        *document = json_with(*document, sections[i], section_moved(config, sections[i], &move));
    *document = json_with(*document, "output", output_section(config));
    free(move.new_folder);
    return *document || OUT_OF_MEMORY(error, path);
}

static bool is_number(const cJSON *value)
{
    return cJSON_IsNumber(value) || cJSON_IsRaw(value);
}

/* json_number() holds it as text. */
static double number_of(const cJSON *value)
{
    return cJSON_IsRaw(value) ? strtod(value->valuestring, NULL) : value->valuedouble;
}

/* An absent key is null. It allocates nothing, so it cannot fail. */
static bool is_same_value(const cJSON *a, const cJSON *b)
{
    if (!a || !b)
        return (!a || cJSON_IsNull(a)) && (!b || cJSON_IsNull(b));
    if (is_number(a) && is_number(b))
        return number_of(a) == number_of(b);
    if (!a->child || a->type != b->type)
        return cJSON_Compare(a, b, true);
    bool is_same = cJSON_GetArraySize(a) == cJSON_GetArraySize(b);
    for (const cJSON *item = a->child, *other = b->child; is_same && item;
         item = item->next, other = other->next)
        is_same = is_same_value(item, cJSON_IsObject(a) ? cJSON_GetObjectItemCaseSensitive(b, item->string)
                                                        : other);
    return is_same;
}

static bool decides_result(const struct key *key)
{
    static const char *const sections[] = {"projections", "geometry", "corrections",
                                           "filter",      "volume",   "output"};
    bool does = false;
    for (int i = 0; i < COUNT_OF(sections); i++)
        does |= key_is_in(key, sections[i]);
    return does && strcmp(key->name, "output.path") != 0 && strcmp(key->name, "output.report") != 0;
}

/* What the user had for each key that the run has settled. */
static cJSON *asked_values(const cJSON *given, const cJSON *resolved)
{
    cJSON *asked = cJSON_CreateObject();
    for (const struct key *key = config_keys; key->name; key++) {
        const cJSON *value = json_find(given, key->name);
        if (decides_result(key) && !is_same_value(value, json_find(resolved, key->name)))
            asked = json_with(asked, key->name, value ? cJSON_Duplicate(value, true) : cJSON_CreateNull());
    }
    return asked;
}

bool resolved_config_save(const struct config *config, const struct config *given, const char *made_by,
                          const char *made_on, const char *fingerprint, const char *path, struct error *error)
{
    cJSON *document = json_with(cJSON_CreateObject(), "_made_by", cJSON_CreateString(made_by));
    document = json_with(document, "_made_on", cJSON_CreateString(made_on));
    document = json_with(document, "_format", json_number(CONFIG_FORMAT));
    if (fingerprint)
        document = json_with(document, "_fingerprint", cJSON_CreateString(fingerprint));
    cJSON *as_given = cJSON_CreateObject();
    bool ok = document_of(config, path, &document, error) && document_of(given, path, &as_given, error);
    if (json_find(config->document, "simulation"))
        document = json_with(document, "simulation", section_without(config, "simulation", "truth"));
    if (json_find(config->document, "validation"))
        document = json_with(document, "validation", section_without(config, "validation", "scratch"));
    document = json_with(document, "_asked", asked_values(as_given, document));
    char *json = ok && document ? cJSON_Print(document) : NULL,
         *text = json ? text_format("%s\n", json) : NULL;
    ok = ok && (text || OUT_OF_MEMORY(error, path)) && result_companion_save(path, text, strlen(text), error);
    /* An earlier one would describe another volume. */
    if (!text)
        unlink(path);
    free(text);
    cJSON_free(json);
    cJSON_Delete(as_given);
    cJSON_Delete(document);
    return ok;
}

static bool is_kept(const struct config *config, const char *name, const cJSON *value, const cJSON *saved)
{
    const cJSON *asked = json_find(saved, "_asked"), *then = json_find(saved, name);
    if (is_same_value(value, then) || (!then && !json_find(config->document, name)))
        return true;
    /* A count may be left to the files, though --watch had filled it in. */
    if (strcmp(name, "projections.count") == 0 && is_same_value(value, NULL))
        return true;
    /* The first release did not record what it had settled. */
    if (!asked)
        return is_same_value(value, NULL) || json_is_word(value, "auto");
    const cJSON *asked_value = cJSON_GetObjectItemCaseSensitive(asked, name);
    return asked_value && is_same_value(value, asked_value);
}

bool resolved_config_compare(const struct config *given, const char *path, const char **changed_key,
                             struct error *error)
{
    char *text = NULL;
    cJSON *saved = NULL, *document = cJSON_CreateObject();
    const bool ok = text_file_read(path, &text, error) &&
                    (json_text_parse(text, &saved, error) || WITHIN(error, "%s", path)) &&
                    document_of(given, path, &document, error);
    *changed_key = NULL;
    for (const struct key *key = config_keys; ok && key->name && !*changed_key; key++)
        if (decides_result(key) && !is_kept(given, key->name, json_find(document, key->name), saved))
            *changed_key = key->name;
    cJSON_Delete(document);
    cJSON_Delete(saved);
    free(text);
    return ok;
}
