#include "kernels/cuda/ray_layout.h"

static int longest_ray_planes(const struct ray_parameters *parameters)
{
    int planes = 1;
    for (int axis = 0; axis < 3; axis++)
        if (parameters->is_main_axis[axis])
            planes = int_max(planes, parameters->grid.size[axis]);
    return planes;
}

/* A grid that is too wide for textures is projected from linear memory. */
static enum plane_format format_of(const struct ray_parameters *parameters,
                                   const struct device_limits *limits)
{
    const int *size = parameters->grid.size, side = int_max(size[0], size[1]);
    /* The planes across x and y may take half of the stacks, which leaves the rest for those across z. */
    const bool fits = side <= limits->texture_columns &&
                      divide_up(side, limits->texture_layers) <= MOST_PLANE_STACKS / 4 &&
                      (!parameters->is_main_axis[2] || size[1] <= limits->texture_rows);
    return parameters->is_exact || !fits ? PLANES_FLOAT
           : parameters->lanes == 1      ? PLANES_HALF
                                         : PLANES_TURNED;
}

/* Adds the planes of `whole` as stacks of up to `most_planes`. Returns false if they are too many. */
static bool add_stacks(struct ray_layout *layout, struct plane_stack whole, int most_planes)
{
    for (int first = 0; first < whole.planes.count; first += most_planes) {
        if (layout->stack_count == MOST_PLANE_STACKS)
            return false;
        struct plane_stack *stack = &layout->stacks[layout->stack_count++];
        *stack = whole;
        stack->planes = (struct span){first, int_min(most_planes, whole.planes.count - first)};
    }
    return true;
}

/* The texel at (column, layer) stands for the point (x, y) = (column, layer). With m = side - 1, one, two and
 * three quarter turns take that to (m - layer, column), (m - column, m - layer) and (layer, m - column). */
static void add_turned_runs(struct ray_layout *layout, int side)
{
    const struct span upper_half = span_between(divide_up(side, 2), side);
    for (int axis = 0; axis < 2; axis++) {
        for (int i = 0; i < layout->stack_count; i++)
            layout->runs[layout->run_count++] = (struct plane_run){.axis = axis,
                                                                   .planes = layout->stacks[i].planes,
                                                                   .stack = i,
                                                                   .layer_step = 1,
                                                                   .is_flipped = axis == 0,
                                                                   .turn = axis == 0 ? 3 : 0};
        for (int i = layout->stack_count - 1; i >= 0; i--) {
            const struct span stored = layout->stacks[i].planes,
                              planes = span_overlap(upper_half,
                                                    (struct span){side - span_end(stored), stored.count});
            layout->runs[layout->run_count++] = (struct plane_run){.axis = axis,
                                                                   .planes = planes,
                                                                   .stack = i,
                                                                   .first_layer = planes.count - 1,
                                                                   .layer_step = -1,
                                                                   .is_flipped = axis == 1,
                                                                   .turn = axis == 0 ? 1 : 2};
        }
    }
}

bool ray_layout_of(const struct ray_setup *setup, struct ray_layout *layout)
{
    const struct ray_parameters *parameters = setup->parameters;
    *layout = (struct ray_layout){.format = format_of(parameters, &setup->limits)};
    if (setup->packed_slices == 0)
        return true;
    const int size[3] = {parameters->grid.size[0], parameters->grid.size[1], setup->packed_slices};
    const bool is_texture = layout->format != PLANES_FLOAT;
    if (layout->format == PLANES_TURNED) {
        add_stacks(layout, (struct plane_stack){1, {0, divide_up(size[1], 2)}, size[0], size[2]},
                   setup->limits.texture_layers);
        add_turned_runs(layout, size[0]);
        return size[2] <= setup->limits.texture_rows;
    }
    for (int axis = 0; axis < 3; axis++) {
        const struct plane_stack whole = {
            axis, {0, size[axis]}, RAY_FIRST(axis, size), RAY_SECOND(axis, size)};
        /* The kernel counts the floats of a plane in an int. */
        const bool fits =
            is_texture ? whole.rows <= setup->limits.texture_rows : plane_floats(&whole) <= INT32_MAX;
        if (parameters->is_main_axis[axis] &&
            !(fits && add_stacks(layout, whole, is_texture ? setup->limits.texture_layers : size[axis])))
            return false;
    }
    for (int i = 0; i < layout->stack_count; i++)
        layout->runs[layout->run_count++] = (struct plane_run){
            .axis = layout->stacks[i].axis, .planes = layout->stacks[i].planes, .stack = i, .layer_step = 1};
    return true;
}

uint64_t plane_stack_bytes(const struct plane_stack *stack, enum plane_format format)
{
    if (format == PLANES_FLOAT)
        return size_times3(plane_floats(stack), stack->planes.count, sizeof(float));
    /* The driver stores a texture in tiles of 64 bytes by up to 128 rows. */
    int tile_rows = 8;
    while (tile_rows < stack->rows && tile_rows < 128)
        tile_rows *= 2;
    return size_times3(round_up(stack->columns * (format == PLANES_TURNED ? 8 : 2), 64),
                       round_up(stack->rows, tile_rows), stack->planes.count);
}

/* The largest voxel comes to lie between 2^14 and 2^15. Half floats end at 2^16, and keep all their 11 bits
 * down to 2^-14. The limit on the scale keeps a ray's step, divided by it, a normal float. */
float half_scale_of(float largest)
{
    int exponent = 0;
    frexpf(largest, &exponent);
    return ldexpf(1, int_min(15 - exponent, 100));
}

static const uint64_t TABLE_PIXEL_BYTES = 4 * sizeof(float) + sizeof(struct ray_load);

/* Voxels near a source fall on much of the detector, and one thread goes through all those pixels. */
static bool has_source_near_grid(const struct ray_parameters *parameters)
{
    const float reach = 32; /* in voxels */
    for (int i = 0; i < parameters->view_count; i++) {
        const struct ray_view *view = &parameters->views[i];
        bool is_near = true;
        for (int axis = 0; axis < 3; axis++) {
            const float position = ray_source(view, axis);
            is_near &= position > -reach && position < (float)parameters->grid.size[axis] + reach;
        }
        if (is_near)
            return true;
    }
    return false;
}

/* Each table costs a pass over the slab's voxels, so it should hold several views, but it must stay small
 * beside the volume, and no thread may take long over it. */
int transpose_table_views(const struct ray_parameters *parameters)
{
    const struct ray_grid *grid = &parameters->grid;
    const uint64_t quarter_volume_bytes = size_times3(grid->size[0], grid->size[1], grid->size[2]);
    return size_count(size_min(quarter_volume_bytes, 384 * MIB),
                      size_times3(grid->columns, grid->rows, TABLE_PIXEL_BYTES), 1,
                      has_source_near_grid(parameters) ? 1 : int_min(parameters->view_count, 32));
}

uint64_t transpose_table_pixels(const struct ray_parameters *parameters)
{
    return size_times3(parameters->grid.columns, parameters->grid.rows, transpose_table_views(parameters));
}

uint64_t cuda_ray_bytes_needed(const struct ray_setup *setup)
{
    const struct ray_parameters *parameters = setup->parameters;
    struct ray_layout layout;
    if (!ray_layout_of(setup, &layout))
        return SIZE_OVERFLOW;
    uint64_t bytes = size_times(parameters->view_count, sizeof(struct ray_view) + sizeof(struct ray_group));
    if (setup->transposes)
        bytes = size_add(bytes, size_times(transpose_table_pixels(parameters), TABLE_PIXEL_BYTES));
    for (int i = 0; i < layout.stack_count; i++)
        bytes = size_add(bytes, plane_stack_bytes(&layout.stacks[i], layout.format));
    return bytes;
}

/* Neighbouring groups read the same voxels from the cache, so rows are given up before groups are. */
struct project_launch_size project_launch_size_of(const struct ray_setup *setup)
{
    enum { LEAST_GROUPS = 32 };
    const struct ray_parameters *parameters = setup->parameters;
    const uint64_t budget = setup->limits.fetches_per_launch,
                   block_row_fetches = size_times3(parameters->grid.columns, PROJECT_BLOCK_ROWS,
                                                   longest_ray_planes(parameters));
    const int row_blocks =
        size_count(budget, size_times(block_row_fetches, LEAST_GROUPS), 1,
                   int_min(divide_up(parameters->grid.rows, PROJECT_BLOCK_ROWS), setup->limits.grid_blocks));
    const int group_blocks =
        size_count(budget, size_times3(block_row_fetches, row_blocks, PROJECT_BLOCK_GROUPS), 1, UINT16_MAX);
    return (struct project_launch_size){group_blocks * PROJECT_BLOCK_GROUPS, row_blocks * PROJECT_BLOCK_ROWS};
}

/* A view's work grows with the voxels or with its rays' samples, whichever are more. Each of those takes
 * about as long as four fetches. */
int transpose_launch_slices(const struct ray_setup *setup)
{
    const struct ray_parameters *parameters = setup->parameters;
    const struct ray_grid *grid = &parameters->grid;
    const uint64_t view_samples = size_times3(grid->columns, grid->rows, longest_ray_planes(parameters)),
                   slice_work = size_max(size_times(grid->size[0], grid->size[1]),
                                         view_samples / (uint64_t)grid->size[2]);
    return TRANSPOSE_BLOCK_SLICES *
           size_count(setup->limits.fetches_per_launch / 4,
                      size_times3(slice_work, TRANSPOSE_BLOCK_SLICES, transpose_table_views(parameters)), 1,
                      int_min(setup->limits.grid_blocks, UINT16_MAX));
}
