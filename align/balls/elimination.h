/* Gaussian elimination of normal equations. The matrix [J r]' [J r] of the Jacobian J and the residuals r has
 * `size` rows and columns, the last for r. Only its upper triangle is used. */
#ifndef FDK_ALIGN_BALLS_ELIMINATION_H
#define FDK_ALIGN_BALLS_ELIMINATION_H

#include <stdbool.h>

/* Adds one equation: its derivatives, followed by its residual. */
static inline void normal_add(int size, double *restrict matrix, const double *restrict row, double weight)
{
    for (int i = 0; i < size; i++, matrix += size) {
        const double factor = weight * row[i];
        for (int j = i; factor != 0 && j < size; j++)
            matrix[j] += factor * row[j];
    }
}

/* Eliminates the first `count` unknowns, which leaves the Schur complement in the other rows. Returns false
 * if the matrix is not positive definite. */
static inline bool normal_eliminate(int size, double *matrix, int count)
{
    for (int k = 0; k < count; k++) {
        const double pivot = matrix[k * size + k];
        if (!(pivot > 0))
            return false;
        for (int i = k + 1; i < size; i++) {
            const double factor = matrix[k * size + i] / pivot;
            for (int j = i; j < size; j++)
                matrix[i * size + j] -= factor * matrix[k * size + j];
        }
    }
    return true;
}

/* After that, finds the first `count` unknowns from the others. */
static inline void normal_substitute(int size, const double *matrix, int count, double *unknowns)
{
    for (int k = count - 1; k >= 0; k--) {
        double sum = matrix[k * size + size - 1];
        for (int j = k + 1; j < size - 1; j++)
            sum -= matrix[k * size + j] * unknowns[j];
        unknowns[k] = sum / matrix[k * size + k];
    }
}

/* Both steps, for all unknowns. */
static inline bool normal_solve(int size, double *matrix, double *unknowns)
{
    if (!normal_eliminate(size, matrix, size - 1))
        return false;
    normal_substitute(size, matrix, size - 1, unknowns);
    return true;
}

#endif
