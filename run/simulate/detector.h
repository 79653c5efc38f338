/* A simulated detector: converts line integrals to recorded values, with gain, offset and Poisson noise. */
#ifndef FDK_RUN_SIMULATE_DETECTOR_H
#define FDK_RUN_SIMULATE_DETECTOR_H

#include "config/config.h"
#include "core/sample.h"

/* If the config names flat-field or dark-field images, each pixel has its own gain or offset, so that a wrong
 * correction shows as ring artefacts. */
struct detector {
    enum pixel_values values;
    enum sample_type type;
    double photons;
    uint64_t seed;
    int columns, rows;
    float *dark, *flat; /* for each pixel */
    /* The beam-hardening correction of the scanner's file. The detector applies its inverse. */
    struct polynomial hardening;
};

bool detector_create(const struct config *config, struct detector *detector, struct error *error);
void detector_free(struct detector *detector);

/* Turns one row of line integrals into recorded values. The noise depends only on the seed, the view and the
 * row. */
void detector_record_row(const struct detector *detector, int view, int row, const double *integrals,
                         float *values);

#endif
