#include "config/json_value.h"

#include "core/size.h"
#include "io/text/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_NESTING = 32 };

#define JSON_SPACE " \t\r\n"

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

bool json_put(cJSON *object, const char *name, cJSON *item)
{
    cJSON *member = cJSON_GetObjectItemCaseSensitive(object, name);
    if (item && member) {
        /* The item takes over the member's name. cJSON_ReplaceItemInObject() would copy it, and miss a
         * failure. */
        cJSON_free(item->string);
        item->string = member->string;
        member->string = NULL;
        return cJSON_ReplaceItemViaPointer(object, member, item);
    }
    if (cJSON_AddItemToObject(object, name, item))
        return true;
    cJSON_Delete(item);
    return false;
}

/* Columns count characters, not bytes, as editors do. */
static bool refuse_at(const char *text, const char *place, const char *problem, struct error *error)
{
    int line = 1, column = 1;
    for (const char *at = text; at < place; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + !is_utf8_continuation(*at);
    }
    return REFUSE(error, "line %d, column %d: %s", line, column, problem);
}

/* The mistake at this place within a string, or NULL. cJSON reads both \u0000 and a malformed \u as the end
 * of the string, so it would shorten "C:\users" to "C:". */
static const char *mistake_in_string(const char *at)
{
    if (*at == '\n' || !at[1])
        return "the string has no closing double quote (\") on its line, or a backslash hides it";
    if (*at != '\\' || strchr("\"\\/bfnrt", at[1]))
        return NULL;
    const bool is_code =
        at[1] == 'u' && strspn(at + 2, DIGITS "abcdefABCDEF") >= 4 && strspn(at + 2, "0") < 4;
    return is_code ? NULL : "this backslash starts no valid escape; " BACKSLASH_ADVICE;
}

/* The mistake at this place between strings, or NULL. cJSON would accept leading zeros, and so read the
 * decimal comma in [1,05] as two numbers. It refuses the other mistakes too, but without a reason. */
static const char *mistake_between_strings(const char *text, const char *at)
{
    static const struct {
        const char *starts[4], *problem;
    } KNOWN[] = {
        {{"//", "/*", "#"},
         "JSON has no comments; put a note in a key that starts with _, as in \"_note\": \"...\""},
        {{"'", "\u201c", "\u201d", "\u201e"},
         "found a single or curly quote; JSON needs straight double quotes (\")"},
        {{"\u00a0", "\u202f", "\u200b", "\ufeff"}, "found a no-break or invisible space; type a plain space"},
        {{"\u2212", "\u2013"}, "found a typographic dash; type a plain minus sign (-)"},
    };
    if (isdigit((unsigned char)*at)) {
        const char *start = at - (at > text && at[-1] == '-');
        const bool is_first_digit = start == text || strchr(JSON_SPACE "[,:", start[-1]);
        return is_first_digit && *at == '0' && isdigit((unsigned char)at[1])
                   ? "a number cannot have leading zeros; write 10, not 010, and 1.05, not 1,05"
                   : NULL;
    }
    if (*at == ',') {
        const char next = at[1 + strspn(at + 1, JSON_SPACE)];
        return next == '}' || next == ']' ? "found a trailing comma; remove it" : NULL;
    }
    for (int i = 0; i < COUNT_OF(KNOWN); i++)
        for (int j = 0; j < COUNT_OF(KNOWN[i].starts) && KNOWN[i].starts[j]; j++)
            if (strncmp(at, KNOWN[i].starts[j], strlen(KNOWN[i].starts[j])) == 0)
                return KNOWN[i].problem;
    return NULL;
}

/* Looks at single characters, and leaves the grammar to cJSON. It also enforces the limits of docs/limits.md,
 * before cJSON takes any memory. */
static bool check_characters(const char *text, struct error *error)
{
    int depth = 0, value_count = 1;
    bool in_string = false;
    for (const char *at = text; *at; at++) {
        const char *mistake = *at == '"'  ? NULL
                              : in_string ? mistake_in_string(at)
                                          : mistake_between_strings(text, at);
        if (mistake)
            return refuse_at(text, at, mistake, error);
        in_string ^= *at == '"';
        if (in_string) {
            at += *at == '\\';
            continue;
        }
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        value_count += *at == '[' || *at == '{' || *at == ',';
        if (depth > DEEPEST_NESTING)
            return refuse_at(text, at,
                             "lists and objects are nested too deeply; a config needs five levels at most",
                             error);
        if (value_count > TEXT_MOST_VALUES)
            return REFUSE(error, TOO_MANY_VALUES, TEXT_MOST_VALUES);
    }
    return true;
}

/* cJSON stops within the word that it cannot read, or one character after its start. */
static bool refuse_syntax(const char *text, const char *stop, struct error *error)
{
    while (stop > text && !strchr(JSON_SPACE ",:[]{}\"", stop[-1]))
        stop--;
    if (!stop[strspn(stop, JSON_SPACE)])
        return refuse_at(text, stop, "the text ends too early; check that the braces and brackets pair up",
                         error);
    char problem[320] = "";
    text_append(problem, sizeof problem,
                "not valid JSON at '%s'; look for a missing comma, colon or bracket, for text without double "
                "quotes, or for a number with a unit or a decimal comma",
                json_excerpt(stop, strcspn(stop, "\n")).text);
    return refuse_at(text, stop, problem, error);
}

bool json_parse(const char *text, cJSON **value, struct error *error)
{
    if (!text[strspn(text, JSON_SPACE)])
        return REFUSE(error, "is empty; expected a JSON object, {...}");
    if (!check_characters(text, error))
        return false;
    const char *stop = text;
    errno = 0;
    *value = cJSON_ParseWithOpts(text, &stop, true);
    return *value || (errno == ENOMEM ? OUT_OF_MEMORY(error, "its JSON") : refuse_syntax(text, stop, error));
}

bool json_read_file(const char *path, cJSON **value, struct error *error)
{
    char *text = NULL;
    const bool ok =
        text_file_read(path, &text, error) && (json_parse(text, value, error) || WITHIN(error, "%s", path));
    free(text);
    return ok;
}

cJSON *json_number_rows(const double *numbers, int count, int width)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < count && list; i++)
        list = json_with(list, NULL, json_numbers(numbers + (size_t)i * (size_t)width, width));
    return list;
}
