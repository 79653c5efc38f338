/* Some of the views of a calibrated scan, which can be read like the scan itself. */
#ifndef FDK_CORRECT_SUBSET_H
#define FDK_CORRECT_SUBSET_H

#include "correct/calibration.h"

struct scan_subset {
    struct scan scan;
    struct calibration calibration;
    int *views; /* each one's index in the whole scan */
};

/* Starts with no views. Free it whether or not this succeeds; the scan and the calibration must outlive it.
 */
bool scan_subset_create(const struct scan *scan, const struct calibration *calibration,
                        struct scan_subset *subset, struct error *error);

/* Views must be added in rising order. */
void scan_subset_add(struct scan_subset *subset, const struct scan *scan,
                     const struct calibration *calibration, int view);
void scan_subset_free(struct scan_subset *subset);

#endif
