#include "kernels/device_array.h"

#include <cuda_runtime_api.h>

bool device_array_check(const struct strided_array *array, struct error *error)
{
    struct cudaPointerAttributes attributes;
    const cudaError_t status = cudaPointerGetAttributes(&attributes, array->data);
    if (status != cudaSuccess)
        return REFUSE(error, "it is said to be on GPU %d, but CUDA reports: %s", array->device,
                      cudaGetErrorString(status));
    return attributes.type == cudaMemoryTypeManaged ||
           (attributes.type == cudaMemoryTypeDevice && attributes.device == array->device) ||
           REFUSE(error, "it is said to be on GPU %d, but its memory is not there", array->device);
}

static cudaError_t copy_rows(const struct strided_array *array, int image, struct span rows, void *packed,
                             enum copy_direction direction)
{
    char *first = strided_array_row(array, image, rows.first);
    const size_t row_bytes = array->element_bytes * (size_t)array->shape[2], count = (size_t)rows.count;
    const size_t pitch = count > 1 ? (size_t)array->stride_bytes[1] : row_bytes;
    const cudaError_t status = direction == COPY_TO_ARRAY
                                   ? cudaMemcpy2DAsync(first, pitch, packed, row_bytes, row_bytes, count,
                                                       cudaMemcpyDefault, array->stream)
                                   : cudaMemcpy2DAsync(packed, row_bytes, first, pitch, row_bytes, count,
                                                       cudaMemcpyDefault, array->stream);
    return status == cudaSuccess ? cudaStreamSynchronize(array->stream) : status;
}

bool device_array_copy_rows(const struct strided_array *array, int image, struct span rows, void *packed,
                            enum copy_direction direction, struct error *error)
{
    int previous = array->device;
    cudaError_t status = cudaGetDevice(&previous);
    status = status == cudaSuccess ? cudaSetDevice(array->device) : status;
    status = status == cudaSuccess ? copy_rows(array, image, rows, packed, direction) : status;
    if (previous != array->device)
        cudaSetDevice(previous);
    return status == cudaSuccess ||
           FAIL(error, "cannot copy an array on GPU %d: %s", array->device, cudaGetErrorString(status));
}
