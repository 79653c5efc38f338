/* The numbers in the names of a series of files. Private to this layer. */
#ifndef FDK_IO_FILE_NUMBERING_H
#define FDK_IO_FILE_NUMBERING_H

#include "core/error.h"

/* Natural order, except that names which first differ in a signed or decimal number go by its value:
 * digit by digit, "-10" would follow "-5", and "0.25" would follow "0.5". */
bool numbering_sort(char **paths, int count, struct error *error);

#endif
