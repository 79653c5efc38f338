/* Predicts from theory the resolution and the noise of a correct FDK reconstruction of a job. The default
 * limits of the validation are derived from these. */
#ifndef FDK_RUN_VALIDATE_PREDICTION_H
#define FDK_RUN_VALIDATE_PREDICTION_H

#include "geometry/coverage.h"
#include "job/job.h"

/* A pixel is a binned detector pixel, scaled to the rotation axis. Frequencies are in cycles per pixel. */
struct prediction {
    double pixel_mm, row_mm;
    enum ramp_window window;
    double cutoff;
    int bin;
    double averaged_px;  /* the width of filter.antialias's box filter, or 1 */
    double blur;         /* the width of an edge, relative to that with the Ram-Lak filter */
    struct reach margin; /* the distance beyond which a surface's blur does not affect a voxel */
    struct sampled_region sampled_region;
    double noise_per_mm;      /* the standard deviation of a voxel due to photon noise */
    double log_bias;          /* the relative bias of the attenuation, from the logarithm of few photons */
    double voxels_per_sample; /* how many voxels amount to one independent noise sample */
    double step_per_mm;       /* the quantisation step of an integer output type, or 0 */
    /* A short scan or an offset detector: most rays are measured only once, so the cone-beam errors of
     * opposite rays do not cancel. */
    bool lacks_redundancy;
};

bool prediction_compute(const struct job *job, const struct phantom *phantom, struct prediction *prediction,
                        struct error *error);

double prediction_mtf(const struct prediction *prediction, double frequency);
double prediction_frequency_at(const struct prediction *prediction, double level);

/* Whether a shape is a circle about the rotation axis. Its wall then has the same sub-pixel phase in every
 * projection, and its sharpness depends on that phase. */
bool prediction_is_centred(const struct prediction *prediction, const struct shape *shape);

/* The variance of the point spread function along x or y, from the MTF's curvature at 0. */
double prediction_variance_px2(const struct prediction *prediction);

/* The frequency at which the MTF falls to 50% after an additional Gaussian blur. A negative variance counts
 * as 0. */
double prediction_blurred_mtf_50(const struct prediction *prediction, double variance_px2);

#endif
