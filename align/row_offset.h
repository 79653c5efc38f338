/* Finds the row at which the source's plane meets the detector. */
#ifndef FDK_ALIGN_ROW_OFFSET_H
#define FDK_ALIGN_ROW_OFFSET_H

#include "align/mismatch.h"

/* The axis was found at the config's row offset. Sets the guess and its uncertainty, which is infinite if the
 * views do not tell. */
bool row_offset_fit(const struct align_request *request, struct axis axis, struct pool *pool,
                    const struct observer *observer, struct estimate *row_offset_px, struct error *error);

#endif
