/* Whatever is derived from the pixels, settled once from the flats, the darks and a fixed sample of whole
 * views. No slab decides anything by itself. */
#ifndef FDK_RECON_CALIBRATION_H
#define FDK_RECON_CALIBRATION_H

#include "kernels/recipe.h"
#include "recon/scan.h"

struct calibration {
    struct row_recipe row;    /* only the members up to attenuation_limit */
    struct pixel_gain *gains; /* for each pixel; NULL if row.uniform_gain serves them all */
    bool is_truncated[2];     /* the sample reaches past the first column; past the last */
};

/* Holds as many images at once as `memory_bytes` allows, and at least one. Free the calibration in any case.
 */
bool calibration_measure(const struct projections_config *config, const struct scan *scan, struct pool *pool,
                         uint64_t memory_bytes, const struct observer *observer,
                         struct calibration *calibration, struct error *error);
void calibration_free(struct calibration *calibration);

/* The least memory that calibration_measure() gets by with. */
uint64_t calibration_least_bytes(const struct scan *scan);

/* Reads rows of a view as attenuation, which is always finite. */
bool calibration_read_attenuation(const struct calibration *calibration, const struct scan *scan, int view,
                                  struct span rows, float *attenuation, struct error *error);

#endif
