/* The widths of volume by which tests/crosscheck/test_lost_gpu.py asks for a fault. */
#ifndef FDK_TESTS_FAULTS_WIDTHS_H
#define FDK_TESTS_FAULTS_WIDTHS_H

enum {
    FAULTING_WIDTH = 13, /* the GPU is lost to this process */
    FATAL_WIDTH = 14,    /* ... and to new ones too; only the stand-in does this */
};

#endif
