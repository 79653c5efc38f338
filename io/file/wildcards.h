/* The names that match a pattern. glob() would pass over a folder that it fails to read, in whole or in part,
 * and a scan would seem to have fewer views. Private to this layer. */
#ifndef FDK_IO_FILE_WILDCARDS_H
#define FDK_IO_FILE_WILDCARDS_H

#include "core/text.h"

/* Adds all that matches, folders aside, in no order. The first `literal` bytes of `path` are a folder, taken
 * letter for letter. A backslash is an ordinary character. */
bool wildcards_match(const char *path, size_t literal, struct text_list *paths, struct error *error);

#endif
