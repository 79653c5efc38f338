/* The views of a coarse stack as a series, and the distances between them. A turning sample changes little
 * from one view to the next, so these distances give each view a scale of its own to be judged by. */
#ifndef FDK_FIT_SERIES_H
#define FDK_FIT_SERIES_H

#include "fit/fit.h"

/* The views that are not left out, in an order in which neighbours have similar angles. That is the order in
 * which they were taken, unless the angles leap about, as golden angles do. */
struct view_series {
    const struct fit_scan *checked;
    int *views, count;
    double *steps; /* series_distance() from each to the next */
};

/* Free the series whether or not this succeeds. */
bool view_series_create(const struct fit_scan *checked, struct view_series *series, struct error *error);
void view_series_free(struct view_series *series);

/* The covariance, over the pixels, of the images a - b and c - d. b and d may be NULL, for zeros. Means are
 * taken off because a change in the source's flux only adds a constant to the line integrals. */
double image_covariance(const struct coarse_stack *stack, const float *a, const float *b, const float *c,
                        const float *d);

static inline double image_variance(const struct coarse_stack *stack, const float *a, const float *b)
{
    return image_covariance(stack, a, b, a, b);
}

/* Whether a pixel lies in the outer fifth of the columns, on either side. */
static inline bool is_edge_pixel(const struct coarse_stack *stack, size_t pixel)
{
    const int column = (int)(pixel % (size_t)stack->columns);
    return 5 * int_min(column, stack->columns - 1 - column) < stack->columns;
}

float image_mean(const struct coarse_stack *stack, const float *image);

/* The variance of a - b, without the few columns that add most to it. A dense wire that is thinner than a
 * pixel can come and go between two views, and would outweigh the rest of the sample. */
double image_broad_variance(const struct coarse_stack *stack, const float *a, const float *b);

/* These take places in the series. */

static inline const float *series_measured(const struct view_series *series, int place)
{
    return coarse_image(&series->checked->stack, series->views[place]);
}

static inline const float *series_predicted(const struct view_series *series, int place)
{
    return series->checked->reprojected +
           coarse_pixels(&series->checked->stack) * (size_t)series->views[place];
}

/* The variance of the difference between two views. */
static inline double series_distance(const struct view_series *series, int a, int b)
{
    return image_variance(&series->checked->stack, series_measured(series, a), series_measured(series, b));
}

/* The variance of a view, which is its distance from a blank one. */
static inline double series_contrast(const struct view_series *series, int place)
{
    return image_variance(&series->checked->stack, series_measured(series, place), NULL);
}

/* Whether two views differ, beyond that much noise, in more columns than such a wire covers. */
bool series_is_broad(const struct view_series *series, int a, int b, double noise);

/* The angle between two views, up to pi. */
double series_angle_rad(const struct view_series *series, int a, int b);

#endif
