/* Searches for the poses that make a scan consistent (fit/orbits/consistency.h), among those of a few
 * unknowns. */
#ifndef FDK_FIT_ORBITS_TRIALS_H
#define FDK_FIT_ORBITS_TRIALS_H

#include "fit/orbits/consistency.h"

enum { MOST_UNKNOWNS = 3 };

/* Enough terms to find the right basin, and to fit within it. */
enum { SEARCH_TERMS = 2000, FIT_TERMS = 16000 };

struct pose_family {
    const struct consistency *consistency;
    struct pose (*pose_of)(const void *context, const double *values, int image);
    const void *context;
    struct pool *pool;
};

struct trial {
    double values[MOST_UNKNOWNS];
    struct mismatch mismatch;
};

/* These fill in the mismatches; the second on the pool. */
bool trial_measure(const struct pose_family *family, struct trial *trial, int most_terms,
                   struct error *error);
bool trials_measure(const struct pose_family *family, struct trial *trials, int count, int most_terms,
                    struct error *error);

/* Moves one unknown to the best of the places that lie up to `reach` steps to each side. */
bool trial_search(const struct pose_family *family, int unknown, double step, int reach, struct trial *trial,
                  struct error *error);

struct trial_fit {
    struct trial trial;
    double uncertainties[MOST_UNKNOWNS]; /* infinite where the unknown was fixed, or is not determined */
    /* The misfit's Hessian, and the uncertainty of each unknown if the others are known. */
    double curvatures[MOST_UNKNOWNS][MOST_UNKNOWNS], alone[MOST_UNKNOWNS];
};

/* Newton's method on the misfit, from the fit's trial. `units` are the changes that move the images by one
 * coarse pixel; 0 fixes an unknown. One that the images do not determine keeps its first value. */
bool trial_fit(const struct pose_family *family, const double units[MOST_UNKNOWNS], struct trial_fit *fit,
               struct error *error);

/* Whether the terms correlate beyond doubt. */
bool trial_has_support(const struct trial *trial);

#endif
