/* The report's pictures of the volume: slices, crops and histogram; and its check for a plainly wrong volume.
 */
#include "report/sections.h"

#include "report/figure.h"
#include "report/levels.h"
#include "report/plot.h"

#include <math.h>

enum { MOST_BINS = 128, CAPTION_BYTES = 320, LEAST_SLICES_FOR_HEIGHTS = 16 };

/* A volume is suspect if its negative values reach this fraction of its positive ones. Noise and streaks are
 * negative too, but much less so. */
static const double SUSPECT_NEGATIVE_SHARE = 0.7;

static const struct {
    const char *id, *title, *hint;
} WORDS[PATCH_COUNT] = {
    [PATCH_XY] = {"slice-xy", "Axial slice, seen from above", ""},
    [PATCH_XZ] = {"slice-xz", "Vertical slice, seen from -y", ""},
    [PATCH_YZ] = {"slice-yz", "Vertical slice, seen from +x", ""},
    [PATCH_LOW_EDGE] = {"crop-low-edge", "The strongest edge in a lower slice", ""},
    [PATCH_EDGE] = {"crop-edge", "The strongest edge, at full resolution",
                    " A doubled edge or a halo means a wrong centre of rotation, or a sample that moved."},
    [PATCH_HIGH_EDGE] = {"crop-high-edge", "The strongest edge in a higher slice",
                         " Edges that are sharp at only one height mean a wrong axis tilt."},
    [PATCH_AXIS] = {"crop-axis", "Near the rotation axis, at full resolution and with its own grey window",
                    " Ring artefacts come from the detector; see corrections.rings."}};

/* Leaves out a vertical slice that is only a line, and a crop that would repeat the whole slice. */
static bool is_worth_showing(const struct samples *samples, enum patch_name name)
{
    const struct patch *patch = &samples->patches[name];
    if ((name == PATCH_LOW_EDGE || name == PATCH_HIGH_EDGE) &&
        samples->mask->slices.count < LEAST_SLICES_FOR_HEIGHTS)
        return false;
    if (name > PATCH_YZ)
        return patch_count(patch) < grid_slice_voxels(samples->grid);
    return name == PATCH_XY || (patch->counts[0] > 1 && patch->counts[1] > 1);
}

/* A small sample may be missing from the random voxels but prominent in a slice, so the slices can raise the
 * top of the range. */
static struct levels levels_of_volume(const struct samples *samples, bool *is_finite)
{
    struct levels levels = levels_measure(samples->scattered, samples->scattered_count);
    *is_finite = levels.finite_count == samples->scattered_count;
    for (enum patch_name name = PATCH_XY; name <= PATCH_YZ; name++) {
        if (!is_worth_showing(samples, name))
            continue;
        const struct patch *patch = &samples->patches[name];
        const struct levels plane = levels_measure(patch->values, patch_count(patch));
        *is_finite &= plane.finite_count == patch_count(patch);
        levels.percentiles[1] = fmax(levels.percentiles[1], plane.percentiles[1]);
        levels.extremes[1] = fmax(levels.extremes[1], plane.extremes[1]);
    }
    return levels;
}

struct volume_check volume_section_check(const struct samples *samples)
{
    struct volume_check check = {0};
    bool is_finite;
    const struct levels levels = levels_of_volume(samples, &is_finite);
    levels_window(&levels, check.window);
    const double low_per_mm = encoding_attenuation_of_value(&samples->encoding, levels.percentiles[0]),
                 high_per_mm = encoding_attenuation_of_value(&samples->encoding, levels.percentiles[1]);
    const uint64_t count = samples->scattered_count;
    if (!is_finite)
        check.symptom = "Some voxels are NaN or infinite.";
    else if (count > 1 && levels.extremes[0] == levels.extremes[1])
        check.symptom = "The volume is blank: every voxel that was sampled has the same value. Check the "
                        "projections, the flats and output.range.";
    else if (low_per_mm < 0 && -low_per_mm > SUSPECT_NEGATIVE_SHARE * high_per_mm)
        check.symptom =
            "Attenuation goes about as far below zero as above it, or farther. The volume is mostly noise "
            "and streaks, or its contrast is inverted: check projections.values, the flats and the geometry.";
    return check;
}

static struct figure figure_of(const struct samples *samples, enum patch_name name, const double window[2],
                               char caption[CAPTION_BYTES])
{
    const struct grid *grid = samples->grid;
    const struct patch *patch = &samples->patches[name];
    const int normal = 3 - patch->axes[0] - patch->axes[1];
    caption[0] = '\0';
    const double position_mm = grid_position_mm(grid, normal, patch->position);
    text_append(caption, CAPTION_BYTES, "%s, at %c = %.5g mm (index %d)", WORDS[name].title, 'x' + normal,
                position_mm, patch->position);
    if (patch->counts[0] < patch->voxels[0].count || patch->counts[1] < patch->voxels[1].count)
        text_append(caption, CAPTION_BYTES, "; %d x %d of its %d x %d voxels", patch->counts[0],
                    patch->counts[1], patch->voxels[0].count, patch->voxels[1].count);
    text_append(caption, CAPTION_BYTES, ".%s", WORDS[name].hint);
    return (struct figure){WORDS[name].id,
                           caption,
                           patch->values,
                           patch->counts[0],
                           patch->counts[1],
                           figure_axis_of(grid, patch->axes[0], patch->voxels[0]),
                           figure_axis_of(grid, patch->axes[1], patch->voxels[1]),
                           .window = {window[0], window[1]},
                           .unit = encoding_unit(&samples->encoding)};
}

/* For an integer type, every bin must cover the same number of integers, or the histogram would look like a
 * comb. */
static int lay_out_bins(const struct encoding *encoding, const struct levels *levels, double range[2])
{
    const double width = levels->extremes[1] - levels->extremes[0];
    if (encoding->type != VOXEL_FLOAT32) {
        const double step = encoding_slope(encoding);
        const int numbers = (int)fmin(round(width / step), UINT16_MAX) + 1,
                  bin_numbers = divide_up(numbers, MOST_BINS), bin_count = divide_up(numbers, bin_numbers);
        range[0] = levels->extremes[0] - step / 2;
        range[1] = range[0] + bin_count * bin_numbers * step;
        return bin_count;
    }
    if (width > 0) {
        range[0] = levels->extremes[0];
        range[1] = levels->extremes[1];
    } else {
        levels_window(levels, range);
    }
    return MOST_BINS;
}

static void write_histogram(struct html *html, const struct samples *samples, const double window[2])
{
    const size_t count = samples->scattered_count;
    const struct levels levels = levels_measure(samples->scattered, count);
    if (levels.finite_count == 0)
        return;
    double counts[MOST_BINS] = {0}, range[2];
    const int bin_count = lay_out_bins(&samples->encoding, &levels, range);
    const double bins_per_unit = bin_count / (range[1] - range[0]);
    for (size_t i = 0; i < count; i++)
        if (isfinite(samples->scattered[i]))
            counts[int_clamp((int)((samples->scattered[i] - range[0]) * bins_per_unit), 0, bin_count - 1)]++;
    char caption[CAPTION_BYTES] = "";
    text_append(
        caption, sizeof caption,
        "%zu unmasked voxels from all over the volume, from %.4g to %.4g. The slices' grey window is shaded. "
        "Air should peak at %g.",
        count, levels.extremes[0], levels.extremes[1], encoding_value_of_attenuation(&samples->encoding, 0));
    html_histogram(html, &(struct histogram){"histogram",
                                             caption,
                                             samples->encoding.water_per_mm > 0 ? "Hounsfield units"
                                                                                : "attenuation (1/mm)",
                                             "voxels",
                                             counts,
                                             bin_count,
                                             {range[0], range[1]},
                                             {window[0], window[1]}});
}

void volume_section_write(struct html *html, const struct samples *samples, const double window[2],
                          struct pool *pool)
{
    struct figure figures[PATCH_COUNT];
    struct figure_mark boxes[2];
    char captions[PATCH_COUNT][CAPTION_BYTES];
    int count = 0;
    for (enum patch_name name = PATCH_XY; name < PATCH_COUNT; name++) {
        if (!is_worth_showing(samples, name))
            continue;
        struct figure *figure = &figures[count++];
        *figure = figure_of(samples, name, window, captions[name]);
        if (name != PATCH_EDGE && name != PATCH_AXIS)
            continue;
        figures[0].marks = boxes;
        boxes[figures[0].mark_count++] = (struct figure_mark){FIGURE_BOX,
                                                              {figure->across.first, figure->along.first},
                                                              {figure->across.last, figure->along.last}};
        if (name == PATCH_AXIS) {
            const struct levels levels = levels_measure(figure->values, patch_count(&samples->patches[name]));
            levels_window(&levels, figure->window);
        }
    }
    html_heading(html, "Volume");
    html_begin_gallery(html);
    html_figures(html, figures, count, pool);
    write_histogram(html, samples, window);
    html_end_gallery(html);
}
