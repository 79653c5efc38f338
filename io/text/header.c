#include "io/text/header.h"

#include "io/file/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r"

void header_add(struct header *header, const char *format, ...)
{
    FORMAT_ARGUMENTS(header->text + header->bytes, sizeof header->text - header->bytes, format);
    header->bytes += strlen(header->text + header->bytes);
}

struct short_text number_text(double number)
{
    return text_exact(number + 0.0);
}

struct triple_text triple_text(const double numbers[3], const char *separator)
{
    struct triple_text result = {""};
    for (int i = 0; i < 3; i++)
        text_append(result.text, sizeof result.text, "%s%s", i ? separator : "",
                    number_text(numbers[i]).text);
    return result;
}

bool header_text_read(const char *path, char **text, struct error *error)
{
    struct input_file file;
    *text = NULL;
    if (!input_open(path, &file, error))
        return false;
    *text = input_read_text(&file, HEADER_TEXT_BYTES, error);
    input_close(&file);
    return *text;
}

static const char *find_value(const char *text, const char *key, bool ignores_case)
{
    const size_t length = strlen(key);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += strspn(line, BLANKS "\n");
        if ((ignores_case ? strncasecmp : strncmp)(line, key, length) != 0)
            continue;
        const char *sign = line + length + strspn(line + length, BLANKS);
        const size_t sign_length = strncmp(sign, ":=", 2) == 0 ? 2 : *sign == ':' || *sign == '=';
        if (sign_length)
            return sign + sign_length + strspn(sign + sign_length, BLANKS);
    }
    return NULL;
}

const char *header_value(const char *text, const char *key)
{
    return find_value(text, key, true);
}

const char *header_exact_value(const char *text, const char *key)
{
    return find_value(text, key, false);
}

int header_value_length(const char *value)
{
    size_t length = strcspn(value, "\n");
    while (length && strchr(BLANKS, value[length - 1]))
        length--;
    return (int)length;
}

bool header_value_is(const char *text, const char *key, const char *word)
{
    const char *value = header_value(text, key);
    return value && header_value_length(value) == (int)strlen(word) &&
           strncasecmp(value, word, strlen(word)) == 0;
}

bool header_numbers(const char *text, const char *key, int count, double *numbers)
{
    const char *at = header_value(text, key);
    for (int i = 0; at && i < count; i++) {
        at += strspn(at, BLANKS "(),");
        char *end = NULL;
        numbers[i] = strtod(at, &end);
        at = *at != '\n' && end != at && isfinite(numbers[i]) ? end : NULL;
    }
    return at != NULL;
}
