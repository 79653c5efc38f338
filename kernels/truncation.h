/* Truncation correction: extends a row beyond the detector's edges as if the object were a uniform upright
 * cylinder, after the water-cylinder method of Hsieh et al. (Med. Phys. 31, 2385, 2004). The CPU and the CUDA
 * back end both compile this file.
 *
 * A ray whose fan angle has the sine s passes the axis at a distance R s, where R is the source's radius. So
 * the square of a cylinder's line integrals is a parabola in s, p^2 = k (a^2 - (s - c)^2), where a is its
 * radius and c its centre, in units of R. Each row of each view gets the parabola that goes through its edge
 * pixel. If the object's diameter is known, that gives a, and the two edges together give c. Otherwise c is
 * 0, and the slope at the edge gives a. */
#ifndef FDK_KERNELS_TRUNCATION_H
#define FDK_KERNELS_TRUNCATION_H

#include "kernels/row.h"

/* The slope at an edge is fitted over a sixth of the row. A shorter fit would follow the object's texture,
 * and a longer one its inner shape. */
enum { EDGE_SHARE = 6, MOST_EDGE_SAMPLES = 32, OUTERMOST_SHARE = 3, LEAST_OUTERMOST_COLUMNS = 4 };

/* If (p_last^2 - p_first^2) / (p_last^2 + p_first^2) is beyond this, one edge is in air. */
#define MOST_EDGE_CONTRAST 0.98f

/* A row after ray_weight(), as it lies in the input of the ramp filter. */
struct weighted_row {
    const struct view_weights *view; /* of a real view, not of padding */
    int filtered_row;
    /* Column c is at values[stride * (c + c / 16 * gap)]. */
    const float *values;
    int stride, gap;
};

/* On a GPU a whole warp calls fit_edge(), and its threads share out the samples. */
#ifdef __CUDA_ARCH__
#define FITTING_THREADS 32
#define FITTING_THREAD ((int)threadIdx.x % 32)
#else
#define FITTING_THREADS 1
#define FITTING_THREAD 0
#endif

PORTABLE float sum_over_fitting_threads(float value)
{
#ifdef __CUDA_ARCH__
    for (int distance = FITTING_THREADS / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(0xFFFFFFFF, value, distance);
#endif
    return value;
}

struct edge_fit {
    float attenuation, sine; /* at the edge pixel */
    float far_sine;          /* of the first column beyond the room for the extension */
    float mean_square, mean_sine;
    float curvature; /* k / p^2, for c = 0 */
};

/* p^2 = attenuation^2 (1 - curvature (s - sine) (s + sine - 2 centre)) */
struct extension {
    float attenuation, sine, centre, curvature;
};

PORTABLE float fan_sine(const struct row_parameters *parameters, const struct view_weights *view, int column,
                        int filtered_row)
{
    const struct view_ray ray = view_ray_at(parameters, view, column, filtered_row);
    const float inwards = ray.inwards > 0 ? ray.inwards : 0;
    return ray.along / sqrtf(ray.along * ray.along + inwards * inwards);
}

/* Columns count outwards from the edge pixel of side 0, the first, or side 1. */
PORTABLE int column_beyond(const struct row_parameters *parameters, int side, int distance)
{
    return side ? parameters->columns - 1 + distance : -distance;
}

PORTABLE float unweighted_at(const struct row_parameters *parameters, const struct weighted_row *row,
                             int column)
{
    const float weight = ray_weight(parameters, row->view, column, row->filtered_row);
    const int place = column + column / 16 * row->gap;
    return weight > 0 ? row->values[(size_t)place * (size_t)row->stride] / weight : 0;
}

/* A straight line through p^2 against s^2 in the outermost `width` columns, by least squares. Its slope over
 * its value at the edge is the curvature, to which `sigmas` times the slope's standard error is added. */
PORTABLE void fit_edge_line(const struct row_parameters *parameters, const struct weighted_row *row, int side,
                            int width, float sigmas, struct edge_fit *fit)
{
    const int count = width < MOST_EDGE_SAMPLES ? width : (int)MOST_EDGE_SAMPLES;
    /* Scaling x and centring both variables on the edge pixel avoids cancellation in float, however narrow
     * the fan is. */
    const float per_unit = 1 / (fit->far_sine * fit->far_sine),
                edge_square = fit->attenuation * fit->attenuation;
    float sum_x = 0, sum_y = 0, sum_xx = 0, sum_xy = 0, sum_yy = 0, sum_sines = 0;
    for (int i = FITTING_THREAD; i < count; i += FITTING_THREADS) {
        const int column = column_beyond(parameters, side, -(i * width / count));
        const float sine = fan_sine(parameters, row->view, column, row->filtered_row);
        const float attenuation = unweighted_at(parameters, row, column);
        const float x = (sine - fit->sine) * (sine + fit->sine) * per_unit,
                    y = attenuation * attenuation - edge_square;
        sum_x += x, sum_y += y, sum_xx += x * x, sum_xy += x * y, sum_yy += y * y, sum_sines += sine;
    }
    sum_x = sum_over_fitting_threads(sum_x), sum_y = sum_over_fitting_threads(sum_y);
    sum_xx = sum_over_fitting_threads(sum_xx), sum_xy = sum_over_fitting_threads(sum_xy);
    sum_yy = sum_over_fitting_threads(sum_yy), sum_sines = sum_over_fitting_threads(sum_sines);
    const float mean_x = sum_x / (float)count, mean_y = sum_y / (float)count;
    const float xx = sum_xx - mean_x * sum_x, xy = sum_xy - mean_x * sum_y, yy = sum_yy - mean_y * sum_y;
    const float slope = xx > 0 ? xy / xx : 0, value = edge_square + mean_y - slope * mean_x;
    const float variance = xx > 0 && count > 2 ? (yy - slope * xy) / (xx * (float)(count - 2)) : 0;
    /* The slope's sign is ignored: a row that rises outwards, as in a tube's wall, is near the object's end
     * too. */
    const float steepness = fabsf(slope) + sigmas * sqrtf(variance > 0 ? variance : 0);
    fit->curvature = value != 0 ? steepness / fabsf(value) * per_unit : 0;
    fit->mean_square = edge_square + mean_y;
    fit->mean_sine = sum_sines / (float)count;
}

/* Fits one edge of a row. A dense inclusion within the outer sixth steepens the fit, and would end the object
 * too soon. So the outermost third of that range is fitted too, and is used if it is flatter by two standard
 * errors. */
PORTABLE struct edge_fit fit_edge(const struct row_parameters *parameters, const struct weighted_row *row,
                                  int side)
{
    const int width = (parameters->columns + EDGE_SHARE - 1) / EDGE_SHARE,
              edge = column_beyond(parameters, side, 0),
              far = column_beyond(parameters, side, parameters->extension_columns[side] + 1);
    struct edge_fit fit = {unweighted_at(parameters, row, edge),
                           fan_sine(parameters, row->view, edge, row->filtered_row),
                           fan_sine(parameters, row->view, far, row->filtered_row),
                           0,
                           0,
                           0};
    struct edge_fit outermost = fit;
    fit_edge_line(parameters, row, side, width, 0, &fit);
    if (width / OUTERMOST_SHARE >= LEAST_OUTERMOST_COLUMNS) {
        fit_edge_line(parameters, row, side, width / OUTERMOST_SHARE, 2, &outermost);
        fit.curvature = fminf(fit.curvature, outermost.curvature);
    }
    return fit;
}

/* Finds the centre at which a cylinder of the known radius gives the measured ratio of p^2 at the two
 * edges. */
PORTABLE bool locate_cylinder(const struct row_parameters *parameters, const struct edge_fit fits[2],
                              float *centre)
{
    /* The narrow side of an offset detector has no weight left, and lies near the axis anyway. */
    *centre = 0;
    if (parameters->redundancy == REDUNDANCY_OFFSET)
        return true;
    const float sum = fits[1].mean_square + fits[0].mean_square,
                difference = fits[1].mean_square - fits[0].mean_square;
    const float half = 0.5f * (fits[1].mean_sine - fits[0].mean_sine);
    const float room = parameters->sample_radius * parameters->sample_radius - half * half;
    if (!(fabsf(difference) < MOST_EDGE_CONTRAST * sum) || room <= 0)
        return false;
    const float contrast = difference / sum;
    *centre = fits[0].mean_sine + half +
              contrast * room / (half + copysignf(sqrtf(half * half + contrast * contrast * room), half));
    return true;
}

PORTABLE struct extension extension_of(const struct row_parameters *parameters, const struct edge_fit fits[2],
                                       int side)
{
    const struct edge_fit *fit = &fits[side];
    struct extension extension = {fit->attenuation, fit->sine, 0, fit->curvature};
    float centre;
    if (parameters->sample_radius > 0 && locate_cylinder(parameters, fits, &centre)) {
        const float room = parameters->sample_radius * parameters->sample_radius -
                           (fit->sine - centre) * (fit->sine - centre);
        extension.centre = room > 0 ? centre : 0;
        extension.curvature = room > 0 ? 1 / room : fit->curvature;
    }
    /* The cylinder must end within the padded row. */
    const float reach = (fit->far_sine - fit->sine) * (fit->far_sine + fit->sine - 2 * extension.centre);
    extension.curvature = extension.curvature * reach < 1 ? 1 / reach : extension.curvature;
    return extension;
}

/* The weighted value of a column beyond the edge. It has no branches, so that loops over it vectorise. */
PORTABLE float extension_at(const struct row_parameters *parameters, const struct view_weights *view,
                            struct extension extension, int column, int filtered_row)
{
    const float sine = fan_sine(parameters, view, column, filtered_row);
    const float square =
        1 - extension.curvature * (sine - extension.sine) * (sine + extension.sine - 2 * extension.centre);
    const float attenuation = clamp_float(extension.attenuation * sqrtf(square > 0 ? square : 0),
                                          -parameters->attenuation_limit, parameters->attenuation_limit);
    return attenuation * ray_weight(parameters, view, column, filtered_row);
}

#endif
