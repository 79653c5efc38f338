#include "run/validate/expect.h"

#include "methods/fdk/antialias.h"
#include "scan/poses.h"

#include <stdlib.h>

static const double RAM_LAK_MTF_50 = 0.443;

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

/* The window, the voxel's mean, the interpolation and the binning. Past Nyquist, the sampled filter repeats
 * itself. */
double expectation_mtf(const struct expectation *expectation, double frequency)
{
    const double folded = fabs(frequency - round(frequency));
    return (frequency > 0.5 ? folded / frequency : 1) *
           ramp_window_gain(expectation->window, 2 * folded / expectation->cutoff) *
           antialias_response(expectation->averaged_px, folded) * pow(sinc(frequency), 3) /
           sinc(frequency / expectation->bin);
}

static double frequency_at(const struct expectation *expectation, double level, double variance_px2)
{
    const double step = 1e-4 * expectation->cutoff;
    int count = 1;
    while (expectation_mtf(expectation, count * step) * exp(-2 * variance_px2 * pow(M_PI * count * step, 2)) >
           level)
        count++;
    return count * step;
}

double expectation_frequency_at(const struct expectation *expectation, double level)
{
    return frequency_at(expectation, level, 0);
}

bool expectation_is_centred(const struct expectation *expectation, const struct shape *shape)
{
    const double sway_mm =
        2 * hypot(shape->center_mm[0], shape->center_mm[1]) + fabs(shape->radii_mm[0] - shape->radii_mm[1]);
    return sway_mm <= 2 * expectation->pixel_mm;
}

double expectation_variance_px2(const struct expectation *expectation)
{
    const double frequency = 0.01 * expectation->cutoff;
    return (1 - expectation_mtf(expectation, frequency)) / (2 * pow(M_PI * frequency, 2));
}

double expectation_blurred_mtf_50(const struct expectation *expectation, double variance_px2)
{
    return frequency_at(expectation, 0.5, fmax(variance_px2, 0));
}

/* The variance that the filter and the interpolation leave of white noise. */
static double noise_gain(const struct expectation *expectation)
{
    enum { STEPS = 200 };
    double sum = 0;
    for (int i = 0; i < STEPS; i++) {
        const double t = (i + 0.5) / STEPS, frequency = 0.5 * t * expectation->cutoff;
        sum += pow(frequency * ramp_window_gain(expectation->window, t) *
                       antialias_response(expectation->averaged_px, frequency),
                   2) *
               (2 + cos(2 * M_PI * frequency)) / 3;
    }
    return sum * expectation->cutoff / STEPS;
}

/* A line integral p has the variance exp(p) / photons. Rays count by p, as the phantom's voxels meet them. */
static bool predict_noise(const struct job *job, const struct phantom *phantom, const struct pose *poses,
                          struct expectation *expectation, struct error *error)
{
    const int columns = job->scan.window.columns, rows = job->scan.window.rows, views = job->scan.view_count;
    const double photons = job->config.simulation.photons;
    double *integrals = calloc((size_t)columns, sizeof *integrals);
    if (!integrals)
        return OUT_OF_MEMORY(error, "a row");
    double weight = 1e-300, variance = 0, squares = 1e-300, shares = 0;
    for (int view = 0; view < views; view += divide_up(views, 23))
        for (int row = 0; row < rows; row += divide_up(rows, 64)) {
            phantom_project_row(phantom, &poses[view], columns, row - (rows - 1) / 2.0, integrals);
            for (int i = 0; i < columns; i++) {
                weight += fabs(integrals[i]);
                squares += integrals[i] * integrals[i];
                variance += fabs(integrals[i]) * fmin(exp(integrals[i]) / photons, 1);
            }
        }
    free(integrals);
    for (int view = 0; view < views; view++)
        shares += pow(job->problem.orbit.views[view].share_rad * M_PI / job->problem.orbit.arc_rad, 2);
    const struct row_box box = job->parameters.row.box;
    const double box_gain =
        box.reach ? (2 * box.reach - 1) * pow(box.inner_weight, 2) + 2 * pow(box.end_weight, 2) : 1;
    const double uneven_weights = !job->problem.orbit.is_closed           ? 1.3
                                  : job->problem.orbit.is_offset_detector ? 2
                                                                          : 1;
    expectation->log_bias = variance / squares;
    expectation->noise_per_mm =
        sqrt(variance / weight * shares * uneven_weights * box_gain * noise_gain(expectation)) /
        expectation->bin / expectation->pixel_mm;
    return true;
}

bool expectation_make(const struct job *job, const struct phantom *phantom, struct expectation *expectation,
                      struct error *error)
{
    struct pose *poses = NULL;
    if (!geometry_poses_of_scan(&job->config.geometry, &job->scan, &poses, error))
        return false;
    const struct orbit *orbit = &job->problem.orbit;
    const struct encoding *encoding = &job->config.output.encoding;
    const double *voxel_mm = job->parameters.grid.voxel_mm;
    const double pixel_mm = vector_length(poses[0].column) / orbit->magnification;
    const double row_mm = vector_length(poses[0].row) / orbit->magnification;
    *expectation = (struct expectation){
        .pixel_mm = pixel_mm,
        .row_mm = row_mm,
        .window = job->config.filter.window,
        .cutoff = job->config.filter.cutoff,
        .bin = job->scan.window.bin,
        .averaged_px = job->config.filter.antialias
                           ? fmin(fmin(voxel_mm[0], voxel_mm[1]) / pixel_mm, job->scan.window.columns)
                           : 1,
        .sampled_region = sampled_region_measure(poses, job->scan.view_count, job->scan.window.rows,
                                                 orbit->field.radius_mm),
        .is_one_sided = !orbit->is_closed || orbit->is_offset_detector};
    const double blur = expectation->blur = RAM_LAK_MTF_50 / expectation_frequency_at(expectation, 0.5);
    /* Levelling a tilted image interpolates between its rows once more. */
    const double reach_rows = (job->parameters.row.is_resampled ? 1.9 : 1.25) + job->parameters.row.box.reach;
    expectation->margin =
        (struct reach){fmax((1 + 0.75 * blur) * pixel_mm, 0.71 * fmax(voxel_mm[0], voxel_mm[1])),
                       fmax(reach_rows * row_mm, 0.5 * voxel_mm[2])};
    expectation->voxels_in_cell = fmax(blur * pixel_mm / voxel_mm[0], 1) *
                                  fmax(blur * pixel_mm / voxel_mm[1], 1) *
                                  fmax(1.5 * row_mm / voxel_mm[2], 1);
    if (encoding->type != VOXEL_FLOAT32)
        expectation->step_per_mm = encoding_attenuation_of_value(encoding, encoding_slope(encoding)) -
                                   encoding_attenuation_of_value(encoding, 0);
    const bool ok =
        job->config.simulation.photons == 0 || predict_noise(job, phantom, poses, expectation, error);
    free(poses);
    return ok;
}
