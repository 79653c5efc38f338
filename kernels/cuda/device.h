/* An open GPU: finding and opening it, selecting it on a thread, its memory and its link to the host. */
#ifndef FDK_KERNELS_CUDA_DEVICE_H
#define FDK_KERNELS_CUDA_DEVICE_H

#include "kernels/backend.h"

#include <cuda_runtime_api.h>

/* A layered texture's. */
struct texture_memory {
    cudaArray_t array;
    struct cudaChannelFormatDesc format;
    struct cudaExtent extent;
    uint64_t bytes;
};

struct device {
    int ordinal;
    cudaStream_t stream;                 /* for kernels; it does not synchronise with the default stream */
    struct configuration *configuration; /* see resources.h; NULL outside configure() and release() */

    bool keeps_buffers;
    void *memory; /* the present configuration's allocation, or the last one's if it is kept */
    uint64_t memory_bytes;
    struct texture_memory texture; /* the last one that was returned; it is freed with `memory` */
};

bool cuda_check(cudaError_t status, const char *action, struct error *error);

/* The current device is a property of the thread, which may be a caller's. So each entry point has the form
 *
 *     struct cuda_scope scope;
 *     return cuda_leave(&scope, cuda_enter(ordinal, &scope, error) && ...);
 */
struct cuda_scope {
    void *callers_context;
};

bool cuda_enter(int ordinal, struct cuda_scope *scope, struct error *error);

/* Restores what was current before cuda_enter(), even if that failed. Returns `ok`. */
bool cuda_leave(const struct cuda_scope *scope, bool ok);

/* These fill the back end's table. */
bool cuda_count_devices(int *count, struct error *error);
bool cuda_identify(int ordinal, struct device_uuid *uuid);
double cuda_nominal_speed(int ordinal);
bool cuda_open(int ordinal, struct device **result, struct device_info *info, struct error *error);
void cuda_close(struct device *device);
bool cuda_keep_buffers(struct device *device, bool keeps, struct device_info *info, struct error *error);
bool cuda_pin(struct device *device, void *memory, uint64_t bytes);
void cuda_unpin(struct device *device, void *memory);
bool cuda_measure_link(struct device *device, const struct link_trial *trial, double *bytes_per_s,
                       struct error *error);

/* The rest need the device to be current. */

/* Sets device->memory. Memory that was kept is used again if it has exactly that size. */
bool cuda_reserve_memory(struct device *device, uint64_t bytes, struct error *error);

/* Sets the array of a texture whose other members are set. One that was returned is used again if it has the
 * same shape. */
bool cuda_take_texture(struct device *device, struct texture_memory *texture, struct error *error);
void cuda_return_texture(struct device *device, const struct texture_memory *texture);

/* Frees both kinds of memory, unless they are to be kept. */
void cuda_return_memory(struct device *device);

/* Copies from the pieces into `buffer`, or back out, and returns when that is done. */
bool cuda_copy(char *buffer, const struct copy_piece *pieces, int count, bool is_inwards, cudaStream_t stream,
               struct error *error);

#endif
