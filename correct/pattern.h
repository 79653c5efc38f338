/* Splits the mean of the views into the blurred sample and the detector's own pattern.
 *
 * Whatever is round and centred on the axis looks the same in every view too. So no step takes out more than
 * the scatter that it measured, unless it finds a stripe or a speck with the sample unbroken round it; and
 * none takes out what the other side of the axis shows too. */
#ifndef FDK_CORRECT_PATTERN_H
#define FDK_CORRECT_PATTERN_H

#include "core/pool.h"
#include "correct/axis_line.h"

enum { PATTERN_LEAST_PX = 8 };

struct pattern_search {
    int columns, rows;
    int width_px; /* of the widest stripe */
    struct axis_line axis;
    float *mean;    /* attenuation; overwritten */
    float *noise;   /* a sample of the mean's own noise; overwritten */
    float *pattern; /* the result */
};

bool pattern_find(const struct pattern_search *search, struct pool *pool, struct error *error);

#endif
