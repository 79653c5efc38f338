/* Holds slices against the phantom as they pass by, and keeps only sums. Values are in 1/mm. */
#ifndef FDK_RUN_VALIDATE_INSPECT_H
#define FDK_RUN_VALIDATE_INSPECT_H

#include "run/validate/edge.h"
#include "run/validate/expect.h"

enum { HEIGHT_BINS = 32, ZONES = 5, PICTURE_SIDE = 256 };

/* Over some voxels. `cone` is the error that the cone angle may cause in a sound FDK. */
struct moments {
    double count, clipped_count, truth, truth_squares, error, error_squares, cone, cone_squares;
};

/* Over the voxels in and around one shape. */
struct marker_sums {
    double slices, count, mass, error, cone, spill, near_contrast, moments_mm[3];
    double mass_spread_mm2, error_spread_mm2; /* second moments about its own upright axis */
};

/* A voxel is flat if no surface is near, and then belongs to the smallest shape that holds it. */
struct shape_sums {
    struct moments zones[ZONES]; /* flat, and near the source's plane: the middle, and four sides */
    double zone_slices;
    struct marker_sums any, whole,
        waist; /* all slices; those with no other surface near; their middle part */
    double spoiled_slices;
};

/* Nothing but doubles, so that two can be added up as arrays. */
struct sums {
    struct moments all, flat, heights[HEIGHT_BINS]; /* the last: flat voxels that are not air */
    double height_sums_mm[HEIGHT_BINS], near_squares;
    struct edge_sums edge, centred_edge; /* the second: voxels near a wall that is centred on the axis */
    struct shape_sums shapes[];
};

/* The error in a plane of voxels, thinned to fit. */
struct error_picture {
    int axes[2], counts[2], level;
    float values[PICTURE_SIDE * PICTURE_SIDE];
};

struct inspection {
    const struct job *job;
    const struct phantom *phantom;
    struct expectation expectation;
    struct solid *solids;
    double edge_reach_mm, strongest_per_mm;
    double seen_mm[2]; /* the lowest and the highest graded slice */
    struct mutex lock;
    bool *is_done; /* for each slice */
    struct sums *sums;
    struct error_picture *pictures; /* across the axis, and along it */
};

/* Free the inspection whether or not this succeeds. The job and the phantom must outlive it. */
bool inspection_start(const struct job *job, const struct phantom *phantom, struct inspection *inspection,
                      struct error *error);
void inspection_free(struct inspection *inspection);

/* As a sink takes them. */
bool inspection_take(struct inspection *inspection, struct span slices, const void *voxels,
                     struct error *error);

#endif
