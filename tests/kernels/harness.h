/* Holds a back end to the C one: every variant, with every number of lanes, whole, cut up and folded. */
#ifndef FDK_TESTS_KERNELS_HARNESS_H
#define FDK_TESTS_KERNELS_HARNESS_H

#include "kernels/backend.h"

/* Runs one test for each variant, and returns how many failed. */
int harness_check(const struct backend *candidate);

#endif
