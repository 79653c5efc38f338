#include "run/simulate/truth.h"

#include "geometry/field_of_view.h"
#include "geometry/helix.h"
#include "geometry/orbit_analysis.h"
#include "run/resume/recovery.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static bool resolve_volume(const struct config *config, const struct pose *poses, int count,
                           const struct image_transform *transform, struct truth *truth, struct error *error)
{
    const int every = config->projections.every, kept = divide_up(count, every);
    struct pose *cropped = calloc((size_t)kept, sizeof *cropped);
    if (!cropped)
        return OUT_OF_MEMORY(error, "the poses");
    for (int i = 0; i < kept; i++)
        cropped[i] = pose_cropped(poses[(size_t)i * (size_t)every], transform->shift_px, transform->bin);
    struct volume_request volume = config->volume;
    struct orbit orbit;
    bool ok = orbit_analyse(cropped, kept, transform->columns, transform->rows, &orbit, error);
    if (ok && orbit.kind == ORBIT_HELIX)
        helix_choose_formula(config->helix_formula, &orbit);
    ok = ok && field_resolve_volume(&orbit, &(struct observer){0}, &volume, error);
    ok = ok && field_create_mask(&orbit, &volume, &truth->mask, error);
    truth->target.grid = volume.grid;
    orbit_free(&orbit);
    free(cropped);
    return ok;
}

bool truth_prepare(const struct config *config, const struct pose *poses, int count,
                   const struct image_transform *transform, bool overwrite, struct truth *truth,
                   struct error *error)
{
    *truth = (struct truth){.target = {.path = config->simulation.truth_path,
                                       .overwrite = overwrite,
                                       .encoding = config->output.encoding}};
    /* An "auto" range comes from a reconstruction, and there is none yet. */
    struct encoding *encoding = &truth->target.encoding;
    if (!encoding_has_range(encoding))
        encoding->type = VOXEL_FLOAT32;
    if (config->output.path && truth->target.path && strcmp(config->output.path, truth->target.path) == 0)
        return REFUSE(error, "simulation.truth is the same as output.path; give it a name of its own");
    struct disk_space space;
    return resolve_volume(config, poses, count, transform, truth, error) &&
           (!truth->target.path || volume_check(&truth->target, &space, error) ||
            WITHIN(error, "simulation.truth"));
}

bool truth_supply_array(struct truth *truth, const struct array_supplier *arrays, struct error *error)
{
    return array_supply_volume(arrays, &truth->target.grid, truth->target.encoding.type, &truth->array,
                               error);
}

struct voxeliser {
    const struct truth *truth;
    const struct phantom *phantom;
    const struct volume_file *file;
    const struct observer *observer;
    struct volume_writer *writer;
    _Atomic int next_slice;
};

static void add_shape(const struct truth *truth, const struct shape *shape, int z, float *voxels)
{
    const struct grid *grid = &truth->target.grid;
    const struct solid solid = solid_of(shape);
    const struct grid_frame frame = grid_frame_of(grid);
    double voxel_mm[3];
    grid_upright_voxel_mm(grid, voxel_mm);
    struct span box[3];
    for (int axis = 0; axis < 3; axis++) {
        double middle = 0, half = 0;
        for (int world = 0; world < 3; world++) {
            const double per_mm = frame.axes[axis][world] / grid->voxel_mm[axis];
            middle += (shape->center_mm[world] - frame.origin_mm[world]) * per_mm;
            half += (solid.half_extent_mm[world] + voxel_mm[world] / 2) * fabs(per_mm);
        }
        const double size = grid->size[axis];
        box[axis] = span_between((int)fmin(fmax(middle - half, 0), size),
                                 (int)fmin(fmax(middle + half + 1, 0), size));
    }
    for (int y = box[1].first; span_holds(box[2], z) && y < span_end(box[1]); y++) {
        const struct span line = span_overlap(box[0], truth->mask.lines[y]);
        for (int x = line.first; x < span_end(line); x++)
            voxels[(size_t)y * (size_t)grid->size[0] + (size_t)x] +=
                (float)(shape->attenuation_per_mm *
                        solid_share(&solid, voxel_middle(&frame, x, y, z), voxel_mm));
    }
}

static void encode(const struct encoding *encoding, const float *attenuations, size_t count, void *voxels)
{
    const double intercept = encoding_intercept(encoding), slope = encoding_slope(encoding);
    for (size_t i = 0; i < count; i++)
        voxel_store(voxels, encoding->type, i,
                    (encoding_value_of_attenuation(encoding, attenuations[i]) - intercept) / slope);
}

static bool voxelise_slices(void *context, int index, int thread, struct error *error)
{
    (void)index, (void)thread;
    struct voxeliser *voxeliser = context;
    const struct truth *truth = voxeliser->truth;
    const struct grid *grid = &truth->target.grid;
    struct strided_array array = truth->array;
    const struct sink sink = array_sink(&array);
    float *attenuations = malloc(grid_slice_bytes(grid));
    void *voxels = malloc(encoding_slice_bytes(&truth->target.encoding, grid));
    bool ok = (attenuations && voxels) || OUT_OF_MEMORY(error, "a slice of the true volume");
    for (int z; ok && (z = voxeliser->next_slice++) < grid->size[2];) {
        memset(attenuations, 0, grid_slice_bytes(grid));
        for (int i = 0; span_holds(truth->mask.slices, z) && i < voxeliser->phantom->count; i++)
            add_shape(truth, &voxeliser->phantom->shapes[i], z, attenuations);
        if (voxeliser->file && span_holds(truth->mask.slices, z))
            ok = volume_file_resample(voxeliser->file, grid, z, truth->mask.lines, attenuations, error);
        for (int y = 0; mask_has_end_slices(&truth->mask, (struct span){z, 1}) && y < grid->size[1]; y++)
            mask_clear_line(&truth->mask, grid, y, (struct span){z, 1}, attenuations);
        encode(&truth->target.encoding, attenuations, grid_slice_voxels(grid), voxels);
        ok = ok && observer_may_continue(voxeliser->observer, error) &&
             (!array.data || sink.write(sink.context, (struct span){z, 1}, voxels, error)) &&
             (!voxeliser->writer || volume_write(voxeliser->writer, (struct span){z, 1}, voxels, error));
    }
    if (!ok)
        voxeliser->next_slice = grid->size[2];
    free(voxels);
    free(attenuations);
    return ok;
}

bool truth_write(const struct truth *truth, const struct phantom *phantom, const struct volume_file *file,
                 struct pool *pool, uint64_t budget_bytes, const struct observer *observer,
                 struct error *error)
{
    const struct volume_target *target = &truth->target;
    const uint64_t slice_bytes = grid_slice_bytes(&target->grid) +
                                 encoding_slice_bytes(&target->encoding, &target->grid) +
                                 (file ? volume_file_slice_bytes(file) : 0);
    int tasks = file && file->source.cost.is_sequential ? 1 : pool_threads(pool);
    while (tasks > 1 &&
           (uint64_t)tasks * slice_bytes + (target->path ? volume_memory_bytes(target, tasks) : 0) >
               budget_bytes)
        tasks--;
    struct voxeliser voxeliser = {.truth = truth, .phantom = phantom, .file = file, .observer = observer};
    if (!target->path)
        return pool_run(pool, voxelise_slices, &voxeliser, tasks, error);
    if (!recovery_check_discardable(target->path, observer, error) ||
        !volume_create(target, &voxeliser.writer, error))
        return WITHIN(error, "simulation.truth");
    if (pool_run(pool, voxelise_slices, &voxeliser, tasks, error))
        return volume_finish(voxeliser.writer, pool, error);
    volume_discard(voxeliser.writer);
    return false;
}

void truth_free(struct truth *truth)
{
    mask_free(&truth->mask);
}
