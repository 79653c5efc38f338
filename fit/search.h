/* Searches the descriptions of a scan's geometry near a stated one for those with the least misfit. */
#ifndef FDK_FIT_SEARCH_H
#define FDK_FIT_SEARCH_H

#include "fit/misfit.h"

enum pose_order { ORDER_AS_STATED, ORDER_REVERSED, ORDER_BY_ANGLE };

/* A change to the stated poses. */
struct variant {
    double scale;          /* of each angle's distance from the first; negative for the other direction */
    double shift_px;       /* is added to the axis's column, in the stack's pixels */
    enum pose_order order; /* in which the poses are given to the views */
    struct misfit misfit;
};

struct search {
    const struct fit_context *context;
    const struct coarse_stack *stack;
    int view_count;
    struct pose *stated, *tried; /* for each view of the scan, and each image; of the stack's detector */
    double *turns_rad;           /* from the first view, unwrapped */
    struct pose_angle *by_angle;
    double range_deg;    /* of the stated angles, with one step beyond the last */
    double complete_deg; /* the least range that measures every ray: 180 degrees and the fan angle */
    double axis_px;      /* from the middle of the uncropped image, in the stack's pixels */
    bool is_monotonic;   /* the angles never turn back */
    bool is_even;        /* and their steps are equal */
};

/* `poses` are those of all the scan's views, before coarse_pose(). The stack must outlive the search. Close
 * it whether or not this succeeds. */
bool search_open(const struct fit_context *context, const struct coarse_stack *stack,
                 const struct pose *poses, int view_count, struct search *search, struct error *error);
void search_close(struct search *search);

/* Fills in a variant's misfit. */
bool search_measure(const struct search *search, struct variant *variant, struct error *error);

static inline double search_range_deg(const struct search *search, const struct variant *variant)
{
    return search->range_deg * fabs(variant->scale);
}

/* The figure by which angles are compared: the moving misfit, times a handicap for a short arc. That measures
 * few rays twice, so it can fit data that no volume explains. */
double search_score(const struct search *search, const struct variant *variant);

/* Each of these starts from a measured variant, and replaces it with any better one that it finds. */

/* Tries one other. The axis is compared by the whole misfit, and anything else by search_score(). */
bool search_try_axis(const struct search *search, struct variant other, struct variant *best,
                     struct error *error);
bool search_try(const struct search *search, struct variant other, struct variant *best, struct error *error);

/* Tries the other sign of an offset detector's axis, and then moves the axis by up to four of its pixels. */
bool search_axis(const struct search *search, struct variant *best, struct error *error);

/* Tries the other direction and orders, and ranges near the stated one. If one of those fits better, or if
 * `is_thorough`, it goes on to all usual ranges. */
bool search_angles(const struct search *search, bool is_thorough, struct variant *best, struct error *error);

#endif
