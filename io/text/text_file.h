/* Reads a small text file whole. All decoding of text is here, and is done by iconv. */
#ifndef FDK_IO_TEXT_TEXT_FILE_H
#define FDK_IO_TEXT_TEXT_FILE_H

#include "core/error.h"

/* A parsed value takes some fifty times the bytes of "0,", so parsers count them before they store any. */
enum { TEXT_MOST_VALUES = 4200000 };
#define TOO_MANY_VALUES "holds more than %d values, the most that can be read; is it the right file?"

/* Gives a new string with "\n" line ends and no byte-order mark. UTF-16 is converted to UTF-8; other bytes
 * are kept as they are, since a path in the text need not be UTF-8. Refuses oversized files, and binary ones
 * by the name of their format. */
bool text_file_read(const char *path, char **text, struct error *error);

/* A new UTF-8 string: `bytes` as they are if they are valid UTF-8, else read as Latin-1. NULL on failure. */
char *text_decode(const char *bytes);

#endif
