/* Tells which of two supposed axes, one for each sense of rotation, explains the views better. */
#ifndef FDK_ALIGN_CONTRAST_H
#define FDK_ALIGN_CONTRAST_H

#include "align/mismatch.h"

/* By how many standard deviations the first table's residuals are smaller than the second's. Only what
 * changes from view to view counts, since the rest is the same in both senses. */
double contrast_between(const struct mismatch *first, const struct mismatch *second);

#endif
