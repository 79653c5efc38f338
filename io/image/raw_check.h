/* Checks the stated layout of a raw file. A wrong one often fits the file's length as well as the right one,
 * but it makes neighbouring pixels unlike each other. */
#ifndef FDK_IO_IMAGE_RAW_CHECK_H
#define FDK_IO_IMAGE_RAW_CHECK_H

#include "io/image/image.h"

enum raw_mismatch { RAW_PLAUSIBLE, RAW_OTHER_BYTE_ORDER, RAW_WIDER_TYPE, RAW_SIDES_EXCHANGED };

/* Looks for a layout under which the middle of the file's first image is far smoother than under this one. */
bool raw_find_mismatch(const char *path, const struct raw_layout *layout, enum raw_mismatch *mismatch,
                       struct error *error);

#endif
