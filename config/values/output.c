/* The kinds of value that only the output takes. */
#include "config/values/value.h"

#include <math.h>
#include <string.h>

static struct form describe_range(const struct key *key)
{
    (void)key;
    return (struct form){"[low, high] with low below high, or \"auto\""};
}

/* "auto" is an empty range. */
static bool read_range(struct reader *reader, const struct key *key, const cJSON *value, void *base)
{
    double *range = member_to_write(key, base);
    if (cJSON_IsString(value) && strcmp(value->valuestring, "auto") == 0)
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
