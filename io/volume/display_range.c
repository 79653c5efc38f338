#include "io/volume/display_range.h"

#include "core/statistics.h"
#include "io/file/zlib_index.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Samples are taken along a few rows of each slice, since a row costs one read. */
enum { MOST_SLICES = 128, COLUMNS_FOR_EACH_ROW = 8 };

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

static bool read_block(struct slice_samples *samples, const struct input_file *file, struct voxel_block block,
                       struct error *error)
{
    const enum voxel_type type = samples->target->encoding.type;
    const int *size = samples->target->grid.size;
    const size_t row_bytes = voxel_type_bytes(type) * (size_t)block.row_voxels;
    const bool is_plain = block.storage == STORAGE_PLAIN;
    struct inflater *inflater =
        is_plain ? NULL : inflater_start(block.offset, block.storage == STORAGE_DEFLATE);
    void *voxels = malloc(row_bytes);
    bool ok = (voxels && (is_plain || inflater)) || OUT_OF_MEMORY(error, file->path);

    for (int row = 0; ok && row < samples->rows; row++) {
        const int y = lattice_place(size[1], samples->rows, row, (uint32_t)samples->slice);
        if (!span_holds(block.rows, y))
            continue;
        const uint64_t position = (uint64_t)(y - block.rows.first) * row_bytes;
        ok = is_plain ? input_read(file, block.offset + position, voxels, row_bytes, error)
                      : inflater_read(inflater, file, position, voxels, row_bytes, false, error);
        for (int column = 0; ok && column < samples->columns; column++) {
            const int x = lattice_place(size[0], samples->columns, column, (uint32_t)(samples->slice + y));
            if (span_holds(block.columns, x))
                samples->numbers[row * samples->columns + column] =
                    voxel_number_at(voxels, type, (size_t)(x - block.columns.first));
        }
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

struct lattice {
    const struct volume_draft *draft;
    slice_sampler sample;
    const void *context;
    int columns, rows, slices;
    float *numbers;
};

static bool sample_lattice_slice(const void *context, int index, struct error *error)
{
    const struct lattice *lattice = context;
    const struct volume_target *target = &lattice->draft->target;
    struct slice_samples samples = {target, lattice_place(target->grid.size[2], lattice->slices, index, 1),
                                    lattice->columns, lattice->rows,
                                    lattice->numbers + (size_t)index * lattice->rows * lattice->columns};
    return lattice->sample(lattice->draft, lattice->context, &samples, error);
}

bool display_range_measure(struct volume_draft *draft, slice_sampler sample, const void *context,
                           struct error *error)
{
    const int *size = draft->target.grid.size;
    struct lattice lattice = {draft, sample, context, .slices = int_min(size[2], MOST_SLICES)};
    const int in_slice = DISPLAY_RANGE_SAMPLES / lattice.slices;
    lattice.columns = int_min(size[0], (int)sqrt(in_slice * COLUMNS_FOR_EACH_ROW));
    lattice.rows = int_min(size[1], in_slice / lattice.columns);
    const size_t count = (size_t)lattice.columns * lattice.rows * lattice.slices;
    lattice.numbers = calloc(count, sizeof *lattice.numbers);
    const bool ok = (lattice.numbers || OUT_OF_MEMORY(error, "the display range")) &&
                    draft_for_each(draft, lattice.slices, sample_lattice_slice, &lattice, error);
    if (ok)
        choose_range(&draft->target.encoding, lattice.numbers, count, draft->display_range);
    free(lattice.numbers);
    return ok;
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
