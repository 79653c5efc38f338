#include "engine/resampled_source.h"

#include "kernels/pixel.h"

#include <stdlib.h>

enum { KERNEL_TAPS = 6, TAPS_BEFORE = KERNEL_TAPS / 2 - 1 };

/* The fourth-order cubic convolution kernel of Keys, IEEE Trans. ASSP 29, 1153 (1981). Linear interpolation
 * would blur the volume by as much again as the backprojector's. */
static void find_weights(float share, float weights[KERNEL_TAPS])
{
    for (int side = 0; side < 2; side++) {
        const float near = side ? 1 - share : share, middle = near + 1, far = near + 2;
        const int step = side ? 1 : -1, first = TAPS_BEFORE + side;
        weights[first] = (4 * near - 7) * near * near / 3 + 1;
        weights[first + step] = ((36 - 7 * middle) * middle - 59) * middle / 12 + 2.5f;
        weights[first + 2 * step] = ((far - 8) * far + 21) * far / 12 - 1.5f;
    }
}

/* A view's place on the real detector of each virtual pixel. */
struct mapping {
    struct projector real;
    const struct pose *virtual_pose;
    double middles_px[2], real_middles_px[2];
};

/* Beyond the real detector, its border is repeated. */
static void map_pixel(const struct mapping *mapping, int column, int row, double place_px[2])
{
    const struct vector ray =
        pose_ray(mapping->virtual_pose, column - mapping->middles_px[0], row - mapping->middles_px[1]);
    const struct detector_point point =
        projector_map(&mapping->real, vector_step(mapping->real.source, 1, ray));
    for (int axis = 0; axis < 2; axis++) {
        const double middle_px = mapping->real_middles_px[axis];
        place_px[axis] = fmin(fmax((axis ? point.row_px : point.column_px) + middle_px, 0), 2 * middle_px);
    }
}

/* The real rows that those rows draw on. The mapping has its extremes on their outline. */
static struct span real_rows_of(const struct mapping *mapping, int columns, struct span rows)
{
    struct span needed = {0, 0};
    for (int row = rows.first; row < span_end(rows); row++) {
        const int step = row == rows.first || row == span_end(rows) - 1 ? 1 : int_max(columns - 1, 1);
        for (int column = 0; column < columns; column += step) {
            double place_px[2];
            map_pixel(mapping, column, row, place_px);
            needed = span_hull(needed, (struct span){(int)place_px[1] - TAPS_BEFORE - 1, KERNEL_TAPS + 2});
        }
    }
    return needed;
}

static float interpolate(const float *integrals, int columns, struct span rows, const double place_px[2])
{
    const int first_column = (int)place_px[0] - TAPS_BEFORE,
              first_row = (int)place_px[1] - TAPS_BEFORE - rows.first;
    float across[KERNEL_TAPS], down[KERNEL_TAPS], sum = 0;
    find_weights((float)(place_px[0] - floor(place_px[0])), across);
    find_weights((float)(place_px[1] - floor(place_px[1])), down);
    for (int i = 0; i < KERNEL_TAPS; i++) {
        const float *line = integrals + (size_t)int_clamp(first_row + i, 0, rows.count - 1) * (size_t)columns;
        float value = 0;
        for (int tap = 0; tap < KERNEL_TAPS; tap++)
            value += across[tap] * line[int_clamp(first_column + tap, 0, columns - 1)];
        sum += down[i] * value;
    }
    return sum;
}

static bool read_rows(const struct source *source, int view, struct span rows, void *samples,
                      struct error *error)
{
    const struct resampled_source *resampled = source->context;
    const struct real_detector *detector = resampled->detector;
    const struct source *real = resampled->real;
    const struct mapping mapping = {pose_projector(&detector->poses[view]),
                                    &detector->virtual_poses[view],
                                    {(source->columns - 1) / 2.0, (source->rows - 1) / 2.0},
                                    {(real->columns - 1) / 2.0, (real->rows - 1) / 2.0}};
    struct row_parameters row = detector->row;
    row.type = real->type;
    const struct span all = {0, real->rows},
                      used = span_overlap(real_rows_of(&mapping, source->columns, rows), all),
                      raw_rows = span_overlap(span_widened(used, repair_reach_rows(&row.repair)), all);
    if (used.count == 0)
        return true;
    void *raw = malloc(source_row_bytes(real) * (uint64_t)raw_rows.count);
    float *integrals = calloc((size_t)real->columns * (size_t)used.count, sizeof *integrals);
    const bool ok = ((raw && integrals) || OUT_OF_MEMORY(error, "resampling the detector")) &&
                    real->read(real, view, raw_rows, raw, error);
    const struct raw_band band = {raw, detector->gains, raw_rows.first};
    for (int i = 0; ok && i < used.count; i++)
        for (int column = 0; column < real->columns; column++) {
            enum pixel_status status;
            integrals[(size_t)i * (size_t)real->columns + (size_t)column] = attenuation_at(
                &row, &band, detector->flux ? detector->flux[view] : 0, column, used.first + i, &status);
        }
    float *values = samples;
    for (int i = 0; ok && i < rows.count; i++)
        for (int column = 0; column < source->columns; column++) {
            double place_px[2];
            map_pixel(&mapping, column, rows.first + i, place_px);
            *values++ = interpolate(integrals, real->columns, used, place_px);
        }
    free(integrals);
    free(raw);
    return ok;
}

static const char *name_view(const struct source *source, int view)
{
    const struct source *real = ((const struct resampled_source *)source->context)->real;
    return real->name(real, view);
}

const struct source *resampled_source_of(const struct parameters *parameters, const struct source *real,
                                         struct resampled_source *storage)
{
    if (!parameters->real_detector.poses)
        return real;
    /* A few rows of a detector that is turned against the real one may draw on all of that one's. */
    const uint64_t row_bytes =
        real->cost.scratch_row_bytes + source_row_bytes(real) + (uint64_t)real->columns * sizeof(float);
    const struct source_cost cost = {real->cost.held_bytes,
                                     real->cost.scratch_bytes + row_bytes * (uint64_t)real->rows,
                                     .most_pieces = real->cost.most_pieces};
    *storage = (struct resampled_source){{real->count, parameters->row.columns, parameters->row.rows,
                                          SAMPLE_FLOAT32, "float32", read_rows, name_view, storage,
                                          .cost = cost, .growth = real->growth},
                                         real,
                                         &parameters->real_detector};
    return &storage->source;
}
