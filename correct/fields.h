/* From flats and darks to each pixel's gain. */
#ifndef FDK_CORRECT_FIELDS_H
#define FDK_CORRECT_FIELDS_H

#include "correct/calibration.h"

/* With flats "auto", the gains only take off the darks until fields_set_air_level(). */
bool fields_measure(const struct projections_config *config, const struct workbench *bench,
                    struct calibration *calibration, struct error *error);
void fields_set_air_level(double air_level, struct calibration *calibration);

/* Gives each pixel a gain of its own, unless it has one. */
bool fields_spread_gain(struct calibration *calibration, struct error *error);

#endif
