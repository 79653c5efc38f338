/* Switches, choices and paths. */
#include "config/json_text.h"
#include "config/values/value.h"
#include "io/file/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(enum direction) == sizeof(int), "words are stored in enums through an int");

static bool is_json(const char *text)
{
    cJSON *value = NULL;
    struct error ignored;
    const bool ok = json_text_parse(text, &value, &ignored);
    cJSON_Delete(value);
    return ok;
}

/* For a string that was probably meant as something else. */
static const char *string_hint(const char *text)
{
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
        return " (true and false take no quotes)";
    if (text[0] == '[')
        return " (this is text, not a list: look for a mistake in its JSON, or for quotes around it)";
    char *end = NULL;
    if (!isfinite(strtod(text, &end)) || end == text)
        return "";
    if (!*end && !is_json(text))
        return " (numbers are written as in JSON: 0.5 and 5, not .5, 5., 05 or +5)";
    return *end == ',' ? " (a number takes a decimal point, not a comma, and a list takes brackets)"
                       : " (a number takes no quotes and no unit)";
}

bool value_refuse(struct reader *reader, const struct key *key, const cJSON *value)
{
    const struct form form = key->kind->describe(key);
    if (cJSON_IsNull(value))
        return REFUSE(reader->error, "is null, so it is still to be filled in; expected %s", form.text);
    return REFUSE(reader->error, "found %s; expected %s%s", json_show(value).text, form.text,
                  cJSON_IsString(value) ? string_hint(value->valuestring) : "");
}

static struct form describe_switch(const struct key *key)
{
    (void)key;
    return (struct form){"true or false"};
}

static bool read_switch(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    *(bool *)member_to_write(key, base) = cJSON_IsTrue(value);
    return cJSON_IsBool(value) || value_refuse(reader, key, value);
}

static cJSON *print_switch(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    return cJSON_CreateBool(*(const bool *)member_to_read(key, base));
}

const struct value_kind kind_switch = {describe_switch, read_switch, print_switch};

static struct form describe_choice(const struct key *key)
{
    const char *quote = key->kind == &kind_word ? "\"" : "";
    struct form form = {""};
    for (int i = 0; key->choices[i]; i++) {
        const char *separator = i == 0 ? "" : key->choices[i + 1] ? ", " : " or ";
        text_append(form.text, sizeof form.text, "%s%s%s%s", separator, quote, key->choices[i], quote);
    }
    return form;
}

static bool read_word(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    for (int i = 0; key->choices[i]; i++)
        if (json_is_word(value, key->choices[i])) {
            *(int *)member_to_write(key, base) = i;
            return true;
        }
    return value_refuse(reader, key, value);
}

static cJSON *print_word(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    return cJSON_CreateString(key->choices[*(const int *)member_to_read(key, base)]);
}

const struct value_kind kind_word = {describe_choice, read_word, print_word};

static bool read_whole_choice(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    for (int i = 0; key->choices[i]; i++)
        if (cJSON_IsNumber(value) && value->valuedouble == strtod(key->choices[i], NULL)) {
            *(int *)member_to_write(key, base) = value->valueint;
            return true;
        }
    return value_refuse(reader, key, value);
}

static cJSON *print_whole_choice(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    return json_number(*(const int *)member_to_read(key, base));
}

const struct value_kind kind_whole_choice = {describe_choice, read_whole_choice, print_whole_choice};

bool value_check_path(struct reader *reader, const struct key *key, const cJSON *value)
{
    if (!cJSON_IsString(value) || !value->valuestring[0])
        return value_refuse(reader, key, value);
    /* The check of the JSON text has not seen a setting that was taken as a string. */
    for (const char *at = value->valuestring; *at; at++)
        if ((unsigned char)*at < ' ')
            return REFUSE(reader->error, "found a control character in the path %s; remove it",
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

static struct form describe_path(const struct key *key)
{
    (void)key;
    return (struct form){"a path"};
}

static bool read_path(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    return value_read_path(reader, key, value, member_to_write(key, base));
}

static cJSON *print_path(const struct config *config, const struct key *key, const void *base)
{
    return value_print_path(config, key, *(char *const *)member_to_read(key, base));
}

const struct value_kind kind_path = {describe_path, read_path, print_path};
