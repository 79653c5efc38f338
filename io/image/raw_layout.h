/* The size and type of a raw file's pixels, which the user states since it has no header. */
#ifndef FDK_IO_IMAGE_RAW_LAYOUT_H
#define FDK_IO_IMAGE_RAW_LAYOUT_H

#include <stdbool.h>

enum raw_type { RAW_UINT8, RAW_UINT16, RAW_INT16, RAW_UINT32, RAW_INT32, RAW_FLOAT32, RAW_FLOAT64 };

struct raw_layout {
    int size[2]; /* columns, rows */
    enum raw_type type;
    bool big_endian;
    int header_bytes;
};

#endif
