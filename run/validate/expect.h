/* What a sound FDK makes of a job, from theory alone. The default limits rest on it. */
#ifndef FDK_RUN_VALIDATE_EXPECT_H
#define FDK_RUN_VALIDATE_EXPECT_H

#include "geometry/coverage.h"
#include "job/job.h"

/* A pixel is a binned one, scaled to the axis. Frequencies are in cycles a pixel. */
struct expectation {
    double pixel_mm, row_mm;
    enum ramp_window window;
    double cutoff;
    int bin;
    double averaged_px;  /* the width of the mean that filter.antialias takes, else 1 */
    double blur;         /* the width of an edge, against Ram-Lak's */
    struct reach margin; /* beyond it, a surface leaves a voxel alone */
    struct sampled_region sampled_region;
    double noise_per_mm;   /* of a voxel, from the photons */
    double log_bias;       /* few photons make attenuation read high by this share */
    double voxels_in_cell; /* that share one sample of the noise */
    double step_per_mm;    /* of an integer type, else 0 */
    bool is_one_sided;     /* most rays are measured once, so the cone's errors do not cancel */
};

bool expectation_make(const struct job *job, const struct phantom *phantom, struct expectation *expectation,
                      struct error *error);

double expectation_mtf(const struct expectation *expectation, double frequency);
double expectation_frequency_at(const struct expectation *expectation, double level);

/* A wall that is centred on the axis falls on the same spot of a pixel in every view, and shows that spot. */
bool expectation_is_centred(const struct expectation *expectation, const struct shape *shape);

/* Of the blur, along x or y. */
double expectation_variance_px2(const struct expectation *expectation);

/* Where the MTF falls to 50% after a further Gaussian blur. A negative variance counts as none. */
double expectation_blurred_mtf_50(const struct expectation *expectation, double variance_px2);

#endif
