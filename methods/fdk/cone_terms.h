/* What the parts of the cone correction share; see methods/fdk/cone.c. */
#ifndef FDK_METHODS_FDK_CONE_TERMS_H
#define FDK_METHODS_FDK_CONE_TERMS_H

#include "core/statistics.h"
#include "methods/fdk/row_sums.h"

enum { MOST_CONE_VIEWS = 48, PROFILE_POINTS = 1025 };

/* One of the few views from which the terms are measured. Its tables are by bin of height. */
struct cone_view {
    int index; /* in the packed order */
    struct vector source;
    float sums[ROW_SUMS][MOST_BINS];
    float hu[MOST_BINS];

    float differences[2][MOST_BINS]; /* for an offset detector: d and d' at the axis */
};

/* One circle's terms. */
struct cone_terms {
    const struct pipeline_setup *setup;
    struct height_bins bins;
    int part, view_count;
    double height_mm, sector_rad;
    float smoothing[MOST_BINS][MOST_BINS]; /* the weights with which each bin's derivative is averaged */
    float noise_gains[2][MOST_BINS];       /* of the first and the second derivative, for a step of 1 */
    float zhu[MOST_BINS];

    /* For an offset detector: the running integrals of the ramp filter's response to those, at the places of
     * a table with that side. */
    float profiles[2][PROFILE_POINTS];
    struct field_shape profile_shape;

    float *field;
    struct cone_view views[];
};

static inline double bin_height_mm(const struct height_bins *bins, int bin)
{
    return bins->first_mm + bin * bins->step_mm;
}

/* The standard deviation of the white noise in a table by bin, from its third differences, in which a
 * sample's own curvature vanishes and its edges are outliers. */
static inline float noise_in(const float *values, int count)
{
    float sizes[MOST_BINS];
    for (int i = 0; i + 3 < count; i++)
        sizes[i] = fabsf(values[i + 3] - values[i] - 3 * (values[i + 2] - values[i + 1]));
    return statistics_select(sizes, (size_t)count - 3, 0.5) / (0.6745F * sqrtf(20));
}

/* Breiman's garrote: a value within three standard deviations of 0 becomes 0, and a much larger one is kept.
 */
static inline float without_noise(float value, float noise)
{
    return fabsf(value) > 3 * noise ? value - 9 * noise * (noise / value) : 0;
}

static inline float value_in(const float *values, struct interval at)
{
    return between(values[at.first], values[at.second], at.share);
}

#endif
