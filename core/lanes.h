/* Groups views that a turn about the axis maps onto each other, so that one texture fetch serves them all.
 *
 * A layer has 1, 2 or 4 lanes. Lane l holds the view that stands l / lanes of a turn after lane 0's. That
 * view sees a voxel, turned by the same amount, exactly where lane 0's view sees the voxel itself. */
#ifndef FDK_CORE_LANES_H
#define FDK_CORE_LANES_H

#include "core/grid.h"
#include "core/orbit.h"

enum {
    EMPTY_SLOT = -1,
    /* Slots always come in whole multiples of this, so that layers and pairs of slots are never split. */
    SLOT_MULTIPLE = 4,
};

struct lane_layout {
    int view_count, lanes, layer_count;
    int slot_count; /* layer_count * lanes, rounded up */
    int *views;     /* the view in slot layer * lanes + lane, or EMPTY_SLOT; no layer's lane 0 is empty */
    char reason[256];
};

/* Picks the layout, of up to `most_lanes`, that needs the fewest fetches. `radius_mm` bounds the voxels. */
bool lanes_choose(const struct pose *poses, const struct orbit *orbit, const struct grid *grid,
                  double radius_mm, int most_lanes, struct lane_layout *layout, struct error *error);
void lanes_free(struct lane_layout *layout);

#endif
