/* The report's pictures of the scan: a projection, the profile of one of its rows, and the flux. */
#include "report/sections.h"

#include "correct/attenuation.h"
#include "report/figure.h"
#include "report/levels.h"
#include "report/plot.h"
#include "report/samples.h"
#include "scan/poses.h"

#include <stdlib.h>

enum { SHOWN_VIEW = 0, BAND_PIXELS = 1 << 18 };

/* One projection as line integrals, binned down to a picture's size, and one of its rows at full resolution.
 */
struct preview {
    int columns, rows;
    float *values;
    int profile_row;
    double *profile;
};

/* The first pixel of a bin, when `size` pixels are divided into `count` bins. */
static int bin_start(int bin, int count, int size)
{
    return (int)(((int64_t)bin * size + count - 1) / count);
}

static void add_row(const struct image_transform *transform, int row, const float *pixels,
                    struct preview *preview)
{
    const int bin_row = (int)((int64_t)row * preview->rows / transform->rows);
    const int height = bin_start(bin_row + 1, preview->rows, transform->rows) -
                       bin_start(bin_row, preview->rows, transform->rows);
    for (int bin = 0, column = 0; bin < preview->columns; bin++) {
        const int end = bin_start(bin + 1, preview->columns, transform->columns), width = end - column;
        float sum = 0;
        while (column < end)
            sum += pixels[column++];
        preview->values[bin_row * preview->columns + bin] += sum / (float)(width * height);
    }
    for (int column = 0; row == preview->profile_row && column < transform->columns; column++)
        preview->profile[column] = pixels[column];
}

static bool read_preview(const struct job *job, struct preview *preview, struct error *error)
{
    const struct image_transform *transform = &job->scan.transform;
    const size_t columns = (size_t)transform->columns;
    const int band_rows = size_count(BAND_PIXELS, columns, 1, transform->rows);
    float *band = malloc(columns * (size_t)band_rows * sizeof *band);
    preview->values = calloc((size_t)preview->columns * (size_t)preview->rows, sizeof *preview->values);
    preview->profile = calloc(columns, sizeof *preview->profile);
    bool ok = (band && preview->values && preview->profile) || OUT_OF_MEMORY(error, "a projection");
    for (int first = 0; ok && first < transform->rows; first += band_rows) {
        const struct span rows = span_between(first, int_min(first + band_rows, transform->rows));
        ok = observer_may_continue(job->observer, error) &&
             attenuation_read_rows(&job->calibration, &job->scan, SHOWN_VIEW, rows, band, error);
        for (int i = 0; ok && i < rows.count; i++)
            add_row(transform, first + i, band + (size_t)i * columns, preview);
    }
    free(band);
    return ok;
}

/* Projects the point of the rotation axis at height z onto the detector, in pixels from the first pixel. */
static struct detector_point axis_point(const struct image_transform *transform, const struct pose *pose,
                                        double z_mm)
{
    const struct projector projector = pose_projector(pose);
    struct detector_point point = projector_map(&projector, (struct vector){0, 0, z_mm});
    point.column_px += (transform->columns - 1) / 2.0;
    point.row_px += (transform->rows - 1) / 2.0;
    return point;
}

static void draw_projection(struct html *html, const struct job *job, const struct pose *pose,
                            const struct preview *preview)
{
    const struct image_transform *transform = &job->scan.transform;
    const struct detector_point low = axis_point(transform, pose, job->problem.orbit.field.bottom_mm),
                                high = axis_point(transform, pose, job->problem.orbit.field.top_mm);
    /* Extend the axis past both points, so that the line crosses the whole image. */
    const double across = high.column_px - low.column_px, down = high.row_px - low.row_px,
                 reach = (transform->columns + transform->rows) / fmax(hypot(across, down), 1e-9);
    const struct figure_mark axis = {FIGURE_LINE,
                                     {low.column_px - reach * across, low.row_px - reach * down},
                                     {high.column_px + reach * across, high.row_px + reach * down}};
    char caption[256] = "";
    text_append(caption, sizeof caption,
                "The first projection, at %.5g\u00B0, as line integrals seen from the source. The dashed "
                "line is the rotation axis that was used. The scale bar applies at the detector.",
                fmod(round(1e4 * to_degrees(pose_angle_rad(pose))) / 1e4, 360));
    struct figure figure = {"projection",
                            caption,
                            preview->values,
                            preview->columns,
                            preview->rows,
                            {"column", -0.5, transform->columns - 0.5, vector_length(pose->column)},
                            {"row", -0.5, transform->rows - 0.5, vector_length(pose->row)},
                            .is_top_down = true,
                            .marks = &axis,
                            .mark_count = 1};
    const struct levels levels =
        levels_measure(preview->values, (size_t)preview->columns * (size_t)preview->rows);
    levels_window(&levels, figure.window);
    html_figure(html, &figure);
}

static void draw_profile(struct html *html, const struct job *job, const struct preview *preview)
{
    const int columns = job->scan.transform.columns;
    const double ends[] = {0, columns - 1}, air[] = {0, 0};
    const struct plot_series series[] = {{.y = preview->profile, .count = columns},
                                         {"air", ends, air, 2, SERIES_DASHED}};
    char caption[256] = "";
    text_append(caption, sizeof caption,
                "Row %d of that projection. If an end%s does not reach the air level, the sample is wider "
                "than the field of view, or the flat field does not match.",
                preview->profile_row,
                job->problem.orbit.is_closed && job->problem.orbit.is_offset_detector ? " on the wide side"
                                                                                      : "");
    html_plot(html, &(struct plot){
                        "profile", caption, "column", "line integral", series, COUNT_OF(series), {0, 0}});
}

static bool draw_flux(struct html *html, const struct job *job, struct error *error)
{
    const int count = job->scan.view_count;
    double *percents = malloc((size_t)count * sizeof *percents);
    if (!percents)
        return OUT_OF_MEMORY(error, "the flux plot");
    for (int view = 0; view < count; view++)
        percents[view] = 100 * exp(-(double)calibration_flux(&job->calibration, view));
    const struct plot_series series = {.y = percents, .count = count};
    html_plot(html, &(struct plot){"flux",
                                   "The source's intensity in each projection, before flux correction.",
                                   "projection",
                                   "flux (% of the air level)",
                                   &series,
                                   1,
                                   {99.5, 100.5}});
    free(percents);
    return true;
}

bool scan_section_write(struct html *html, const struct job *job, struct error *error)
{
    const struct image_transform *transform = &job->scan.transform;
    struct pose *poses = NULL;
    if (!geometry_poses_of_scan(&job->config.geometry, &job->scan, &poses, error))
        return false;
    const struct pose pose = poses[SHOWN_VIEW];
    free(poses);
    const double central_row = round(axis_point(transform, &pose, job->problem.orbit.height_mm).row_px);
    /* Bin by about a whole factor, so that the noise is uniform across the picture. */
    struct preview preview = {divide_up(transform->columns, divide_up(transform->columns, LONGEST_SIDE)),
                              divide_up(transform->rows, divide_up(transform->rows, LONGEST_SIDE)),
                              .profile_row = (int)fmax(0, fmin(central_row, transform->rows - 1))};
    bool ok = read_preview(job, &preview, error);
    if (ok) {
        html_heading(html, "Scan");
        html_begin_gallery(html);
        draw_projection(html, job, &pose, &preview);
        draw_profile(html, job, &preview);
        ok = !job->calibration.flux || draw_flux(html, job, error);
        html_end_gallery(html);
    }
    free(preview.values);
    free(preview.profile);
    return ok;
}
