/* Stands in for the CUDA back end in a build without a toolkit. */
#include "kernels/device_array.h"
#include "kernels/ray_backend.h"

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

const struct ray_backend *ray_backend_cuda(void)
{
    return NULL;
}

bool device_array_check(const struct strided_array *array, struct error *error)
{
    return REFUSE(error, "it is said to be on GPU %d, but this fdkrecon was built without CUDA",
                  array->device);
}

bool device_array_await(const struct strided_array *array, struct error *error)
{
    return device_array_check(array, error);
}

bool device_array_copy_rows(const struct strided_array *array, int image, struct span rows, void *packed,
                            enum copy_direction direction, struct error *error)
{
    (void)image, (void)rows, (void)packed, (void)direction;
    return device_array_check(array, error);
}
