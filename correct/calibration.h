/* Calibration: all that is measured from the images before the reconstruction starts. It comes from the
 * flat fields, the dark fields and a fixed sample of the projections, so it does not depend on how the job
 * is split. */
#ifndef FDK_CORRECT_CALIBRATION_H
#define FDK_CORRECT_CALIBRATION_H

#include "correct/axis_line.h"
#include "kernels/parameters.h"

/* What the corrections found; zero for those that are off. */
struct correction_findings {
    uint64_t bad_pixels;
    double ring_strength; /* the RMS of the fixed pattern that was removed from the gains */
    double shading;       /* the slope that was removed from the air, as attenuation over half the detector */
    double flux_drift;    /* from the dimmest view to the brightest, as a share of the brightest */
    double air_levels[2]; /* of those two views, as shares of the flats' */
    bool has_air;         /* corrections.flux = "auto" found a region that is certainly air */
    bool has_specks;      /* the surveyed views have samples beyond the repair's above_air_margin */
    int odd_flats, odd_darks; /* images that were left out */
};

/* What the pixels evidently hold, where that is not what projections.values says. */
enum apparent_values {
    APPARENT_AS_STATED,
    APPARENT_LINE_INTEGRALS,
    APPARENT_LIKE_LINE_INTEGRALS, /* but they show no air that would prove it */
    APPARENT_NEGATIVES,
    APPARENT_COUNTS,
    APPARENT_TRANSMISSIONS
};

enum { MOST_STEPS = 32 };

/* A correction that is applied on the host; see correct/correction.h. */
struct step {
    const struct correction *correction;
    int halo_rows;    /* at most the image's rows */
    const char *name; /* of its row in the table, for the report */
};

struct calibration {
    struct row_parameters row;     /* only the members up to `repair` */
    struct pixel_gain *gains;      /* for each pixel; NULL if row.uniform_gain serves them all */
    float *flux;                   /* for each view, the attenuation of air; or NULL */
    bool is_truncated[2];          /* the sample reaches past the first column; past the last */
    float binned_zinger_margin;    /* samples this far above the air are left out of their bins; 0 for none */
    struct axis_line axis;         /* by which detector faults were told from the sample */
    bool depends_on_axis;          /* that axis is still "auto", and the result may change with it */
    bool has_undecided_pixels;     /* some pixels were left unmarked only because the axis may move */
    struct step steps[MOST_STEPS]; /* in the order in which they are applied */
    int step_count;
    struct corrections_config settings; /* the config, for the steps */
    struct correction_findings findings;
    /* Unless the config accepts wrong values, any but the stated ones end the calibration with a refusal.
     * These two members are valid even then. */
    enum apparent_values apparent_values;
    double greatest_sample; /* of the surveyed views, as it is stored */
    uint64_t least_bytes;   /* the least memory with which all this can be measured */
};

void calibration_free(struct calibration *calibration);

/* Names a difference between two calibrations that would change the voxels, or returns NULL. */
const char *calibration_difference(const struct calibration *a, const struct calibration *b,
                                   const struct scan *scan);

static inline struct pixel_gain calibration_gain(const struct calibration *calibration, size_t pixel)
{
    return calibration->gains ? calibration->gains[pixel] : calibration->row.uniform_gain;
}

static inline struct scan_gains calibration_gains(const struct calibration *calibration)
{
    return (struct scan_gains){calibration->gains, calibration->row.uniform_gain};
}

static inline float calibration_flux(const struct calibration *calibration, int view)
{
    return calibration->flux ? calibration->flux[view] : 0;
}

/* Gives each pixel a gain of its own, so that a correction can change it. Does nothing if they have one
 * already. */
bool calibration_expand_gains(struct calibration *calibration, struct error *error);

/* The limit for binning that leaves out the samples with `margin` less attenuation than the view's air. */
struct bin_limit calibration_bin_limit(const struct calibration *calibration, int view, float margin);

/* Reads raw rows of a view, binned without their zingers if calibration has found any. */
bool calibration_read_rows(const struct calibration *calibration, const struct scan *scan, int view,
                           struct span rows, void *samples, struct error *error);

#endif
