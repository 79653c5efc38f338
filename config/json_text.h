/* Strict JSON. cJSON lets some mistakes through and cannot explain the others, so it is checked first. */
#ifndef FDK_CONFIG_JSON_TEXT_H
#define FDK_CONFIG_JSON_TEXT_H

#include "core/error.h"

struct cJSON;

/* A refusal gives the line, the column and the likely cause. Outside notes, strings may not hold control
 * characters even as escapes, since "C:\temp" is valid JSON for a name with a tab in it. */
bool json_text_parse(const char *text, struct cJSON **value, struct error *error);

/* Where a dotted key's value was refused, and may hold a decimal comma that JSON took for something else,
 * this adds its line, its column and a hint to the error. */
void json_text_suspect_comma(const char *text, const char *key, struct error *error);

#endif
