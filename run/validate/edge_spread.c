#include "run/validate/edge_spread.h"

#include "core/size.h"

#include <math.h>
#include <string.h>

static const double KNOT_STEP = 2.0 / (EDGE_KNOTS - 1);

static int knot_before(const struct wall *wall, double weights[2])
{
    const double position = (wall->distance + 1) / KNOT_STEP;
    const int knot = int_clamp((int)position, 0, EDGE_KNOTS - 2);
    weights[1] = wall->contrast * (position - knot);
    weights[0] = wall->contrast - weights[1];
    return knot;
}

void edge_add(struct edge_sums *sums, const struct wall *walls, int count, double value)
{
    for (int i = 0; i < count; i++) {
        double weights[2], others[2];
        const int knot = knot_before(&walls[i], weights);
        for (int j = 0; j < count; j++) {
            const int other = knot_before(&walls[j], others);
            for (int pair = 0; pair < 4; pair++)
                sums->matrix[knot + pair / 2][other + pair % 2] += weights[pair / 2] * others[pair % 2];
        }
        sums->right[knot] += weights[0] * value;
        sums->right[knot + 1] += weights[1] * value;
        sums->contrast_squares += walls[i].contrast * walls[i].contrast;
        sums->radii_mm += walls[i].contrast * walls[i].contrast * walls[i].radius_mm;
    }
    sums->count++;
}

double edge_coverage(const struct edge_sums *sums)
{
    double least = INFINITY, sum = 0;
    for (int knot = 1; knot < EDGE_KNOTS - 2; knot++) {
        const double weight = sums->matrix[knot][knot] + sums->matrix[knot + 1][knot + 1];
        sum += weight;
        if (knot >= EDGE_KNOTS / 4 && knot < EDGE_KNOTS - 1 - EDGE_KNOTS / 4)
            least = fmin(least, weight);
    }
    return sum > 0 ? least * (EDGE_KNOTS - 3) / sum : 0;
}

/* The line spread function between this knot and the next. A Tukey window tapers it towards the ends, where
 * it is only noise. */
static double line_spread_at(const double profile[EDGE_KNOTS], int knot, double *distance)
{
    *distance = (knot + 0.5) * KNOT_STEP - 1;
    return (profile[knot] - profile[knot + 1]) * pow(cos(M_PI * fmax(fabs(*distance) - 0.5, 0)), 2);
}

static double edge_height(const double profile[EDGE_KNOTS])
{
    double sum = 0, distance;
    for (int knot = 0; knot < EDGE_KNOTS - 1; knot++)
        sum += line_spread_at(profile, knot, &distance);
    return sum;
}

bool edge_fit(const struct edge_sums *sums, double profile[EDGE_KNOTS])
{
    double matrix[EDGE_KNOTS][EDGE_KNOTS];
    memcpy(matrix, sums->matrix, sizeof matrix);
    memcpy(profile, sums->right, sizeof sums->right);
    /* A small penalty on the second differences (Tikhonov regularisation) determines knots that no voxel is
     * near. The system is then solved by Gauss-Jordan elimination. */
    static const double SECOND_DIFFERENCE[3] = {1, -2, 1};
    for (int knot = 0; knot < EDGE_KNOTS - 2; knot++)
        for (int i = 0; i < 9; i++)
            matrix[knot + i / 3][knot + i % 3] +=
                3e-4 * sums->contrast_squares * SECOND_DIFFERENCE[i / 3] * SECOND_DIFFERENCE[i % 3];
    for (int pivot = 0; pivot < EDGE_KNOTS; pivot++) {
        if (!(matrix[pivot][pivot] > 0))
            return false;
        for (int row = 0; row < EDGE_KNOTS; row++) {
            const double factor = row == pivot ? 0 : matrix[row][pivot] / matrix[pivot][pivot];
            for (int column = 0; column < EDGE_KNOTS; column++)
                matrix[row][column] -= factor * matrix[pivot][column];
            profile[row] -= factor * profile[pivot];
        }
    }
    for (int knot = 0; knot < EDGE_KNOTS; knot++)
        profile[knot] /= matrix[knot][knot];
    return edge_height(profile) > 0.3;
}

double edge_mtf(const double profile[EDGE_KNOTS], double frequency)
{
    double real = 0, imaginary = 0, distance;
    for (int knot = 0; knot < EDGE_KNOTS - 1; knot++) {
        const double spread = line_spread_at(profile, knot, &distance);
        real += spread * cos(2 * M_PI * frequency * distance);
        imaginary += spread * sin(2 * M_PI * frequency * distance);
    }
    /* The line spread function is constant between knots, which multiplies its transform by a sinc. */
    const double phase = M_PI * frequency * KNOT_STEP;
    return hypot(real, imaginary) / edge_height(profile) * (phase > 0 ? sin(phase) / phase : 1);
}

double edge_frequency_at(const double profile[EDGE_KNOTS], double level)
{
    const double step = 0.01;
    double before = 1;
    for (int i = 1; i * step < 0.5 / KNOT_STEP; i++) {
        const double now = edge_mtf(profile, i * step);
        if (now <= level)
            return step * (i - (level - now) / (before - now));
        before = now;
    }
    return 0.5 / KNOT_STEP;
}

double edge_shift(const double profile[EDGE_KNOTS])
{
    double moment = 0, distance;
    for (int knot = 0; knot < EDGE_KNOTS - 1; knot++) {
        const double spread = line_spread_at(profile, knot, &distance);
        moment += spread * distance;
    }
    return moment / edge_height(profile);
}
