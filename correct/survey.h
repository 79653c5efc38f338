/* A quick look at a few whole views, spread evenly through the scan. */
#ifndef FDK_CORRECT_SURVEY_H
#define FDK_CORRECT_SURVEY_H

#include "correct/air.h"

enum { SURVEY_VIEWS = 12 };

/* Past this, attenuation is in some other unit. */
static const double MOST_LINE_INTEGRAL = 20;

struct survey {
    double air_level;         /* 1 unless asked for */
    double brightest_level;   /* of the views, in units of the air level; 0 for attenuation */
    bool lacks_air;           /* the air level that was asked for is probably the sample's thinnest part */
    double largest_magnitude; /* of a typical view's samples; positive */
    double densest;           /* attenuation, but for a few stray blocks */
    bool is_truncated[2];     /* at the first column; at the last */
    double speck_height;      /* how far the least attenuation of any sample lies below 0 */
    bool looks_inverted;      /* there is less attenuation in the middle than at the edges */
    double saturated_level, saturated_share;
    bool is_noisy;      /* below that level */
    int first_lit_view; /* of those surveyed, the first that is not black */
    int view_count;
    struct air_cells cells[SURVEY_VIEWS];
};

struct survey_request {
    bool finds_air_level; /* the gains only take off the darks so far */
    bool skips_zingers;
};

bool survey_views(const struct workbench *bench, const struct calibration *calibration,
                  struct survey_request request, struct survey *survey, struct error *error);

#endif
