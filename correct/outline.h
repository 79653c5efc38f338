/* The outline of a projection, by which the kind of its values is judged. */
#ifndef FDK_CORRECT_OUTLINE_H
#define FDK_CORRECT_OUTLINE_H

#include "correct/calibration.h"

enum { OUTLINE_BANDS = 8, OUTLINE_CELLS = 48, OUTLINE_LEAST_CELLS = 16 };

/* One projection after the gains, as a few bands of rows that are cut into cells. */
struct outline {
    int bands, cells;
    float means[OUTLINE_BANDS][OUTLINE_CELLS];
};

void outline_measure(const struct calibration *calibration, const void *samples, struct outline *outline);

#endif
