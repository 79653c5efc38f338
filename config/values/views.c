/* Values with an entry for each view: poses and the detector's shifts. */
#include "config/members.h"

#include <stdlib.h>

/* Gives a new array. Each entry is a number if `width` is 1, and else a list of that many. */
static bool read_entries(struct reader *reader, const struct key *key, const cJSON *value, int width,
                         double **numbers, int *count)
{
    const int listed = cJSON_IsArray(value) ? cJSON_GetArraySize(value) : 0;
    if (listed == 0 || listed > MOST_VIEWS)
        return value_refuse(reader, key, value);
    double *next = *numbers = calloc((size_t)listed * (size_t)width, sizeof **numbers);
    if (!next)
        return OUT_OF_MEMORY(reader->error, key->name);
    for (const cJSON *entry = value->child; entry; entry = entry->next, ++*count) {
        const size_t mark = reader_enter_item(reader, *count);
        if (width > 1 && (!cJSON_IsArray(entry) || cJSON_GetArraySize(entry) != width))
            return value_refuse(reader, key, entry);
        const cJSON *item = width > 1 ? entry->child : entry;
        for (int i = 0; i < width; i++, item = item->next)
            if (!value_read_number(reader, key, item, next++))
                return false;
        reader_leave(reader, mark);
    }
    return true;
}

static struct form describe_vectors(const struct key *key)
{
    (void)key;
    return (struct form){"a text file's path, or a list with a list of 12 numbers for each view"};
}

static bool read_vectors(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct geometry_config *geometry = member_to_write(key, base);
    return cJSON_IsArray(value)
               ? read_entries(reader, key, value, POSE_NUMBERS, &geometry->vectors, &geometry->vector_count)
               : value_read_path(reader, key, value, &geometry->vectors_path);
}

static cJSON *print_vectors(const struct config *config, const struct key *key, const void *base)
{
    const struct geometry_config *geometry = member_to_read(key, base);
    if (geometry->vectors_path)
        return value_print_path(config, key, geometry->vectors_path);
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < geometry->vector_count && list; i++)
        list =
            json_with(list, NULL, json_numbers(geometry->vectors + (size_t)i * POSE_NUMBERS, POSE_NUMBERS));
    return list;
}

const struct value_kind kind_vectors = {describe_vectors, read_vectors, print_vectors};

static struct form describe_shifts(const struct key *key)
{
    (void)key;
    return (struct form){"a list with a number for each view"};
}

static bool read_shifts(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct geometry_config *geometry = member_to_write(key, base);
    return read_entries(reader, key, value, 1, &geometry->shifts_px, &geometry->shift_count);
}

static cJSON *print_shifts(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    const struct geometry_config *geometry = member_to_read(key, base);
    return json_numbers(geometry->shifts_px, geometry->shift_count);
}

const struct value_kind kind_shifts = {describe_shifts, read_shifts, print_shifts};
