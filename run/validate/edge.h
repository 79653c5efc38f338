/* The profile across a phantom's walls, and its MTF. Each voxel near a wall is one equation: the sum over the
 * walls of contrast times profile at the voxel's distance. So thin shells do as well as lone edges. */
#ifndef FDK_RUN_VALIDATE_EDGE_H
#define FDK_RUN_VALIDATE_EDGE_H

#include <stdbool.h>

enum { EDGE_KNOTS = 33 };

/* Distances run from -1, at the fit's reach inside a wall, to 1 outside. Frequencies are cycles a reach. */
struct wall {
    double distance, contrast, radius_mm;
};

/* The normal equations of a profile that is straight between its knots. */
struct edge_sums {
    double matrix[EDGE_KNOTS][EDGE_KNOTS], right[EDGE_KNOTS];
    double count, clipped_count, slices, contrast_squares;
    double radii_mm;  /* weighted by the square of the contrast */
    double phases[2]; /* the cosine and the sine of where in a pixel a centred wall falls */
};

void edge_add(struct edge_sums *sums, const struct wall *walls, int count, double value);

/* How well the voxels cover the profile's middle half: the weight at its thinnest spot, over the mean. */
double edge_coverage(const struct edge_sums *sums);

/* Returns false if no edge is there. */
bool edge_fit(const struct edge_sums *sums, double profile[EDGE_KNOTS]);

double edge_mtf(const double profile[EDGE_KNOTS], double frequency);

/* Where the MTF first falls to `level`, or the highest frequency that the knots hold. */
double edge_frequency_at(const double profile[EDGE_KNOTS], double level);

/* How far outside its wall the edge lies. */
double edge_shift(const double profile[EDGE_KNOTS]);

#endif
