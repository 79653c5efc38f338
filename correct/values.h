/* Judges whether the pixels are of the kind that projections.values names. */
#ifndef FDK_CORRECT_VALUES_H
#define FDK_CORRECT_VALUES_H

#include "correct/calibration.h"

#include <math.h>

enum { OUTLINE_BANDS = 8, OUTLINE_CELLS = 48 };

/* One projection after the gains, as a few bands of rows that are cut into cells. */
struct outline {
    int bands, cells;
    float means[OUTLINE_BANDS][OUTLINE_CELLS];
};

void outline_measure(const struct calibration *calibration, const void *samples, struct outline *outline);

/* The least 2^n - 1 that no sample exceeds. Negatives are usually counts that were subtracted from it. */
static inline double values_top_of_range(double greatest_sample)
{
    return exp2(ceil(log2(fmax(greatest_sample, 1) + 1))) - 1;
}

#endif
