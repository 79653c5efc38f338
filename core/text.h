/* String helpers. */
#ifndef FDK_CORE_TEXT_H
#define FDK_CORE_TEXT_H

#include "core/error.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define DIGITS "0123456789"

/* In a function with the last parameters `format, ...`: prints them into `buffer`, as snprintf() would. */
#define FORMAT_ARGUMENTS(buffer, capacity, format)                                                           \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        vsnprintf(buffer, capacity, format, arguments);                                                      \
        va_end(arguments);                                                                                   \
    } while (0)

/* A new string, or NULL when memory is out. */
char *text_format(const char *format, ...) PRINTF_LIKE(1);

/* Appends to the string in `buffer`, cutting it at `capacity`. */
void text_append(char *buffer, size_t capacity, const char *format, ...) PRINTF_LIKE(3);

/* Appends item number `index` of `count` to a list of the form "a, b or c". */
void text_append_choice(char *buffer, size_t capacity, int index, int count, const char *item);

/* Ignores case, as file endings do. */
bool text_ends_with(const char *text, const char *ending);
/* For an array of `capacity` endings, whose unused places are NULL. */
bool text_ends_with_any(const char *text, const char *const *endings, int capacity);

/* Like strcmp, but runs of digits compare by value: "p2" comes before "p10". */
int text_compare_naturally(const char *a, const char *b);
void text_sort_naturally(char **items, int count);

/* The Levenshtein distance between two words, ignoring case. Only their first 63 bytes count. */
int text_edit_distance(const char *a, const char *b);

/* The count that all of `text` spells, as in text_to_count(getenv(name)); -1 for anything else or NULL. */
int text_to_count(const char *text);

bool text_is_utf8(const char *text);

/* Replaces with "?" each byte that is not part of valid UTF-8, such as Latin-1 in a file's name. */
void text_repair_utf8(char *text);

/* Returned by value, so that a call can stand in an argument list: text_bytes(n).text */
struct short_text {
    char text[48];
};

struct short_text text_short(const char *format, ...) PRINTF_LIKE(1);

struct short_text text_bytes(uint64_t bytes);    /* "1.50 GiB" */
struct short_text text_duration(double seconds); /* "0.42 s", "3 min 05 s" */

/* The shortest of 15, 16 or 17 significant digits that reads back as the same double. */
struct short_text text_exact(double value);

/* The number that `value` becomes when written with so many significant digits. */
double text_rounded(double value, int digits);

/* A growing list that owns its strings. Zero it to start. */
struct text_list {
    char **items;
    int count, capacity;
};

/* Appends `item` and owns it, even on failure. A NULL item reports that memory is out. */
bool text_list_take(struct text_list *list, char *item, struct error *error);
void text_list_free(struct text_list *list);

#endif
