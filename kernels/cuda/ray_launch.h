/* The projector's kernels, as C sees them. Each function queues one launch and returns its status. */
#ifndef FDK_KERNELS_CUDA_RAY_LAUNCH_H
#define FDK_KERNELS_CUDA_RAY_LAUNCH_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/cuda/ray_layout.h"

/* A stack of planes on the device: linear memory or a texture, by its kind. */
struct stack_memory {
    uint32_t *cells; /* from the first plane's border on */
    cudaArray_t array;
    cudaSurfaceObject_t surface;
    cudaTextureObject_t texture;
};

/* Raises *largest to the greatest finite magnitude among the voxels. */
struct measure_launch {
    const float *voxels;
    size_t count;
    float *largest;
};

cudaError_t launch_measure_voxels(const struct measure_launch *launch, cudaStream_t stream);

/* Stores some slices in a stack. */
struct pack_launch {
    struct plane_stack stack;
    struct stack_memory memory;
    struct stack_part part;
    const float *voxels; /* the first of the part's slices */
    int size_x, size_y;
    float scale;
    /* Raised to the squared distance, in voxels, from the slices' middle to any voxel that is not 0. */
    float *squared_radius;
};

cudaError_t launch_pack_planes(const struct pack_launch *launch, cudaStream_t stream);

/* The parameters' tables, in the device's memory. */
struct ray_tables {
    struct ray_grid grid;
    const struct ray_view *views;
    const struct ray_group *groups;
    int lanes;
};

struct project_launch {
    struct ray_tables tables;
    struct ray_layout layout;
    struct stack_memory memories[MOST_PLANE_STACKS];
    const float *squared_radius;
    float inverse_scale;
    struct span slices;
    struct ray_batch batch;
    struct span groups, rows; /* this launch's part of the batch */
    int first_lane;           /* PLANES_TURNED takes all lanes at once, the other formats one */
};

cudaError_t launch_project(const struct project_launch *launch, cudaStream_t stream);

struct transpose_launch {
    struct ray_tables tables;
    struct ray_batch batch;
    struct span groups; /* those of the batch that the table holds */
    /* The table, as [group][the batch's row][column]. A line is start[0], slope[0], start[1], slope[1]. */
    float4 *lines;
    /* For each axis: the pixel times its ray's step if that is the ray's main axis, and otherwise 0. */
    float *values[3];
    float *voxels; /* the first of `slices` */
    struct span slices;
};

cudaError_t launch_tabulate_rays(const struct transpose_launch *launch, cudaStream_t stream);
cudaError_t launch_transpose(const struct transpose_launch *launch, cudaStream_t stream);

#ifdef __cplusplus
}

template <typename Launch>
cudaError_t launch_kernel(void (*kernel)(Launch), dim3 grid, dim3 block, const Launch *launch,
                          cudaStream_t stream)
{
    void *arguments[] = {const_cast<Launch *>(launch)};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, block, arguments, 0, stream);
}
#endif

#endif
