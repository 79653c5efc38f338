#include "config/resolved.h"

#include "config/json_value.h"
#include "config/keys.h"
#include "config/kinds/kinds.h"
#include "io/file/file.h"
#include "io/result/companion.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Relative paths have to be rewritten, because the saved config lies in another folder than the original. */
struct move {
    const char *old_folder; /* of the config that was read */
    char *new_folder;       /* a real path, with a final slash */
};

/* A new string: a folder's real path, with a final slash. */
static char *real_folder(const char *folder)
{
    char *real = path_resolve(folder);
    char *path = real ? text_format("%s%s", real, real[1] ? "/" : "") : NULL;
    free(real);
    return path;
}

/* A new string: the path from folder `from` to `rest` in folder `to`. It is relative, so that a scan and its
 * volume can be archived together, unless the folders share only the root. If `escapes`, the path is a
 * pattern, so wildcards in the names of the folders are escaped. */
static char *path_between(const char *from, const char *to, bool escapes, const char *rest)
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
    /* An empty path, or a file called "auto", needs "./" to be read as a path. */
    if (way)
        stpcpy(stpcpy(end, end == way && (!rest[0] || strcmp(rest, "auto") == 0) ? "./" : ""), rest);
    return way;
}

/* Rewrites one path. Its longest leading folder that exists and has no wildcards is resolved; the rest is
 * kept as written. */
static cJSON *moved_path(const struct move *move, const char *written)
{
    char *whole = path_within(move->old_folder, written);
    const bool is_pattern = whole && !path_exists(whole);
    size_t length = is_pattern ? strcspn(written, WILDCARDS) : strlen(written);
    /* The folder of a scan that is yet to be simulated may not exist. */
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
    char *way = real ? path_between(move->new_folder, real, is_pattern, written + length) : NULL;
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
    return json_put(section, name, moved);
}

static bool holds_paths(const struct key *key)
{
    return key->kind == &kind_path || key->kind == &kind_files || key->kind == &kind_field ||
           key->kind == &kind_angles || key->kind == &kind_poses || key->kind == &kind_heights;
}

/* The volume lies beside its saved config, so its path is just its name. */
static cJSON *output_name(const char *output_path)
{
    char *name = path_whole_name(output_path);
    char *path =
        name ? text_format("%s%s", path_name(name), text_ends_with(output_path, "/") ? "/" : "") : NULL;
    cJSON *value = path ? cJSON_CreateString(path) : NULL;
    free(path);
    free(name);
    return value;
}

static cJSON *saved_section(const struct config *config, const char *name, const struct move *move)
{
    cJSON *section = config_section_to_json(config, name);
    for (const struct key *key = config_keys; section && key->name; key++) {
        if (!key_is_in(key, name))
            continue;
        const bool is_output = strcmp(key->name, "output.path") == 0;
        if (key->role == ROLE_THIS_RUN_ONLY || is_output)
            cJSON_DeleteItemFromObjectCaseSensitive(section, key_leaf(key));
        if (is_output) {
            section = json_with(section, key_leaf(key), output_name(config->output.path));
        } else if (holds_paths(key) && !move_paths(move, section, key_leaf(key))) {
            cJSON_Delete(section);
            section = NULL;
        }
    }
    return section;
}

/* Adds to `*document` each section that affects the volume, and each other one that the user wrote. `path` is
 * where it will be saved. */
static bool document_of(const struct config *config, const char *path, cJSON **document, struct error *error)
{
    char *parent = path_parent(path);
    const struct move move = {config->folder, parent ? real_folder(parent) : NULL};
    free(parent);
    if (!move.new_folder)
        return FILE_ERROR(error, errno, "find the folder of", path);
    for (const struct key *key = config_keys; *document && key->name; key++)
        if (key_is_in(key, "") && key->role != ROLE_THIS_RUN_ONLY &&
            (key_decides_result(key) || json_find(config->document, key->name)))
            *document = json_with(*document, key->name,
                                  key->kind == &kind_section ? saved_section(config, key->name, &move)
                                                             : key->kind->print(config, key, config));
    free(move.new_folder);
    return *document || OUT_OF_MEMORY(error, path);
}

static bool is_number(const cJSON *value)
{
    return cJSON_IsNumber(value) || cJSON_IsRaw(value);
}

/* json_number() stores a number as text. */
static double number_of(const cJSON *value)
{
    return cJSON_IsRaw(value) ? strtod(value->valuestring, NULL) : value->valuedouble;
}

/* Both true and {} turn a correction on without settings. */
static bool is_plain_on(const cJSON *value)
{
    return cJSON_IsTrue(value) || (cJSON_IsObject(value) && !value->child);
}

/* Compares two values; an absent one equals null. It allocates nothing, so it cannot fail. */
static bool is_same_value(const cJSON *a, const cJSON *b)
{
    if (!a || !b)
        return (!a || cJSON_IsNull(a)) && (!b || cJSON_IsNull(b));
    if (is_plain_on(a) && is_plain_on(b))
        return true;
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

/* The keys directly in a section are compared, each with all that it holds, if they affect the volume. */
static bool is_compared(const struct key *key)
{
    const char *dot = strchr(key->name, '.');
    return dot && dot + 1 == key_leaf(key) && key_decides_result(key) && key->role != ROLE_DECIDES_ROUNDING;
}

/* Whether a key has the value that a saved config gives it. One that was saved before the key existed means
 * its default. */
static bool is_saved_value(const struct key *key, const cJSON *value, const cJSON *saved)
{
    const cJSON *then = json_find(saved, key->name);
    cJSON *fallback = !then && key->default_json ? cJSON_Parse(key->default_json) : NULL;
    const bool is_same = is_same_value(value, then) || (fallback && is_same_value(value, fallback));
    cJSON_Delete(fallback);
    return is_same;
}

/* The note `_asked`: what the user gave for each key that the run has resolved, or null if the key was
 * absent. */
static cJSON *asked_values(const cJSON *given, const cJSON *resolved)
{
    cJSON *asked = cJSON_CreateObject();
    for (const struct key *key = config_keys; key->name; key++) {
        const cJSON *value = json_find(given, key->name);
        if (is_compared(key) && !is_same_value(value, json_find(resolved, key->name)))
            asked = json_with(asked, key->name, value ? cJSON_Duplicate(value, true) : cJSON_CreateNull());
    }
    return asked;
}

/* Whether `value` asks for what the saved config records: either the resolved value or the one first asked
 * for. */
static bool matches_saved(const struct config *config, const struct key *key, const cJSON *value,
                          const cJSON *saved)
{
    const char *name = key->name;
    const cJSON *asked = json_find(saved, "_asked"), *then = json_find(saved, name);
    const bool is_written = json_find(config->document, name);
    if (is_saved_value(key, value, saved) || (!then && !is_written))
        return true;
    /* Release 0.1.0 saved no `_asked`, so an absent key or "auto" matches whatever it resolved. */
    if (!asked)
        return !is_written || json_is_word(value, "auto");
    const cJSON *asked_value = cJSON_GetObjectItemCaseSensitive(asked, name);
    return asked_value && (is_same_value(value, asked_value) || (cJSON_IsNull(asked_value) && !is_written));
}

/* `document` is `config` as document_of() gives it. */
static const char *changed_key_of(const struct config *config, const cJSON *document, const cJSON *saved)
{
    for (const struct key *key = config_keys; key->name; key++)
        if (is_compared(key) && !matches_saved(config, key, json_find(document, key->name), saved))
            return key->name;
    return NULL;
}

static bool read_saved(const char *path, cJSON **saved, struct error *error)
{
    return json_read_file(path, saved, error) && config_upgrade_saved(*saved, error);
}

const char *resolved_config_inputs(const cJSON *saved)
{
    const char *fingerprint = cJSON_GetStringValue(json_find(saved, "_fingerprint"));
    const char *dash = fingerprint ? strchr(fingerprint, '-') : NULL;
    return dash ? dash + 1 : NULL;
}

static bool has_same_values(const cJSON *document, const cJSON *other)
{
    const char *inputs = resolved_config_inputs(document), *other_inputs = resolved_config_inputs(other);
    bool is_same = inputs && other_inputs && strcmp(inputs, other_inputs) == 0;
    for (const struct key *key = config_keys; is_same && key->name; key++)
        is_same = !is_compared(key) || is_saved_value(key, json_find(document, key->name), other);
    return is_same;
}

/* If this run repeats the volume at `path`, as running its saved config does, the volume must still count as
 * the result of the original job. So the original's `_asked` and `_stated` notes are carried over. */
static cJSON *with_earlier_notes(cJSON *document, const char *path)
{
    struct error ignored;
    cJSON *earlier = NULL, *asked = cJSON_GetObjectItemCaseSensitive(document, "_asked");
    if (document && read_saved(path, &earlier, &ignored) && has_same_values(document, earlier)) {
        const cJSON *earlier_asked = json_find(earlier, "_asked"), *stated = json_find(earlier, "_stated");
        for (const cJSON *member = cJSON_IsObject(earlier_asked) ? earlier_asked->child : NULL; member;
             member = member->next) {
            cJSON *copy = cJSON_GetObjectItemCaseSensitive(asked, member->string)
                              ? NULL
                              : cJSON_Duplicate(member, true);
            /* cJSON_AddItemToArray() keeps the copy's name, and cannot fail. */
            cJSON_AddItemToArray(asked, copy);
        }
        if (stated && !json_find(document, "_stated"))
            document = json_with(document, "_stated", cJSON_Duplicate(stated, true));
    }
    cJSON_Delete(earlier);
    return document;
}

bool resolved_config_save(const struct config *config, const struct config *given, const char *made_by,
                          const char *made_on, const char *fingerprint, const struct cJSON *verdict,
                          const char *path, struct error *error)
{
    cJSON *document = json_with(cJSON_CreateObject(), "_made_by", cJSON_CreateString(made_by));
    document = json_with(document, "_checksum", cJSON_CreateString(COMPANION_CHECKSUM));
    document = json_with(document, "_made_on", cJSON_CreateString(made_on));
    document = json_with(document, "_format", json_number(CONFIG_FORMAT));
    if (fingerprint)
        document = json_with(document, "_fingerprint", cJSON_CreateString(fingerprint));
    cJSON *as_given = cJSON_CreateObject();
    bool ok = document_of(config, path, &document, error) && document_of(given, path, &as_given, error);
    document = json_with(document, "_asked", asked_values(as_given, document));
    char stated[STATED_TEXT_BYTES];
    config_describe_stated(given, stated, sizeof stated);
    if (stated[0])
        document = json_with(document, "_stated", cJSON_CreateString(stated));
    if (verdict)
        document = json_with(document, "_verdict", cJSON_Duplicate(verdict, true));
    document = with_earlier_notes(document, path);
    char *json = ok && document ? cJSON_Print(document) : NULL,
         *text = json ? text_format("%s\n", json) : NULL;
    ok = ok && (text || OUT_OF_MEMORY(error, path)) && result_companion_save(path, text, strlen(text), error);
    /* A saved config from an earlier run would describe another volume. */
    if (!text)
        os_remove(path);
    free(text);
    cJSON_free(json);
    cJSON_Delete(as_given);
    cJSON_Delete(document);
    return ok;
}

bool resolved_config_compare(const struct config *given, const char *path, const char **changed_key,
                             struct error *error)
{
    cJSON *saved = NULL, *document = cJSON_CreateObject();
    const bool ok = read_saved(path, &saved, error) && document_of(given, path, &document, error);
    *changed_key = ok ? changed_key_of(given, document, saved) : NULL;
    char stated[STATED_TEXT_BYTES];
    config_describe_stated(given, stated, sizeof stated);
    const cJSON *stated_then = json_find(saved, "_stated");
    if (ok && !*changed_key && stated[0] && stated_then && !json_is_word(stated_then, stated))
        *changed_key = STATED_ALIGNMENT_NAME;
    cJSON_Delete(document);
    cJSON_Delete(saved);
    return ok;
}
