#include "kernels/cpu/smooth_field.h"

enum { RUN_VOXELS = 256 };

/* In a grid that is not turned, all slices share the places in x, and all of a line's voxels those in y and
 * z. */
static void add_run(const struct parameters *parameters, const float *field, struct span run, int y,
                    struct span slices, float *voxels)
{
    const struct field_shape *shape = &parameters->cone_field;
    const struct grid *grid = &parameters->grid;
    const struct interval along_y = field_across(shape, grid_position_mm(grid, 1, y));
    struct interval along_x[RUN_VOXELS];
    for (int i = 0; i < run.count; i++)
        along_x[i] = field_across(shape, grid_position_mm(grid, 0, run.first + i));
    for (int z = slices.first; z < span_end(slices); z++, voxels += grid_slice_voxels(grid)) {
        const struct interval along_z = field_up(shape, grid_position_mm(grid, 2, z));
        float line[MOST_FIELD_SIDE];
        for (int x = 0; x < shape->side; x++)
            line[x] = field_on_line(shape, field, x, along_y, along_z);
        for (int i = 0; i < run.count; i++)
            voxels[run.first + i] +=
                between(line[along_x[i].first], line[along_x[i].second], along_x[i].share);
    }
}

void smooth_field_add_line(const struct parameters *parameters, const float *field, int y, struct span slices,
                           float *voxels)
{
    const struct field_shape *shape = &parameters->cone_field;
    const struct grid *grid = &parameters->grid;
    const struct span inside = parameters->mask.lines[y];
    voxels += (size_t)y * (size_t)grid->size[0];
    if (!grid_is_turned(grid)) {
        for (int first = inside.first; first < span_end(inside); first += RUN_VOXELS)
            add_run(parameters, field, span_overlap(inside, (struct span){first, RUN_VOXELS}), y, slices,
                    voxels);
        return;
    }
    const struct grid_frame frame = grid_frame_of(grid);
    for (int z = slices.first; z < span_end(slices); z++, voxels += grid_slice_voxels(grid))
        for (int x = inside.first; x < span_end(inside); x++) {
            const struct vector point = voxel_middle(&frame, x, y, z);
            voxels[x] += field_at(shape, field, field_across(shape, point.x), field_across(shape, point.y),
                                  field_up(shape, point.z));
        }
}
