/* A quick look at a few whole views, spread evenly through the scan. */
#ifndef FDK_RECON_SURVEY_H
#define FDK_RECON_SURVEY_H

#include "recon/calibration.h"

struct survey_request {
    const struct scan *scan;
    const struct calibration *calibration; /* its gains */
    bool finds_air_level;                  /* the gains only take off the darks so far */
    int images_at_once;
};

struct survey {
    double air_level;         /* 1 unless asked for */
    double brightest_level;   /* of the views, in units of the air level; 0 for attenuation */
    bool lacks_air;           /* the air level that was asked for is probably the sample's thinnest part */
    double largest_magnitude; /* of a typical view's samples; positive */
    bool is_truncated[2];     /* at the first column; at the last */
};

bool survey_views(const struct survey_request *request, struct pool *pool, struct survey *survey,
                  struct error *error);

#endif
