/* Packs samples that a symmetry of the scan maps onto each other into the channels of one texel, so that one
 * texture fetch updates up to four voxels. The number of channels is what compute.lanes limits; see
 * docs/lanes.md.
 *
 * Rotation: the view half or a quarter of a turn later sees a voxel, rotated by as much, at the same detector
 * position at which this view sees the voxel itself. Mirror: on an upright detector, a voxel's mirror image
 * in the source's plane projects onto the same column and the opposite row.
 *
 * A layer of the texture holds the views that share texels. Listing them layer by layer gives the packed
 * order of the views. */
#ifndef FDK_GEOMETRY_TEXEL_LAYOUT_H
#define FDK_GEOMETRY_TEXEL_LAYOUT_H

#include "core/grid.h"
#include "geometry/orbit.h"

enum {
    NO_VIEW = -1,
    /* The packed order is cut only at multiples of this, so that no layer, and no pair of views that shares
     * an FFT, is ever split. */
    VIEW_MULTIPLE = 4,
};

/* Tolerances on a sample's position. A texture unit resolves 1/256 pixel, so an error of half that changes
 * nothing. */
#define EXACT_PX (1.0 / 512)
#define NEAR_PX 0.1

struct symmetry {
    int turns;       /* the order of the rotational symmetry: 1, 2 or 4 */
    int layer_views; /* each is 1 / turns of a turn after the one before */
    bool is_mirrored;
};

struct texel_layout {
    struct symmetry symmetry;
    int mirror_sum; /* the mirror takes slice z to slice mirror_sum - z */
    int view_count, lanes, layer_count;
    int packed_count; /* layer_count * layer_views, rounded up */
    /* The packed order: views[layer * layer_views + step] is a view's index, or NO_VIEW where a partner is
     * missing. A layer's first view is never missing. Layers are sorted by their last view, so that a scan
     * can be reconstructed while it is acquired. */
    int *views;
    double misplaced_px; /* the most that sharing a position moves a sample */
    char reason[384];
};

struct texel_request {
    const struct orbit *orbit;
    const struct pose *poses;
    /* The same views on a detector whose middle row is level with the source. NULL rules the mirror out, for
     * the reason given. */
    const struct pose *upright_poses;
    const char *mirror_obstacle;
    double upright_stretch; /* its columns for each of the real detector's, in which tolerances count */

    const struct grid *grid;
    struct span slices; /* that are computed */
    double radius_mm;   /* out to which no sample may be misplaced by more than `tolerance_px` */
    double tolerance_px;
    int most_lanes;
};

/* Picks the layout that needs the fewest fetches. */
bool texel_layout_choose(const struct texel_request *request, struct texel_layout *layout,
                         struct error *error);
void texel_layout_free(struct texel_layout *layout);

/* The pose with which the view at `index` in the packed order is backprojected: the mean pose of its layer,
 * rotated to that view's angle. */
struct pose texel_layout_pose(const struct texel_layout *layout, const struct grid *grid,
                              const struct pose *poses, int index);

#endif
