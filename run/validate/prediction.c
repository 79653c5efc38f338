#include "run/validate/prediction.h"

#include "methods/fdk/filter.h"
#include "scan/poses.h"

#include <stdlib.h>

static const double RAM_LAK_MTF_50 = 0.443;

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

/* The product of the filter window, the anti-aliasing filter, linear interpolation (sinc^2) and the binning
 * (sinc(f) / sinc(f / bin)). Above the Nyquist frequency the sampled ramp filter is periodic, so its gain is
 * that at the folded frequency. */
double prediction_mtf(const struct prediction *prediction, double frequency)
{
    const double folded = fabs(frequency - round(frequency));
    return (frequency > 0.5 ? folded / frequency : 1) *
           ramp_window_gain(prediction->window, 2 * folded / prediction->cutoff) *
           antialias_response(prediction->averaged_px, folded) * pow(sinc(frequency), 3) /
           sinc(frequency / prediction->bin);
}

static double frequency_at(const struct prediction *prediction, double level, double variance_px2)
{
    const double step = 1e-4 * prediction->cutoff;
    int count = 1;
    while (prediction_mtf(prediction, count * step) * exp(-2 * variance_px2 * pow(M_PI * count * step, 2)) >
           level)
        count++;
    return count * step;
}

double prediction_frequency_at(const struct prediction *prediction, double level)
{
    return frequency_at(prediction, level, 0);
}

bool prediction_is_centred(const struct prediction *prediction, const struct shape *shape)
{
    const double excursion_mm =
        2 * hypot(shape->center_mm[0], shape->center_mm[1]) + fabs(shape->radii_mm[0] - shape->radii_mm[1]);
    return excursion_mm <= 2 * prediction->pixel_mm;
}

double prediction_variance_px2(const struct prediction *prediction)
{
    const double frequency = 0.01 * prediction->cutoff;
    return (1 - prediction_mtf(prediction, frequency)) / (2 * pow(M_PI * frequency, 2));
}

double prediction_blurred_mtf_50(const struct prediction *prediction, double variance_px2)
{
    return frequency_at(prediction, 0.5, fmax(variance_px2, 0));
}

/* The variance of unit white noise after the windowed ramp filter and linear interpolation, whose mean power
 * gain is (2 + cos(2 pi f)) / 3. */
static double noise_gain(const struct prediction *prediction)
{
    enum { STEPS = 200 };
    double sum = 0;
    for (int i = 0; i < STEPS; i++) {
        const double t = (i + 0.5) / STEPS, frequency = 0.5 * t * prediction->cutoff;
        sum += pow(frequency * ramp_window_gain(prediction->window, t) *
                       antialias_response(prediction->averaged_px, frequency),
                   2) *
               (2 + cos(2 * M_PI * frequency)) / 3;
    }
    return sum * prediction->cutoff / STEPS;
}

/* A line integral p has the variance exp(p) / photons. Rays are weighted by p, which approximates how many of
 * the phantom's voxels they cross. */
static bool predict_noise(const struct job *job, const struct phantom *phantom, const struct pose *poses,
                          struct prediction *prediction, struct error *error)
{
    const int columns = job->scan.transform.columns, rows = job->scan.transform.rows,
              views = job->scan.view_count;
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
    /* A voxel of a stack or a helix gets at least one turn of views, or under the exact formula half of one.
     */
    if (job->problem.orbit.kind != ORBIT_CIRCLE)
        shares = M_PI * job->problem.orbit.step_rad * (orbit_is_exact_helix(&job->problem.orbit) ? 1 : 0.5);
    const struct row_box box = job->parameters.row.box;
    const double box_gain =
        box.reach ? (2 * box.reach - 1) * pow(box.inner_weight, 2) + 2 * pow(box.end_weight, 2) : 1;
    const double uneven_weights = !job->problem.orbit.is_closed           ? 1.3
                                  : job->problem.orbit.is_offset_detector ? 2
                                                                          : 1;
    prediction->log_bias = variance / squares;
    prediction->noise_per_mm =
        sqrt(variance / weight * shares * uneven_weights * box_gain * noise_gain(prediction)) /
        prediction->bin / prediction->pixel_mm;
    return true;
}

bool prediction_compute(const struct job *job, const struct phantom *phantom, struct prediction *prediction,
                        struct error *error)
{
    struct pose *poses = NULL;
    if (!geometry_poses_of_scan(&job->config.geometry, &job->scan, &poses, error))
        return false;
    const struct orbit *orbit = &job->problem.orbit;
    const struct encoding *encoding = &job->config.output.encoding;
    double voxel_mm[3];
    grid_upright_voxel_mm(&job->parameters.grid, voxel_mm);
    const double pixel_mm = vector_length(poses[0].column) / orbit->magnification;
    const double row_mm = vector_length(poses[0].row) / orbit->magnification;
    *prediction = (struct prediction){
        .pixel_mm = pixel_mm,
        .row_mm = row_mm,
        .window = job->config.filter.window,
        .cutoff = job->config.filter.cutoff,
        .bin = job->scan.transform.bin,
        .averaged_px = job->config.filter.antialias
                           ? fmin(fmin(voxel_mm[0], voxel_mm[1]) / pixel_mm, job->scan.transform.columns)
                           : 1,
        .sampled_region = sampled_region_measure(orbit, orbit->field.radius_mm),
        .lacks_redundancy = !orbit->is_closed || orbit->kind == ORBIT_HELIX || orbit->is_offset_detector};
    const double blur = prediction->blur = RAM_LAK_MTF_50 / prediction_frequency_at(prediction, 0.5);
    /* A tilted detector is resampled, which interpolates between its rows once more. */
    const double reach_rows = (job->parameters.row.is_resampled ? 1.9 : 1.25) + job->parameters.row.box.reach;
    prediction->margin =
        (struct reach){fmax((1 + 0.75 * blur) * pixel_mm, 0.71 * fmax(voxel_mm[0], voxel_mm[1])),
                       fmax(reach_rows * row_mm, 0.5 * voxel_mm[2])};
    prediction->voxels_per_sample = fmax(blur * pixel_mm / voxel_mm[0], 1) *
                                    fmax(blur * pixel_mm / voxel_mm[1], 1) *
                                    fmax(1.5 * row_mm / voxel_mm[2], 1);
    if (encoding->type != VOXEL_FLOAT32)
        prediction->step_per_mm = encoding_attenuation_of_value(encoding, encoding_slope(encoding)) -
                                  encoding_attenuation_of_value(encoding, 0);
    const bool ok =
        job->config.simulation.photons == 0 || predict_noise(job, phantom, poses, prediction, error);
    free(poses);
    return ok;
}
