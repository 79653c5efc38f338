/* Kinds of value that are a single word: true or false, one of a list of choices, or a path. */
#include "config/read/reader.h"

#include <stdlib.h>

_Static_assert(sizeof(enum direction) == sizeof(int), "words are stored in enums through an int");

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

const struct value_kind kind_switch = {read_switch, print_switch, .words = "true or false"};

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

const struct value_kind kind_word = {read_word, print_word, .describe = describe_choice};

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

const struct value_kind kind_whole_choice = {read_whole_choice, print_whole_choice,
                                             .describe = describe_choice};

static bool read_path(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    return value_read_path(reader, key, value, member_to_write(key, base));
}

static cJSON *print_path(const struct config *config, const struct key *key, const void *base)
{
    return value_print_path(config, key, *(char *const *)member_to_read(key, base));
}

const struct value_kind kind_path = {read_path, print_path, .words = "a path"};
