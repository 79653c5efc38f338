/* For programs that need a GPU. */
#ifndef FDK_TESTS_SUPPORT_GPU_H
#define FDK_TESTS_SUPPORT_GPU_H

#include "kernels/backend.h"

#include <stdio.h>

/* If there is none, prints why. */
static inline bool gpu_is_present(void)
{
    int count = 0;
    struct error error;
    if (backend_cuda()->count_devices(&count, &error))
        return true;
    fprintf(stderr, "skipped: %s\n", error.message);
    return false;
}

#endif
