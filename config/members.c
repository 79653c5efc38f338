#include "config/members.h"

#include "config/key_names.h"

#include <string.h>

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
            return REFUSE(reader->error, "is missing; expected %s", key->kind->describe(key).text);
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
        (key->companion && !is_printed(config, key_find(key->companion), base)))
        return false;
    if (has_given_flag(key))
        return *((const bool *)base + key->flag_offset);
    /* Where zero is not a value that the key takes, it stands for "not given". */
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

static struct form describe_section(const struct key *key)
{
    (void)key;
    return (struct form){"an object, {...}"};
}

static bool read_section(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    return cJSON_IsObject(value) ? members_read(reader, key->name, value, base)
                                 : value_refuse(reader, key, value);
}

static cJSON *print_section(const struct config *config, const struct key *key, const void *base)
{
    return members_print(config, key->name, base);
}

const struct value_kind kind_section = {describe_section, read_section, print_section};
