#include "config/scanner/box.h"

/* The slack keeps a rounded voxel from adding a slice. */
static int voxels_across(double extent_mm, double voxel_mm)
{
    return (int)fmin(fmax(ceil(extent_mm / voxel_mm - 0.01), 1), INT32_MAX);
}

static void set_voxel(struct grid *box, int axis, double voxel_mm)
{
    box->size[axis] = voxels_across(box->size[axis] * box->voxel_mm[axis], voxel_mm);
    box->voxel_mm[axis] = voxel_mm;
}

void box_coarsen(struct grid *box, double factor)
{
    for (int axis = 0; axis < 3; axis++)
        set_voxel(box, axis, factor * box->voxel_mm[axis]);
}

void box_adapt(const struct config *own, struct import *import)
{
    struct grid *box = &import->volume;
    const struct grid *wished = &own->volume.grid;
    if (wished->voxel_mm[2] > 0)
        for (int axis = 0; axis < 3; axis++)
            set_voxel(box, axis, wished->voxel_mm[axis]);
    else
        box_coarsen(box, int_max(own->projections.bin, 1));
    if (!wished->size[2])
        import_remark(
            import, NOTE_NOTICE,
            "the volume is the box that it states; volume.size and volume.center_mm choose another");
}
