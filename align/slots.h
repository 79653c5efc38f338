/* Puts a scan's views, in whatever order and spacing they come, on evenly spaced angles called slots. */
#ifndef FDK_ALIGN_SLOTS_H
#define FDK_ALIGN_SLOTS_H

#include "core/error.h"
#include "core/size.h"

/* A slot is (1 - share) of one chosen view plus `share` of another. */
struct slot_blend {
    int first, second;
    float share;
};

/* Angles are as the config writes them, counted from the start of the arc. A short scan keeps only the two
 * ends of its arc, since no ray in between is measured twice. */
struct slots {
    bool is_closed;
    double arc_rad, step_rad;
    int count;   /* 0 if no ray is measured twice */
    int skipped; /* steps left out between the two ends */
    struct slot_blend *blends;
    int *views, view_count; /* those to read: never more than there are slots */

    /* Rays are compared as parallel beams at these multiples of the step, and half a turn later. */
    struct span beams;

    /* For a fit of the seam alone (see seam.h), the slots are as many first views as last ones, at their own
     * angles, and there is one beam. */
    int seam_taps; /* the views on each side that make it; 0 unless the seam is fitted */
    double *seam_angles_rad;
};

struct slots_request {
    const double *angles_deg; /* of each view */
    int view_count;
    double half_fan_rad;
    int most_views;
    double least_step_rad;
    bool is_seam; /* no slots are made unless the arc is near half a turn */
};

/* Free the slots whether or not this succeeds. */
bool slots_create(const struct slots_request *request, struct slots *slots, struct error *error);
void slots_free(struct slots *slots);

/* Where, in slots, the first beam of the first half turn (0) or the second (1) is measured by a ray that the
 * source meets `lag_rad` later than the central one. */
double slots_position(const struct slots *slots, int half, double lag_rad);

/* The beams, counted from the first, that the scan holds for one lag in the first half turn and another in
 * the second. */
struct span slots_shared_beams(const struct slots *slots, double first_lag_rad, double second_lag_rad);

#endif
