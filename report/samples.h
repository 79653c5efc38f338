/* The few voxels that a report shows, picked from the slices as they pass by. Each has a place of its own, so
 * slices may come in any order, from any thread, and more than once. */
#ifndef FDK_REPORT_SAMPLES_H
#define FDK_REPORT_SAMPLES_H

#include "core/encoding.h"
#include "run/resume/slice_observer.h"

/* Of a picture in the report. A browser shows fewer pixels than this. */
enum { LONGEST_SIDE = 512 };

/* A rectangle of voxels square to one axis. With fewer samples than voxels, they are evenly spread. */
struct patch {
    int axes[2], level; /* the axes along a row and a column; the index along the third */
    struct span voxels[2];
    int counts[2];
    float *values; /* in the output's unit */
};

/* Three whole planes, and then crops of level slices with every voxel. Edges at three heights tell a tilted
 * axis from a shifted one. */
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

    /* Voxels from all over the mask's cylinder, or all of them if they are few. */
    float *scattered;
    int scattered_slices, scattered_in_slice;
    size_t scattered_count;
};

static inline size_t patch_count(const struct patch *patch)
{
    return (size_t)patch->counts[0] * (size_t)patch->counts[1];
}

/* The grid and the mask must outlive the samples. Free those whether or not this succeeds. */
bool samples_create(const struct grid *grid, const struct mask *mask, const struct encoding *encoding,
                    struct samples *samples, struct error *error);
void samples_free(struct samples *samples);

void samples_take(struct samples *samples, struct span slices, const void *voxels);

/* Once, after the last slice: drops the scattered samples that the end slices' mask set to 0, which would
 * pass for air. */
void samples_drop_masked(struct samples *samples);

/* Copies what was taken of one slice to or from `bytes`, and returns how many those are. They are stored, so
 * SAMPLES_LAYOUT must rise with any change to which voxels are taken. */
enum { SAMPLES_LAYOUT = 1 };
size_t samples_move(struct samples *samples, int z, enum preview_move move, void *bytes);

#endif
