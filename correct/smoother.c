/* Whittaker's smoother: the line z that minimises sum (y - z)^2 + sum w (z'')^2. Each round lowers the
 * weights w where the last line bent, so corners stay sharp while straight parts grow stiff. */
#include "correct/smoother.h"

enum { ROUNDS = 7 };

size_t smoother_scratch_count(int count)
{
    return 5 * ((size_t)count + 2);
}

static double squared_bend(const double *line, int i)
{
    const double bend = line[i] - 2 * line[i + 1] + line[i + 2];
    return bend * bend;
}

/* weights[i + 2] belongs to the bend at i + 1; two zeros lie at each end. */
static void weigh_bends(const struct smoothing *smoothing, const double *line, int count, double *weights)
{
    const double scale = smoothing->pliancy / (4 * smoothing->noise * smoothing->noise);
    weights[0] = weights[1] = weights[count] = weights[count + 1] = 0;
    for (int i = 0; i + 2 < count; i++) {
        const double nearby = squared_bend(line, i > 0 ? i - 1 : i) + 2 * squared_bend(line, i) +
                              squared_bend(line, i + 3 < count ? i + 1 : i);
        weights[i + 2] = 1 / (1 / smoothing->stiffness + scale * nearby);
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

void smoother_run(const struct smoothing *smoothing, float *values, int count, double *scratch)
{
    double *line = scratch, *weights = line + count + 2, *work = weights + count + 2;
    for (int i = 0; i < count; i++)
        line[i] = values[i];
    for (int round = 0; round < (smoothing->pliancy > 0 ? ROUNDS : 1); round++) {
        weigh_bends(smoothing, line, count, weights);
        solve(values, weights, count, line, work);
    }
    for (int i = 0; i < count; i++)
        values[i] = (float)line[i];
}
