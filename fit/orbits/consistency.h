/* Tests the poses of a helix, a stack or laminography against the images. Those orbits lack the level,
 * opposite rays of a circle, but two other conditions hold exactly, for any sample and also under truncation:
 *
 * - Two views measure the same line integral along the chord through both their sources. In a helix the
 *   chords to the next turn are the edge of the Tam-Danielsson window; in a stack they cross the overlap
 *   of two parts.
 * - Round a closed orbit, the backprojection of the views' derivative along the source's path vanishes at
 *   every point, since it is the difference of two Hilbert transforms of the sample along the same line
 *   (Zou and Pan, Phys. Med. Biol. 49, 941, 2004). This serves for laminography. */
#ifndef FDK_FIT_ORBITS_CONSISTENCY_H
#define FDK_FIT_ORBITS_CONSISTENCY_H

#include "fit/coarse.h"
#include "geometry/orbit.h"

/* The terms are summed in groups that are nearly independent, from which uncertainties follow. */
enum { MISMATCH_GROUPS = 12 };

/* Weighted sums of squares: of what should vanish, and of its terms. */
struct mismatch {
    double residuals[MISMATCH_GROUPS], signals[MISMATCH_GROUPS];
    double count;
};

/* 0 if the condition holds, and about 1 if the terms are unrelated or there are none. */
double mismatch_misfit(const struct mismatch *mismatch);

/* The correlation of the terms as Fisher's z, times the root of their count. */
double mismatch_evidence(const struct mismatch *mismatch);

/* By how many standard errors the first has the smaller misfit. */
double mismatch_lead(const struct mismatch *first, const struct mismatch *second);

/* Whether one of the two conditions applies. */
static inline bool orbit_has_consistency(const struct orbit *orbit)
{
    return orbit->kind == ORBIT_CIRCLE ? orbit->climb_mm != 0 && orbit->is_closed : orbit->climb_mm == 0;
}

struct consistency {
    /* The same views twice: with the rows that see the sources above a view's own, and with those that see
     * the ones below. Both may be one stack, and are in laminography. */
    const struct coarse_stack *stacks[2];

    int *firsts, *partners; /* image i has chords to partners[firsts[i]] and on, by rising fan angle */

    double *shares_rad; /* in laminography, for each image */
    struct vector middle;
    double radius_mm;
};

/* `poses` are those of the stacks' images, for the scan's pixels. `orbit` is the whole scan's. Free the
 * result whether or not this succeeds. */
bool consistency_create(const struct coarse_stack *const stacks[2], const struct pose *poses,
                        const struct orbit *orbit, struct consistency *consistency, struct error *error);
void consistency_free(struct consistency *consistency);

/* For poses near to those, or with the angles negated. It looks at about `most_terms`. */
bool consistency_measure(const struct consistency *consistency, const struct pose *poses, int most_terms,
                         struct mismatch *mismatch, struct error *error);

/* The scan's rows in which a view sees the sources that are between `least_mm` and `most_mm` higher, or lower
 * if those are negative. */
struct span consistency_rows(const struct orbit *orbit, const struct pose *pose, int rows, double least_mm,
                             double most_mm);

#endif
