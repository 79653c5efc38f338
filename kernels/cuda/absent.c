/* Stands in for the CUDA back end in a build without a toolkit. */
#include "kernels/backend.h"

static bool count_devices(int *count, struct error *error)
{
    *count = 0;
    return FAIL(error,
                "this fdkrecon was built without CUDA; build it again with the CUDA toolkit installed");
}

const struct backend *backend_cuda(void)
{
    static const struct backend table = {.name = "gpu", .count_devices = count_devices};
    return &table;
}
