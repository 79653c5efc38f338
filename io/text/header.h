/* File headers that are lines of "key: value" or "key = value". Private to this layer. */
#ifndef FDK_IO_TEXT_HEADER_H
#define FDK_IO_TEXT_HEADER_H

#include "core/text.h"

struct header {
    char text[2048];
    size_t bytes;
};

void header_add(struct header *header, const char *format, ...) PRINTF_LIKE(2);

/* As text_exact(), but never "-0". */
struct short_text number_text(double number);

struct triple_text {
    char text[160];
};

struct triple_text triple_text(const double numbers[3], const char *separator);

enum { HEADER_TEXT_BYTES = 1 << 20 };

/* A new string: the start of a file, up to a length that holds any header. */
bool header_text_read(const char *path, char **text, struct error *error);

/* What follows the first "KEY:", "KEY =" or "KEY:=" that starts a line, without blanks; else NULL. The key
 * may be in upper or lower case, except for header_exact_value(). `text` may be NULL. */
const char *header_value(const char *text, const char *key);
const char *header_exact_value(const char *text, const char *key);
/* The length of such a value: up to the end of its line, without the blanks there. */
int header_value_length(const char *value);

bool header_value_is(const char *text, const char *key, const char *word);

/* Whether the key's line starts with this many finite numbers. Brackets and commas are passed over. */
bool header_numbers(const char *text, const char *key, int count, double *numbers);

#endif
