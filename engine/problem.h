/* A reconstruction problem: all that decides the volume, apart from the projections' pixels. It holds no
 * "auto" and no path, and nothing in the engine changes it. */
#ifndef FDK_ENGINE_PROBLEM_H
#define FDK_ENGINE_PROBLEM_H

#include "core/ramp.h"
#include "geometry/field_of_view.h"
#include "kernels/parameters.h"

struct method;

/* How a detector's samples become line integrals. */
struct detector_response {
    struct row_parameters row;      /* only the members up to `repair` */
    const struct pixel_gain *gains; /* for each pixel; NULL if row.uniform_gain serves them all */
    const float *flux;              /* for each view, the line integral that air reads; NULL for 0 */
};

struct truncation {
    bool is_truncated[2]; /* the sample reaches past the first column; past the last */
    bool extends_rows;
    double diameter_mm; /* of the sample; 0 if unknown */
};

struct filter {
    enum ramp_window window;
    double cutoff;         /* as a fraction of the Nyquist frequency */
    bool antialias;        /* a voxel larger than a pixel is the mean over ... */
    double averaged_mm[3]; /* ... this extent, which normally is the voxel's own */
};

struct problem {
    const struct method *method;

    struct pose *poses; /* for each view */
    struct orbit orbit; /* what the poses amount to */
    struct detector_response detector;
    struct truncation truncation;
    struct filter filter;
    bool corrects_cone;

    struct volume_request volume; /* with nothing left open */
    struct encoding encoding;

    /* Views that a symmetry maps onto each other share a texture fetch, which changes the rounding. */
    int most_lanes;
    bool accepts_near_symmetry;
};

/* Frees the poses and the orbit. The detector's tables are not the problem's own. */
void problem_free(struct problem *problem);

#endif
