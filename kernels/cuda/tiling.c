#include "kernels/cuda/tiling.h"

int texture_columns_of(const struct parameters *parameters)
{
    return int_max(
        (int)ceilf((float)parameters->row.kept_columns.count * slice_texels_per_column(&parameters->layout)),
        1);
}

struct texture_shape texture_shape_of(const struct parameters *parameters, const struct capacity *capacity,
                                      const struct device_limits *limits)
{
    const int columns = texture_columns_of(parameters);
    const int rows = int_max(capacity->filtered_rows, 1) + 2 * slice_texels_reach(&parameters->layout, 1);
    struct texture_shape shape = {columns, rows, 0, 1, columns};
    /* Texels of neighbouring slices are stored in pairs, from an even row on. */
    const int multiple = parameters->layout.kind == TEXEL_SLICES ? 2 : 1;
    if (round_up(columns, multiple) > limits->texture_columns) {
        shape.folds = divide_up(columns, limits->texture_columns - multiple);
        shape.fold_columns = divide_up(columns, shape.folds);
        shape.columns = shape.fold_columns + 1;
    }
    shape.columns = round_up(shape.columns, multiple);
    shape.layers = capacity->batch_views / parameters->layout.layer_views *
                   texture_classes(&parameters->layout) * shape.folds;
    return shape;
}

bool texture_shape_fits(const struct texture_shape *shape, const struct device_limits *limits)
{
    return shape->rows <= limits->texture_rows && shape->layers <= limits->texture_layers;
}

/* Where the band is not cut off by the detector, it has a halo that is wider than the texels' reach. */
struct span texture_rows_of(const struct parameters *parameters, const struct slab *slab)
{
    const int reach = slice_texels_reach(&parameters->layout, 1),
              spare = slice_texels_halo(&parameters->layout, 1) - reach;
    const int first = slab->filtered_rows.first, end = span_end(slab->filtered_rows);
    return span_between(first > 0 ? first + spare : -reach,
                        end < parameters->row.filtered_rows ? end - spare : end + reach);
}

int texture_first_row(const struct parameters *parameters, const struct texture_shape *shape,
                      const struct slab *slab)
{
    const int end = parameters->row.filtered_rows + slice_texels_reach(&parameters->layout, 1);
    const int first = texture_rows_of(parameters, slab).first;
    return int_min(parameters->layout.kind == TEXEL_SLICES ? first & -2 : first, end - shape->rows);
}

/* The middle of a texel's four slices may lie beyond the slab. */
struct voxel_box fetched_box_of(const struct parameters *parameters, const struct slab *slab)
{
    const int *size = parameters->grid.size;
    const struct span slices = slab->computed_slices;
    return (struct voxel_box){
        {0, 0, (float)slices.first + 0.5f * (float)(slices.count - size[2])},
        {0.5f * (float)size[0], 0.5f * (float)size[1], 0.5f * (float)(slices.count + SLICE_LANES)}};
}

uint64_t unpacked_bytes_of(const struct parameters *parameters, const struct capacity *capacity)
{
    const uint64_t row_bytes = (uint64_t)parameters->row.kept_columns.count * sizeof(float);
    return parameters->layout.kind == TEXEL_SLICES
               ? size_times3(row_bytes, capacity->filtered_rows, capacity->batch_views)
               : 0;
}

struct launch_size launch_size_of(const struct parameters *parameters, const struct device_limits *limits)
{
    /* A layer costs each voxel one fetch, or each four if they share it. */
    const int sharers = parameters->layout.kind == TEXEL_SLICES ? SLICE_LANES : 1;
    const uint64_t group_fetches =
        parameters->mask.slice_voxels * (slab_slice_multiple(parameters) / sharers);
    const int layers = size_count(limits->fetches_per_launch, group_fetches, 1, LAUNCH_LAYERS);
    const int groups = size_count(limits->fetches_per_launch, group_fetches * (uint64_t)layers, 1,
                                  int_min(limits->grid_blocks, UINT16_MAX));
    return (struct launch_size){groups * slab_slice_multiple(parameters), layers};
}
