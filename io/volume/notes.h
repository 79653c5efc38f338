/* Headers that are lines of text, and the notes that fdkrecon adds to them. Private to this layer. */
#ifndef FDK_IO_VOLUME_NOTES_H
#define FDK_IO_VOLUME_NOTES_H

#include "core/text.h"
#include "io/volume/reader.h"

/* Rises when a note changes its meaning. */
enum { NOTES_VERSION = 1 };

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

/* Adds lines of KEY SIGN VALUE: the mark with its version, the unit, water's attenuation and the range. */
void notes_add(struct header *header, const char *sign, const struct encoding *encoding);

/* Takes them into facts that have their type. Refuses those of a later version. */
bool notes_read(const char *path, const char *text, struct volume_facts *facts, struct error *error);

/* For a header with one line of free text. Both change the text that they are given. */
const char *notes_on_one_line(struct header *notes);
bool notes_read_one_line(const char *path, char *line, struct volume_facts *facts, struct error *error);

/* Takes notes that are parsed already; `range` may be NULL. */
bool notes_take(const char *path, double version, double water_per_mm, const double range[2],
                struct volume_facts *facts, struct error *error);

/* What follows the first "KEY:", "KEY =" or "KEY:=" that starts a line, without blanks; else NULL. */
const char *header_value(const char *text, const char *key);

bool header_value_is(const char *text, const char *key, const char *word);

/* Whether the key's line starts with this many finite numbers. Brackets and commas are passed over. */
bool header_numbers(const char *text, const char *key, int count, double *numbers);

#endif
