/* Chooses what the channels of a texel hold, so that one texture fetch updates up to four voxels. The number
 * of channels is what compute.lanes limits; see docs/lanes.md.
 *
 * A layer of the texture holds the views that share texels. Listing them layer by layer gives the packed
 * order of the views. */
#ifndef FDK_GEOMETRY_TEXEL_LAYOUT_H
#define FDK_GEOMETRY_TEXEL_LAYOUT_H

#include "core/grid.h"
#include "geometry/orbit.h"
#include "geometry/slice_lanes.h"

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

enum texel_kind {
    TEXEL_FLOAT, /* one view's value, as a float */
    /* Four views a quarter turn apart, as halves. Each sees a voxel, rotated by as much, at the same detector
     * position at which the first sees the voxel itself. */
    TEXEL_QUARTER_TURNS,
    TEXEL_SLICES, /* one view's values for four neighbouring slices, as halves; see geometry/slice_lanes.h */
};

/* The slices that one GPU thread computes. */
#define THREAD_SLICES_OF(kind) ((kind) == TEXEL_SLICES ? 16 : 8)

struct texel_layout {
    enum texel_kind kind;
    int lanes;       /* the channels of a texel */
    int layer_views; /* 1 or 4 */
    int view_count, layer_count;
    int packed_count; /* layer_count * layer_views, rounded up */
    /* The packed order: views[layer * layer_views + step] is a view's index, or NO_VIEW where a partner is
     * missing. A layer's first view is never missing. Layers are sorted by their last view, so that a scan
     * can be reconstructed while it is acquired. */
    int *views;
    struct slice_lanes slices; /* TEXEL_SLICES only */
    double misplaced_px;       /* the most that sharing a position moves a sample */
    char reason[384];
};

struct texel_request {
    const struct orbit *orbit;
    const struct pose *poses; /* in the grid's frame */
    const struct grid *grid;
    struct span slices; /* that are computed */
    double radius_mm;   /* out to which no sample may be misplaced by more than `tolerance_px` */
    double tolerance_px;
    int most_lanes;

    bool accepts_slices;       /* TEXEL_SLICES, which is never exact */
    uint64_t slice_voxels;     /* that are computed */
    int detector_px[2];        /* columns and rows */
    struct span sampled_px[2]; /* those that the voxels project on */
    const double *axis_depths; /* as in struct slice_lanes_request */
    bool is_grid_turned;
};

/* Picks the layout that a GPU backprojects fastest. The choice depends on the request alone. */
bool texel_layout_choose(const struct texel_request *request, struct texel_layout *layout,
                         struct error *error);
void texel_layout_free(struct texel_layout *layout);

/* The pose with which the view at `index` in the packed order is backprojected: the mean pose of its layer,
 * rotated to that view's angle. */
struct pose texel_layout_pose(const struct texel_layout *layout, const struct pose *poses, int index);

#endif
