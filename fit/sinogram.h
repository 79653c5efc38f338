/* A coarse stack as a few sinograms on an ideal detector, in which any ray can be looked up by its angle and
 * its column. Each comes with a sample of its own errors, from which a test can take its null hypothesis. */
#ifndef FDK_FIT_SINOGRAM_H
#define FDK_FIT_SINOGRAM_H

#include "fit/coarse.h"

/* The rows are merged into so many overlapping bands. */
enum { SINOGRAM_BANDS = 8, SINOGRAM_LEAST_VIEWS = 16 };

/* One column of one view. `errors` is the view less the interpolation between its neighbours, scaled to the
 * noise of one view, with a random sign. So it has the spectrum of the noise, of jitter, and of the detail
 * that the angular steps are too long for. */
struct sinogram_pixel {
    float values[SINOGRAM_BANDS], errors[SINOGRAM_BANDS];
};

struct sinogram {
    int columns, view_count, band_count;
    struct sinogram_pixel *pixels; /* [view][column], and after the last view the mean of all */
    double *angles_deg;            /* rising, from 0 */
    double step_deg;               /* the median step */
    double noise;                  /* the mean square of the errors' slopes along the rows; never 0 */
    double wobble;                 /* the variance of the axis's place on the detector, in square pixels */
    double independence; /* of the pixels' errors in a view: near 1 for noise, and near 0 for jitter */
    double axis_px;      /* the column onto which the rotation axis is projected */
    /* The tangent of the fan angle, for each column from the axis. It is positive if the source moves towards
     * the last column as `angles_deg` rise. */
    double pitch;
    /* How far a feature at the rim of the field of view climbs between opposite views, in band widths. */
    float climbs[SINOGRAM_BANDS];
    bool is_monotonic; /* the stack's angles never turn back, so `angles_deg` follow its images */
};

/* `poses` has one for each image, of the coarse detector. Images within two degrees of each other make one
 * view. `is_left_out` may be NULL. With fewer than SINOGRAM_LEAST_VIEWS, only the count is valid. Free the
 * sinogram whether or not this succeeds. */
bool sinogram_create(struct pool *pool, const struct coarse_stack *stack, const struct pose *poses,
                     const bool *is_left_out, struct sinogram *sinogram, struct error *error);
void sinogram_free(struct sinogram *sinogram);

static inline const struct sinogram_pixel *sinogram_view(const struct sinogram *sinogram, int view)
{
    return sinogram->pixels + (size_t)view * (size_t)sinogram->columns;
}

static inline const struct sinogram_pixel *sinogram_mean(const struct sinogram *sinogram)
{
    return sinogram_view(sinogram, sinogram->view_count);
}

/* From the first view to the last. */
static inline double sinogram_arc_deg(const struct sinogram *sinogram)
{
    return sinogram->angles_deg[sinogram->view_count - 1];
}

#endif
