/* Scans that get neighbouring slices in a texel, and that layout's backprojection in plain C. The CPU back
 * end gains nothing from the layout and samples each slice directly, so it cannot serve as the reference. */
#ifndef FDK_TESTS_KERNELS_SLICES_H
#define FDK_TESTS_KERNELS_SLICES_H

#include "tests/kernels/drive.h"

enum { SLICED_SCAN_COUNT = 9 };

const char *sliced_scan_name(int index);
struct test_scan sliced_scan_create(int index);

/* The volume, which the caller frees. It also fails the test if a voxel draws on a row that the slab of its
 * slice alone would lack, or that the GPU would not pack. */
float *slices_backproject(const struct engine *cpu, const struct test_scan *test_scan);

struct difference {
    double rms, worst; /* relative to the RMS and to the largest of the wanted voxels */
};

/* Over the voxels that lie within `inner_px` rows of the detector's middle in every view. */
struct difference slices_difference(const struct parameters *parameters, double inner_px, const float *wanted,
                                    const float *voxels);

#endif
