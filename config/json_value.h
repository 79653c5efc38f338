/* Parsing, searching and building JSON with cJSON. */
#ifndef FDK_CONFIG_JSON_VALUE_H
#define FDK_CONFIG_JSON_VALUE_H

#include "core/text.h"

#include <cJSON.h>

#define BACKSLASH_ADVICE "if this is a Windows path, write / for each backslash"

/* Parses a whole text. A refusal gives the line, the column and the likely cause. Repeated keys are kept. */
bool json_parse(const char *text, cJSON **value, struct error *error);
/* Likewise for a file, which a refusal names. */
bool json_read_file(const char *path, cJSON **value, struct error *error);

/* Whether a key is a note, which the program ignores: "$schema", or a name that starts with "_". */
bool json_is_note(const char *name);

/* The value at a dotted name such as "geometry.pixel_mm", or NULL. `object` may be NULL. */
const cJSON *json_find(const cJSON *object, const char *name);

/* The number at a dotted name, or NaN if there is none. */
static inline double json_number_of(const cJSON *object, const char *name)
{
    return cJSON_GetNumberValue(json_find(object, name));
}

/* Whether the value is exactly this string. */
bool json_is_word(const cJSON *value, const char *word);

static inline bool is_utf8_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* A text or a value to quote in a message, cut short with "..." if it is long. */
struct excerpt {
    char text[96];
};

struct excerpt json_excerpt(const char *text, size_t length);
struct excerpt json_show(const cJSON *value);

/* Numbers that read back as the same double, which cJSON's own printing does not promise. They are raw nodes,
 * so cJSON_IsNumber() is false for them. NaN and infinity become null. The result is NULL if memory is out.
 */
cJSON *json_number(double number);
cJSON *json_numbers(const double *numbers, int count);
cJSON *json_number_rows(const double *numbers, int count, int width); /* `count` lists of `width` */

/* Adds `item` to an object, or to a list if `name` is NULL, and returns that container. If either is NULL or
 * memory is out, it frees both and returns NULL, so that a chain of calls needs only one check, at its end.
 */
cJSON *json_with(cJSON *container, const char *name, cJSON *item);

static inline cJSON *json_with_number(cJSON *object, const char *name, double number)
{
    return json_with(object, name, json_number(number));
}

/* Sets an object's member, which keeps its position if it exists. Takes ownership of `item`. Returns false if
 * either is NULL or memory is out. */
bool json_put(cJSON *object, const char *name, cJSON *item);

#endif
