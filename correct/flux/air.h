/* Finds the air in the projections, and measures its level in each of them.
 *
 * To read little, it looks only at a few bands of rows, each cut into cells of one or more columns. Air is
 * the brightest set of cells that have one level and lie side by side. Whether such a background really is
 * air, or a wide sample, is for correct/flux/background.c to decide. */
#ifndef FDK_CORRECT_FLUX_AIR_H
#define FDK_CORRECT_FLUX_AIR_H

#include "correct/image_pass.h"

enum {
    AIR_BANDS = 5,
    AIR_BAND_ROWS = 6,
    AIR_MOST_BANDS = 16, /* of a search that covers all rows */
    AIR_CELLS_ACROSS = 128,
    AIR_CELLS = AIR_BANDS * AIR_CELLS_ACROSS,
};

/* An ordinary source drifts by up to this much between the flat fields and the projections, and its beam
 * varies by as much across the detector. */
static const float AIR_NEAR_ATTENUATION = 0.12F;

/* One view's cells, band by band. Each holds the mean of its pixels after the gains, or NaN if all are bad.
 */
struct air_cells {
    float means[AIR_MOST_BANDS][AIR_CELLS_ACROSS];
};

int air_band_count(const struct scan *scan);
struct span air_band_rows(const struct scan *scan, int band);

/* Fills in the cells of some rows. `samples` starts at the first of them. */
void air_measure_rows(const struct scan *scan, const struct calibration *calibration, struct span rows,
                      const void *samples, float means[AIR_CELLS_ACROSS]);

/* The same for one of the air_band_count() bands. */
void air_measure_band(const struct scan *scan, const struct calibration *calibration, int band,
                      const void *samples, struct air_cells *cells);

/* The cells that show air. All levels, offsets and noises are attenuations. */
struct air {
    int across, bands;
    bool takes_logarithm;
    int cell_count; /* in the bands that are used; 0 if there is no air */
    bool is_air[AIR_MOST_BANDS][AIR_CELLS_ACROSS];
    bool is_used[AIR_MOST_BANDS];                    /* the few bands that suffice to measure a view */
    float offsets[AIR_MOST_BANDS][AIR_CELLS_ACROSS]; /* of each cell from the air's level, in every view */
    float level;                                     /* in a typical view */
    float noise;                                     /* of a cell, from view to view */
    float scatter;                                   /* of the offsets */
    float pixels_per_cell;
    float share;         /* of all cells, that are air */
    bool has_both_sides; /* in the bands that are used */
    /* The offsets are fitted by c + curvature x^2, with x from -1 to 1 across the image. Air gives 0, and a
     * solid sample that fills the view gives less. */
    float curvature, curvature_error;
};

/* Finds the air in the cells of some views, which are first divided by `air_level`. */
bool air_find(const struct scan *scan, const struct calibration *calibration, const struct air_cells *views,
              int view_count, int bands, double air_level, struct air *air, struct error *error);

/* x^2 of a cell, with x from -1 to 1 across the image. */
float air_squared_place(const struct air *air, int cell);

/* Whether a cell entered the fit of the curvature. */
bool air_is_fitted(const struct air *air, int band, int cell);

/* The greatest attenuation, above the air's level, of the ends of the bands; ends with `most` or more are
 * taken for the sample and ignored. */
float air_shading(const struct air *air, float most);

/* What the air's cells read in one view. */
struct air_reading {
    float level;       /* NaN if too few cells agree on one */
    float error;       /* its standard deviation */
    float inward_rise; /* the attenuation of the inner half of those cells, less that of the outer half */
    float band_excess; /* the mean of all cells of the bands, above the level */
};

struct air_reading air_read(const struct air *air, const struct air_cells *cells, double air_level);

/* Puts the range of calibration->flux into the findings, and tells the user of it. */
void air_report_flux(const struct calibration_context *context);

#endif
