#include "run/sweep.h"

#include "core/statistics.h"
#include "correct/calibrated_source.h"
#include "io/image/picture.h"
#include "job/problem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of a wider slice only the middle is drawn, since coarser voxels would hide an error of a fraction of a
 * pixel. */
enum { WIDEST_TILE = 1024, DEFAULT_OFFSETS = 9, GAP_PX = 4, GREY_SAMPLES = 1 << 16 };

struct tile {
    float *voxels;
    uint64_t bytes;
};

static bool keep_slice(void *context, struct span slices, const void *voxels, struct error *error)
{
    (void)slices, (void)error;
    const struct tile *tile = context;
    memcpy(tile->voxels, voxels, tile->bytes);
    return true;
}

/* The config's own volume, cut down to one slice: the one that it names, or else the source's plane, where a
 * cone beam is exact, or the nearest to that. */
static bool choose_slice(struct job *job, struct config *config, struct error *error)
{
    struct problem problem;
    const bool ok = problem_from_config(config, &job->scan, &job->calibration, &job->resources.devices,
                                        job->observer, &problem, error);
    const struct field_of_view *field = &problem.orbit.field;
    const double margin_mm = (field->top_mm - field->bottom_mm) / 8;
    struct grid *grid = &problem.volume.grid;
    if (!config->volume.has_center)
        grid->center_mm[2] = fmin(fmax(0, field->bottom_mm + margin_mm), field->top_mm - margin_mm);
    for (int axis = 0; axis < 3; axis++)
        grid->size[axis] = axis < 2 ? int_min(grid->size[axis], WIDEST_TILE) : 1;
    config->volume = problem.volume;
    problem_free(&problem);
    return ok && device_set_finish(&job->resources.devices, job->observer, error);
}

static bool reconstruct_tiles(struct job *job, struct config config, struct sweep_range range, float *voxels,
                              struct error *error)
{
    /* Each tile would repeat the same warnings, and its own progress means nothing. */
    const struct observer silent = observer_silenced(job->observer);
    const struct grid *grid = &config.volume.grid;
    struct calibrated_source views;
    calibrated_source_init(&job->scan, &job->calibration, &views);
    bool ok = true;
    for (int i = 0; ok && i < range.count; i++) {
        struct tile tile = {voxels + grid_slice_voxels(grid) * (uint64_t)i, grid_slice_bytes(grid)};
        struct problem problem;
        struct pipeline_report report;
        config.geometry.scanner.axis_offset_px = range.first_px + range.step_px * i;
        ok = (problem_from_config(&config, &job->scan, &job->calibration, &job->resources.devices, &silent,
                                  &problem, error) ||
              WITHIN(error, "--sweep at %g px", config.geometry.scanner.axis_offset_px)) &&
             engine_reconstruct(&problem, &views.source, &(struct sink){keep_slice, .context = &tile},
                                &job->resources, &silent, &report, error);
        problem_free(&problem);
        observer_progress(job->observer, (i + 1.0) / range.count);
    }
    return ok;
}

/* One grey scale for all tiles, from all but the extremes of their unmasked voxels. */
static bool choose_greys(const float *voxels, uint64_t count, double limits[2], struct error *error)
{
    double *samples = calloc(GREY_SAMPLES, sizeof *samples);
    if (!samples)
        return OUT_OF_MEMORY(error, "the sweep");
    size_t taken = 0;
    for (uint64_t i = 0; i < count; i += (count / GREY_SAMPLES + 1) | 1)
        if (voxels[i] != 0)
            samples[taken++] = voxels[i];
    limits[0] = statistics_quantile(samples, taken, 0.005);
    limits[1] = fmax(statistics_quantile(samples, taken, 0.998), nextafter(limits[0], INFINITY));
    free(samples);
    return true;
}

static bool draw_sheet(const struct grid *grid, struct sweep_range range, const float *voxels,
                       const char *path, struct error *error)
{
    enum { LEAST_TILE_PX = 256, LEAST_LABEL_SCALE = 3, TILE_PX_PER_DOT = 128 };
    const int zoom = divide_up(LEAST_TILE_PX, int_max(grid->size[0], grid->size[1]));
    const int width = grid->size[0] * zoom, height = grid->size[1] * zoom;
    /* Labels grow with the tiles, to stay legible when the sheet is shrunk to fit a screen. */
    const int scale = int_max(width / TILE_PX_PER_DOT, LEAST_LABEL_SCALE),
              label_px = (PICTURE_GLYPH_ROWS + 4) * scale;
    const int cell[2] = {int_max(width, LEAST_TILE_PX) + GAP_PX, height + label_px + GAP_PX};
    const int across = (int)ceil(sqrt(range.count));
    struct picture sheet;
    double limits[2];
    bool ok =
        picture_create(across * cell[0] + GAP_PX, divide_up(range.count, across) * cell[1], &sheet, error) &&
        choose_greys(voxels, grid_slice_voxels(grid) * (uint64_t)range.count, limits, error);
    for (int i = 0; ok && i < range.count; i++) {
        const int left = i % across * cell[0] + GAP_PX, top = i / across * cell[1] + label_px;
        const float *tile = voxels + grid_slice_voxels(grid) * (uint64_t)i;
        char label[32];
        snprintf(label, sizeof label, "%+.2f px", range.first_px + range.step_px * i);
        picture_write_label(&sheet, left, top - (PICTURE_GLYPH_ROWS + 1) * scale, scale, label);
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++) {
                const double grey =
                    (tile[y / zoom * grid->size[0] + x / zoom] - limits[0]) / (limits[1] - limits[0]);
                picture_set(&sheet, left + x, top + y, (int)lround(255 * fmin(fmax(grey, 0), 1)));
            }
    }
    ok = ok && picture_save_png(&sheet, path, error);
    picture_free(&sheet);
    return ok;
}

bool sweep_draw(struct job *job, const struct alignment *alignment, struct sweep_range range,
                const char *path, struct error *error)
{
    struct config config = job->config;
    config.output.encoding = (struct encoding){0};
    struct geometry_config *geometry = &config.geometry;
    geometry->scanner.axis_offset_px = alignment->axis_offset_px.value;
    geometry->scanner.axis_tilt_deg = alignment->axis_tilt_deg.value;
    geometry->direction = alignment->direction;
    if (range.count == 0) {
        /* Without a confident estimate, cover a wider range. */
        range.step_px = (alignment->axis_offset_px.is_confident ? 0.5 : 2) * job->scan.transform.bin;
        range.first_px = alignment->axis_offset_px.value - range.step_px * (DEFAULT_OFFSETS - 1) / 2;
        range.count = DEFAULT_OFFSETS;
    }
    if (!choose_slice(job, &config, error))
        return false;
    const struct grid *grid = &config.volume.grid;
    float *voxels = calloc((size_t)range.count, grid_slice_bytes(grid));
    const bool ok = (voxels || OUT_OF_MEMORY(error, "the sweep")) &&
                    reconstruct_tiles(job, config, range, voxels, error) &&
                    draw_sheet(grid, range, voxels, path, error);
    free(voxels);
    return ok;
}
