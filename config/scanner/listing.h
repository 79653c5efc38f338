/* What a folder holds. */
#ifndef FDK_CONFIG_SCANNER_LISTING_H
#define FDK_CONFIG_SCANNER_LISTING_H

#include "core/text.h"

/* Appends the names that are not hidden, in natural order. */
bool listing_read(const char *folder, struct text_list *names, struct error *error);

/* Gives the entry called `name`, which is UTF-8, as a new path, or NULL if there is none. Files that came
 * from Windows may differ from it in case and in encoding. */
bool listing_find(const char *folder, const char *name, char **path, struct error *error);

/* The length of a name without its ending. */
size_t name_stem_length(const char *name);

/* The length of the first `length` bytes without the digits at their end. */
size_t name_unnumbered_length(const char *name, size_t length);

#endif
