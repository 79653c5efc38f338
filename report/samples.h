/* Collects the voxels that the report shows, while the slices are being written. Each sample has a fixed
 * position in the buffers, so slices may arrive in any order, from any thread, and more than once. */
#ifndef FDK_REPORT_SAMPLES_H
#define FDK_REPORT_SAMPLES_H

#include "core/encoding.h"
#include "run/resume/slice_observer.h"

/* The most pixels along a side of a picture in the report. A browser displays it smaller than this. */
enum { LONGEST_SIDE = 512 };

/* A rectangle of voxels in a plane perpendicular to x, y or z. It holds counts[0] x counts[1] samples, evenly
 * spaced if there are more voxels than that. */
struct patch {
    int axes[2], position; /* the axes along a row and a column; the voxel index along the third */
    struct span voxels[2];
    int counts[2];
    float *values; /* in the output's unit */
};

/* Three whole slices, then full-resolution crops of axial slices. Edges at three heights distinguish a wrong
 * axis tilt from a wrong centre of rotation. */
enum patch_name {
    PATCH_XY,
    PATCH_XZ,
    PATCH_YZ,
    PATCH_LOW_EDGE,
    PATCH_EDGE,
    PATCH_HIGH_EDGE,
    PATCH_AXIS,
    PATCH_COUNT
};

struct samples {
    const struct grid *grid;
    const struct mask *mask;
    struct encoding encoding;
    struct patch patches[PATCH_COUNT];

    /* For the histogram: a random sample of the voxels in the field of view, or all of them if they are few.
     */
    float *scattered;
    int scattered_slices, scattered_in_slice;
    size_t scattered_count;
};

static inline size_t patch_count(const struct patch *patch)
{
    return (size_t)patch->counts[0] * (size_t)patch->counts[1];
}

/* The grid and the mask must outlive the samples. Free the samples whether or not this succeeds. */
bool samples_create(const struct grid *grid, const struct mask *mask, const struct encoding *encoding,
                    struct samples *samples, struct error *error);
void samples_free(struct samples *samples);

void samples_take(struct samples *samples, struct span slices, const void *voxels);

/* Call once, after the last slice. Drops the histogram's samples that the mask set to 0 in the top and bottom
 * slices, which would be counted as air. */
void samples_drop_masked(struct samples *samples);

/* Copies the samples of slice z to or from `bytes`, and returns their size in bytes. They are stored in the
 * journal, so increase SAMPLES_LAYOUT whenever the choice of voxels changes. */
enum { SAMPLES_LAYOUT = 1 };
size_t samples_move(struct samples *samples, int z, enum preview_transfer move, void *bytes);

#endif
