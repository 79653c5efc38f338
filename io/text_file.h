/* Reads a small text file whole. */
#ifndef FDK_IO_TEXT_FILE_H
#define FDK_IO_TEXT_FILE_H

#include "core/error.h"

/* Gives a new string with "\n" line ends and no byte-order mark. UTF-16 is converted to UTF-8; other bytes
 * are kept as they are. Refuses binary and oversized files. */
bool text_file_read(const char *path, char **text, struct error *error);

#endif
