/* What a table of mismatches says: which way the axis should move, how surely, and whether it is an axis at
 * all. */
#ifndef FDK_ALIGN_EVIDENCE_H
#define FDK_ALIGN_EVIDENCE_H

#include "align/mismatch.h"

/* Structure with less than this share of the mean energy is too faint to count, even without noise. */
#define FAINT_SHARE 1e-3

/* How many neighbours share their noise after the blur: in beams, rows and columns. */
static const double ALIKE_BEAMS = 2, ALIKE_ROWS = 3.2, ALIKE_COLUMNS = 3;

/* Noise alone seldom gives more likeness than this over the root of the independent values. */
static const double CHANCE_LIKENESS = 2;

/* Below this moving likeness, the sample looks the same from all sides. */
static const double STILL_LIKENESS = 0.1;

/* Blocks of so many cells are nearly independent of each other. */
enum { BLOCK_COLUMNS = 6, BLOCK_ROWS = 4 };

/* Vectors are (offset in the stack's columns, tilt in radians); matrices are symmetric, as (00, 01, 11). */
struct evidence {
    double pull[2];      /* half the gradient of the weighted squared residual */
    double stiffness[3]; /* half its second derivative, as it would be if the noise were structure */
    double firmness[3];  /* ... and as it is */
    double scatter[3];   /* the covariance of the pull */
    double moving_likeness, still_likeness; /* correlations of opposite rays; see evidence.c */
    double outline_width;                   /* columns on each side in which a still sample shows */
    double score, moving_score;             /* of all; of what moves alone */
    /* The shares of the structure, beyond noise, that opposite rays do not have in common. */
    double moving_misfit, still_misfit;
};

bool evidence_weigh(const struct mismatch *mismatch, struct evidence *evidence, struct error *error);

/* The mean squared slope, against which structure counts as faint. */
double evidence_energy(const struct mismatch *mismatch);

/* Ranks supposed axes. Close likeness counts for much, but a sliver of overlap cannot win by luck. */
double evidence_score(double moving_likeness, double moving_width, double still_likeness, double still_width);

#endif
