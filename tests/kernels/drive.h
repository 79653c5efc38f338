/* Takes a test scan through a back end, with a worker's workspace but without its threads. */
#ifndef FDK_TESTS_KERNELS_DRIVE_H
#define FDK_TESTS_KERNELS_DRIVE_H

#include "engine/workspace.h"
#include "tests/kernels/variants.h"

struct engine {
    const struct backend *backend;
    struct device *device;
    struct device_info info;
    struct pool *pool;
};

struct engine engine_open(const struct backend *backend);
void engine_close(struct engine *engine);

struct split {
    int slab_slices, batch_views; /* the most; a batch shrinks until its texture fits the limits */
    struct device_limits limits;
};

struct outcome {
    float *voxels; /* NaN where nothing was downloaded; the caller frees them */
    struct slab_counters counters;
};

struct outcome engine_run(const struct engine *engine, const struct test_scan *test_scan,
                          const struct split *split);

#endif
