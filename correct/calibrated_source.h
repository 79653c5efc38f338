/* The source through which the engine reads a calibrated scan. It wraps the scan's projections, and
 * delivers them thinned, rotated, cropped and binned, with zingers left out of the bins, and with the
 * calibration's steps applied. */
#ifndef FDK_CORRECT_CALIBRATED_SOURCE_H
#define FDK_CORRECT_CALIBRATED_SOURCE_H

#include "correct/calibration.h"

struct calibrated_source {
    struct source source;
    const struct scan *scan;
    const struct calibration *calibration;
    struct strided_array array;
};

/* The result must stay in place. It holds nothing that needs freeing. */
void calibrated_source_init(const struct scan *scan, const struct calibration *calibration,
                            struct calibrated_source *calibrated);

/* How many rows of the scan a read takes beyond its own, on each side. */
int calibrated_source_halo_rows(const struct calibration *calibration);

/* How the kernels are to convert what this source delivers. */
struct row_parameters calibrated_source_row(const struct calibration *calibration);

#endif
