/* Splits the mean of the projections into the sample, which the rotation has blurred, and the detector's
 * fixed pattern.
 *
 * A part of the sample that is round about the axis also looks the same in every projection, and must
 * stay. So no stage removes more than the scatter that it has measured, unless it finds a stripe or a
 * speck with the sample unbroken round it. And none removes what the other side of the axis shows too. */
#ifndef FDK_CORRECT_RINGS_PATTERN_H
#define FDK_CORRECT_RINGS_PATTERN_H

#include "core/pool.h"
#include "correct/axis_line.h"

enum { PATTERN_LEAST_PX = 8 };

struct pattern_search {
    int columns, rows;
    int width_px; /* of the widest stripe */
    struct axis_line axis;
    float *mean;    /* attenuation; overwritten */
    float *noise;   /* a sample of the mean's own noise; overwritten */
    float *pattern; /* the result */
};

/* A stripe or speck must stand out by this many standard deviations of the noise, plus this attenuation.
 * Fainter faults are left to the smoothing. */
#define STRIPE_SIGMAS 4.5F
#define LEAST_STRIPE_ATTENUATION 0.002F

/* The settings of a smoother that tells white noise from a curve that is smooth but for a few corners. */
struct smoothing {
    double penalty; /* on curvature; where the curve is straight, it averages about 3 penalty^(1/4) values */
    double adaptivity; /* to corners that exceed the noise; 0 for a plain low-pass filter */
    double noise;      /* the standard deviation; positive */
};

/* Needs 3 values or more. Writes the smooth line over them. */
void smoother_run(const struct smoothing *smoothing, float *values, int count, double *scratch);

static inline size_t pattern_index(const struct pattern_search *search, int column, int row)
{
    return (size_t)row * (size_t)search->columns + (size_t)column;
}

/* The second difference. */
static inline float curvature_at(const float *value)
{
    return value[-1] - 2 * value[0] + value[1];
}

/* A few lines of floats, and a smoother's scratch space. Free `scratch` alone. */
struct lines {
    float *values[2];
    double *scratch;
};

bool lines_create(int count, struct lines *lines, struct error *error);

/* The standard deviation from one value to the next, along the rows or the columns. A smooth sample or a
 * few edges do not affect it. */
bool scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error);
bool scatter_of_columns(const float *image, int columns, int rows, float *scatter, struct error *error);

/* Also sees a pattern that a scintillator or resampling has spread over neighbouring columns. */
bool blurred_scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error);

/* The share of a scatter's variance that is signal and not noise: 1 - noise^2 / scatter^2. */
static inline float wiener_gain(float scatter, float noise)
{
    return scatter > noise + 1e-6F ? 1 - noise * noise / (scatter * scatter) : 0;
}

/* The two stages. Each moves what it finds from the mean to the pattern. The second overwrites the mean
 * and the noise. */
bool pattern_take_columns(const struct pattern_search *search, struct pool *pool, struct error *error);
bool pattern_take_pixels(const struct pattern_search *search, struct pool *pool, struct error *error);

/* The functions below tell the sample's concentric layers and walls from faulty columns: a layer shows at the
 * same distance on both sides of the axis. A `profile` is attenuation across the detector, and `axis` the
 * column in it where the rotation axis appears. */

/* Gives the high-pass part of a profile, clipped so that no single wall or stripe outweighs the rest. It
 * overwrites the profile. */
void layers_fine_detail(float *profile, int count, float *detail);

/* In a short scan, layers that lie a little off the axis are symmetric about another column. Returns how
 * far that is from the axis, or 0 if the detail is not clearly symmetric. */
double layers_find_shift(const float *detail, int count, double axis);

/* Fades `pattern` to 0 along the segments in which `detail` correlates with its mirror image. */
void layers_protect_by_detail(const float *detail, int count, double axis, float *pattern);

/* The same, where the pattern itself is mirrored. */
void layers_protect_by_pattern(float *pattern, int count, double axis, float *scratch);

/* Clears each run in `stripes` that the profile has on the other side of the axis too. Where the detector
 * lacks that side, it clears them all if `detail` shows a layered sample; `detail` may be NULL. */
void layers_protect_stripes(const float *profile, const float *detail, int count, double axis,
                            float *stripes);

#endif
