#include "run/simulate/volume_file.h"

#include "os/file.h"

#include <stdlib.h>
#include <string.h>

static bool read_attenuations(const struct source *source, int slice, struct span rows, void *samples,
                              struct error *error)
{
    const struct volume_file *volume = source->context;
    const struct encoding *encoding = &volume_reader_facts(volume->reader)->encoding;
    const size_t columns = (size_t)source->columns;
    float *values = samples;
    if (!volume_reader_read_rows(volume->reader, slice, rows, values, error))
        return WITHIN(error, "simulation.volume");
    for (size_t i = 0; i < columns * (size_t)rows.count; i++) {
        values[i] = (float)encoding_attenuation_of_value(encoding, values[i]);
        if (!isfinite(values[i]))
            return REFUSE(error,
                          "simulation.volume: voxel (%zu, %zu, %d) of %s is %s; replace it with a number",
                          i % columns, (size_t)rows.first + i / columns, slice, volume->path,
                          isnan(values[i]) ? "not a number" : "infinite");
    }
    return true;
}

static bool read_in_sequence(const struct source *source, int slice, struct span rows, void *samples,
                             struct error *error)
{
    struct volume_file *volume = source->context;
    const size_t columns = (size_t)source->columns;
    if (slice != volume->last_index) {
        volume->last_index = -1;
        if (!read_attenuations(source, slice, (struct span){0, source->rows}, volume->last_slice, error))
            return false;
        volume->last_index = slice;
    }
    memcpy(samples, volume->last_slice + columns * (size_t)rows.first,
           columns * (size_t)rows.count * sizeof(float));
    return true;
}

static const char *name_slice(const struct source *source, int slice)
{
    (void)slice;
    return ((const struct volume_file *)source->context)->path;
}

static bool check_facts(const char *path, const struct volume_facts *facts, struct error *error)
{
    if (!facts->has_spacing)
        return REFUSE(
            error,
            "%s does not state its voxel size along x, y and z; save it in a format that does, such as NRRD",
            path);
    if (facts->is_skewed || grid_is_turned(&facts->grid))
        return REFUSE(
            error,
            "the axes of %s are rotated or mirrored; resample it so that its columns, rows and slices "
            "run along +x, +y and +z",
            path);
    /* Integers that step by 1 are grey levels or Hounsfield units, never 1/mm. */
    if (!facts->is_ours && facts->stored_type[0] != 'f' && facts->slope == 1)
        return REFUSE(
            error, "%s holds %s, and does not say what attenuation they stand for; save it as floats in 1/mm",
            path, facts->stored_type);
    return true;
}

static void place_grid(const struct volume_facts *facts, const struct observer *observer,
                       struct volume_file *volume)
{
    struct grid *grid = &volume->grid;
    *grid = facts->grid;
    bool holds_axis = true;
    for (int axis = 0; axis < 3; axis++) {
        grid->center_mm[axis] = facts->has_origin ? grid->center_mm[axis] : 0;
        /* Headers round the first voxel's position. A centred grid lets four projections share their rays. */
        if (fabs(grid->center_mm[axis]) < 1e-3 * grid->voxel_mm[axis])
            grid->center_mm[axis] = 0;
        holds_axis &= axis == 2 ||
                      fabs(grid->center_mm[axis]) < (grid->size[axis] / 2.0 - 1) * grid->voxel_mm[axis] ||
                      grid->center_mm[axis] == 0;
    }
    observer_note(observer, NOTE_DETAIL, "%s has %d x %d x %d voxels of %g x %g x %g mm", volume->path,
                  grid->size[0], grid->size[1], grid->size[2], grid->voxel_mm[0], grid->voxel_mm[1],
                  grid->voxel_mm[2]);
    if (!facts->has_origin)
        observer_note(observer, NOTE_NOTICE, "%s does not state its position, so it is centred on the origin",
                      volume->path);
    else if (!holds_axis)
        observer_note(
            observer, NOTE_WARNING,
            "%s lies beside the rotation axis, with its centre at (%g, %g, %g) mm; if that is not meant, "
            "correct the origin in its header",
            volume->path, grid->center_mm[0], grid->center_mm[1], grid->center_mm[2]);
}

bool volume_file_open(const char *path, const struct observer *observer, struct volume_file *volume,
                      struct error *error)
{
    *volume = (struct volume_file){.path = path, .last_index = -1};
    if (!volume_reader_open(path, &volume->reader, error) ||
        !check_facts(path, volume_reader_facts(volume->reader), error))
        return WITHIN(error, "simulation.volume");
    place_grid(volume_reader_facts(volume->reader), observer, volume);
    const int *size = volume->grid.size;
    const struct volume_reader_cost cost = volume_reader_cost(volume->reader);
    const uint64_t slice_bytes = cost.is_sequential ? grid_slice_bytes(&volume->grid) : 0;
    volume->last_slice = slice_bytes ? malloc(slice_bytes) : NULL;
    volume->source = (struct source){
        .count = size[2],
        .columns = size[0],
        .rows = size[1],
        .type = SAMPLE_FLOAT32,
        .read = cost.is_sequential ? read_in_sequence : read_attenuations,
        .name = name_slice,
        .context = volume,
        .cost = {.held_bytes = cost.held_bytes + slice_bytes + IMAGE_TABLE_BYTES * (uint64_t)size[2],
                 .scratch_bytes = cost.scratch_bytes,
                 .is_sequential = cost.is_sequential}};
    return !slice_bytes || volume->last_slice || OUT_OF_MEMORY(error, "a slice of simulation.volume");
}

void volume_file_close(struct volume_file *volume)
{
    volume_reader_close(volume->reader);
    free(volume->last_slice);
    *volume = (struct volume_file){0};
}

bool volume_file_is_at(const struct volume_file *volume, const char *path)
{
    struct file_status own, other;
    return os_status(path, &other) && os_status(volume->path, &own) && os_is_same_file(&own, &other);
}

bool volume_file_project(const struct volume_file *volume, struct ray_problem problem,
                         const struct compute_config *compute, const struct sink *sink,
                         struct sink_cost sink_cost, const struct observer *observer, struct error *error)
{
    problem.grid = volume->grid;
    problem.most_lanes = compute->lanes;
    struct resources resources;
    struct ray_operator *op = NULL;
    const bool ok =
        resources_open(compute, NULL, true, &resources, error) &&
        ray_operator_open(&problem, &resources, observer, &op, error) &&
        ray_operator_forward(op, (struct ray_operands){&volume->source, sink, sink_cost}, observer, error);
    ray_operator_close(op);
    resources_close(&resources);
    return ok;
}

/* A voxel of another grid, along one axis of the file's: file voxel i reaches from i to i + 1. */
struct extent {
    double low, high;
    struct span covered;
};

static struct extent extent_of(const struct grid *own, const struct grid *other, int axis, int index)
{
    const double rounding = 1e-4, size = own->size[axis];
    const double low = (grid_position_mm(other, axis, index - 0.5) - grid_position_mm(own, axis, -0.5)) /
                       own->voxel_mm[axis];
    struct extent extent = {low, .high = low + other->voxel_mm[axis] / own->voxel_mm[axis]};
    /* So that the same grid gives the same values, though a header has rounded it. */
    if (fabs(extent.low - round(extent.low)) < rounding &&
        fabs(extent.high - round(extent.low) - 1) < rounding)
        extent = (struct extent){round(low), .high = round(low) + 1};
    extent.covered = span_between((int)fmin(fmax(floor(extent.low), 0), size),
                                  (int)fmin(fmax(ceil(extent.high), 0), size));
    return extent;
}

static double share_of(const struct extent *extent, int index)
{
    return (fmin(extent->high, index + 1) - fmax(extent->low, index)) / (extent->high - extent->low);
}

static void add_slice(const struct grid *own, const float *slice, double share, const struct grid *grid,
                      const struct span *lines, float *voxels)
{
    for (int y = 0; y < grid->size[1]; y++, voxels += grid->size[0]) {
        const struct extent along_y = extent_of(own, grid, 1, y);
        for (int x = lines[y].first; x < span_end(lines[y]); x++) {
            const struct extent along_x = extent_of(own, grid, 0, x);
            double sum = 0;
            for (int j = along_y.covered.first; j < span_end(along_y.covered); j++)
                for (int i = along_x.covered.first; i < span_end(along_x.covered); i++)
                    sum += share_of(&along_y, j) * share_of(&along_x, i) *
                           slice[(size_t)j * (size_t)own->size[0] + (size_t)i];
            voxels[x] += (float)(share * sum);
        }
    }
}

bool volume_file_resample(const struct volume_file *volume, const struct grid *grid, int z,
                          const struct span *lines, float *voxels, struct error *error)
{
    if (grid_is_turned(grid))
        return REFUSE(
            error,
            "the true volume of simulation.volume cannot be made on a turned grid; remove volume.rotate_deg "
            "or simulation.truth");
    const struct source *source = &volume->source;
    const struct extent along_z = extent_of(&volume->grid, grid, 2, z);
    float *slice = malloc(grid_slice_bytes(&volume->grid));
    bool ok = slice || OUT_OF_MEMORY(error, "a slice of simulation.volume");
    for (int k = along_z.covered.first; ok && k < span_end(along_z.covered); k++) {
        ok = source->read(source, k, (struct span){0, source->rows}, slice, error);
        if (ok)
            add_slice(&volume->grid, slice, share_of(&along_z, k), grid, lines, voxels);
    }
    free(slice);
    return ok;
}
