/* Seeded scans of many kinds, for the tests that count how often the alignment errs. */
#ifndef FDK_TESTS_ALIGN_RANDOM_SCENE_H
#define FDK_TESTS_ALIGN_RANDOM_SCENE_H

#include "tests/align/aligner.h"

enum scan_kind { SCAN_FULL, SCAN_SHORT, SCAN_HALF_TURN, SCAN_OFFSET_DETECTOR, SCAN_TINY, SCAN_KINDS };

extern const char *const SCAN_KIND_NAMES[SCAN_KINDS];

/* It points into itself, so it must stay in place. */
struct random_scene {
    struct scene scene;
    struct run run; /* which chooses */
    struct sample sample;
    struct body bodies[24];
    char settings[3][64];
};

/* The axis is upright and in the middle, and the direction as given. A crop makes an offset detector. */
void random_scene_draw(enum scan_kind kind, int seed, struct random_scene *drawn);

#endif
