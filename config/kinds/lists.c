/* Kinds of value that are lists of numbers: the poses and shifts of each projection, the output's range, and
 * the beam-hardening polynomial. */
#include "config/read/reader.h"

#include <math.h>
#include <stdlib.h>

/* Reads a list with an entry for each projection into a new array. An entry is a number if `width` is 1, and
 * otherwise a list of `width` numbers. */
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
    return (struct form){"a text file's path, or a list with a list of 12 numbers for each projection"};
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
    return (struct form){"a list with a number for each projection"};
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

static struct form describe_range(const struct key *key)
{
    (void)key;
    return (struct form){"[low, high] with low below high, or \"auto\""};
}

/* "auto" is stored as an empty range. */
static bool read_range(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    double *range = member_to_write(key, base);
    if (json_is_word(value, "auto"))
        return true;
    if (!cJSON_IsArray(value) || cJSON_GetArraySize(value) != 2)
        return value_refuse(reader, key, value);
    range[0] = cJSON_GetNumberValue(value->child);
    range[1] = cJSON_GetNumberValue(value->child->next);
    const bool suits_floats = fabs(range[0]) < 1e30 && fabs(range[1]) < 1e30 && range[1] - range[0] > 1e-30;
    return suits_floats || value_refuse(reader, key, value);
}

static cJSON *print_range(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    const double *range = member_to_read(key, base);
    return range[0] < range[1] ? json_numbers(range, 2) : cJSON_CreateString("auto");
}

const struct value_kind kind_range = {describe_range, read_range, print_range};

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
