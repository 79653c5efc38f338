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

/* Drops whole slices, so that the others stay where they were. A box that would vanish is left to be refused.
 */
static void drop_cropped_slices(const int crop[4], struct import *import)
{
    const struct scanner *scanner = &import->scanner;
    struct grid *box = &import->volume;
    const double pixel_mm = import->user_pixel_mm[1] > 0 ? import->user_pixel_mm[1] : scanner->pixel_mm[1];
    const double row_mm = pixel_mm * scanner->source_to_axis_mm / scanner->source_to_detector_mm;
    const double top_mm = (scanner->row_offset_px + import->rows / 2.0 - crop[1]) * row_mm;
    const double bottom_mm = (scanner->row_offset_px - import->rows / 2.0 + crop[3]) * row_mm;
    const double voxel_mm = box->voxel_mm[2];
    const double above =
        crop[1] ? fmax(ceil((grid_position_mm(box, 2, box->size[2] - 1) - top_mm) / voxel_mm), 0) : 0;
    const double below = crop[3] ? fmax(ceil((bottom_mm - grid_position_mm(box, 2, 0)) / voxel_mm), 0) : 0;
    if (!(above + below < box->size[2]))
        return;
    box->size[2] -= (int)(above + below);
    box->center_mm[2] += (below - above) / 2 * voxel_mm;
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
    if (wished->size[2])
        return;
    drop_cropped_slices(own->projections.crop, import);
    import_remark(import, NOTE_NOTICE,
                  "the volume is the box that it states; volume.size and volume.center_mm choose another");
}
