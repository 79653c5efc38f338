/* Robust estimates of noise, and an edge-preserving smoother, for both stages of the search for the fixed
 * pattern. */
#include "core/size.h"
#include "core/statistics.h"
#include "correct/rings/pattern.h"

#include <math.h>
#include <stdlib.h>

/* The doubles of scratch space that a line needs. */
static size_t smoother_scratch_count(int count)
{
    return 5 * ((size_t)count + 2);
}

enum { SCATTER_LINES = 64 };

bool lines_create(int count, struct lines *lines, struct error *error)
{
    lines->scratch = calloc(smoother_scratch_count(count) + (size_t)count, sizeof(double));
    if (!lines->scratch)
        return OUT_OF_MEMORY(error, "a search for ring artefacts");
    lines->values[0] = (void *)(lines->scratch + smoother_scratch_count(count));
    lines->values[1] = lines->values[0] + count;
    return true;
}

/* The scatter of `count` lines of `length` values, from fourth differences of values `lag` apart. Those
 * have 70 times the variance of white noise. */
static bool scatter_of_lines(const float *image, int length, ptrdiff_t step, int lag, int count,
                             ptrdiff_t line_step, float *scatter, struct error *error)
{
    const int used = int_min(count, SCATTER_LINES);
    float *differences = malloc((size_t)used * (size_t)length * sizeof *differences);
    if (!differences)
        return OUT_OF_MEMORY(error, "a search for ring artefacts");
    const ptrdiff_t apart = step * lag;
    size_t found = 0;
    for (int line = 0; line < used; line++)
        for (int i = 2 * lag; i + 2 * lag < length; i++) {
            const float *value = image + (2 * line + 1) * count / (2 * used) * line_step + i * step;
            differences[found++] =
                value[-2 * apart] + value[2 * apart] - 4 * (value[-apart] + value[apart]) + 6 * *value;
        }
    *scatter = statistics_scatter(differences, found) / sqrtf(70);
    free(differences);
    return true;
}

bool scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    return scatter_of_lines(image, columns, 1, 1, rows, columns, scatter, error);
}

bool blurred_scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    float wide = 0;
    if (!scatter_of_rows(image, columns, rows, scatter, error) ||
        !scatter_of_lines(image, columns, 1, 2, rows, columns, &wide, error))
        return false;
    /* Doubling the lag multiplies the differences of a smooth sample by 16, and those of a blurred pattern by
     * less than 8. */
    *scatter = wide < 8 * *scatter ? fmaxf(*scatter, wide) : *scatter;
    return true;
}

bool scatter_of_columns(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    return scatter_of_lines(image, rows, columns, 1, columns, 1, scatter, error);
}

enum { ROUNDS = 7 };

static double squared_curvature(const double *line, int i)
{
    const double curvature = line[i] - 2 * line[i + 1] + line[i + 2];
    return curvature * curvature;
}

/* Lowers the penalty where the last curve is bent. weights[i + 2] belongs to the curvature at i + 1; two
 * zeros lie at each end. */
static void update_weights(const struct smoothing *smoothing, const double *line, int count, double *weights)
{
    const double scale = smoothing->adaptivity / (4 * smoothing->noise * smoothing->noise);
    weights[0] = weights[1] = weights[count] = weights[count + 1] = 0;
    for (int i = 0; i + 2 < count; i++) {
        const double nearby = squared_curvature(line, i > 0 ? i - 1 : i) + 2 * squared_curvature(line, i) +
                              squared_curvature(line, i + 3 < count ? i + 1 : i);
        weights[i + 2] = 1 / (1 / smoothing->penalty + scale * nearby);
    }
}

/* The system has five diagonals and is positive definite, so it is solved by L D L^T without pivoting. */
static void solve(const float *values, const double *weights, int count, double *line, double *work)
{
    double *pivots = work, *first = pivots + count + 2, *second = first + count + 2;
    for (int i = 0; i < count; i++) {
        pivots[i] = 1 + weights[i + 2] + 4 * weights[i + 1] + weights[i];
        first[i] = -2 * (weights[i + 2] + weights[i + 1]);
        line[i] = values[i];
    }
    for (int i = count; i < count + 2; i++)
        pivots[i] = first[i] = line[i] = 0;
    for (int i = 0; i < count; i++) {
        const double inverse = 1 / pivots[i], near = first[i] * inverse, far = weights[i + 2] * inverse;
        pivots[i + 1] -= near * first[i];
        first[i + 1] -= near * weights[i + 2];
        pivots[i + 2] -= far * weights[i + 2];
        line[i + 1] -= near * line[i];
        line[i + 2] -= far * line[i];
        line[i] *= inverse;
        first[i] = near;
        second[i] = far;
    }
    for (int i = count - 1; i >= 0; i--)
        line[i] -= first[i] * line[i + 1] + second[i] * line[i + 2];
}

/* Whittaker's smoother: the curve z that minimises sum (y - z)^2 + sum w (z'')^2. Each round lowers the
 * weights w where the last curve was bent, so corners stay sharp while straight parts are smoothed
 * strongly. */
void smoother_run(const struct smoothing *smoothing, float *values, int count, double *scratch)
{
    double *line = scratch, *weights = line + count + 2, *work = weights + count + 2;
    for (int i = 0; i < count; i++)
        line[i] = values[i];
    for (int round = 0; round < (smoothing->adaptivity > 0 ? ROUNDS : 1); round++) {
        update_weights(smoothing, line, count, weights);
        solve(values, weights, count, line, work);
    }
    for (int i = 0; i < count; i++)
        values[i] = (float)line[i];
}
