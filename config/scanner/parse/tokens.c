#include "config/scanner/parse/tokens.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double LARGEST_NUMBER = 1e12;

char *token_trim(char *text)
{
    static const char SPACE[] = " \t\n\"";
    text += strspn(text, SPACE);
    size_t length = strlen(text);
    while (length && strchr(SPACE, text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

bool token_number(const char *text, double *number)
{
    char copy[64];
    const size_t length = strlen(text);
    if (length == 0 || length >= sizeof copy || strspn(text, "0123456789+-.,eE") < length)
        return false;
    memcpy(copy, text, length + 1);
    char *comma = strchr(copy, ','), *end = NULL;
    if (comma)
        *comma = '.';
    const double value = strtod(copy, &end);
    if (*end || !(fabs(value) <= LARGEST_NUMBER))
        return false;
    *number = value;
    return true;
}

struct folded token_fold(const char *name)
{
    struct folded folded = {""};
    const char *end = name + strnlen(name, sizeof folded.text - 1);
    for (size_t length = 0; name < end; name++) {
        if (strncmp(name, "\xC2\xB5", 2) == 0 || strncmp(name, "\xCE\xBC", 2) == 0)
            folded.text[length++] = 'u';
        else if (isalnum((unsigned char)*name))
            folded.text[length++] = (char)tolower((unsigned char)*name);
    }
    return folded;
}

bool token_equals(const char *a, const char *b)
{
    return strcmp(token_fold(a).text, token_fold(b).text) == 0;
}

static bool starts_with_one_of(const char *text, const char *const *words)
{
    const size_t length = strcspn(text, " (");
    for (; *words; words++)
        if (strlen(*words) == length && strncasecmp(text, *words, length) == 0)
            return true;
    return false;
}

bool token_is_on(const char *text)
{
    double number = 0;
    return token_number(text, &number)
               ? number != 0
               : starts_with_one_of(text, (const char *[]){"true", "on", "yes", NULL});
}

bool token_is_off(const char *text)
{
    double number = 0;
    return token_number(text, &number)
               ? number == 0
               : starts_with_one_of(text, (const char *[]){"", "false", "off", "no", "none", NULL});
}

bool lines_next(struct lines *lines, const char *others)
{
    for (lines->count = 0; lines->count == 0 && lines->rest;) {
        char *line = strsep(&lines->rest, "\n");
        lines->number++;
        const char *separators = strpbrk(line, ";\t") ? ";\t" : others;
        while (line && lines->count < MOST_FIELDS) {
            char *field = token_trim(strsep(&line, separators));
            if (field[0])
                lines->fields[lines->count++] = field;
        }
    }
    return lines->count > 0;
}
