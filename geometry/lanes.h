/* Groups the samples that a symmetry of the scan maps onto each other, so that one texture fetch serves them
 * all.
 *
 * A turn: the view that stands a half or a quarter turn later sees a voxel, turned by as much, where this
 * view sees the voxel itself. The mirror: a voxel's image in the source's plane is seen in the same column of
 * an upright detector, and in the opposite row. A layer holds up to four such lanes. */
#ifndef FDK_GEOMETRY_LANES_H
#define FDK_GEOMETRY_LANES_H

#include "core/grid.h"
#include "geometry/orbit.h"

enum {
    EMPTY_SLOT = -1,
    /* Slots always come in whole multiples of this, so that layers and pairs of slots are never split. */
    SLOT_MULTIPLE = 4,
};

/* A texture unit resolves 1/256 pixel, so misplacing two samples by half of that each changes nothing. */
#define EXACT_PX (1.0 / 512)
#define NEAR_PX 0.1

struct symmetry {
    int turns;       /* equal steps round the axis: 1, 2 or 4 */
    int layer_views; /* each stands one such step after the one before */
    bool is_mirrored;
};

struct lane_layout {
    struct symmetry symmetry;
    int mirror_sum; /* the mirror takes slice z to slice mirror_sum - z */
    int view_count, lanes, layer_count;
    int slot_count; /* layer_count * layer_views, rounded up */
    /* The view in slot layer * layer_views + step, or EMPTY_SLOT; no layer's first slot is empty. Layers come
     * in the order in which the scanner completes them. */
    int *views;
    double misplaced_px; /* the most that sharing a position moves a sample */
    char reason[384];
};

struct lane_request {
    const struct orbit *orbit;
    const struct pose *poses;
    /* The same views on a detector whose middle row is level with the source. NULL rules the mirror out, for
     * the reason given. */
    const struct pose *upright_poses;
    const char *mirror_obstacle;
    double upright_stretch; /* its columns to one of the real detector's, in which tolerances are */

    const struct grid *grid;
    struct span slices; /* that are computed */
    double radius_mm;   /* out to which no sample may be misplaced by more than `tolerance_px` */
    double tolerance_px;
    int most_lanes;
};

/* Picks the layout that needs the fewest fetches. */
bool lanes_choose(const struct lane_request *request, struct lane_layout *layout, struct error *error);
void lanes_free(struct lane_layout *layout);

/* The pose that a slot is backprojected with: the mean of its layer's views, turned into its own place. */
struct pose lanes_slot_pose(const struct lane_layout *layout, const struct grid *grid,
                            const struct pose *poses, int slot);

#endif
