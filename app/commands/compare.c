/* `fdkrecon compare`: measures the difference between two volumes, reading one slice of each at a time. */
#include "api/summary.h"
#include "app/commands/commands.h"
#include "io/volume/reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum figure { FIGURE_RELATIVE_RMS, FIGURE_RMS, FIGURE_MAX, FIGURE_COUNT };
static const char *const FIGURE_NAMES[FIGURE_COUNT] = {"relative_rms", "rms", "max"};

struct tolerance {
    bool is_set;
    enum figure figure;
    double limit;
};

struct operand {
    const char *path;
    struct volume_reader *reader;
    const struct volume_facts *facts;
    float *slice;
    uint64_t non_finite_count;
};

/* Sums over the voxels that are finite in both volumes. For the correlation, each volume's first such value
 * is subtracted, which avoids cancellation when the mean is large. */
struct sums {
    uint64_t count, worst_index;
    double first[2], sum[2], squares[2], products;
    double difference_squares, reference_squares, worst_difference, reference_low, reference_high;
};

/* The second volume is the reference, and gives the unit. */
struct comparison {
    struct operand operands[2];
    double gain, offset; /* convert the first volume to the second's unit */
    struct sums sums;
};

/* A figure that is undefined is NaN. */
struct figures {
    double differences[FIGURE_COUNT], psnr_db, correlation;
    double worst_voxel[3], worst_mm[3];
};

static bool parse_tolerance(const char *text, struct tolerance *tolerance, struct error *error)
{
    *tolerance = (struct tolerance){.is_set = text != NULL};
    if (!text)
        return true;
    const char *number = text;
    for (int i = 0; i < FIGURE_COUNT; i++) {
        const size_t length = strlen(FIGURE_NAMES[i]);
        if (strncmp(text, FIGURE_NAMES[i], length) == 0 && text[length] == '=') {
            tolerance->figure = i;
            number = text + length + 1;
        }
    }
    char *end = NULL;
    tolerance->limit = strtod(number, &end);
    return (end != number && !*end && isfinite(tolerance->limit) && tolerance->limit >= 0) ||
           REFUSE(error,
                  "--tolerance is \"%s\"; give a non-negative number for the relative RMS difference, as in "
                  "1e-3, or rms=NUMBER or max=NUMBER in the second volume's unit",
                  text);
}

static bool check_sizes(const struct operand operands[2], struct error *error)
{
    const int *a = operands[0].facts->grid.size, *b = operands[1].facts->grid.size;
    return memcmp(a, b, sizeof operands->facts->grid.size) == 0 ||
           REFUSE(error,
                  "%s has %d x %d x %d voxels and %s has %d x %d x %d; only equal sizes can be compared",
                  operands[0].path, a[0], a[1], a[2], operands[1].path, b[0], b[1], b[2]);
}

static void warn_of_placement(const struct operand operands[2], const struct observer *observer)
{
    const double spacing_fraction = 1e-5, origin_voxels = 0.01;
    const struct volume_facts *a = operands[0].facts, *b = operands[1].facts;
    const double *a_mm = a->grid.voxel_mm, *b_mm = b->grid.voxel_mm;
    double shift_mm[3];
    bool is_scaled = false, is_shifted = false, is_turned = false;
    for (int axis = 0; axis < 3; axis++) {
        shift_mm[axis] = grid_frame_of(&a->grid).origin_mm[axis] - grid_frame_of(&b->grid).origin_mm[axis];
        is_turned |= fabs(remainder(a->grid.rotate_deg[axis] - b->grid.rotate_deg[axis], 360)) > 1e-3;
        is_scaled |= fabs(a_mm[axis] - b_mm[axis]) > spacing_fraction * b_mm[axis];
        is_shifted |= fabs(shift_mm[axis]) > origin_voxels * b_mm[axis];
    }
    if (is_scaled && a->has_spacing && b->has_spacing)
        observer_note(
            observer, NOTE_WARNING,
            "the voxel size is %g x %g x %g mm in %s and %g x %g x %g mm in %s; voxels are compared by index",
            a_mm[0], a_mm[1], a_mm[2], operands[0].path, b_mm[0], b_mm[1], b_mm[2], operands[1].path);
    if (is_shifted && a->has_origin && b->has_origin)
        observer_note(observer, NOTE_WARNING,
                      "the origin of %s lies (%g, %g, %g) mm from that of %s; voxels are compared by index",
                      operands[0].path, shift_mm[0], shift_mm[1], shift_mm[2], operands[1].path);
    if (is_turned)
        observer_note(observer, NOTE_WARNING,
                      "the axes of %s are rotated against those of %s; voxels are compared by index",
                      operands[0].path, operands[1].path);
    for (int i = 0; i < 2; i++)
        if (operands[i].facts->is_skewed)
            observer_note(observer, NOTE_WARNING,
                          "the axes of %s are mirrored or not perpendicular; voxels are compared by index",
                          operands[i].path);
}

static bool is_plain_attenuation(const struct volume_facts *facts)
{
    return facts->encoding.water_per_mm == 0 && (facts->encoding.type == VOXEL_FLOAT32 || facts->slope != 1);
}

static void reconcile_units(struct comparison *comparison, const struct observer *observer)
{
    const struct operand *operands = comparison->operands;
    const struct encoding *from = &operands[0].facts->encoding, *to = &operands[1].facts->encoding;
    comparison->gain = 1;
    for (int i = 0; i < 2; i++) {
        const struct volume_facts *own = operands[i].facts, *other = operands[!i].facts;
        if (!own->is_ours && other->is_ours &&
            !(is_plain_attenuation(own) && other->encoding.water_per_mm == 0))
            observer_note(observer, NOTE_WARNING,
                          "%s records no unit; its values are assumed to be in %s, like those of %s",
                          operands[i].path, encoding_unit(&other->encoding), operands[!i].path);
    }
    if (!operands[0].facts->is_ours || !operands[1].facts->is_ours || from->water_per_mm == to->water_per_mm)
        return;
    comparison->offset = encoding_value_of_attenuation(to, encoding_attenuation_of_value(from, 0));
    comparison->gain =
        encoding_value_of_attenuation(to, encoding_attenuation_of_value(from, 1)) - comparison->offset;
    if (from->water_per_mm > 0 && to->water_per_mm > 0)
        observer_note(observer, NOTE_WARNING,
                      "water is %g /mm in %s and %g /mm in %s; the first is converted to the second's HU",
                      from->water_per_mm, operands[0].path, to->water_per_mm, operands[1].path);
    else
        observer_note(observer, NOTE_NOTICE, "%s is converted from %s to %s", operands[0].path,
                      encoding_unit(from), encoding_unit(to));
}

static void add_slice(struct comparison *comparison, uint64_t first_index, size_t count)
{
    struct operand *operands = comparison->operands;
    struct sums sums = comparison->sums;
    for (size_t i = 0; i < count; i++) {
        const double a = comparison->offset + comparison->gain * operands[0].slice[i],
                     b = operands[1].slice[i];
        if (!isfinite(a) || !isfinite(b)) {
            operands[0].non_finite_count += !isfinite(a);
            operands[1].non_finite_count += !isfinite(b);
            continue;
        }
        if (sums.count++ == 0) {
            sums.first[0] = a;
            sums.first[1] = sums.reference_low = sums.reference_high = b;
            sums.worst_index = first_index + i;
        }
        const double difference = fabs(a - b), from_first[2] = {a - sums.first[0], b - sums.first[1]};
        for (int which = 0; which < 2; which++) {
            sums.sum[which] += from_first[which];
            sums.squares[which] += from_first[which] * from_first[which];
        }
        sums.products += from_first[0] * from_first[1];
        sums.difference_squares += difference * difference;
        sums.reference_squares += b * b;
        sums.reference_low = b < sums.reference_low ? b : sums.reference_low;
        sums.reference_high = b > sums.reference_high ? b : sums.reference_high;
        if (difference > sums.worst_difference) {
            sums.worst_difference = difference;
            sums.worst_index = first_index + i;
        }
    }
    comparison->sums = sums;
}

static bool add_volumes(struct comparison *comparison, const struct observer *observer, struct error *error)
{
    struct operand *operands = comparison->operands;
    const struct grid *grid = &operands[1].facts->grid;
    const size_t count = grid_slice_voxels(grid);
    for (int i = 0; i < 2; i++) {
        operands[i].slice = malloc(count * sizeof(float));
        if (!operands[i].slice)
            return OUT_OF_MEMORY(error, "a slice");
    }
    for (int slice = 0; slice < grid->size[2]; slice++) {
        for (int i = 0; i < 2; i++)
            if (!observer_may_continue(observer, error) ||
                !volume_reader_read(operands[i].reader, (struct span){slice, 1}, operands[i].slice, error))
                return false;
        add_slice(comparison, (uint64_t)slice * count, count);
    }
    return true;
}

static struct figures figures_of(const struct sums *sums, const struct grid *grid)
{
    const double count = (double)sums->count, rms = sqrt(sums->difference_squares / count);
    struct figures figures = {
        .psnr_db = rms == 0 ? INFINITY : 20 * log10((sums->reference_high - sums->reference_low) / rms)};
    figures.differences[FIGURE_RMS] = rms;
    figures.differences[FIGURE_RELATIVE_RMS] = rms == 0 ? 0 : rms / sqrt(sums->reference_squares / count);
    figures.differences[FIGURE_MAX] = sums->count ? sums->worst_difference : NAN;

    double variances[2];
    for (int which = 0; which < 2; which++)
        variances[which] = sums->squares[which] - sums->sum[which] * sums->sum[which] / count;
    const double correlation =
        (sums->products - sums->sum[0] * sums->sum[1] / count) / sqrt(variances[0] * variances[1]);
    figures.correlation = isfinite(correlation) ? fmax(-1, fmin(correlation, 1)) : NAN;

    uint64_t index = sums->worst_index;
    for (int axis = 0; axis < 3; index /= (uint64_t)grid->size[axis++]) {
        figures.worst_voxel[axis] = (double)(index % (uint64_t)grid->size[axis]);
    }
    const struct grid_frame frame = grid_frame_of(grid);
    for (int axis = 0; axis < 3; axis++)
        figures.worst_mm[axis] = frame_position_mm(&frame, axis, figures.worst_voxel[0],
                                                   figures.worst_voxel[1], figures.worst_voxel[2]);
    return figures;
}

/* The unit of the differences; NULL if neither volume records one. */
static const char *unit_of(const struct operand operands[2])
{
    const struct volume_facts *facts = operands[1].facts->is_ours ? operands[1].facts : operands[0].facts;
    return facts->is_ours ? encoding_unit(&facts->encoding) : NULL;
}

static void print_figures(const struct operand operands[2], const struct figures *figures,
                          struct console *console)
{
    const int *size = operands[1].facts->grid.size;
    const double *voxel = figures->worst_voxel;
    char unit[16] = "";
    if (unit_of(operands))
        text_append(unit, sizeof unit, " %s", unit_of(operands));
    console_print(console, "voxels        %d x %d x %d", size[0], size[1], size[2]);
    if (isnan(figures->differences[FIGURE_MAX]))
        return;
    console_print(console, "RMS           %.4g%s", figures->differences[FIGURE_RMS], unit);
    console_print(console, "relative RMS  %.4g", figures->differences[FIGURE_RELATIVE_RMS]);
    if (figures->differences[FIGURE_MAX] == 0)
        console_print(console, "maximum       0%s", unit);
    else
        console_print(console, "maximum       %.4g%s at voxel (%.0f, %.0f, %.0f)",
                      figures->differences[FIGURE_MAX], unit, voxel[0], voxel[1], voxel[2]);
    console_print(console, "PSNR          %.2f dB", figures->psnr_db);
    if (isnan(figures->correlation))
        console_print(console, "correlation   none, since a volume is constant");
    else
        console_print(console, "correlation   %.8f", figures->correlation);
}

static cJSON *figures_json(const struct operand operands[2], const struct figures *figures, bool has_passed)
{
    const int *size = operands[1].facts->grid.size;
    cJSON *result = json_with(cJSON_CreateObject(), "passed", cJSON_CreateBool(has_passed));
    result = json_with(result, "size", cJSON_CreateIntArray(size, 3));
    result = json_with(result, "unit",
                       unit_of(operands) ? cJSON_CreateString(unit_of(operands)) : cJSON_CreateNull());
    for (int i = 0; i < FIGURE_COUNT; i++)
        result = json_with_number(result, FIGURE_NAMES[i], figures->differences[i]);
    result = json_with(result, "max_voxel", json_numbers(figures->worst_voxel, 3));
    result = json_with(result, "max_position_mm", json_numbers(figures->worst_mm, 3));
    result = json_with_number(result, "psnr_db", figures->psnr_db);
    result = json_with_number(result, "correlation", figures->correlation);
    return json_with(
        result, "non_finite",
        json_numbers((double[]){(double)operands[0].non_finite_count, (double)operands[1].non_finite_count},
                     2));
}

static bool check_tolerance(const struct operand operands[2], const struct figures *figures,
                            struct tolerance tolerance, struct error *error)
{
    for (int i = 0; i < 2; i++)
        if (operands[i].non_finite_count)
            return FAIL(error, "%s has %" PRIu64 " voxel%s NaN or infinite, which the figures leave out",
                        operands[i].path, operands[i].non_finite_count,
                        operands[i].non_finite_count > 1 ? "s that are" : " that is");
    const double found = figures->differences[tolerance.figure];
    return !tolerance.is_set || found <= tolerance.limit ||
           FAIL(error, "%s and %s differ by more than the tolerance: %s is %.6g, and the limit is %.6g",
                operands[0].path, operands[1].path, FIGURE_NAMES[tolerance.figure], found, tolerance.limit);
}

bool command_compare(const struct options *options, struct console *console, struct error *error)
{
    struct comparison comparison = {
        .operands = {{.path = options->config_path}, {.path = options->second_path}}};
    struct operand *operands = comparison.operands;
    struct tolerance tolerance;
    bool ok = parse_tolerance(options->tolerance, &tolerance, error);
    for (int i = 0; ok && i < 2; i++) {
        ok = volume_reader_open(operands[i].path, &operands[i].reader, error);
        operands[i].facts = ok ? volume_reader_facts(operands[i].reader) : NULL;
    }
    ok = ok && check_sizes(operands, error);
    if (ok) {
        warn_of_placement(operands, &console->observer);
        reconcile_units(&comparison, &console->observer);
        ok = add_volumes(&comparison, &console->observer, error);
    }
    if (ok) {
        const struct figures figures = figures_of(&comparison.sums, &operands[1].facts->grid);
        const bool has_passed = check_tolerance(operands, &figures, tolerance, error);
        print_figures(operands, &figures, console);
        ok = console_print_json(console, figures_json(operands, &figures, has_passed), error) && has_passed;
    }
    for (int i = 0; i < 2; i++) {
        volume_reader_close(operands[i].reader);
        free(operands[i].slice);
    }
    return ok;
}
