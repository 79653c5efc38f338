/* Whatever is derived from the pixels, settled once from the flats, the darks and views that depend on the
 * scan alone. No slab decides anything by itself. */
#ifndef FDK_CORRECT_CALIBRATION_H
#define FDK_CORRECT_CALIBRATION_H

#include "correct/axis_line.h"
#include "correct/image_pass.h"
#include "kernels/parameters.h"

/* What the corrections found; zero for those that are off. */
struct correction_findings {
    uint64_t bad_pixels;
    double ring_strength; /* the RMS of the gains' pattern that was taken out */
    double shading;       /* the slope of the air that was taken out: attenuation over half the detector */
    double flux_drift;    /* from the dimmest view to the brightest, as a share of the brightest */
    double air_levels[2]; /* of those two views, as shares of the flats' */
    bool has_air;         /* by which flux = "auto" could judge the views */
    bool has_specks;      /* the surveyed views have samples beyond the repair's above_air_margin */
    int odd_flats, odd_darks; /* images that were left out */
};

struct calibration {
    struct row_parameters row;  /* only the members up to `repair` */
    struct pixel_gain *gains;   /* for each pixel; NULL if row.uniform_gain serves them all */
    float *flux;                /* for each view, the attenuation of air; or NULL */
    bool is_truncated[2];       /* the sample reaches past the first column; past the last */
    float binned_zinger_margin; /* samples this far above the air stay out of their bins; 0 for none */
    struct axis_line axis;      /* that bad pixels and rings were told from the sample by */
    bool awaits_axis;           /* the bad pixels or the rings hang on an axis that is still "auto" */
    bool doubts_axis;           /* ... and pixels were spared that this axis would not explain */
    struct correction_findings findings;
    uint64_t least_bytes; /* of memory, that measuring all this gets by with */
};

/* What is known before any pixel is read. Measuring can only add to the memory that a job needs. */
struct calibration calibration_blank(const struct config *config, const struct scan *scan);

/* Holds as many images as `memory_bytes` allows, and at least one. Free the calibration in any case. */
bool calibration_measure(const struct config *config, const struct scan *scan, struct pool *pool,
                         uint64_t memory_bytes, const struct observer *observer,
                         struct calibration *calibration, struct error *error);
void calibration_free(struct calibration *calibration);

/* Measuring reads none but this many first views. */
int calibration_views_needed(const struct config *config, const struct scan *scan);

/* Names something that would make the voxels differ, or gives NULL. */
const char *calibration_difference(const struct calibration *a, const struct calibration *b,
                                   const struct scan *scan);

static inline struct pixel_gain calibration_gain(const struct calibration *calibration, size_t pixel)
{
    return calibration->gains ? calibration->gains[pixel] : calibration->row.uniform_gain;
}

static inline float calibration_flux(const struct calibration *calibration, int view)
{
    return calibration->flux ? calibration->flux[view] : 0;
}

/* For the samples of a view that have `margin` less attenuation than its air. */
struct bin_limit calibration_bin_limit(const struct calibration *calibration, int view, float margin);

/* Reads rows of a view for the kernels. Bins are without the zingers that they would hide. */
bool calibration_read_rows(const struct calibration *calibration, const struct scan *scan, int view,
                           struct span rows, void *samples, struct error *error);

/* Reads rows of a view as attenuation, which is always finite. Each row is corrected from itself alone, so
 * zingers stay. */
bool calibration_read_attenuation(const struct calibration *calibration, const struct scan *scan, int view,
                                  struct span rows, float *attenuation, struct error *error);

#endif
