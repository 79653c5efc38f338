/* Kinds of value that are lists of numbers: the angles, poses, heights and shifts of each projection, the
 * repairs, the output's range, and the beam-hardening polynomial. */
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
            if ((key->kind == &kind_whole_rows && !value_read_whole(reader, key, item, &(int){0})) ||
                !value_read_number(reader, key, item, next++))
                return false;
        reader_leave(reader, mark);
    }
    return true;
}

static bool read_even_angles(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct angles_config *angles = member_to_write(key, base);
    if (!members_read(reader, key->name, value, base))
        return false;
    const bool has_step = json_find(value, "step"), has_range = json_find(value, "range");
    if (has_step == has_range)
        return REFUSE(reader->error, "has %s; give one of them, as in {\"range\": 360} or {\"step\": 0.5}",
                      has_step ? "both step and range" : "neither step nor range");
    if (has_step && json_find(value, "includes_end"))
        return REFUSE(reader->error,
                      "has includes_end with step, where it has no effect; remove it, or give range");
    angles->kind = has_step ? ANGLES_STEP : ANGLES_RANGE;
    return true;
}

static bool read_angles(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct angles_config *angles = member_to_write(key, base);
    if (cJSON_IsObject(value))
        return read_even_angles(reader, key, value, base);
    if (cJSON_GetArraySize(value) > MOST_VIEWS)
        return REFUSE(reader->error, "found %d angles; expected at most %d", cJSON_GetArraySize(value),
                      MOST_VIEWS);
    if (!cJSON_IsArray(value)) {
        angles->kind = ANGLES_FILE;
        return value_read_path(reader, key, value, &angles->path);
    }
    angles->kind = value->child ? ANGLES_LIST : ANGLES_NONE;
    return read_entries(reader, key, value, 1, &angles->list_deg, &angles->count);
}

static cJSON *print_angles(const struct config *config, const struct key *key, const void *base)
{
    const struct angles_config *angles = member_to_read(key, base);
    if (angles->kind == ANGLES_FILE)
        return value_print_path(config, key, angles->path);
    if (angles->kind == ANGLES_LIST)
        return json_numbers(angles->list_deg, angles->count);
    cJSON *object = json_with(cJSON_CreateObject(), "start", json_number(angles->start_deg));
    if (angles->kind == ANGLES_STEP)
        return json_with(object, "step", json_number(angles->step_deg));
    object = json_with(object, "range", json_number(angles->range_deg));
    return json_with(object, "includes_end", cJSON_CreateBool(angles->includes_end));
}

const struct value_kind kind_angles = {read_angles, print_angles,
                                       .words = "an object such as {\"range\": 360} or {\"step\": 0.5}, "
                                                "a list of numbers, or a text file's path"};

static int record_width(const struct key *key)
{
    return key->kind == &kind_poses ? POSE_NUMBERS : 1;
}

static bool read_records(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct view_records *table = member_to_write(key, base);
    return cJSON_IsArray(value)
               ? read_entries(reader, key, value, record_width(key), &table->numbers, &table->count)
               : value_read_path(reader, key, value, &table->path);
}

static cJSON *print_records(const struct config *config, const struct key *key, const void *base)
{
    const struct view_records *table = member_to_read(key, base);
    if (table->path)
        return value_print_path(config, key, table->path);
    return record_width(key) > 1 ? json_number_rows(table->numbers, table->count, record_width(key))
                                 : json_numbers(table->numbers, table->count);
}

const struct value_kind kind_heights = {
    read_records, print_records, .words = "a text file's path, or a list with a number for each projection"};

const struct value_kind kind_poses = {
    read_records, print_records,
    .words = "a text file's path, or a list with a list of 12 numbers for each projection"};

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

const struct value_kind kind_shifts = {read_shifts, print_shifts,
                                       .words = "a list with a number for each projection"};

static bool read_rows(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    struct number_rows *rows = member_to_write(key, base);
    return (cJSON_IsArray(value) && !value->child) ||
           read_entries(reader, key, value, key_shape_length(key), &rows->numbers, &rows->count);
}

static cJSON *print_rows(const struct config *config, const struct key *key, const void *base)
{
    (void)config;
    const struct number_rows *rows = member_to_read(key, base);
    return json_number_rows(rows->numbers, rows->count, key_shape_length(key));
}

static struct form describe_rows(const struct key *key)
{
    struct form form = {""};
    text_append(form.text, sizeof form.text, "a list of %s, each %d %snumbers from %.10g to %.10g",
                key->shape, key_shape_length(key), key->kind == &kind_whole_rows ? "whole " : "",
                key->range.low, key->range.high);
    return form;
}

const struct value_kind kind_number_rows = {read_rows, print_rows, .describe = describe_rows};
const struct value_kind kind_whole_rows = {read_rows, print_rows, .describe = describe_rows};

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

const struct value_kind kind_range = {read_range, print_range,
                                      .words = "[low, high] with low below high, or \"auto\""};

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

const struct value_kind kind_polynomial = {read_polynomial, print_polynomial,
                                           .describe = describe_polynomial};
