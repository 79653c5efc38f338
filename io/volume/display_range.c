#include "io/volume/display_range.h"

#include "core/statistics.h"
#include "io/file/zlib_index.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Samples are taken along a few rows of each slice, since a row costs one read. */
enum { COLUMNS_FOR_EACH_ROW = 8 };

/* The fraction of all voxels that may be darker than black, and of the sample's that may be brighter than
 * white. */
static const double DARK_SHARE = 0.01, BRIGHT_SHARE = 0.01;
static const double HEADROOM_SHARE = 0.1;

/* A position in the `index`-th of `count` equal parts of `size`. It shifts by the golden ratio with each
 * `turn`, so that the lattice cannot alias with a periodic sample. */
static int lattice_place(int size, int count, int index, uint32_t turn)
{
    const uint64_t phase = (turn * 0x9E3779B9U) * (uint64_t)size >> 32;
    return (int)(((uint64_t)index * (uint64_t)size + phase) / (uint64_t)count);
}

struct lattice {
    int columns, rows, slices;
};

static struct lattice lattice_of(const struct volume_target *target)
{
    const int *size = target->grid.size;
    const int slices = int_min(size[2], DISPLAY_RANGE_SLICES), in_slice = DISPLAY_RANGE_SAMPLES / slices,
              columns = int_min(size[0], (int)sqrt(in_slice * COLUMNS_FOR_EACH_ROW));
    return (struct lattice){columns, int_min(size[1], in_slice / columns), slices};
}

static struct slice_samples lattice_slice(const struct volume_draft *draft, struct lattice lattice, int index)
{
    return (struct slice_samples){
        &draft->target, lattice_place(draft->target.grid.size[2], lattice.slices, index, 1), lattice.columns,
        lattice.rows, draft->samples->numbers + (size_t)index * lattice.rows * lattice.columns};
}

static int lattice_y(const struct slice_samples *samples, int row)
{
    return lattice_place(samples->target->grid.size[1], samples->rows, row, (uint32_t)samples->slice);
}

/* `voxels` holds these columns of the lattice's row. */
static void sample_row(const struct slice_samples *samples, int row, struct span columns, const void *voxels)
{
    const struct volume_target *target = samples->target;
    const uint32_t turn = (uint32_t)(samples->slice + lattice_y(samples, row));
    for (int column = 0; column < samples->columns; column++) {
        const int x = lattice_place(target->grid.size[0], samples->columns, column, turn);
        if (span_holds(columns, x))
            samples->numbers[row * samples->columns + column] =
                voxel_number_at(voxels, target->encoding.type, (size_t)(x - columns.first));
    }
}

void display_range_sample(const struct volume_draft *draft, struct span slices, const void *voxels)
{
    const int *size = draft->target.grid.size;
    const size_t row_bytes = voxel_type_bytes(draft->target.encoding.type) * (size_t)size[0];
    const struct lattice lattice = lattice_of(&draft->target);
    for (int index = 0; index < lattice.slices; index++) {
        const struct slice_samples samples = lattice_slice(draft, lattice, index);
        if (!span_holds(slices, samples.slice))
            continue;
        const char *slice =
            (const char *)voxels + (size_t)(samples.slice - slices.first) * size[1] * row_bytes;
        for (int row = 0; row < samples.rows; row++)
            sample_row(&samples, row, (struct span){0, size[0]},
                       slice + lattice_y(&samples, row) * row_bytes);
        draft->samples->is_taken[index] = true;
    }
}

static bool read_block(struct slice_samples *samples, const struct input_file *file, struct voxel_block block,
                       struct error *error)
{
    const size_t row_bytes = voxel_type_bytes(samples->target->encoding.type) * (size_t)block.row_voxels;
    const bool is_plain = block.storage == STORAGE_PLAIN;
    struct inflater *inflater =
        is_plain ? NULL : inflater_start(block.offset, block.storage == STORAGE_DEFLATE);
    void *voxels = malloc(row_bytes);
    bool ok = (voxels && (is_plain || inflater)) || OUT_OF_MEMORY(error, file->path);

    for (int row = 0; ok && row < samples->rows; row++) {
        const int y = lattice_y(samples, row);
        if (!span_holds(block.rows, y))
            continue;
        const uint64_t position = (uint64_t)(y - block.rows.first) * row_bytes;
        ok = is_plain ? input_read(file, block.offset + position, voxels, row_bytes, error)
                      : inflater_read(inflater, file, position, voxels, row_bytes, false, error);
        if (ok)
            sample_row(samples, row, block.columns, voxels);
    }
    free(voxels);
    inflater_destroy(inflater);
    return ok ||
           (error->kind == ERROR_REFUSED && FAIL(error, "%s was changed by another program", file->path));
}

bool slice_samples_read_file(struct slice_samples *samples, const char *path, struct voxel_block block,
                             struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    const bool ok = read_block(samples, &file, block, error);
    input_close(&file);
    return ok;
}

/* What air and masked voxels are stored as. */
static double number_of_air(const struct encoding *encoding)
{
    const double number = (encoding_value_of_attenuation(encoding, 0) - encoding_intercept(encoding)) /
                          encoding_slope(encoding);
    return encoding->type == VOXEL_FLOAT32 ? number
                                           : fmin(fmax(floor(number + 0.5), voxel_type_least(encoding->type)),
                                                  voxel_type_greatest(encoding->type));
}

/* Black is the 1st percentile of all voxels, which is the lower end of the air's noise. Voxels that lie
 * further above air than black lies below it count as the sample. White is their 99th percentile, plus 10% of
 * the range, so that neither specks of metal nor much air around a small sample move it. */
static void choose_range(const struct encoding *encoding, float *numbers, size_t count, double range[2])
{
    size_t finite_count = 0, sample_count = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(numbers[i]))
            numbers[finite_count++] = numbers[i];
    const double air = number_of_air(encoding);
    const double black = finite_count ? fmin(statistics_select(numbers, finite_count, DARK_SHARE), air) : air;
    for (size_t i = 0; i < finite_count; i++)
        if (numbers[i] > air + (air - black))
            numbers[sample_count++] = numbers[i];
    const double bright = sample_count ? statistics_select(numbers, sample_count, 1 - BRIGHT_SHARE) : air;
    const double white = bright > black ? bright + HEADROOM_SHARE * (bright - black) : black + 1;
    const bool is_float = encoding->type == VOXEL_FLOAT32;
    range[1] = is_float ? fmin(white, FLT_MAX) : fmin(ceil(white), voxel_type_greatest(encoding->type));
    range[0] = is_float ? black + 0.0 : fmin(black, range[1] - 1);
}

struct read_back {
    const struct volume_draft *draft;
    slice_sampler sample;
    const void *context;
};

static bool read_back_slice(const void *context, int index, struct error *error)
{
    const struct read_back *reading = context;
    const struct volume_draft *draft = reading->draft;
    struct slice_samples samples = lattice_slice(draft, lattice_of(&draft->target), index);
    return draft->samples->is_taken[index] || reading->sample(draft, reading->context, &samples, error);
}

bool display_range_measure(struct volume_draft *draft, slice_sampler sample, const void *context,
                           struct error *error)
{
    const struct lattice lattice = lattice_of(&draft->target);
    if (!draft_for_each(draft, lattice.slices, read_back_slice, &(struct read_back){draft, sample, context},
                        error))
        return false;
    choose_range(&draft->target.encoding, draft->samples->numbers,
                 (size_t)lattice.columns * lattice.rows * lattice.slices, draft->display_range);
    /* That has reordered the numbers. */
    memset(draft->samples->is_taken, false, sizeof draft->samples->is_taken);
    return true;
}

struct file_layout {
    uint64_t offset;
    enum voxel_storage storage;
    const uint64_t *slice_bytes;
};

static bool sample_slice_of_file(const struct volume_draft *draft, const void *context,
                                 struct slice_samples *samples, struct error *error)
{
    const struct file_layout *layout = context;
    uint64_t offset = layout->offset, bytes = 0;
    for (int slice = 0; slice <= samples->slice; slice++) {
        offset += bytes;
        bytes = layout->slice_bytes ? layout->slice_bytes[slice] : target_slice_bytes(&draft->target);
    }
    const struct input_file file = {draft->output.path, draft->output.descriptor, offset + bytes};
    return read_block(samples, &file, voxel_block_of_slice(&draft->target.grid, offset, layout->storage),
                      error);
}

bool display_range_of_file(struct volume_draft *draft, uint64_t offset, enum voxel_storage storage,
                           const uint64_t *slice_bytes, struct error *error)
{
    return display_range_measure(draft, sample_slice_of_file,
                                 &(struct file_layout){offset, storage, slice_bytes}, error);
}
