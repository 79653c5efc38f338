/* Simulated scans to align. The projector here shares no code with the product. */
#ifndef FDK_TESTS_ALIGN_SCENE_H
#define FDK_TESTS_ALIGN_SCENE_H

#include "core/size.h"

#include <stdbool.h>

/* An ellipsoid, or with `is_blob` a Gaussian with radii[0] as its sigma. Attenuations add. */
struct body {
    double center_mm[3], radii_mm[3], turn_deg, per_mm;
    bool is_blob;
};

struct sample {
    const struct body *bodies;
    int count;
};

/* All fit the field of view of the default scanner, whose radius is 16 mm, but for the wide rod. */
extern const struct sample SPHERES, BLOBS, HEAD, PEBBLES, WIDE_ROD, CENTRED_SPHERE, RAISED_SPHERE,
    CENTRED_ROD, CENTRED_TUBE, WOBBLING_ROD, PINS, SLEEVE, AIR;

/* A zero stands for the default in brackets. */
struct scene {
    const struct sample *sample;
    int columns, rows;        /* [128, as many] */
    double source_to_axis_mm; /* [200]; the detector is twice as far */
    double pixel_mm[2];       /* [64 mm / columns, as much] */
    double offset_px, tilt_deg, row_offset_px, yaw_deg, pitch_deg;

    double start_deg, step_deg; /* [0, a full turn] */
    const double *angles_deg;   /* in place of the two above */
    int views;                  /* [180] */
    bool is_reversed;           /* the config's angles are the true ones negated */

    bool is_stuck;                /* every projection is taken at the first angle */
    bool is_transposed;           /* the images, which must be square */
    const struct sample *fixture; /* in the beam too, but it does not turn */

    int border_px[2];    /* columns on both sides, and rows above and below, that get only `border_light` */
    double field_px;     /* so does everything beyond this radius, unless it is 0 */
    double border_light; /* transmission of the border; with `is_padded`, it hides the sample */
    bool is_padded;

    bool has_dead_band; /* three columns side by side */
    int bad_pixels;     /* and one dead column, if there are any */
    int seed;
    double photons;    /* through air [20000]; negative for no noise */
    double rings;      /* the standard deviation of the columns' gains */
    double shading;    /* the fraction of the intensity that is lost towards one corner */
    double flux_drift; /* the fraction that is lost by the last projection */
};

/* Writes scan.tif and config.json, with "auto" for all three, into the working directory. */
void scene_write(const struct scene *given);

#endif
