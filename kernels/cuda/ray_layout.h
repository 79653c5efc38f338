/* How a GPU stores a slab for forward projection, and how it cuts projecting and transposing into launches.
 * These are pure functions that need no CUDA, so they are built and tested everywhere.
 *
 * Joseph's method interpolates within the planes across a ray's main axis, so the slab is stored as a stack
 * of such planes for each main axis. A plane's columns and rows are the ray's first and second other axis. */
#ifndef FDK_KERNELS_CUDA_RAY_LAYOUT_H
#define FDK_KERNELS_CUDA_RAY_LAYOUT_H

#include "kernels/ray_backend.h"

/* What a stack holds at each column and row. The first two lie in linear memory as [plane][column][row], with
 * a border of zeros around each plane, and the kernel interpolates. The others are layered textures, which
 * the texture unit interpolates. */
enum cell_kind {
    CELL_FLOAT,
    CELL_PAIR, /* two half floats: the voxel, and its difference to the next column's */
    CELL_HALF,
    CELL_TURNS, /* four half floats: lane k has the voxel that lies k quarter turns counter-clockwise */
};

enum plane_format {
    PLANES_FLOAT, /* of CELL_FLOAT */
    /* The even planes are of CELL_HALF and the odd ones of CELL_PAIR, so that the texture units and the
     * arithmetic units each do half of the interpolation. */
    PLANES_ALTERNATING,
    /* Of CELL_TURNS. The planes across y in the lower half of the grid hold every voxel, and serve rays of
     * all directions. */
    PLANES_TURNED,
};

enum {
    MOST_PLANE_STACKS = 24,
    /* The pixels and groups of a block of the projection kernel. */
    PROJECT_BLOCK_COLUMNS = 4,
    PROJECT_BLOCK_ROWS = 32,
    PROJECT_BLOCK_GROUPS = 4,
    /* The voxels of a block of the transposing kernel. A thread takes all slices at one (x, y). */
    TRANSPOSE_BLOCK_SIDE = 16,
    TRANSPOSE_BLOCK_SLICES = 16,
};

/* Planes that are stored together: layer i is plane first_plane + i plane_step. Planes across z are counted
 * from level_plane_origin(). */
struct plane_stack {
    enum cell_kind kind;
    int axis;
    int first_plane, plane_step, layers;
    int columns, rows; /* without a border */
};

/* It is even, so that the way a slice is stored does not depend on the slab. */
PORTABLE int level_plane_origin(struct span slab_slices)
{
    return slab_slices.first / 2 * 2;
}

/* Where rays find a range of planes across their main axis. */
struct plane_run {
    int axis;
    struct span planes;
    int stack; /* with PLANES_ALTERNATING, that of the even planes; the odd ones are in the next */
    int first_layer, layer_step; /* in the stack: the first plane's, and 1 or -1 */
    bool is_flipped;             /* the columns run backwards */
    int turn;                    /* a group's view k is in lane (k + turn) % 4 */
};

struct ray_layout {
    enum plane_format format;
    int stack_count, run_count;
    struct plane_stack stacks[MOST_PLANE_STACKS];
    struct plane_run runs[MOST_PLANE_STACKS]; /* those of one axis are in the order of their planes */
};

/* Returns false if the slab is too tall for the limits. The format does not depend on the slab. */
bool ray_layout_of(const struct ray_setup *setup, struct ray_layout *layout);

PORTABLE bool stack_is_texture(const struct plane_stack *stack)
{
    return stack->kind == CELL_HALF || stack->kind == CELL_TURNS;
}

/* In linear memory, the cells from one column to the next, and from one plane to the next. */
PORTABLE int stack_column_cells(const struct plane_stack *stack)
{
    return stack->rows + 2;
}

PORTABLE size_t stack_plane_cells(const struct plane_stack *stack)
{
    return (size_t)stack_column_cells(stack) * (size_t)(stack->columns + 2);
}

uint64_t stack_bytes(const struct plane_stack *stack);

/* What packing some of a slab's slices writes in a stack. */
struct stack_part {
    struct span slices;       /* counted as the stack counts its planes or rows along z */
    struct span layers, rows; /* a row above the slices gets zeros */
};

struct stack_part stack_part_of(const struct plane_stack *stack, const struct ray_grid *grid,
                                struct span slab_slices, struct span slices);

/* The power of two by which voxels are multiplied before they are rounded to half floats. */
float half_scale_of(float largest);

/* The position of a view's source, in voxel indices. */
PORTABLE float ray_source(const struct ray_view *view, int axis)
{
    return ray_fma(view->source_t, view->direction[axis][2], view->point[axis][2]);
}

/* The transpose tabulates the pixels' rays for this many views at a time, with seven floats each. */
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
