#include "core/text.h"

#include "core/array.h"
#include "core/size.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

void text_append(char *buffer, size_t capacity, const char *format, ...)
{
    const size_t used = strlen(buffer);
    FORMAT_ARGUMENTS(buffer + used, capacity - used, format);
}

void text_append_choice(char *buffer, size_t capacity, int index, int count, const char *item)
{
    text_append(buffer, capacity, "%s%s", index == 0 ? "" : index + 1 < count ? ", " : " or ", item);
}

bool text_ends_with(const char *text, const char *ending)
{
    const size_t length = strlen(text), ending_length = strlen(ending);
    return length >= ending_length && strcasecmp(text + length - ending_length, ending) == 0;
}

bool text_ends_with_any(const char *text, const char *const *endings, int capacity)
{
    for (int i = 0; i < capacity && endings[i]; i++)
        if (text_ends_with(text, endings[i]))
            return true;
    return false;
}

int text_compare_naturally(const char *a, const char *b)
{
    const char *left = a, *right = b;
    while (*left && *right) {
        if (isdigit((unsigned char)*left) && isdigit((unsigned char)*right)) {
            left += strspn(left, "0");
            right += strspn(right, "0");
            const size_t left_digits = strspn(left, "0123456789"), right_digits = strspn(right, "0123456789");
            if (left_digits != right_digits)
                return left_digits < right_digits ? -1 : 1;
            const int order = strncmp(left, right, left_digits);
            if (order)
                return order;
            left += left_digits;
            right += right_digits;
        } else if (*left == *right) {
            left++;
            right++;
        } else {
            break;
        }
    }
    /* "p01" and "p1" have the same value, but a sort needs a fixed order for them. */
    return *left == *right ? strcmp(a, b) : (unsigned char)*left - (unsigned char)*right;
}

static int compare_items_naturally(const void *a, const void *b)
{
    return text_compare_naturally(*(char *const *)a, *(char *const *)b);
}

void text_sort_naturally(char **items, int count)
{
    if (count > 1)
        qsort(items, (size_t)count, sizeof *items, compare_items_naturally);
}

int text_edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 63 };
    const int a_length = (int)strnlen(a, LONGEST), b_length = (int)strnlen(b, LONGEST);
    int edits[LONGEST + 1] = {0};
    for (int j = 0; j <= b_length; j++)
        edits[j] = j;
    for (int i = 1; i <= a_length; i++) {
        int diagonal = edits[0];
        edits[0] = i;
        for (int j = 1; j <= b_length; j++) {
            const int replace =
                diagonal + (tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]));
            diagonal = edits[j];
            edits[j] = int_min(replace, int_min(edits[j], edits[j - 1]) + 1);
        }
    }
    return edits[b_length];
}

int text_to_count(const char *text)
{
    char *end = NULL;
    const long count = text ? strtol(text, &end, 10) : -1;
    return text && end != text && !*end && count >= 0 && count <= INT_MAX ? (int)count : -1;
}

/* The length of the valid UTF-8 sequence that starts here, or 0. */
static int utf8_length(const unsigned char *bytes)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    const int length = bytes[0] < 0xC0   ? 0
                       : bytes[0] < 0xE0 ? 2
                       : bytes[0] < 0xF0 ? 3
                       : bytes[0] < 0xF8 ? 4
                                         : 0;
    uint32_t code = bytes[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    return code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? 0 : length;
}

bool text_is_utf8(const char *text)
{
    for (int length = 1; *text && length; text += length)
        length = utf8_length((const unsigned char *)text);
    return !*text;
}

void text_repair_utf8(char *text)
{
    while (*text) {
        const int length = utf8_length((const unsigned char *)text);
        if (length == 0)
            *text = '?';
        text += int_max(length, 1);
    }
}

struct short_text text_short(const char *format, ...)
{
    struct short_text result;
    FORMAT_ARGUMENTS(result.text, sizeof result.text, format);
    return result;
}

struct short_text text_exact(double value)
{
    struct short_text result = text_short("%.15g", value);
    for (int digits = 16; digits <= 17 && strtod(result.text, NULL) != value; digits++)
        result = text_short("%.*g", digits, value);
    return result;
}

double text_rounded(double value, int digits)
{
    return strtod(text_short("%.*g", digits, value).text, NULL);
}

struct short_text text_bytes(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    const int decimals = unit == 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2;
    return text_short("%.*f %s", decimals, value, units[unit]);
}

struct short_text text_duration(double seconds)
{
    const long whole = (long)seconds;
    if (seconds < 60)
        return text_short("%.*f s", seconds < 10 ? 2 : 1, seconds);
    if (seconds < 3600)
        return text_short("%ld min %02ld s", whole / 60, whole % 60);
    return text_short("%ld h %02ld min", whole / 3600, whole / 60 % 60);
}

bool text_list_take(struct text_list *list, char *item, struct error *error)
{
    char **items = item ? array_with_room(list->items, list->count, &list->capacity, sizeof *items) : NULL;
    if (!items) {
        free(item);
        return OUT_OF_MEMORY(error, "a list of names");
    }
    list->items = items;
    list->items[list->count++] = item;
    return true;
}

void text_list_free(struct text_list *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct text_list){0};
}
