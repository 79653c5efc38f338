/* The kinds of value that only corrections take. */
#include "config/members.h"

#include <string.h>

/* An option takes "auto" if its row has that choice. */
static struct form describe_option(const struct key *key)
{
    struct form form = {""};
    text_append(form.text, sizeof form.text, "%strue, false, or an object of settings",
                key->choices ? "\"auto\", " : "");
    return form;
}

/* The settings get their defaults whether or not they are spelled out. */
static bool read_option(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    const bool is_auto = key->choices && json_is_word(value, "auto");
    if (!is_auto && !cJSON_IsBool(value) && !cJSON_IsObject(value))
        return value_refuse(reader, key, value);
    enum correction_mode *mode = member_to_write(key, base);
    *mode = is_auto ? CORRECTION_AUTO : cJSON_IsFalse(value) ? CORRECTION_OFF : CORRECTION_ON;
    return members_read(reader, key->name, cJSON_IsObject(value) ? value : NULL, base);
}

static cJSON *print_option(const struct config *config, const struct key *key, const void *base)
{
    const enum correction_mode mode = *(const enum correction_mode *)member_to_read(key, base);
    if (mode != CORRECTION_ON)
        return mode == CORRECTION_AUTO ? cJSON_CreateString("auto") : cJSON_CreateFalse();
    cJSON *settings = members_print(config, key->name, base);
    /* The default is printed as it is spelt in the table, by which a job's fingerprint knows it. */
    if (!settings || settings->child || strcmp(key->default_json, "true") != 0)
        return settings;
    cJSON_Delete(settings);
    return cJSON_CreateTrue();
}

const struct value_kind kind_option = {describe_option, read_option, print_option};

static struct form describe_polynomial(const struct key *key)
{
    (void)key;
    struct form form = {""};
    text_append(form.text, sizeof form.text, "[c1, c2, ...], up to %d numbers, or false", MOST_TERMS);
    return form;
}

static bool read_polynomial(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct polynomial *polynomial = member_to_write(key, base);
    if (cJSON_IsFalse(value))
        return true;
    if (!cJSON_IsArray(value) || cJSON_GetArraySize(value) > MOST_TERMS)
        return value_refuse(reader, key, value);
    bool is_zero = value->child;
    for (const cJSON *item = value->child; item; item = item->next, polynomial->count++) {
        const size_t mark = reader_enter_item(reader, polynomial->count);
        if (!value_read_number(reader, key, item, &polynomial->coefficients[polynomial->count]))
            return false;
        is_zero &= polynomial->coefficients[polynomial->count] == 0;
        reader_leave(reader, mark);
    }
    return !is_zero ||
           REFUSE(reader->error, "is all zeros, which would blank the volume; [1] changes nothing");
}

static cJSON *print_polynomial(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    const struct polynomial *polynomial = member_to_read(key, base);
    return polynomial->count ? json_numbers(polynomial->coefficients, polynomial->count)
                             : cJSON_CreateFalse();
}

const struct value_kind kind_polynomial = {describe_polynomial, read_polynomial, print_polynomial};
