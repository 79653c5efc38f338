/* Runs the alignment on a config, and compares the result with the simulated geometry. */
#ifndef FDK_TESTS_ALIGN_ALIGNER_H
#define FDK_TESTS_ALIGN_ALIGNER_H

#include "align/align.h"
#include "tests/align/scene.h"
#include "tests/support/support.h"

/* In pixels and in degrees: for a full turn; for a short scan or an offset detector. */
static const double FULL_TOLERANCE = 0.1, PARTIAL_TOLERANCE = 0.25;

struct run {
    const char *settings[6]; /* as --set takes them */
    int threads;             /* [2] */
    uint64_t memory_bytes;   /* [plenty] */
    const struct observer *observer;
    bool chooses; /* call align_choose(), as a reconstruction does, instead of align_scan() */
};

/* Finds whatever the config leaves to "auto". */
bool try_aligning(const char *path, const struct run *run, struct alignment *alignment, struct error *error);

/* Aligns the scene that was last written. */
struct alignment align_scene(struct run run);

/* Asserts that the offset, the tilt and the direction are confident and match the scene's. `number`
 * identifies the case in a failure's message. */
void assert_found(const struct scene *scene, const struct alignment *found, double tolerance, int number);
void assert_each_found(const struct scene *scenes, int count, double tolerance);

#endif
