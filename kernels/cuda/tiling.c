#include "kernels/cuda/tiling.h"

struct texture_shape texture_shape_of(const struct parameters *parameters, const struct capacity *capacity,
                                      const struct device_limits *limits)
{
    const int columns = int_max(parameters->row.kept_columns.count, 1);
    struct texture_shape shape = {columns, int_max(capacity->filtered_rows, 1), 0, 1, columns};
    if (columns > limits->texture_columns) {
        shape.folds = divide_up(columns, limits->texture_columns - 1);
        shape.fold_columns = divide_up(columns, shape.folds);
        shape.columns = shape.fold_columns + 1;
    }
    shape.layers = capacity->batch_views / parameters->layout.layer_views * shape.folds;
    return shape;
}

bool texture_shape_fits(const struct texture_shape *shape, const struct device_limits *limits)
{
    return shape->rows <= limits->texture_rows && shape->layers <= limits->texture_layers;
}

int texture_first_row(const struct parameters *parameters, const struct texture_shape *shape,
                      const struct slab *slab)
{
    return int_min(slab->filtered_rows.first, parameters->row.filtered_rows - shape->rows);
}

struct launch_size launch_size_of(const struct parameters *parameters, const struct device_limits *limits)
{
    /* A layer costs each voxel one fetch, however many channels it has. */
    const uint64_t group_fetches = parameters->mask.slice_voxels * slab_slice_multiple(parameters);
    const int layers = size_count(limits->fetches_per_launch, group_fetches, 1, LAUNCH_LAYERS);
    const int groups = size_count(limits->fetches_per_launch, group_fetches * (uint64_t)layers, 1,
                                  int_min(limits->grid_blocks, UINT16_MAX));
    return (struct launch_size){groups * slab_slice_multiple(parameters), layers};
}
