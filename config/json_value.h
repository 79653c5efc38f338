/* Small helpers on cJSON's trees. */
#ifndef FDK_CONFIG_JSON_VALUE_H
#define FDK_CONFIG_JSON_VALUE_H

#include "core/text.h"

#include <cJSON.h>

static inline bool is_utf8_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* Keys that the program passes over: "$schema", and those that start with "_". */
bool json_is_note(const char *name);

/* The value at a dotted name such as "geometry.pixel_mm", or NULL. */
const cJSON *json_find(const cJSON *object, const char *name);

/* Not a number if there is none. */
static inline double json_number_of(const cJSON *object, const char *name)
{
    return cJSON_GetNumberValue(json_find(object, name));
}

bool json_is_word(const cJSON *value, const char *word);

/* Text for a message, cut short with "..." where it is long. */
struct excerpt {
    char text[96];
};

struct excerpt json_excerpt(const char *text, size_t length);
struct excerpt json_show(const cJSON *value);

/* These give NULL when memory is out. A number reads back as the same double, which cJSON's own printing does
 * not promise; one that is not finite becomes null. */
cJSON *json_number(double number);
cJSON *json_numbers(const double *numbers, int count);

/* Adds `item` to an object, or to a list if `name` is NULL, and returns that container. If either is NULL or
 * memory is out, frees both and returns NULL, so that a chain of calls needs one check at its end. */
cJSON *json_with(cJSON *container, const char *name, cJSON *item);

static inline cJSON *json_with_number(cJSON *object, const char *name, double number)
{
    return json_with(object, name, json_number(number));
}

/* `item` takes a member's name and place. cJSON's own way leaves it nameless if memory is out. */
void json_replace(cJSON *object, cJSON *member, cJSON *item);

#endif
