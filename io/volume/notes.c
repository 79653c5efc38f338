#include "io/volume/notes.h"

#include "io/volume/source.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r"

void header_add(struct header *header, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(header->text + header->bytes, sizeof header->text - header->bytes, format, arguments);
    va_end(arguments);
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

void notes_add(struct header *header, const char *sign, const struct encoding *encoding)
{
    header_add(header, "fdkrecon%s%d\nvalue_unit%s%s\n", sign, NOTES_VERSION, sign, encoding_unit(encoding));
    if (encoding->water_per_mm > 0)
        header_add(header, "water_per_mm%s%s\n", sign, number_text(encoding->water_per_mm).text);
    if (encoding->type != VOXEL_FLOAT32)
        header_add(header, "value_range%s%s %s\n", sign, number_text(encoding->range[0]).text,
                   number_text(encoding->range[1]).text);
}

bool notes_take(const char *path, double version, double water_per_mm, const double range[2],
                struct volume_facts *facts, struct error *error)
{
    if (version != NOTES_VERSION)
        return REFUSE(error, "%s has a header of version %g, and this fdkrecon knows %d; use a newer one",
                      path, version, NOTES_VERSION);
    struct encoding *encoding = &facts->encoding;
    facts->is_ours = true;
    encoding->water_per_mm = water_per_mm > 0 ? water_per_mm : 0;
    if (range && encoding->type != VOXEL_FLOAT32) {
        memcpy(encoding->range, range, sizeof encoding->range);
        facts->slope = encoding_slope(encoding);
        facts->intercept = encoding_intercept(encoding);
        facts->has_range = true;
    }
    return (isfinite(encoding->water_per_mm) && isfinite(facts->slope)) ||
           REFUSE(error, "%s has a value_range or a water_per_mm too large to hold; copy or export it again",
                  path);
}

bool notes_read(const char *path, const char *text, struct volume_facts *facts, struct error *error)
{
    double version = 0, water_per_mm = 0, range[2];
    if (!header_numbers(text, "fdkrecon", 1, &version))
        return true;
    if (header_value_is(text, "value_unit", "HU") &&
        !(header_numbers(text, "water_per_mm", 1, &water_per_mm) && water_per_mm > 0))
        return REFUSE(error, "%s is in HU, but its header has lost water_per_mm; copy or export it again",
                      path);
    return notes_take(path, version, water_per_mm,
                      header_numbers(text, "value_range", 2, range) ? range : NULL, facts, error);
}

static void replace_all(char *text, char from, char to)
{
    for (char *at = strchr(text, from); at; at = strchr(at + 1, from))
        *at = to;
}

const char *notes_on_one_line(struct header *notes)
{
    notes->text[--notes->bytes] = '\0';
    replace_all(notes->text, '\n', ';');
    return notes->text;
}

bool notes_read_one_line(const char *path, char *line, struct volume_facts *facts, struct error *error)
{
    replace_all(line, ';', '\n');
    return notes_read(path, line, facts, error);
}

const char *header_value(const char *text, const char *key)
{
    const size_t length = strlen(key);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += strspn(line, BLANKS "\n");
        if (strncasecmp(line, key, length) != 0)
            continue;
        const char *sign = line + length + strspn(line + length, BLANKS);
        const size_t sign_length = strncmp(sign, ":=", 2) == 0 ? 2 : *sign == ':' || *sign == '=';
        if (sign_length)
            return sign + sign_length + strspn(sign + sign_length, BLANKS);
    }
    return NULL;
}

bool header_value_is(const char *text, const char *key, const char *word)
{
    const char *value = header_value(text, key);
    if (!value || strncasecmp(value, word, strlen(word)) != 0)
        return false;
    const char *end = value + strlen(word);
    end += strspn(end, BLANKS);
    return *end == '\n' || *end == '\0';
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
