/* The views of a scan as a series of small images, and the distances between them. A turning sample changes
 * gradually, whereas a fault sets in from one view to the next. So the distances between neighbours give each
 * view a scale of its own to be judged by, which truncation and beam hardening do not upset. */
#ifndef FDK_FIT_SERIES_H
#define FDK_FIT_SERIES_H

#include "fit/fit.h"

enum { SERIES_MOST_COLUMNS = 32, SERIES_MOST_ROWS = 8 };

/* The views that have no fault so far, in an order in which neighbours have similar angles. That is the order
 * in which they were taken, unless the angles leap about, as golden angles do. A view's index in that order
 * is its place. */
struct view_series {
    const struct fit_scan *checked;
    struct coarse_stack stack; /* the check's, binned further against noise and aliasing */
    int *views, count;
    double *steps; /* series_distance() from each place to the next; or NULL, for a part of the images */
    /* How much the steps vary from one to the next, beyond what turning and noise make them: 0 for none, and
     * about 1 if jitter is all that they show. */
    double irregularity;
    float level_step; /* the lower quartile of the changes of the mean, which is 0.45 standard deviations of
                         flicker */
    struct span columns, rows; /* of the pixels that covariances cover; at first all */
};

/* Of a stack it takes one part; other scans have only part 0. `most_rows` is at most SERIES_MOST_ROWS. Free
 * the series whether or not this succeeds. */
bool view_series_create(const struct fit_scan *checked, int part, int most_rows, struct view_series *series,
                        struct error *error);
void view_series_free(struct view_series *series);

/* Takes out the views that have been given a fault since. Returns whether there were any. */
bool view_series_drop_faults(struct view_series *series, const struct fit *fit);

/* Room for an image of the series. */
struct small_image {
    float values[SERIES_MOST_COLUMNS * SERIES_MOST_ROWS];
};

static inline const float *series_image(const struct view_series *series, int place)
{
    return coarse_image(&series->stack, series->views[place]);
}

float image_mean(const struct view_series *series, const float *image);

struct small_image series_mean(const struct view_series *series, struct span places);

/* The covariance, over the pixels, of the images a - b and c - d. Means are taken off because a change in the
 * source's flux only adds a constant to the line integrals. */
double series_covariance(const struct view_series *series, const float *a, const float *b, const float *c,
                         const float *d);

static inline double series_variance(const struct view_series *series, const float *a, const float *b)
{
    return series_covariance(series, a, b, a, b);
}

static inline double series_distance(const struct view_series *series, int a, int b)
{
    return series_variance(series, series_image(series, a), series_image(series, b));
}

static inline double series_step(const struct view_series *series, int place)
{
    return series->steps ? series->steps[place] : series_distance(series, place, place + 1);
}

/* The mean of |a - b - offset|, without the tenth of the columns that adds most to it. Turning conserves the
 * sum of a view, so a plate that turns edge-on weighs little in this norm; and a dense wire that is thinner
 * than a pixel may come and go between two views. `b` may be NULL, for zeros. */
float series_difference(const struct view_series *series, const float *a, const float *b, float offset);

/* As shares of the width: how far a sample may slip, and how far it may jitter, which is to come back. */
static const float MOST_SLIP = 0.11F, MOST_JITTER = 0.06F;

/* series_difference() of two smoothed images whose means are matched: as they are, and after the best shift
 * of up to `most_shift` times their width. */
struct shift_fit {
    float whole, rest;
};

struct shift_fit series_fit_shift(const struct view_series *series, const float *a, const float *b,
                                  float most_shift);

/* How far the poses of two places lie apart: the angle between them, plus any shift of the image as the angle
 * that would move the rim of the field of view as far. */
double series_separation_rad(const struct view_series *series, int a, int b);

/* How far right of the images' middle the rotation axis lies at a place, as a share of their width. */
double series_axis_share(const struct view_series *series, int place);

#endif
