/* The small files that stand beside a result and are replaced along with it. */
#ifndef FDK_IO_RESULT_COMPANION_H
#define FDK_IO_RESULT_COMPANION_H

#include "core/error.h"

#include <stddef.h>

/* A new string: the output's whole name, without a folder's final slash, and then `ending`. */
char *result_companion_path(const char *output_path, const char *ending);

/* A reader finds the old file or the new one, never a part. */
bool result_file_replace(const char *path, const void *bytes, size_t count, struct error *error);

/* Likewise, but if this fails, the old one is gone too, since it
 * describes another result. */
bool result_companion_save(const char *path, const void *bytes, size_t count, struct error *error);

/* Succeeds if there is none. */
bool result_companion_remove(const char *output_path, const char *ending, struct error *error);

#endif
