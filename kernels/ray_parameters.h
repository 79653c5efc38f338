/* The forward projector's parameters: everything that decides a pixel's value, apart from the voxels. They
 * follow from the poses and the grid alone, never from how the work is divided. */
#ifndef FDK_KERNELS_RAY_PARAMETERS_H
#define FDK_KERNELS_RAY_PARAMETERS_H

#include "core/grid.h"
#include "kernels/ray.h"

struct pose;

enum { RAY_TURNS = 4, RAY_NO_VIEW = -1 };

/* Views whose rays are traced together. The pose of views[k] is that of views[0], turned by k quarters
 * counter-clockwise about the grid's middle, as seen from above. Any but the first may be RAY_NO_VIEW. */
struct ray_group {
    int views[RAY_TURNS];
};

struct ray_parameters {
    struct ray_grid grid;
    int view_count;
    struct ray_view *views; /* each view's own, by its index */

    /* Each view is in one group, and neighbouring groups have similar poses. With one lane, a group is one
     * view. Four lanes imply a grid that is square and centred in x and y, and no z among the main axes. */
    int lanes; /* 1 or RAY_TURNS */
    int group_count;
    struct ray_group *groups;

    bool is_main_axis[3]; /* of any ray; it may be set for an axis that just fails to be one */
    /* Interpolate in float arithmetic, exactly as kernels/ray.h says, so that transpose() is the transpose to
     * rounding. It implies one lane. Otherwise a GPU may use its texture units, and half floats. */
    bool is_exact;
};

struct ray_problem {
    const struct pose *poses;
    int view_count, columns, rows;
    struct grid grid;
    bool is_exact;
    int most_lanes;
};

/* Takes any poses that are not degenerate. Free the parameters whether or not this succeeds. */
bool ray_parameters_create(const struct ray_problem *problem, struct ray_parameters *parameters,
                           struct error *error);
void ray_parameters_free(struct ray_parameters *parameters);

/* The pixels of a view whose rays may sample a box of voxels: pixels[0] gets the columns, pixels[1] the rows.
 */
void ray_footprint(const struct ray_grid *grid, const struct ray_view *view, const struct span box[3],
                   struct span pixels[2]);

/* The rows whose rays may sample some slices, in any view of some groups. */
struct span ray_rows_of_slices(const struct ray_parameters *parameters, struct span groups,
                               struct span slices);

#endif
