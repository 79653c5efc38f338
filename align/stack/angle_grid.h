/* Resamples a scan's projections, in any order and at any spacing, onto a grid of evenly spaced angles. A
 * node is one angle of that grid. */
#ifndef FDK_ALIGN_STACK_ANGLE_GRID_H
#define FDK_ALIGN_STACK_ANGLE_GRID_H

#include "core/error.h"
#include "core/size.h"

/* A node is interpolated linearly: (1 - fraction) * views[first] + fraction * views[second]. */
struct node_blend {
    int first, second;
    float fraction;
};

/* Angles have the sign that the config gives them, and count from the start of the arc. For a short scan the
 * grid covers only the two ends of the arc, because the rays in between have no conjugates. */
struct angle_grid {
    bool is_closed; /* a full turn */
    double arc_rad, step_rad;
    int count;   /* of nodes; 0 if no ray has a conjugate */
    int skipped; /* the nodes omitted between the two ends of a short scan */
    struct node_blend *blends;
    int *views, view_count; /* the projections to read; never more than there are nodes */

    /* The rays are rebinned to parallel views (see rebin.h) at these multiples of the step, and compared with
     * the parallel views half a turn later. */
    struct span parallel_views;

    /* For the wrap-around fit (see rebin.h), the nodes are the first and the last projections of the arc,
     * equally many of each and at their measured angles, and there is a single parallel view. */
    int wraparound_taps; /* the projections used on each side; 0 unless this is a wrap-around grid */
    double *wraparound_angles_rad;
};

struct angle_grid_request {
    const double *angles_deg; /* of each view */
    int view_count;
    double half_fan_rad;
    int max_views;
    double min_step_rad;
    /* Make a wrap-around grid. It is empty unless the arc is close to half a turn. */
    bool is_wraparound;
};

/* The caller frees the grid whether or not this succeeds. */
bool angle_grid_create(const struct angle_grid_request *request, struct angle_grid *grid,
                       struct error *error);
void angle_grid_free(struct angle_grid *grid);

/* The fractional node at which a ray with the signed fan angle gamma contributes to the first parallel view,
 * at theta, or with `half` = 1 to its conjugate: beta = theta + half * pi + gamma. */
double angle_grid_position(const struct angle_grid *grid, int half, double gamma_rad);

/* The parallel views, counted from the first, for which the scan has measured both the ray with the first fan
 * angle and, half a turn later, the ray with the second. */
struct span angle_grid_conjugate_views(const struct angle_grid *grid, double first_gamma_rad,
                                       double second_gamma_rad);

#endif
