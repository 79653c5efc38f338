/* What the steps of pattern_find() share. */
#ifndef FDK_CORRECT_PATTERN_STEPS_H
#define FDK_CORRECT_PATTERN_STEPS_H

#include "correct/pattern.h"
#include "correct/smoother.h"

static inline size_t pattern_index(const struct pattern_search *search, int column, int row)
{
    return (size_t)row * (size_t)search->columns + (size_t)column;
}

static inline float bend_at(const float *value)
{
    return value[-1] - 2 * value[0] + value[1];
}

/* A few lines of floats, and a smoother's scratch space. Free `scratch` alone. */
struct lines {
    float *values[2];
    double *scratch;
};

bool lines_create(int count, struct lines *lines, struct error *error);

/* The standard deviation of neighbouring values, unmoved by a smooth sample or a few edges. */
bool scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error);
bool scatter_of_columns(const float *image, int columns, int rows, float *scatter, struct error *error);

/* Also sees a pattern that a scintillator or resampling has spread over neighbouring columns. */
bool blurred_scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error);

/* The share of a scatter's variance that is not just noise. */
static inline float strength_of(float scatter, float noise)
{
    return scatter > noise + 1e-6F ? 1 - noise * noise / (scatter * scatter) : 0;
}

/* Each moves what it finds from the mean to the pattern. The second uses up the mean and the noise. */
bool pattern_take_columns(const struct pattern_search *search, struct pool *pool, struct error *error);
bool pattern_take_pixels(const struct pattern_search *search, struct pool *pool, struct error *error);

#endif
