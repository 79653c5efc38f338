/* Kinds of value that hold other keys or have several forms: sections, corrections, sets of files, flat and
 * dark fields, devices and phantoms. */
#include "config/read/reader.h"

#include <stdlib.h>

#define FILE_FORMS "a pattern, a folder, a file, or a list of them"

static bool read_section(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    return cJSON_IsObject(value) ? members_read(reader, key->name, value, base)
                                 : value_refuse(reader, key, value);
}

static cJSON *print_section(const struct config *config, const struct key *key, const void *base)
{
    return members_print(config, key->name, base);
}

const struct value_kind kind_section = {read_section, print_section, .words = "an object, {...}"};

/* An option is a correction that can have settings. It also accepts "auto" if its row lists that choice. */
static struct form describe_option(const struct key *key)
{
    struct form form = {""};
    text_append(form.text, sizeof form.text, "%strue, false, or an object of settings",
                key->choices ? "\"auto\", " : "");
    return form;
}

/* The settings get their defaults even if the option is off. */
static bool read_option(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    const bool is_auto = key->choices && json_is_word(value, "auto");
    if (!is_auto && !cJSON_IsBool(value) && !cJSON_IsObject(value))
        return value_refuse(reader, key, value);
    enum correction_mode *mode = member_to_write(key, base);
    *mode = is_auto ? CORRECTION_AUTO : cJSON_IsFalse(value) ? CORRECTION_OFF : CORRECTION_ON;
    return members_read(reader, key->name, cJSON_IsObject(value) ? value : NULL, base);
}

/* An option that is on prints as its settings, or as true if it has none. */
static cJSON *print_option(const struct config *config, const struct key *key, const void *base)
{
    const enum correction_mode mode = *(const enum correction_mode *)member_to_read(key, base);
    if (mode != CORRECTION_ON)
        return mode == CORRECTION_AUTO ? cJSON_CreateString("auto") : cJSON_CreateFalse();
    cJSON *settings = members_print(config, key->name, base);
    if (!settings || settings->child)
        return settings;
    cJSON_Delete(settings);
    return cJSON_CreateTrue();
}

const struct value_kind kind_option = {read_option, print_option, .describe = describe_option};

static int list_count(const cJSON *value)
{
    return cJSON_IsArray(value) ? cJSON_GetArraySize(value) : 0;
}

static bool read_file_set(struct reader *reader, const struct key *key, const cJSON *value,
                          struct file_set *set)
{
    const bool is_list = list_count(value) > 0;
    const int count = int_max(list_count(value), 1);
    *set = (struct file_set){.base_folder = reader->config->folder, .is_list = is_list};
    set->entries = calloc((size_t)count, sizeof *set->entries);
    if (!set->entries)
        return OUT_OF_MEMORY(reader->error, "a list of files");
    if (!is_list) {
        set->entries[set->count++] = value->valuestring;
        return value_check_path(reader, key, value);
    }
    for (const cJSON *item = value->child; item; item = item->next) {
        const size_t mark = reader_enter_item(reader, set->count);
        if (!value_check_path(reader, key, item))
            return false;
        reader_leave(reader, mark);
        set->entries[set->count++] = item->valuestring;
    }
    return true;
}

/* An empty set stands for the caller's array. It prints as null, so that a saved config asks for the files.
 */
static cJSON *print_file_set(const struct file_set *set)
{
    if (set->count == 0)
        return cJSON_CreateNull();
    return set->is_list ? cJSON_CreateStringArray(set->entries, set->count)
                        : cJSON_CreateString(set->entries[0]);
}

static bool read_files(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    return read_file_set(reader, key, value, member_to_write(key, base));
}

static cJSON *print_files(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    return print_file_set(member_to_read(key, base));
}

const struct value_kind kind_files = {read_files, print_files, .words = FILE_FORMS};

static struct form describe_field(const struct key *key)
{
    struct form form = {""};
    text_append(form.text, sizeof form.text, "%s%s, or " FILE_FORMS, key->choices ? "\"auto\", " : "",
                kind_number.describe(key).text);
    return form;
}

static bool read_field(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct field_config *field = member_to_write(key, base);
    if (json_is_word(value, "auto")) {
        field->kind = FIELD_AUTO;
        return key->choices || value_refuse(reader, key, value);
    }
    if (cJSON_IsNumber(value)) {
        field->kind = FIELD_LEVEL;
        return value_read_number(reader, key, value, &field->level);
    }
    field->kind = FIELD_IMAGES;
    return read_file_set(reader, key, value, &field->images);
}

static cJSON *print_field(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    const struct field_config *field = member_to_read(key, base);
    if (field->kind == FIELD_IMAGES)
        return print_file_set(&field->images);
    return field->kind == FIELD_LEVEL ? json_number(field->level) : cJSON_CreateString("auto");
}

const struct value_kind kind_field = {read_field, print_field, .describe = describe_field};

static bool read_devices(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct devices_config *devices = member_to_write(key, base);
    if (json_is_word(value, "auto"))
        return true;
    if (json_is_word(value, "cpu")) {
        devices->ordinals[devices->count++] = DEVICE_CPU;
        return true;
    }
    const int count = list_count(value);
    if (count == 0)
        return value_refuse(reader, key, value);
    if (count > MOST_WORKERS)
        return REFUSE(reader->error, "found %d workers; expected at most %d", count, MOST_WORKERS);
    for (const cJSON *item = value->child; item; item = item->next, devices->count++) {
        const size_t mark = reader_enter_item(reader, devices->count);
        if (json_is_word(item, "cpu"))
            devices->ordinals[devices->count] = DEVICE_CPU;
        else if (!value_read_whole(reader, key, item, &devices->ordinals[devices->count]))
            return false;
        reader_leave(reader, mark);
    }
    return true;
}

static cJSON *print_devices(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    const struct devices_config *devices = member_to_read(key, base);
    if (devices->count == 0)
        return cJSON_CreateString("auto");
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < devices->count; i++) {
        const int ordinal = devices->ordinals[i];
        list =
            json_with(list, NULL, ordinal == DEVICE_CPU ? cJSON_CreateString("cpu") : json_number(ordinal));
    }
    return list;
}

const struct value_kind kind_devices = {
    read_devices, print_devices,
    .words = "\"auto\", \"cpu\", or a list of GPU numbers and \"cpu\", such as [0, 1]"};

static bool read_phantom(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct phantom_config *phantom = member_to_write(key, base);
    for (phantom->kind = 0; phantom->kind < PHANTOM_LIST; phantom->kind++)
        if (json_is_word(value, phantom_kind_name(phantom->kind)))
            return true;
    const int count = list_count(value);
    if (count == 0)
        return value_refuse(reader, key, value);
    struct phantom *list = &phantom->list;
    list->shapes = calloc((size_t)count, sizeof *list->shapes);
    if (!list->shapes)
        return OUT_OF_MEMORY(reader->error, "the phantom");
    for (const cJSON *item = value->child; item; item = item->next, list->count++) {
        const size_t mark = reader_enter_item(reader, list->count);
        if (!kind_section.read(reader, key, item, &list->shapes[list->count]))
            return false;
        reader_leave(reader, mark);
    }
    return true;
}

static cJSON *print_phantom(const struct config *config, const struct key *key, const void *base)
{
    const struct phantom_config *phantom = member_to_read(key, base);
    if (phantom->kind != PHANTOM_LIST)
        return cJSON_CreateString(phantom_kind_name(phantom->kind));
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < phantom->list.count && list; i++)
        list = json_with(list, NULL, members_print(config, key->name, &phantom->list.shapes[i]));
    return list;
}

const struct value_kind kind_phantom = {
    read_phantom, print_phantom,
    .words = "\"shepp-logan\", \"defrise\", \"quality\", or a list of shapes such as "
             "[{\"radii_mm\": 5, \"attenuation_per_mm\": 0.02}]"};
