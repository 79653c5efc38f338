#include "config/read/reader.h"

#include "io/file/file.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A number beyond these is a typing mistake, and a product of a few would overflow a double. */
static const double LARGEST_MAGNITUDE = 1e30, SMALLEST_MAGNITUDE = 1e-30;

enum {
    TYPO_EDITS = 2, /* a name with more edits than these is a guess, not a typing mistake */
    SHORT_WORD = 4,
};

/* The edit distance from a key's name. A name that is only cut short, or has another unit, counts as a typing
 * mistake however many edits it needs. */
static int name_distance(const char *written, const struct key *key)
{
    const char *leaf = key_leaf(key), *unit = strrchr(leaf, '_');
    const size_t stem_length = unit ? (size_t)(unit - leaf) : strlen(leaf);
    const int edits = text_edit_distance(written, leaf);
    const bool shares_stem = strncasecmp(written, leaf, stem_length) == 0 ||
                             (strlen(written) >= SHORT_WORD && strcasestr(leaf, written));
    return shares_stem && edits > TYPO_EDITS ? TYPO_EDITS : edits;
}

/* Searches the keys of a scope, or all keys if `scope` is NULL. */
static bool is_below(const struct key *key, const char *scope)
{
    return strncmp(key->name, scope, strlen(scope)) == 0;
}

/* Of equally near keys, it prefers one below that scope. */
static const struct key *nearest_key(const char *scope, bool looks_anywhere, const char *written,
                                     int *distance)
{
    const struct key *nearest = NULL;
    *distance = INT_MAX;
    for (const struct key *key = config_keys; key->name; key++)
        if ((looks_anywhere || key_is_in(key, scope)) &&
            name_distance(written, key) <
                *distance + (nearest && is_below(key, scope) && !is_below(nearest, scope))) {
            nearest = key;
            *distance = name_distance(written, key);
        }
    return nearest;
}

/* Refuses `leaf` unless it is a key of that scope or a note. */
static bool key_check_leaf(const char *scope, const char *leaf, struct error *error)
{
    if (json_is_note(leaf))
        return true;
    char choices[512] = "";
    for (const struct key *key = config_keys; key->name; key++)
        if (key_is_in(key, scope)) {
            if (strcmp(key_leaf(key), leaf) == 0)
                return true;
            text_append(choices, sizeof choices, "%s%s", choices[0] ? ", " : "", key_leaf(key));
        }

    if (strchr(leaf, '.') && key_find(leaf))
        return REFUSE(error, "unknown key; in a file, nest objects in place of dots: {\"%.*s\": {...}}",
                      (int)strcspn(leaf, "."), leaf);
    int here_distance, anywhere_distance;
    const struct key *here = nearest_key(scope, false, leaf, &here_distance);
    const struct key *anywhere = nearest_key(scope, true, leaf, &anywhere_distance);
    if (!here)
        return REFUSE(error, "unknown key; %s holds no keys", scope);
    /* A short word is close to some key by chance, so a key in another section must match it exactly. */
    const int edits_elsewhere = strlen(leaf) > SHORT_WORD && here_distance > TYPO_EDITS ? TYPO_EDITS : 0;
    if (anywhere && anywhere_distance < here_distance && anywhere_distance <= edits_elsewhere)
        return REFUSE(error, "unknown key in this place; did you mean %s?", anywhere->name);
    if (here_distance <= TYPO_EDITS && strlen(leaf) > SHORT_WORD)
        return REFUSE(error, "unknown key; did you mean %s?", here->name);
    /* For a short word, a close key is less certain, so the suggestion comes with the list of keys. */
    char guess[128] = ".";
    if (strlen(leaf) >= SHORT_WORD - 1 &&
        (here_distance <= 1 || strcasestr(key_leaf(here), leaf) == key_leaf(here)))
        snprintf(guess, sizeof guess, "; did you mean %s?", here->name);
    return REFUSE(error, "unknown key%s The keys here are %s; a note's name starts with _", guess, choices);
}

bool key_check_name(const char *name, struct error *error)
{
    for (const char *part = name;; part++) {
        const int length = (int)strcspn(part, ".");
        char scope[256], leaf[256];
        snprintf(scope, sizeof scope, "%.*s", part > name ? (int)(part - name) - 1 : 0, name);
        snprintf(leaf, sizeof leaf, "%.*s", length, part);
        part += length;
        if (!key_check_leaf(scope, leaf, error))
            return WITHIN(error, "%.*s", (int)(part - name), name);
        if (!*part || json_is_note(leaf))
            return true;
    }
}

static size_t reader_enter(struct reader *reader, const char *name)
{
    const size_t mark = strlen(reader->place);
    text_append(reader->place, sizeof reader->place, "%s%s", mark ? "." : "",
                name[0] ? json_excerpt(name, strlen(name)).text : "\"\"");
    return mark;
}

size_t reader_enter_item(struct reader *reader, int index)
{
    const size_t mark = strlen(reader->place);
    text_append(reader->place, sizeof reader->place, "[%d]", index);
    return mark;
}

void reader_leave(struct reader *reader, size_t mark)
{
    reader->place[mark] = '\0';
}

/* Refuses unknown and repeated keys. */
static bool check_names(struct reader *reader, const char *scope, const cJSON *object)
{
    for (const cJSON *member = object ? object->child : NULL; member; member = member->next) {
        if (json_is_note(member->string))
            continue;
        const size_t mark = reader_enter(reader, member->string);
        if (!key_check_leaf(scope, member->string, reader->error))
            return false;
        const cJSON *first = json_find(object, member->string);
        if (first != member)
            return REFUSE(reader->error, "repeated key, first %s and then %s; keep one",
                          json_show(first).text, json_show(member).text);
        reader_leave(reader, mark);
    }
    return true;
}

static bool has_given_flag(const struct key *key)
{
    return key->flag_offset && key->kind != &kind_number_or_auto;
}

static bool read_given(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    if (has_given_flag(key))
        *((bool *)base + key->flag_offset) = true;
    if (cJSON_IsNull(value))
        return value_refuse(reader, key, value);
    return key->kind->read(reader, key, value, base);
}

static bool read_default(struct reader *reader, const struct key *key, void *base)
{
    if (key->kind == &kind_section)
        return members_read(reader, key->name, NULL, base);
    if (!key->default_json)
        return true;
    cJSON *value = cJSON_Parse(key->default_json);
    const bool ok =
        value ? key->kind->read(reader, key, value, base) : OUT_OF_MEMORY(reader->error, "a default");
    cJSON_Delete(value);
    return ok;
}

bool members_read(struct reader *reader, const char *scope, const cJSON *object, void *base)
{
    if (!check_names(reader, scope, object))
        return false;
    for (const struct key *key = config_keys; key->name; key++) {
        if (!key_is_in(key, scope))
            continue;
        const cJSON *value = json_find(object, key_leaf(key));
        const size_t mark = reader_enter(reader, key_leaf(key));
        if (object && !value && key->need == NEED_IN_OBJECT)
            return REFUSE(reader->error, "is missing; expected %s", key_form(key).text);
        if (!(value ? read_given(reader, key, value, base) : read_default(reader, key, base)))
            return false;
        reader_leave(reader, mark);
    }
    return true;
}

static bool is_zero(const unsigned char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bytes[i])
            return false;
    return true;
}

static bool is_printed(const struct config *config, const struct key *key, const void *base)
{
    if (!key->kind->print || (key->rigid_only && geometry_has_poses(&config->geometry)) ||
        (key->need == NEED_FOR_RIGID_CONE && config->geometry.beam == BEAM_PARALLEL) ||
        (key->needs_key && !is_printed(config, key_find(key->needs_key), base)))
        return false;
    if (has_given_flag(key))
        return *((const bool *)base + key->flag_offset);
    /* A zero stands for "not given" in a key that does not accept zero. */
    const bool takes_zero = key->default_json || key->range.low < 0;
    return !key->size || (takes_zero && !key->range.excludes_zero) ||
           !is_zero(member_to_read(key, base), key->size);
}

cJSON *members_print(const struct config *config, const char *scope, const void *base)
{
    cJSON *object = cJSON_CreateObject();
    for (const struct key *key = config_keys; key->name && object; key++)
        if (key_is_in(key, scope) && is_printed(config, key, base))
            object = json_with(object, key_leaf(key), key->kind->print(config, key, base));
    return object;
}

void members_free(struct config *config)
{
    for (const struct key *key = config_keys; key->name; key++)
        if (key->kind == &kind_path)
            free(*(char **)member_to_write(key, config));
        else if (key->kind == &kind_number_rows || key->kind == &kind_whole_rows)
            free(((struct number_rows *)member_to_write(key, config))->numbers);
    free(config->projections.files.entries);
    free(config->projections.flats.images.entries);
    free(config->projections.darks.images.entries);
    free(config->geometry.angles.list_deg);
    free(config->geometry.angles.path);
    free(config->geometry.shifts_px);
    free(config->geometry.heights.numbers);
    free(config->geometry.heights.path);
    free(config->geometry.vectors.numbers);
    free(config->geometry.vectors.path);
    free(config->geometry.matrices.numbers);
    free(config->geometry.matrices.path);
    free(config->simulation.phantom.list.shapes);
}

/* Advice for a string that was probably meant as another kind of value. */
static const char *string_hint(const char *text)
{
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
        return " (true and false take no quotes)";
    if (text[0] == '[')
        return " (this is text, not a list: look for a mistake in its JSON, or for quotes around it)";
    char *end = NULL;
    if (!isfinite(strtod(text, &end)) || end == text)
        return "";
    if (!*end && (strchr("+.", text[0]) || (text[0] == '0' && text[1] && strchr(DIGITS, text[1]))))
        return " (numbers are written as in JSON: 0.5 and 5, not .5, 05 or +5)";
    return *end == ',' ? " (a number takes a decimal point, not a comma, and a list takes brackets)"
                       : " (a number takes no quotes and no unit)";
}

bool value_refuse(struct reader *reader, const struct key *key, const cJSON *value)
{
    const struct form form = key_form(key);
    if (cJSON_IsNull(value))
        return REFUSE(reader->error, "is null, so it is still to be filled in; expected %s", form.text);
    return REFUSE(reader->error, "found %s; expected %s%s", json_show(value).text, form.text,
                  cJSON_IsString(value) ? string_hint(value->valuestring) : "");
}

bool value_read_number(struct reader *reader, const struct key *key, const cJSON *value, double *number)
{
    if (!cJSON_IsNumber(value))
        return value_refuse(reader, key, value);
    const struct range *range = &key->range;
    const double found = value->valuedouble;
    const double high = range->last_high && !value->next ? range->last_high : range->high;
    if (!isfinite(found) || found < range->low || found > high || (range->excludes_zero && found == 0))
        return value_refuse(reader, key, value);
    if (fabs(found) > LARGEST_MAGNITUDE || (range->excludes_zero && fabs(found) < SMALLEST_MAGNITUDE))
        return REFUSE(reader->error, "found %g; expected a magnitude from %g to %g", found,
                      SMALLEST_MAGNITUDE, LARGEST_MAGNITUDE);
    *number = found;
    return true;
}

bool value_read_whole(struct reader *reader, const struct key *key, const cJSON *value, int *whole)
{
    double number = 0;
    if (!value_read_number(reader, key, value, &number))
        return false;
    if (number != floor(number))
        return value_refuse(reader, key, value);
    *whole = (int)number;
    return true;
}

bool value_check_path(struct reader *reader, const struct key *key, const cJSON *value)
{
    if (!cJSON_IsString(value) || !value->valuestring[0])
        return value_refuse(reader, key, value);
    /* "C:\temp" is valid JSON, for a name with a tab in it. */
    for (const char *at = value->valuestring; *at; at++)
        if ((unsigned char)*at < ' ')
            return REFUSE(reader->error,
                          "found a control character in the path %s; remove it, or " BACKSLASH_ADVICE,
                          json_show(value).text);
    return true;
}

bool value_read_path(struct reader *reader, const struct key *key, const cJSON *value, char **path)
{
    if (!value_check_path(reader, key, value))
        return false;
    *path = path_within(reader->config->folder, value->valuestring);
    return *path || OUT_OF_MEMORY(reader->error, "a path");
}

cJSON *value_print_path(const struct config *config, const struct key *key, const char *joined)
{
    const char *written = cJSON_GetStringValue(json_find(config->document, key->name));
    return cJSON_CreateString(written ? written : joined);
}
