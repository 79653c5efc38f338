/* Small scans that between them reach every branch of the kernels, with random raw data. */
#ifndef FDK_TESTS_KERNELS_VARIANTS_H
#define FDK_TESTS_KERNELS_VARIANTS_H

#include "tests/support/synthetic_job.h"

/* What a variant is there to exercise. The parameters is held to this, so that none goes stale unnoticed. */
enum trait {
    TRAIT_GAINS = 1 << 0,
    TRAIT_BAD_PIXELS = 1 << 1,
    TRAIT_SHORT_SCAN = 1 << 2,
    TRAIT_OFFSET = 1 << 3,
    TRAIT_LEVELLED = 1 << 4,
    TRAIT_EXTENDED = 1 << 5,
    TRAIT_EMPTY_LANES = 1 << 6,
    TRAIT_REPAIRED = 1 << 7, /* bad pixels are filled, and flux and beam hardening corrected */
    TRAIT_ZINGERS = 1 << 8,
    TRAIT_BOXES = 1 << 9,      /* rows are averaged for thick slices */
    TRAIT_ABOVE_AIR = 1 << 10, /* zingers are told by the air level alone */
};

struct variant {
    const char *name;
    int traits;
    int most_lanes; /* that its symmetry allows */
    void (*adjust)(struct synthetic_scan *scan);
};

enum { VARIANT_COUNT = 34 };
extern const struct variant VARIANTS[VARIANT_COUNT];

struct test_scan {
    struct synthetic_job job;
    struct pixel_gain *gains;
    char *views;                   /* whole images, one after another */
    struct slab_counters counters; /* of the faults that were planted */
};

struct test_scan test_scan_create(const struct variant *variant, int lanes);
/* Each slice is cut into an odd number of thinner ones. */
struct test_scan test_scan_create_sliced(const struct variant *variant, int lanes, int cuts);
void test_scan_free(struct test_scan *test_scan);

#endif
