/* Access from the host to a caller's array on a GPU. All calls leave the thread's current CUDA device as it
 * was. */
#ifndef FDK_KERNELS_DEVICE_ARRAY_H
#define FDK_KERNELS_DEVICE_ARRAY_H

#include "core/error.h"
#include "core/size.h"
#include "core/strided_array.h"

/* Refuses an array whose memory is not on the GPU that it names. */
bool device_array_check(const struct strided_array *array, struct error *error);

/* Waits for the work that has been queued on the array's stream. */
bool device_array_await(const struct strided_array *array, struct error *error);

enum copy_direction { COPY_FROM_ARRAY, COPY_TO_ARRAY };

/* Copies rows of one image from or to packed host memory, after the work queued on the array's stream, and
 * waits for the copy. */
bool device_array_copy_rows(const struct strided_array *array, int image, struct span rows, void *packed,
                            enum copy_direction direction, struct error *error);

#endif
