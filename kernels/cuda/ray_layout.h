/* How a GPU stores a slab for forward projection, and how it cuts projecting and transposing into launches.
 * These are pure functions that need no CUDA, so they are built and tested everywhere.
 *
 * Joseph's method interpolates within the planes across a ray's main axis, so the slab is stored as a stack
 * of such planes for each main axis. A plane's columns and rows are the ray's first and second other axis. */
#ifndef FDK_KERNELS_CUDA_RAY_LAYOUT_H
#define FDK_KERNELS_CUDA_RAY_LAYOUT_H

#include "kernels/ray_backend.h"

enum plane_format {
    /* Floats in linear memory, with a border of zeros around each plane. The kernel interpolates. */
    PLANES_FLOAT,
    /* A layered texture of half floats. The texture unit interpolates. */
    PLANES_HALF,
    /* Likewise, with four lanes: lane k holds the voxel that lies k quarter turns further counter-clockwise.
     * The planes across y in the lower half of the grid then hold every voxel, and serve rays of all
     * directions. */
    PLANES_TURNED,
};

enum {
    MOST_PLANE_STACKS = 16,
    MOST_PLANE_RUNS = 2 * MOST_PLANE_STACKS,
    /* The pixels and groups of a block of the projection kernel. */
    PROJECT_BLOCK_COLUMNS = 4,
    PROJECT_BLOCK_ROWS = 16,
    PROJECT_BLOCK_GROUPS = 4,
    /* The voxels of a block of the transposing kernel. A thread takes all slices at one (x, y). */
    TRANSPOSE_BLOCK_SIDE = 16,
    TRANSPOSE_BLOCK_SLICES = 4,
};

/* Neighbouring planes that are stored together. Planes across z are counted from the slab's first slice. */
struct plane_stack {
    int axis;
    struct span planes;
    int columns, rows; /* without a border */
};

/* Where rays find a range of planes across their main axis. */
struct plane_run {
    int axis;
    struct span planes;
    int stack;
    int first_layer, layer_step; /* in the stack: the first plane's, and 1 or -1 */
    bool is_flipped;             /* the columns run backwards */
    int turn;                    /* a group's view k is in lane (k + turn) % 4 */
};

struct ray_layout {
    enum plane_format format;
    int stack_count, run_count;
    struct plane_stack stacks[MOST_PLANE_STACKS];
    struct plane_run runs[MOST_PLANE_RUNS]; /* those of one axis are in the order of their planes */
};

/* Returns false if the slab is too tall for the limits. The format does not depend on the slab. */
bool ray_layout_of(const struct ray_setup *setup, struct ray_layout *layout);

/* The floats from one row of a PLANES_FLOAT stack to the next, and from one plane to the next. */
PORTABLE int plane_row_floats(const struct plane_stack *stack)
{
    return stack->columns + 2;
}

PORTABLE size_t plane_floats(const struct plane_stack *stack)
{
    return (size_t)plane_row_floats(stack) * (size_t)(stack->rows + 2);
}

uint64_t plane_stack_bytes(const struct plane_stack *stack, enum plane_format format);

/* The power of two by which voxels are multiplied before they are rounded to half floats. */
float half_scale_of(float largest);

/* The transpose tabulates each pixel's ray for some views at a time: four floats for the line, and this. */
struct ray_load {
    float value; /* the pixel times the ray's step */
    int axis;
};

/* The position of a view's source, in voxel indices. */
PORTABLE float ray_source(const struct ray_view *view, int axis)
{
    return ray_fma(view->source_t, view->direction[axis][2], view->point[axis][2]);
}

int transpose_table_views(const struct ray_parameters *parameters);
uint64_t transpose_table_pixels(const struct ray_parameters *parameters);

uint64_t cuda_ray_bytes_needed(const struct ray_setup *setup);

/* The most groups and rows in one projection launch. */
struct project_launch_size {
    int groups, rows;
};

struct project_launch_size project_launch_size_of(const struct ray_setup *setup);

/* The most slices in one transposing launch; a multiple of TRANSPOSE_BLOCK_SLICES. */
int transpose_launch_slices(const struct ray_setup *setup);

#endif
