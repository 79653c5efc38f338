/* Lossless compression of detector rows that is fast enough to keep up with a disk. It makes a scratch copy
 * of a compressed scan about as small as the scan's own files. Each row is packed by itself. */
#ifndef FDK_SCAN_ROW_PACKING_H
#define FDK_SCAN_ROW_PACKING_H

#include "core/sample.h"

#include <stdbool.h>
#include <stddef.h>

/* The most bytes that a packed row takes. It is more than the row itself. */
size_t row_packed_bound(int columns, enum sample_type type);

/* Returns the bytes that it wrote. */
size_t row_pack(const void *samples, int columns, enum sample_type type, unsigned char *packed);

/* False unless the bytes are exactly one packed row. */
bool row_unpack(const unsigned char *packed, size_t bytes, int columns, enum sample_type type, void *samples);

#endif
