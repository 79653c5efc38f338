/* A simulated detector: what it records of a line integral, pixel by pixel. */
#ifndef FDK_RUN_SIMULATE_DETECTOR_H
#define FDK_RUN_SIMULATE_DETECTOR_H

#include "config/config.h"
#include "core/sample.h"

/* Where the config names images of flats or darks, the pixels differ, so that a wrong correction shows. */
struct detector {
    enum pixel_values values;
    enum sample_type type;
    double photons;
    uint64_t seed;
    int columns, rows;
    float *dark, *flat;          /* for each pixel */
    struct polynomial hardening; /* of the scanner's file; the recorded values are those that it corrects */
};

bool detector_create(const struct config *config, struct detector *detector, struct error *error);
void detector_free(struct detector *detector);

/* Turns one row of line integrals into recorded values. The noise depends only on the seed, the view and the
 * row. */
void detector_record_row(const struct detector *detector, int view, int row, const double *integrals,
                         float *values);

#endif
