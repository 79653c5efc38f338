/* Reduces a residual map to the normal equations of a robust, weighted least-squares fit of the axis, and to
 * measures of how well conjugate rays match.
 *
 * The "moving" part of the data is what changes with the angle; the "static" part is the mean over the
 * angles. For conjugate rays a and b, with the signal a + b and the residual a - b,
 *
 *     correlation = 2 sum(a b) / sum(a^2 + b^2) = sum(signal^2 - residual^2) / sum(signal^2 + residual^2). */
#ifndef FDK_ALIGN_CONJUGATE_MATCH_STATS_H
#define FDK_ALIGN_CONJUGATE_MATCH_STATS_H

#include "align/conjugate/residuals.h"

/* This fraction of the mean energy is added to denominators, so that very faint structure counts for little
 * even in noise-free data. */
#define ENERGY_FLOOR_FRACTION 1e-3

/* The noise's correlation lengths after the blur, in parallel views, rows and columns. Their product is the
 * number of values that amount to one independent value. */
static const double CORRELATED_VIEWS = 2, CORRELATED_ROWS = 3.2, CORRELATED_COLUMNS = 3;

/* For n independent values, pure noise seldom correlates by more than this over sqrt(n). */
static const double CHANCE_CORRELATION = 2;

/* If the moving part correlates by less, the sample is taken to look the same from all sides. */
static const double MIN_MOVING_CORRELATION = 0.1;

/* Blocks of this many cells are nearly independent of each other. */
enum { BLOCK_COLUMNS = 6, BLOCK_ROWS = 4 };

/* Vectors are (offset in stack columns, tilt in radians). Symmetric matrices are stored as (00, 01, 11). */
struct match_stats {
    double gradient[2];    /* J^T W r, half the gradient of the weighted squared residual */
    double hessian[3];     /* J^T W J, the Gauss-Newton Hessian, which noise in J inflates */
    double net_hessian[3]; /* the Hessian with the noise's contribution subtracted */
    double gradient_covariance[3];
    double moving_correlation, static_correlation;
    double outline_width;       /* columns on each side of the axis in which a static sample shows */
    double score, moving_score; /* match_score() of both parts, and of the moving part alone */
    /* The fractions of each part's energy, beyond noise, in which conjugate rays disagree. */
    double moving_misfit, static_misfit;
};

/* All statistics are zero for a map without structure. */
bool match_stats_compute(const struct residual_map *map, struct match_stats *stats, struct error *error);

/* The mean of signal^2 + residual^2 over the map: the scale against which structure counts as faint. */
double residual_map_energy(const struct residual_map *map);

/* Ranks trial axes. With Fisher's z = atanh(correlation) and the width w of the match in columns, for the
 * moving (m) and the static (s) part,
 *
 *     score^2 = 4 (w_m + 3) z_m^2 max(z_m^2, 1) + w_s z_s^2.
 *
 * A close match counts for much, but the widths keep a narrow overlap from winning by chance. */
double match_score(double moving_correlation, double moving_width, double static_correlation,
                   double static_width);

#endif
