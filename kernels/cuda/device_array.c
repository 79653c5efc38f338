/* kernels/device_array.h, for a build with CUDA. */
#include "kernels/device_array.h"

#include "kernels/cuda/device.h"

bool device_array_check(const struct strided_array *array, struct error *error)
{
    struct cudaPointerAttributes attributes = {0};
    struct cuda_scope scope;
    const bool ok = cuda_enter(array->device, &scope, error) &&
                    cuda_check(cudaPointerGetAttributes(&attributes, array->data), "inspecting it", error);
    if (!cuda_leave(&scope, ok)) {
        error->kind = ERROR_REFUSED;
        return WITHIN(error, "it is said to be on GPU %d", array->device);
    }
    return attributes.type == cudaMemoryTypeManaged ||
           (attributes.type == cudaMemoryTypeDevice && attributes.device == array->device) ||
           REFUSE(error, "it is said to be on GPU %d, but its memory is not there", array->device);
}

bool device_array_await(const struct strided_array *array, struct error *error)
{
    struct cuda_scope scope;
    const bool ok = cuda_enter(array->device, &scope, error) &&
                    cuda_check(cudaStreamSynchronize(array->stream), "waiting for an array's stream", error);
    return cuda_leave(&scope, ok);
}

bool device_array_copy_rows(const struct strided_array *array, int image, struct span rows, void *packed,
                            enum copy_direction direction, struct error *error)
{
    const struct copy_piece piece = {0, strided_array_row(array, image, rows.first),
                                     array->element_bytes * (uint64_t)array->shape[2], (uint64_t)rows.count,
                                     (uint64_t)array->stride_bytes[1]};
    struct cuda_scope scope;
    const bool ok = cuda_enter(array->device, &scope, error) &&
                    cuda_copy(packed, &piece, 1, direction == COPY_FROM_ARRAY, array->stream, error);
    return cuda_leave(&scope, ok) || WITHIN(error, "an array on GPU %d", array->device);
}
