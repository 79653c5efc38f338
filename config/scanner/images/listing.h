/* Lists a folder, and looks up names that were written on another system. */
#ifndef FDK_CONFIG_SCANNER_IMAGES_LISTING_H
#define FDK_CONFIG_SCANNER_IMAGES_LISTING_H

#include "core/text.h"

/* Appends the names that are not hidden, in natural order. */
bool listing_read(const char *folder, struct text_list *names, struct error *error);

/* Gives the folder's entry called `name` (in UTF-8) as a new path, or NULL if there is none. The stored name
 * may differ in case and encoding, as files copied from Windows do. */
bool listing_find(const char *folder, const char *name, char **path, struct error *error);

/* The length of a name without its ending. */
size_t name_stem_length(const char *name);

/* The length of the first `length` bytes without the digits at their end. */
size_t name_unnumbered_length(const char *name, size_t length);

#endif
