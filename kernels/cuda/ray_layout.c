#include "kernels/cuda/ray_layout.h"

static int longest_ray_planes(const struct ray_parameters *parameters)
{
    int planes = 1;
    for (int axis = 0; axis < 3; axis++)
        if (parameters->is_main_axis[axis])
            planes = int_max(planes, parameters->grid.size[axis]);
    return planes;
}

/* A grid that is too large for textures is projected from floats. */
static enum plane_format format_of(const struct ray_parameters *parameters,
                                   const struct device_limits *limits)
{
    /* Positions in steps of 1/256 must fit a float's mantissa. A texture holds one plane in two, and with
     * four for each axis there are enough stacks and runs. */
    enum { MOST_SIZE = 32000, MOST_TEXTURES = 4 };
    const int *size = parameters->grid.size, side = int_max(size[0], size[1]);
    const bool fits = int_max(side, size[2]) <= MOST_SIZE && side <= limits->texture_columns &&
                      divide_up(side, 2 * limits->texture_layers) <= MOST_TEXTURES &&
                      (!parameters->is_main_axis[2] || size[1] <= limits->texture_rows);
    if (parameters->is_exact || !fits)
        return PLANES_FLOAT;
    return parameters->lanes == 1 ? PLANES_ALTERNATING : PLANES_TURNED;
}

/* Adds a run for all planes of `whole`, or several if a stack cannot have so many layers. Returns false if
 * they are too many. */
static bool add_plain_runs(struct ray_layout *layout, struct plane_stack whole, int texture_layers)
{
    const int parts = layout->format == PLANES_ALTERNATING ? 2 : 1;
    /* The kernel counts a stack's cells in 32 bits. */
    const int most_planes = parts * size_count(UINT32_MAX, stack_plane_cells(&whole), 0,
                                               parts == 2 ? texture_layers : whole.layers);
    if (most_planes == 0)
        return false;
    for (int first = 0; first < whole.layers; first += most_planes) {
        if (layout->stack_count + parts > MOST_PLANE_STACKS)
            return false;
        const struct span planes = {first, int_min(most_planes, whole.layers - first)};
        layout->runs[layout->run_count++] = (struct plane_run){
            .axis = whole.axis, .planes = planes, .stack = layout->stack_count, .layer_step = 1};
        for (int part = 0; part < parts; part++) {
            struct plane_stack *stack = &layout->stacks[layout->stack_count++];
            *stack = whole;
            stack->kind = parts == 1 ? CELL_FLOAT : part == 0 ? CELL_HALF : CELL_PAIR;
            stack->first_plane = first + part;
            stack->plane_step = parts;
            stack->layers = divide_up(planes.count - part, parts);
        }
    }
    return true;
}

static struct span stored_planes(const struct plane_stack *stack)
{
    return (struct span){stack->first_plane, stack->layers};
}

/* The texel at (column, layer) stands for the point (x, y) = (column, layer). With m = side - 1, one, two and
 * three quarter turns take that to (m - layer, column), (m - column, m - layer) and (layer, m - column). */
static void add_turned_runs(struct ray_layout *layout, int side, int slices, int texture_layers)
{
    const struct span upper_half = span_between(divide_up(side, 2), side);
    for (int first = 0; first < upper_half.first; first += texture_layers)
        layout->stacks[layout->stack_count++] = (struct plane_stack){
            CELL_TURNS, 1, first, 1, int_min(texture_layers, upper_half.first - first), side, slices};
    for (int axis = 0; axis < 2; axis++) {
        for (int i = 0; i < layout->stack_count; i++)
            layout->runs[layout->run_count++] =
                (struct plane_run){.axis = axis,
                                   .planes = stored_planes(&layout->stacks[i]),
                                   .stack = i,
                                   .layer_step = 1,
                                   .is_flipped = axis == 0,
                                   .turn = axis == 0 ? 3 : 0};
        for (int i = layout->stack_count - 1; i >= 0; i--) {
            const struct span stored = stored_planes(&layout->stacks[i]),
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
    const struct device_limits *limits = &setup->limits;
    if (layout->format == PLANES_TURNED) {
        add_turned_runs(layout, size[0], size[2], limits->texture_layers);
        return size[2] <= limits->texture_rows;
    }
    for (int axis = 0; axis < 3; axis++) {
        /* The planes across z may start one below the slab. */
        const struct plane_stack whole = {.axis = axis,
                                          .layers = size[axis] + (axis == 2),
                                          .columns = RAY_FIRST(axis, size),
                                          .rows = RAY_SECOND(axis, size)};
        const bool fits = layout->format == PLANES_FLOAT || whole.rows <= limits->texture_rows;
        if (parameters->is_main_axis[axis] &&
            !(fits && add_plain_runs(layout, whole, limits->texture_layers)))
            return false;
    }
    return true;
}

uint64_t stack_bytes(const struct plane_stack *stack)
{
    if (!stack_is_texture(stack))
        return size_times3(stack_plane_cells(stack), stack->layers, sizeof(float));
    /* The driver stores a texture in tiles of 64 bytes by up to 128 rows. */
    int tile_rows = 8;
    while (tile_rows < stack->rows && tile_rows < 128)
        tile_rows *= 2;
    return size_times3(round_up(stack->columns * (stack->kind == CELL_TURNS ? 8 : 2), 64),
                       round_up(stack->rows, tile_rows), stack->layers);
}

struct stack_part stack_part_of(const struct plane_stack *stack, const struct ray_grid *grid,
                                struct span slab_slices, struct span slices)
{
    struct stack_part part = {slices, {0, stack->layers}, {0, stack->rows}};
    if (stack->axis == 2) {
        part.slices.first -= level_plane_origin(slab_slices);
        const int first = int_max(part.slices.first - stack->first_plane, 0),
                  end = int_max(span_end(part.slices) - stack->first_plane, 0);
        part.layers = span_overlap(part.layers, span_between(divide_up(first, stack->plane_step),
                                                             divide_up(end, stack->plane_step)));
    } else {
        /* Samples reach the row above the last one, where a taller slab may have left its voxels. */
        const bool is_last = span_end(slices) == span_end(ray_packed_slices(grid, slab_slices));
        part.slices.first -= slab_slices.first;
        part.rows = span_overlap(part.rows, (struct span){part.slices.first, slices.count + is_last});
    }
    return part;
}

/* The largest voxel comes to lie between 2^13 and 2^14, and differences below 2^15. Half floats end at 2^16,
 * and keep all their 11 bits down to 2^-14. The limit keeps a ray's step, divided by the scale, a normal
 * float. */
float half_scale_of(float largest)
{
    int exponent = 0;
    frexpf(largest, &exponent);
    return ldexpf(1, int_min(14 - exponent, 100));
}

static const uint64_t TABLE_PIXEL_BYTES = 7 * sizeof(float);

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
        bytes = size_add(bytes, stack_bytes(&layout.stacks[i]));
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
