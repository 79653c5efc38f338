/* Random scans of many kinds, from a seed, for the tests that count how often the alignment is wrong. */
#ifndef FDK_TESTS_ALIGN_RANDOM_SCENE_H
#define FDK_TESTS_ALIGN_RANDOM_SCENE_H

#include "tests/align/aligner.h"

enum scan_kind { SCAN_FULL, SCAN_SHORT, SCAN_HALF_TURN, SCAN_OFFSET_DETECTOR, SCAN_TINY, SCAN_KINDS };

extern const char *const SCAN_KIND_NAMES[SCAN_KINDS];

/* It holds pointers to its own members, so it must not be copied. */
struct random_scene {
    struct scene scene;
    struct run run; /* with `chooses` set */
    struct sample sample;
    struct body bodies[24];
    char settings[3][64];
};

/* The axis is untilted and centred, and the direction is as given. An offset detector is made by cropping. */
void random_scene_draw(enum scan_kind kind, int seed, struct random_scene *drawn);

#endif
