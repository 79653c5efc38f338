/* Fits the edge spread function (ESF) across a phantom's vertical walls, and derives the MTF from it.
 *
 * Each voxel near a wall gives one linear equation: its value is the sum, over the nearby walls, of contrast
 * * ESF(distance to the wall). The ESF is piecewise linear, and is fitted by least squares. Because walls may
 * overlap in this sum, a thin shell serves as well as an isolated edge. */
#ifndef FDK_RUN_VALIDATE_EDGE_SPREAD_H
#define FDK_RUN_VALIDATE_EDGE_SPREAD_H

#include <stdbool.h>

enum { EDGE_KNOTS = 33 };

/* A wall near a voxel. Distances are in units of the fit's half-width, from -1 inside the wall to 1 outside,
 * and frequencies are in cycles per half-width. */
struct wall {
    double distance, contrast, radius_mm;
};

/* The normal equations for the ESF's values at its knots. */
struct edge_sums {
    double matrix[EDGE_KNOTS][EDGE_KNOTS], right[EDGE_KNOTS];
    double count, clipped_count, slices, contrast_squares;
    double radii_mm;  /* the walls' radii, summed with the weight contrast^2 */
    double phases[2]; /* sums of the cosine and the sine of a centred wall's sub-pixel phase */
};

void edge_add(struct edge_sums *sums, const struct wall *walls, int count, double value);

/* How evenly the voxels sample the ESF: the least weight in its middle half, divided by the mean weight. */
double edge_coverage(const struct edge_sums *sums);

/* Solves for the ESF. Returns false if it shows no edge. */
bool edge_fit(const struct edge_sums *sums, double profile[EDGE_KNOTS]);

/* The modulus of the Fourier transform of the line spread function, which is the ESF's derivative. */
double edge_mtf(const double profile[EDGE_KNOTS], double frequency);

/* The frequency at which the MTF first falls to `level`, or else the knots' Nyquist frequency. */
double edge_frequency_at(const double profile[EDGE_KNOTS], double level);

/* The centroid of the line spread function: how far the edge lies outside the true wall. */
double edge_shift(const double profile[EDGE_KNOTS]);

#endif
