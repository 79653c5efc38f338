#include "report/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORTEST_CROP = 48,
    LONGEST_CROP = 170, /* two pixels of the screen for each voxel */
    MOST_SCATTERED = 1 << 16,
    MOST_SCATTERED_SLICES = 256,
    EDGE_CELLS = 64, /* along each side of the slice */
};

/* The middle of the `index`-th of `count` equal parts of a span. */
static int sample_position(struct span span, int count, int index)
{
    return span.first + (int)((2 * (int64_t)index + 1) * span.count / (2 * (int64_t)count));
}

/* The inverse of sample_position(): the index of the sample at `value`, or -1 if none lies there. */
static int sample_index(struct span span, int count, int value)
{
    if (count == 0 || !span_holds(span, value))
        return -1;
    const int index = sample_position((struct span){0, count}, span.count, value - span.first);
    return sample_position(span, count, index) == value ? index : -1;
}

static int middle_of(struct span span, int size)
{
    return span.count ? span.first + span.count / 2 : size / 2;
}

/* The three slices cross in the middle of the unmasked region. The middle of an off-centre volume may itself
 * be masked. */
static void find_crossing(const struct grid *grid, const struct mask *mask, int crossing[3])
{
    struct span lines = {0};
    for (int y = 0; y < grid->size[1]; y++)
        if (mask->lines[y].count)
            lines = span_hull(lines, (struct span){y, 1});
    crossing[1] = middle_of(lines, grid->size[1]);
    crossing[0] = middle_of(mask->lines[crossing[1]], grid->size[0]);
    crossing[2] = middle_of(mask->slices, grid->size[2]);
}

static struct patch whole_plane(const struct grid *grid, int across, int along, const int crossing[3])
{
    const int columns = grid->size[across], rows = grid->size[along];
    return (struct patch){{across, along},
                          crossing[3 - across - along],
                          {{0, columns}, {0, rows}},
                          {int_min(columns, LONGEST_SIDE), int_min(rows, LONGEST_SIDE)},
                          NULL};
}

static void move_crop(const struct grid *grid, const double middle[2], struct patch *crop)
{
    for (int axis = 0; axis < 2; axis++)
        crop->voxels[axis].first = (int)fmax(0, fmin(round(middle[axis] - (crop->counts[axis] - 1) / 2.0),
                                                     grid->size[axis] - crop->counts[axis]));
}

static struct patch crop_at_axis(const struct grid *grid, int slice)
{
    const int side = int_clamp(int_max(grid->size[0], grid->size[1]) / 3, SHORTEST_CROP, LONGEST_CROP);
    struct patch crop = {.axes = {0, 1}, .position = slice};
    double middle[2];
    for (int axis = 0; axis < 2; axis++) {
        crop.counts[axis] = crop.voxels[axis].count = int_min(side, grid->size[axis]);
        middle[axis] = -grid_position_mm(grid, axis, 0) / grid->voxel_mm[axis];
    }
    move_crop(grid, middle, &crop);
    return crop;
}

bool samples_create(const struct grid *grid, const struct mask *mask, const struct encoding *encoding,
                    struct samples *samples, struct error *error)
{
    int crossing[3];
    find_crossing(grid, mask, crossing);
    const struct patch crop = crop_at_axis(grid, crossing[2]);
    *samples =
        (struct samples){grid, mask, *encoding,
                         .patches = {whole_plane(grid, 0, 1, crossing), whole_plane(grid, 0, 2, crossing),
                                     whole_plane(grid, 1, 2, crossing), crop, crop, crop, crop}};
    samples->patches[PATCH_LOW_EDGE].position -= mask->slices.count / 4;
    samples->patches[PATCH_HIGH_EDGE].position += int_max(mask->slices.count - 1, 0) / 4;
    if (mask->slice_voxels && mask->slices.count) {
        samples->scattered_slices =
            int_min(mask->slices.count,
                    size_count(MOST_SCATTERED, mask->slice_voxels, MOST_SCATTERED_SLICES, MOST_SCATTERED));
        samples->scattered_in_slice =
            (int)size_min(mask->slice_voxels, (uint64_t)(MOST_SCATTERED / samples->scattered_slices));
    }
    samples->scattered_count = (size_t)samples->scattered_slices * (size_t)samples->scattered_in_slice;
    samples->scattered = calloc(samples->scattered_count + 1, sizeof(float));
    bool ok = samples->scattered;
    for (int i = 0; ok && i < PATCH_COUNT; i++) {
        samples->patches[i].values = calloc(patch_count(&samples->patches[i]), sizeof(float));
        ok = samples->patches[i].values;
    }
    return ok || OUT_OF_MEMORY(error, "the report's samples");
}

void samples_free(struct samples *samples)
{
    for (int i = 0; i < PATCH_COUNT; i++)
        free(samples->patches[i].values);
    free(samples->scattered);
    *samples = (struct samples){0};
}

static size_t index_of(const struct samples *samples, int x, int y)
{
    return (size_t)y * (size_t)samples->grid->size[0] + (size_t)x;
}

/* Nearly every load is a cache miss. Computing the indices first lets the processor overlap the loads. */
static void gather(const struct samples *samples, const void *slice, const size_t *indices, int count,
                   float *values)
{
    const enum voxel_type type = samples->encoding.type;
    const double intercept = encoding_intercept(&samples->encoding),
                 slope = encoding_slope(&samples->encoding);
    for (int i = 0; i < count; i++)
        values[i] = (float)(intercept + slope * voxel_number_at(slice, type, indices[i]));
}

static void take_patch(const struct samples *samples, struct patch *patch, int z, const void *slice)
{
    const bool is_axial = patch->axes[1] == 1;
    const int row =
        is_axial ? (z == patch->position ? 0 : -1) : sample_index(patch->voxels[1], patch->counts[1], z);
    if (row < 0)
        return;
    const int columns = patch->counts[0];
    size_t indices[LONGEST_SIDE];
    for (int column = 0; column < columns; column++) {
        const int place = sample_position(patch->voxels[0], columns, column);
        indices[column] = patch->axes[0] == 0 ? (size_t)place : index_of(samples, patch->position, place);
    }
    const size_t voxel_bytes = voxel_type_bytes(samples->encoding.type);
    for (int i = row; i < (is_axial ? patch->counts[1] : row + 1); i++) {
        const int y = is_axial              ? sample_position(patch->voxels[1], patch->counts[1], i)
                      : patch->axes[0] == 0 ? patch->position
                                            : 0;
        gather(samples, (const char *)slice + index_of(samples, 0, y) * voxel_bytes, indices, columns,
               patch->values + (size_t)i * (size_t)columns);
    }
}

/* The mean of one cell of a slice: `side` x `side` of the positions that PATCH_XY samples. Averaging
 * suppresses noise. Returns NaN if the cell is partly masked, so that the mask's border is not taken for an
 * edge. */
static float cell_mean(const struct samples *samples, const void *slice, const int *xs, int side,
                       int cell_row)
{
    const struct patch *plane = &samples->patches[PATCH_XY];
    const enum voxel_type type = samples->encoding.type;
    float sum = 0;
    for (int row = cell_row * side; row < (cell_row + 1) * side; row++) {
        const int y = sample_position(plane->voxels[1], plane->counts[1], row);
        if (!span_holds(samples->mask->lines[y], xs[0]) || !span_holds(samples->mask->lines[y], xs[side - 1]))
            return NAN;
        for (int i = 0; i < side; i++)
            sum += voxel_number_at(slice, type, index_of(samples, xs[i], y));
    }
    return sum / (float)(side * side);
}

/* Centres the crop on the slice's strongest edge: the largest central-difference gradient of the cell means.
 */
static void move_crop_to_edge(const struct samples *samples, const void *slice, struct patch *crop)
{
    const struct patch *plane = &samples->patches[PATCH_XY];
    const int side = divide_up(int_max(plane->counts[0], plane->counts[1]), EDGE_CELLS);
    const int columns = plane->counts[0] / side, rows = plane->counts[1] / side;
    int xs[LONGEST_SIDE] = {0};
    for (int i = 0; i < plane->counts[0]; i++)
        xs[i] = sample_position(plane->voxels[0], plane->counts[0], i);
    float means[EDGE_CELLS][EDGE_CELLS] = {{0}}, steepest = 0;
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            means[row][column] = cell_mean(samples, slice, xs + column * side, side, row);
    for (int row = 1; row < rows - 1; row++)
        for (int column = 1; column < columns - 1; column++) {
            const float slope = hypotf(means[row][column + 1] - means[row][column - 1],
                                       means[row + 1][column] - means[row - 1][column]);
            if (slope > steepest) {
                steepest = slope;
                const int middle_column = column * side + side / 2;
                const double middle[2] = {
                    xs[middle_column],
                    sample_position(plane->voxels[1], plane->counts[1], row * side + side / 2)};
                move_crop(samples->grid, middle, crop);
            }
        }
}

/* An iterator over the positions of one slice's histogram samples. */
struct scatter {
    uint64_t random, passed_voxels;
    int taken, x, y;
};

/* Stratified sampling: the mask's circle is divided into equal parts, and one voxel is picked at random from
 * each, so that a periodic sample cannot alias with the picks. */
static void scatter_step(const struct samples *samples, struct scatter *at)
{
    const struct mask *mask = samples->mask;
    at->random = at->random * 6364136223846793005U + 1442695040888963407U;
    const uint64_t place =
        (uint64_t)at->taken++ * mask->slice_voxels + (at->random >> 16) % mask->slice_voxels;
    const uint64_t ordinal = place / (uint64_t)samples->scattered_in_slice;
    while (ordinal >= at->passed_voxels + (uint64_t)mask->lines[at->y].count)
        at->passed_voxels += (uint64_t)mask->lines[at->y++].count;
    at->x = mask->lines[at->y].first + (int)(ordinal - at->passed_voxels);
}

static void take_scattered(struct samples *samples, int z, const void *slice)
{
    const int number = sample_index(samples->mask->slices, samples->scattered_slices, z),
              count = samples->scattered_in_slice;
    if (number < 0)
        return;
    struct scatter at = {.random = (uint64_t)z};
    size_t indices[LONGEST_SIDE];
    for (int first = 0; first < count; first += COUNT_OF(indices)) {
        const int batch = int_min(count - first, COUNT_OF(indices));
        for (int i = 0; i < batch; i++) {
            scatter_step(samples, &at);
            indices[i] = index_of(samples, at.x, at.y);
        }
        gather(samples, slice, indices, batch, samples->scattered + (size_t)number * (size_t)count + first);
    }
}

void samples_drop_masked(struct samples *samples)
{
    const float *next = samples->scattered;
    samples->scattered_count = 0;
    for (int number = 0; number < samples->scattered_slices; number++) {
        const int z = sample_position(samples->mask->slices, samples->scattered_slices, number);
        for (struct scatter at = {.random = (uint64_t)z}; at.taken < samples->scattered_in_slice; next++) {
            scatter_step(samples, &at);
            if (mask_holds(samples->mask, samples->grid, at.x, at.y, z))
                samples->scattered[samples->scattered_count++] = *next;
        }
    }
}

void samples_take(struct samples *samples, struct span slices, const void *voxels)
{
    const uint64_t slice_bytes = encoding_slice_bytes(&samples->encoding, samples->grid);
    for (int z = slices.first; z < span_end(slices); z++) {
        const void *slice = (const char *)voxels + (uint64_t)(z - slices.first) * slice_bytes;
        for (int i = 0; i < PATCH_COUNT; i++) {
            if (i >= PATCH_LOW_EDGE && i <= PATCH_HIGH_EDGE && z == samples->patches[i].position)
                move_crop_to_edge(samples, slice, &samples->patches[i]);
            take_patch(samples, &samples->patches[i], z, slice);
        }
        take_scattered(samples, z, slice);
    }
}

struct copier {
    enum preview_transfer move;
    char *bytes;
    size_t count;
};

static void move_bytes(struct copier *copier, void *own, size_t count)
{
    if (copier->move == PREVIEW_SAVE)
        memcpy(copier->bytes + copier->count, own, count);
    if (copier->move == PREVIEW_RESTORE)
        memcpy(own, copier->bytes + copier->count, count);
    copier->count += count;
}

size_t samples_move(struct samples *samples, int z, enum preview_transfer move, void *bytes)
{
    struct copier copier = {move, bytes, 0};
    for (int i = 0; i < PATCH_COUNT; i++) {
        struct patch *patch = &samples->patches[i];
        const size_t columns = (size_t)patch->counts[0];
        const int row = patch->axes[1] == 1 ? -1 : sample_index(patch->voxels[1], patch->counts[1], z);
        if (row >= 0)
            move_bytes(&copier, patch->values + (size_t)row * columns, columns * sizeof(float));
        if (patch->axes[1] != 1 || z != patch->position)
            continue;
        for (int axis = 0; i != PATCH_XY && axis < 2; axis++)
            move_bytes(&copier, &patch->voxels[axis].first, sizeof(int));
        move_bytes(&copier, patch->values, patch_count(patch) * sizeof(float));
    }
    const int number = sample_index(samples->mask->slices, samples->scattered_slices, z);
    const size_t count = (size_t)samples->scattered_in_slice;
    if (number >= 0)
        move_bytes(&copier, samples->scattered + (size_t)number * count, count * sizeof(float));
    return copier.count;
}
