/* Kinds of value that are one number, or a list of numbers whose length is that of the key's member. */
#include "config/read/reader.h"

#include <math.h>

static bool takes_wholes(const struct key *key)
{
    return key->kind == &kind_whole || key->kind == &kind_wholes;
}

static int list_length(const struct key *key)
{
    return (int)(key->size / (takes_wholes(key) ? sizeof(int) : sizeof(double)));
}

static void append_range(struct form *form, const struct range *range)
{
    if (isinf(range->low))
        text_append(form->text, sizeof form->text, "%s", range->excludes_zero ? " other than 0" : "");
    else if (isinf(range->high))
        text_append(form->text, sizeof form->text, " above %.10g", range->low);
    else if (range->excludes_zero)
        text_append(form->text, sizeof form->text, " above %.10g and at most %.10g", range->low, range->high);
    else
        text_append(form->text, sizeof form->text, " from %.10g to %.10g", range->low, range->high);
    if (range->last_high)
        text_append(form->text, sizeof form->text, " (the last to %.10g)", range->last_high);
}

static struct form describe_one(const struct key *key)
{
    struct form form = {""};
    text_append(form.text, sizeof form.text, "a %snumber", takes_wholes(key) ? "whole " : "");
    append_range(&form, &key->range);
    if (key->shape)
        text_append(form.text, sizeof form.text, ", or %s", key->shape);
    if (key->kind == &kind_number_or_auto)
        text_append(form.text, sizeof form.text, ", or \"auto\"");
    return form;
}

static struct form describe_list(const struct key *key)
{
    struct form form = {""};
    text_append(form.text, sizeof form.text, "%s, %d %snumbers", key->shape, list_length(key),
                takes_wholes(key) ? "whole " : "");
    append_range(&form, &key->range);
    return form;
}

static bool read_element(struct reader *reader, const struct key *key, const cJSON *value, void *base,
                         int index)
{
    void *member = member_to_write(key, base);
    return takes_wholes(key) ? value_read_whole(reader, key, value, (int *)member + index)
                             : value_read_number(reader, key, value, (double *)member + index);
}

static cJSON *print_element(const struct key *key, const void *base, int index)
{
    const void *member = member_to_read(key, base);
    return json_number(takes_wholes(key) ? ((const int *)member)[index] : ((const double *)member)[index]);
}

/* If the member is a list, one number sets all its elements. */
static bool read_one(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    for (int i = 0; i < list_length(key); i++)
        if (!read_element(reader, key, value, base, i))
            return false;
    return true;
}

static cJSON *print_one(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    return print_element(key, base, 0);
}

static bool read_list(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    if (!cJSON_IsArray(value) || cJSON_GetArraySize(value) != list_length(key))
        return value_refuse(reader, key, value);
    int index = 0;
    for (const cJSON *item = value->child; item; item = item->next, index++) {
        const size_t mark = reader_enter_item(reader, index);
        if (!read_element(reader, key, item, base, index))
            return false;
        reader_leave(reader, mark);
    }
    return true;
}

static cJSON *print_list(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < list_length(key); i++)
        list = json_with(list, NULL, print_element(key, base, i));
    return list;
}

static bool read_one_or_list(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    return cJSON_IsArray(value) ? read_list(reader, key, value, base) : read_one(reader, key, value, base);
}

static bool read_one_or_auto(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    enum origin *origin = (enum origin *)((char *)base + key->flag_offset);
    *origin = json_is_word(value, "auto") ? ORIGIN_AUTO : ORIGIN_GIVEN;
    return *origin == ORIGIN_AUTO || read_one(reader, key, value, base);
}

static cJSON *print_one_or_auto(const struct config *config, const struct key *key, const void *base)
{
    const enum origin *origin = (const enum origin *)((const char *)base + key->flag_offset);
    return *origin == ORIGIN_AUTO ? cJSON_CreateString("auto") : print_one(config, key, base);
}

const struct value_kind kind_number = {read_one, print_one, .describe = describe_one};
const struct value_kind kind_whole = {read_one, print_one, .describe = describe_one};
const struct value_kind kind_numbers = {read_list, print_list, .describe = describe_list};
const struct value_kind kind_wholes = {read_list, print_list, .describe = describe_list};
const struct value_kind kind_number_or_each = {read_one_or_list, print_list, .describe = describe_one};
const struct value_kind kind_number_or_auto = {read_one_or_auto, print_one_or_auto, .describe = describe_one};
