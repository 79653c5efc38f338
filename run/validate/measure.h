/* Compares each slice with the analytic phantom as it is written, and accumulates sums of the error, so that
 * the volume never has to be in memory. Attenuations are in 1/mm. */
#ifndef FDK_RUN_VALIDATE_MEASURE_H
#define FDK_RUN_VALIDATE_MEASURE_H

#include "run/validate/edge_spread.h"
#include "run/validate/prediction.h"

enum { HEIGHT_BINS = 32, ZONES = 5, PICTURE_SIDE = 256 };

/* Sums over a set of voxels. `cone` is the allowance for the cone-beam artefacts of a correct FDK. */
struct moments {
    double count, clipped_count, truth, truth_squares, error, error_squares, cone, cone_squares;
};

/* Sums over the voxels in and around one shape. `mass` is its true total attenuation, and `moments_mm` are
 * the error's first moments about its centre. */
struct marker_sums {
    double slices, count, mass, error, cone, spill, near_contrast, moments_mm[3];
    double mass_spread_mm2, error_spread_mm2; /* second moments about its vertical axis */
};

/* A voxel is flat if no surface is near it. It then belongs to the smallest shape that contains it. */
struct shape_sums {
    /* The flat voxels near the source's plane, in five zones: the centre and four sides. */
    struct moments zones[ZONES];
    double zone_slices;
    /* Over all slices; over those in which no other surface is near; and over the central ones of those. */
    struct marker_sums any, whole, central;
    double obstructed_slices;
};

/* Contains only doubles, so that two can be added as arrays. */
struct sums {
    struct moments all, flat, heights[HEIGHT_BINS]; /* heights: of flat voxels that are not air */
    double height_sums_mm[HEIGHT_BINS], near_squares;
    struct edge_sums edge, centred_edge; /* the latter of walls centred on the rotation axis */
    struct shape_sums shapes[];
};

/* A difference image: the error in one plane of voxels, subsampled to fit. */
struct error_picture {
    int axes[2], counts[2], level;
    float values[PICTURE_SIDE * PICTURE_SIDE];
};

struct measurement {
    const struct job *job;
    const struct phantom *phantom;
    struct prediction prediction;
    struct solid *solids;
    struct grid_frame frame;
    double voxel_mm[3]; /* along the axes of the world */
    double edge_half_width_mm, max_contrast_per_mm;
    double z_range_mm[2]; /* the heights of the lowest and the highest measured slice */
    struct mutex lock;
    bool *is_done; /* for each slice */
    struct sums *sums;
    struct error_picture *pictures; /* the central axial slice, and the central xz plane */
};

/* The caller frees the measurement whether or not this succeeds. The job and the phantom must outlive it. */
bool measurement_start(const struct job *job, const struct phantom *phantom, struct measurement *measurement,
                       struct error *error);
void measurement_free(struct measurement *measurement);

/* Adds finished slices, in the output's voxel type. Threads may add different slices at once. A slice that is
 * delivered twice counts once. */
bool measurement_add_slices(struct measurement *measurement, struct span slices, const void *voxels,
                            struct error *error);

#endif
