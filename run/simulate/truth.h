/* The ground truth: the volume that a perfect reconstruction would give, with the phantom's mean attenuation
 * in each voxel. */
#ifndef FDK_RUN_SIMULATE_TRUTH_H
#define FDK_RUN_SIMULATE_TRUTH_H

#include "engine/array.h"
#include "geometry/mask.h"
#include "io/volume/volume.h"
#include "run/simulate/volume_file.h"
#include "scan/transform.h"

struct truth {
    struct volume_target target; /* its path may be NULL */
    struct strided_array array;  /* the caller's; without data if there is none */
    struct mask mask;
};

/* Finds the grid and the mask that the config would reconstruct from these poses of the uncropped detector,
 * and checks that the output can be written. The caller frees the result whether or not this succeeds. */
bool truth_prepare(const struct config *config, const struct pose *poses, int count,
                   const struct image_transform *transform, bool overwrite, struct truth *truth,
                   struct error *error);

/* For a prepared truth that is to go into the caller's memory too. */
bool truth_supply_array(struct truth *truth, const struct array_supplier *arrays, struct error *error);

/* Of the volume file, or of the phantom if that is NULL. Runs as many of the pool's threads as fit into
 * `budget_bytes`, and at least one. */
bool truth_write(const struct truth *truth, const struct phantom *phantom, const struct volume_file *file,
                 struct pool *pool, uint64_t budget_bytes, const struct observer *observer,
                 struct error *error);

void truth_free(struct truth *truth);

#endif
