/* Kinds of value that are words: true or false, one of a list of choices, a path, or names of findings. */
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

static bool add_finding(struct reader *reader, const struct key *key, const cJSON *value,
                        struct finding_set *set)
{
    if (!cJSON_IsString(value))
        return value_refuse(reader, key, value);
    if (json_is_word(value, "all")) {
        *set = FINDINGS_ALL;
        return true;
    }
    char known[1024] = "";
    for (enum finding finding = 0; finding < FINDING_COUNT; finding++) {
        if (json_is_word(value, FINDING_NAMES[finding])) {
            set->bits |= UINT64_C(1) << finding;
            return true;
        }
        text_append_choice(known, sizeof known, (int)finding, FINDING_COUNT, FINDING_NAMES[finding]);
    }
    return REFUSE(reader->error, "no finding is called %s; expected \"all\", or any of %s",
                  json_show(value).text, known);
}

static bool read_findings(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct finding_set *set = member_to_write(key, base);
    *set = (struct finding_set){0};
    if (!cJSON_IsArray(value))
        return add_finding(reader, key, value, set);
    for (const cJSON *item = value->child; item; item = item->next)
        if (!add_finding(reader, key, item, set))
            return false;
    return true;
}

static cJSON *print_findings(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    const struct finding_set *set = member_to_read(key, base);
    if (set->bits == FINDINGS_ALL.bits)
        return cJSON_CreateString("all");
    cJSON *names = cJSON_CreateArray();
    for (enum finding finding = 0; finding < FINDING_COUNT; finding++)
        if (finding_set_has(*set, finding))
            names = json_with(names, NULL, cJSON_CreateString(FINDING_NAMES[finding]));
    return names;
}

const struct value_kind kind_findings = {read_findings, print_findings,
                                         .words = "\"all\", the name of a finding, or a list of names"};
