/* The phantoms of the alignment's tests. */
#include "tests/align/scene.h"

#include <stddef.h>

#define SAMPLE(name, ...)                                                                                    \
    static const struct body name##_BODIES[] = {__VA_ARGS__};                                                \
    const struct sample name = {name##_BODIES, COUNT_OF(name##_BODIES)}

/* clang-format off */
SAMPLE(SPHERES,
       {{0, 0, 0}, {10, 10, 10}, 0, 0.02, false},
       {{5, 2, 0}, {2, 2, 2}, 0, 0.02, false},
       {{0, -6, 3}, {1, 1, 1}, 0, 0.04, false},
       {{-4, 0, -5}, {1, 1, 1}, 0, 0.06, false});

SAMPLE(BLOBS,
       {{0, 0, 0}, {3.6}, 0, 0.02, true},
       {{7.92, 2.88, 0}, {1.008}, 0, 0.03, true},
       {{0, -8.64, 4.32}, {0.864}, 0, 0.02, true},
       {{-5.76, 1.44, -6.48}, {0.864}, 0, 0.04, true});

/* After Shepp and Logan: a dense skull round faint features. */
SAMPLE(HEAD,
       {{0, 0, 0}, {9.66, 12.88, 11.34}, 0, 0.1, false},
       {{0, -0.26, 0}, {9.27, 12.24, 10.92}, 0, -0.08, false},
       {{3.08, 0, 0}, {1.54, 4.34, 3.08}, -18, -0.02, false},
       {{-3.08, 0, 0}, {2.24, 5.74, 3.92}, 18, -0.02, false},
       {{0, 4.9, -2.1}, {2.94, 3.5, 5.74}, 0, 0.01, false},
       {{0, 1.4, 3.5}, {0.64, 0.64, 0.7}, 0, 0.01, false},
       {{-1.12, -8.47, 0}, {0.64, 0.32, 0.7}, 0, 0.01, false});

SAMPLE(PEBBLES,
       {{4, -3, 2}, {7, 4, 9}, 30, 0.03, false},
       {{-6, 4, -5}, {3, 5, 4}, -20, 0.04, false},
       {{-2, -7, 8}, {2, 1.5, 3}, 70, 0.05, false},
       {{5, -2, -1}, {1.5, 2, 1}, 0, -0.02, false});

/* Wider and taller than the field of view, with inclusions and a strut that passes through it. */
SAMPLE(WIDE_ROD,
       {{1, -2, 0}, {24, 24, 1e4}, 0, 0.02, false},
       {{6, 3, 1}, {2, 3, 2}, 10, 0.04, false},
       {{-4, 8, 9}, {2, 2, 3}, 0, -0.02, false},
       {{-7, -5, -8}, {3, 1.5, 2}, 50, 0.05, false},
       {{28, 9, 0}, {1.5, 1.5, 1e4}, 0, 0.05, false});

SAMPLE(CENTRED_SPHERE, {{0, 0, 0}, {10, 10, 10}, 0, 0.02, false});
SAMPLE(RAISED_SPHERE, {{0, 0, 9}, {5, 5, 5}, 0, 0.04, false});
SAMPLE(CENTRED_ROD, {{0, 0, 0}, {9, 9, 1e4}, 0, 0.03, false});
SAMPLE(CENTRED_TUBE, {{0, 0, 0}, {12, 12, 1e4}, 0, 0.04, false}, {{0, 0, 0}, {10.5, 10.5, 1e4}, 0, -0.04, false});
SAMPLE(SLEEVE, {{0.15, 0, 0}, {13, 13, 1e4}, 0, 0.06, false}, {{0.15, 0, 0}, {12, 12, 1e4}, 0, -0.06, false});

/* Each of these has false axes, about which conjugate rays nearly agree. */
SAMPLE(WOBBLING_ROD,
       {{0.5, 0.3, 0}, {14, 14, 1e4}, 0, 0.04, false},
       {{3, -2, 1}, {1.2, 1.2, 1.2}, 0, -0.03, false},
       {{-5, 1, -6}, {1.5, 1.5, 1.5}, 0, -0.03, false});

SAMPLE(PINS,
       {{9, 0, 0}, {1, 1, 1e4}, 0, 0.1, false},
       {{2.781, 8.56, 0}, {1, 1, 1e4}, 0, 0.1, false},
       {{-7.281, 5.29, 0}, {1, 1, 1e4}, 0, 0.1, false},
       {{-7.281, -5.29, 0}, {1, 1, 1e4}, 0, 0.1, false},
       {{2.781, -8.56, 0}, {1, 1, 1e4}, 0, 0.1, false});
/* clang-format on */

const struct sample AIR = {NULL, 0};
