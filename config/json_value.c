#include "config/json_value.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool json_is_note(const char *name)
{
    return name[0] == '_' || strcmp(name, "$schema") == 0;
}

const cJSON *json_find(const cJSON *object, const char *name)
{
    const size_t length = strcspn(name, ".");
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member; member = member->next)
        if (strncmp(member->string, name, length) == 0 && !member->string[length])
            return name[length] ? json_find(member, name + length + 1) : member;
    return NULL;
}

bool json_is_word(const cJSON *value, const char *word)
{
    return cJSON_IsString(value) && strcmp(value->valuestring, word) == 0;
}

struct excerpt json_excerpt(const char *text, size_t length)
{
    struct excerpt excerpt;
    size_t kept = length;
    if (length >= sizeof excerpt.text) {
        kept = sizeof excerpt.text - sizeof "...";
        while (kept > 0 && is_utf8_continuation(text[kept]))
            kept--;
    }
    snprintf(excerpt.text, sizeof excerpt.text, "%.*s%s", (int)kept, text, kept < length ? "..." : "");
    return excerpt;
}

struct excerpt json_show(const cJSON *value)
{
    if (cJSON_IsNumber(value) && !isfinite(value->valuedouble))
        return (struct excerpt){"a number too large to hold"};
    char *text = cJSON_PrintUnformatted(value);
    const struct excerpt excerpt = text ? json_excerpt(text, strlen(text)) : (struct excerpt){"a long value"};
    cJSON_free(text);
    return excerpt;
}

cJSON *json_number(double number)
{
    return isfinite(number) ? cJSON_CreateRaw(text_exact(number).text) : cJSON_CreateNull();
}

cJSON *json_numbers(const double *numbers, int count)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < count && list; i++)
        list = json_with(list, NULL, json_number(numbers[i]));
    return list;
}

cJSON *json_with(cJSON *container, const char *name, cJSON *item)
{
    if (container && item &&
        (name ? cJSON_AddItemToObject(container, name, item) : cJSON_AddItemToArray(container, item)))
        return container;
    cJSON_Delete(container);
    cJSON_Delete(item);
    return NULL;
}

void json_replace(cJSON *object, cJSON *member, cJSON *item)
{
    cJSON_free(item->string);
    item->string = member->string;
    member->string = NULL;
    cJSON_ReplaceItemViaPointer(object, member, item);
}
