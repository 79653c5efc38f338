/* From one raw sample to its line integral, p = -ln((sample - dark) / (flat - dark)), with the corrections
 * that act on single pixels: defective pixels, zingers, source drift and beam hardening. The CPU and the CUDA
 * back end both compile this file.
 *
 * A pixel's value depends only on the raw samples within repair_reach_rows() of its row. Every band of rows
 * that is read includes those, so the value does not depend on how the volume is cut into slabs. */
#ifndef FDK_KERNELS_PIXEL_H
#define FDK_KERNELS_PIXEL_H

#include "kernels/parameters.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Transmission is clamped to [1e-6, 1e6], beyond any real exposure, so that |p| stays below 14. */
#define LEAST_TRANSMISSION 1e-6f

/* A sample at or below the dark level is a dropout only if its neighbours have this much less attenuation.
 * Otherwise the object is simply opaque there. */
#define LEAST_DROPOUT_ATTENUATION 5.0f

/* A zinger is at least this much brighter than its neighbours. Fainter spots do little harm, and might be
 * pores. */
#define LEAST_ZINGER_ATTENUATION 0.04f

/* A zinger must also exceed this share of the spread among its neighbours, so that texture is left alone. */
#define ZINGER_ROUGHNESS_SHARE 0.5f

/* A black sample belongs to a thin opaque line, and is kept, if a neighbour has this much more attenuation
 * than the value that would replace it. */
#define LEAST_LINE_ATTENUATION 0.7f

/* A speck is a small group of pixels that are brighter than air. It is at most SMALL_SPECK_PX long, or
 * SPECK_REACH if its peak is this much brighter than air, as a particle's track is. */
#define LEAST_TRACK_ATTENUATION 0.2f

enum { FILL_REACH_COLUMNS = 16, ZINGER_REACH = 2, SMALL_SPECK_PX = 3, SPECK_REACH = 6 };

/* Unrolling a loop that hardly ever runs would cost every GPU thread registers. */
#ifdef __CUDA_ARCH__
#define NOT_UNROLLED _Pragma("unroll 1")
#else
#define NOT_UNROLLED
#endif

/* Consecutive raw rows of one view, from `first_row` on. */
struct raw_band {
    const void *samples;
    const struct pixel_gain *gains; /* of the whole image, or NULL */
    int first_row;
};

enum reading_kind {
    READING_GOOD,
    READING_BLACK,      /* no brighter than the dark level */
    READING_NOT_FINITE, /* also any place beyond the image */
    READING_DEFECTIVE,  /* calibration has found the pixel defective */
};

/* One pixel after flat-field correction and the logarithm, before any repair. */
struct reading {
    float attenuation; /* always finite */
    enum reading_kind kind;
};

/* The natural logarithm of a positive, normal number. The C library's logf() cannot be vectorised and differs
 * between versions, so the host uses a series without branches, whose relative error is below 3e-7. A GPU's
 * own instruction errs by up to 4e-7, or 3 units in the last place if that is more. */
PORTABLE float quick_log(float value)
{
#ifdef __CUDA_ARCH__
    return __logf(value);
#else
    /* value = 2^exponent m, with m within a factor of sqrt(2) of 1; log m = 2 artanh((m - 1) / (m + 1)). */
    const uint32_t root_half_bits = 0x3F3504F3, one_bits = 0x3F800000;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits += one_bits - root_half_bits;
    const int exponent = (int)(bits >> 23) - 127;
    bits = (bits & 0x7FFFFF) + root_half_bits;
    float m;
    memcpy(&m, &bits, sizeof m);
    const float t = (m - 1) / (m + 1), s = t * t;
    return (float)exponent * 0.69314718056f +
           t * (2 + s * (2.0f / 3 + s * (2.0f / 5 + s * (2.0f / 7 + s * (2.0f / 9)))));
#endif
}

PORTABLE float clamp_float(float value, float low, float high)
{
    return value < low ? low : value > high ? high : value;
}

/* Applies the dark field, the flat field and the logarithm. It has no branches, only selections, so that
 * loops over it vectorise. */
PORTABLE struct reading reading_of(const struct row_parameters *parameters, float sample, float dark,
                                   float inverse_flat)
{
    const float signal = sample - dark;
    struct reading reading = {signal, READING_GOOD};
    if (parameters->takes_logarithm) {
        const float transmission =
            (signal > parameters->least_signal ? signal : parameters->least_signal) * inverse_flat;
        reading.attenuation =
            -quick_log(clamp_float(transmission, LEAST_TRANSMISSION, 1 / LEAST_TRANSMISSION));
        reading.kind = signal > 0 ? READING_GOOD : READING_BLACK;
    }
    reading.kind = fabsf(signal) <= FLT_MAX ? reading.kind : READING_NOT_FINITE;
    reading.kind = inverse_flat == 0 ? READING_DEFECTIVE : reading.kind;
    reading.attenuation = reading.kind > READING_BLACK ? 0 : reading.attenuation;
    return reading;
}

PORTABLE struct pixel_gain gain_at(const struct row_parameters *parameters, const struct raw_band *band,
                                   int column, int row)
{
    return band->gains ? band->gains[(size_t)row * (size_t)parameters->columns + (size_t)column]
                       : parameters->uniform_gain;
}

PORTABLE struct reading reading_at(const struct row_parameters *parameters, const struct raw_band *band,
                                   int column, int row)
{
    const size_t index = (size_t)(row - band->first_row) * (size_t)parameters->columns + (size_t)column;
    const float sample = sample_at(band->samples, parameters->type, index);
    const struct pixel_gain gain = gain_at(parameters, band, column, row);
    return reading_of(parameters, sample, gain.dark, gain.inverse_flat);
}

PORTABLE struct reading reading_if_inside(const struct row_parameters *parameters,
                                          const struct raw_band *band, int column, int row)
{
    const struct reading outside = {0, READING_NOT_FINITE};
    const bool is_inside = column >= 0 && column < parameters->columns && row >= 0 && row < parameters->rows;
    return is_inside ? reading_at(parameters, band, column, row) : outside;
}

/* How many rows above and below a pixel its correction may read. */
static inline int repair_reach_rows(const struct pixel_repair *repair)
{
    const int zinger_rows = repair->above_air_margin > 0 ? SPECK_REACH
                            : repair->removes_zingers    ? ZINGER_REACH
                                                         : 0;
    return int_max(repair->fills_bad_pixels ? repair->fill_rows : 0, zinger_rows);
}

/* A weighted sum of estimates of one pixel, and the sum of their weights. */
struct estimate_sum {
    float sum, weight;
};

/* Adds a linear interpolation between the nearest good pixels on both sides, along the row or the column. Its
 * error grows with the product of the two distances, so its weight is 1 / (d0 d1). A value from one side
 * alone gets a weight of 1e-4 / d. */
PORTABLE void add_interpolation(const struct row_parameters *parameters, const struct raw_band *band,
                                int column, int row, bool is_across, int reach, bool needs_both,
                                struct estimate_sum *total)
{
    float values[2] = {0, 0}, distances[2] = {0, 0};
    for (int side = 0; side < 2; side++) {
        NOT_UNROLLED
        for (int distance = 1; distance <= reach && distances[side] == 0; distance++) {
            const int step = side ? distance : -distance;
            const struct reading reading = reading_if_inside(
                parameters, band, column + (is_across ? step : 0), row + (is_across ? 0 : step));
            /* A black neighbour may fill a pixel that has no value at all, but not another black one. */
            if (reading.kind == READING_GOOD || (reading.kind == READING_BLACK && !needs_both)) {
                values[side] = reading.attenuation;
                distances[side] = (float)distance;
            }
        }
    }
    const float width = distances[0] + distances[1], product = distances[0] * distances[1];
    if (product > 0) {
        total->sum += (values[0] * distances[1] + values[1] * distances[0]) / (width * product);
        total->weight += 1 / product;
    } else if (width > 0 && !needs_both) {
        total->sum += (values[0] + values[1]) * 1e-4f / width;
        total->weight += 1e-4f / width;
    }
}

/* Whether any of the eight pixels round one has more attenuation than `level`. */
PORTABLE bool has_darker_neighbour(const struct row_parameters *parameters, const struct raw_band *band,
                                   int column, int row, float level)
{
    NOT_UNROLLED
    for (int i = 0; i < 9; i++) {
        const int right = i % 3 - 1, down = i / 3 - 1;
        if ((down ? parameters->repair.fill_rows > 0 : right != 0) &&
            reading_if_inside(parameters, band, column + right, row + down).attenuation > level)
            return true;
    }
    return false;
}

/* Replaces a defective, non-finite or black pixel by interpolation. Returns false, and leaves it as it is, if
 * no neighbour is usable or the pixel is black for good reason. */
PORTABLE bool fill_from_neighbours(const struct row_parameters *parameters, const struct raw_band *band,
                                   int column, int row, struct reading *reading)
{
    const bool is_black = reading->kind == READING_BLACK;
    struct estimate_sum total = {0, 0};
    add_interpolation(parameters, band, column, row, true, is_black ? 1 : (int)FILL_REACH_COLUMNS, is_black,
                      &total);
    add_interpolation(parameters, band, column, row, false,
                      is_black && parameters->repair.fill_rows ? 1 : parameters->repair.fill_rows, is_black,
                      &total);
    if (total.weight == 0)
        return false;
    const float estimate = total.sum / total.weight;
    if (is_black &&
        (estimate > reading->attenuation - LEAST_DROPOUT_ATTENUATION ||
         (parameters->repair.keeps_black_lines &&
          has_darker_neighbour(parameters, band, column, row, estimate + LEAST_LINE_ATTENUATION))))
        return false;
    reading->attenuation = estimate;
    return true;
}

/* Statistics of the eight pixels at a given distance from one pixel, taken as four opposite pairs. */
struct neighbourhood {
    float brightest[2];          /* the least attenuation, and the next */
    float least_mean, most_mean; /* of a pair; a linear gradient does not change a pair's mean */
    float best_mean;             /* of the pair that differs least, which lies along any edge */
    int darker_count;            /* with more attenuation than `level` */
};

PORTABLE struct neighbourhood neighbourhood_of(const struct row_parameters *parameters,
                                               const struct raw_band *band, int column, int row, int distance,
                                               float level)
{
    struct neighbourhood neighbourhood = {{FLT_MAX, FLT_MAX}, FLT_MAX, -FLT_MAX, 0, 0};
    float least_gap = FLT_MAX;
    for (int pair = 0; pair < 4; pair++) {
        const int right = pair == 3 ? 0 : distance, down = pair == 3 ? distance : (pair - 1) * distance;
        const struct reading a = reading_if_inside(parameters, band, column + right, row + down);
        const struct reading b = reading_if_inside(parameters, band, column - right, row - down);
        const bool has_a = a.kind <= READING_BLACK, has_b = b.kind <= READING_BLACK;
        if (!has_a && !has_b)
            continue;
        /* At the image's edge, one stands in for the other. */
        const float values[2] = {has_a ? a.attenuation : b.attenuation,
                                 has_b ? b.attenuation : a.attenuation};
        for (int i = 0; i < 2; i++) {
            neighbourhood.brightest[1] =
                fminf(neighbourhood.brightest[1], fmaxf(neighbourhood.brightest[0], values[i]));
            neighbourhood.brightest[0] = fminf(neighbourhood.brightest[0], values[i]);
            neighbourhood.darker_count += values[i] > level;
        }
        const float mean = 0.5f * (values[0] + values[1]);
        const float gap = has_a && has_b ? fabsf(values[0] - values[1]) : 0.5f * FLT_MAX;
        neighbourhood.least_mean = fminf(neighbourhood.least_mean, mean);
        neighbourhood.most_mean = fmaxf(neighbourhood.most_mean, mean);
        neighbourhood.best_mean = gap < least_gap ? mean : neighbourhood.best_mean;
        least_gap = fminf(least_gap, gap);
    }
    return neighbourhood;
}

/* The least difference in attenuation between a zinger and the darker of its two neighbours in the row. */
PORTABLE float least_zinger_step(const struct pixel_repair *repair)
{
    return fmaxf(repair->zinger_margin, LEAST_ZINGER_ATTENUATION);
}

/* Detects a zinger and replaces it by the mean of the best pair of neighbours. A zinger is brighter than all
 * of its neighbours but at most one, which an edge or a crack is not. On a gradient it is brighter than the
 * mean of every opposite pair. A group of up to 2 x 2 pixels is found by the same test at a distance of two
 * pixels. */
PORTABLE bool replace_zinger(const struct row_parameters *parameters, const struct raw_band *band, float flux,
                             int column, int row, float *attenuation)
{
    const float value = *attenuation;
    const float beside = fmaxf(reading_if_inside(parameters, band, column - 1, row).attenuation,
                               reading_if_inside(parameters, band, column + 1, row).attenuation);
    /* Nearly every pixel leaves here. */
    if (beside - value < least_zinger_step(&parameters->repair))
        return false;
    /* Photon noise in p grows as exp(p / 2), and the threshold with it. */
    const float level =
        value + fmaxf(parameters->repair.zinger_margin * expf(0.5f * clamp_float(value, 0, 8)),
                      LEAST_ZINGER_ATTENUATION);
    const struct neighbourhood near = neighbourhood_of(parameters, band, column, row, 1, level);
    if (near.darker_count < 3)
        return false;
    const struct neighbourhood far = neighbourhood_of(parameters, band, column, row, ZINGER_REACH, level);
    /* A pore between dense grains is a bright spot too, but it lies in a rough neighbourhood and is never
     * brighter than air. */
    const float roughness = level < flux ? 0 : ZINGER_ROUGHNESS_SHARE * (far.most_mean - far.least_mean);
    const bool is_speck = far.darker_count >= 3 && far.brightest[1] > level + roughness;
    const bool is_wide = is_speck && near.brightest[1] < 0.5f * (value + far.brightest[1]);
    const bool is_on_slope = near.least_mean > level + roughness + 2 * (near.most_mean - near.least_mean);
    if (!is_speck && !is_on_slope && near.brightest[1] <= level + roughness)
        return false;
    *attenuation = is_wide ? far.best_mean : near.best_mean;
    return true;
}

/* Whether any pixel of a box, bounds included, has less attenuation than `level`. */
PORTABLE bool has_bright_pixel(const struct row_parameters *parameters, const struct raw_band *band, int left,
                               int top, int right, int bottom, float level)
{
    NOT_UNROLLED
    for (int row = top; row <= bottom; row++) {
        NOT_UNROLLED
        for (int column = left; column <= right; column++) {
            const struct reading reading = reading_if_inside(parameters, band, column, row);
            if (reading.kind == READING_GOOD && reading.attenuation < level)
                return true;
        }
    }
    return false;
}

enum bright_shape {
    SHAPE_SPECK,
    SHAPE_FEATURE, /* longer than a speck, such as a phase fringe */
    SHAPE_CUT,     /* by the image's edge, so it may be either */
};

/* Classifies the bright region that a pixel belongs to. A bounding box grows until no adjacent pixel is
 * brighter than air by half the margin. All pixels of a speck reach the same box, so it is replaced or kept
 * as a whole. */
PORTABLE enum bright_shape bright_shape_at(const struct row_parameters *parameters,
                                           const struct raw_band *band, float flux, float margin, int column,
                                           int row)
{
    int left = column, right = column, top = row, bottom = row, length = 1;
    NOT_UNROLLED
    for (int side = 0, clear_sides = 0; clear_sides < 4; side = (side + 1) % 4) {
        const bool grows = has_bright_pixel(
            parameters, band, side == 1 ? right + 1 : left - 1, side == 3 ? bottom + 1 : top - 1,
            side == 0 ? left - 1 : right + 1, side == 2 ? top - 1 : bottom + 1, flux - 0.5f * margin);
        clear_sides = grows ? 0 : clear_sides + 1;
        left -= grows && side == 0;
        right += grows && side == 1;
        top -= grows && side == 2;
        bottom += grows && side == 3;
        length = 1 + (right - left > bottom - top ? right - left : bottom - top);
        if (length > SPECK_REACH)
            return SHAPE_FEATURE;
    }
    if (length <= SMALL_SPECK_PX)
        return SHAPE_SPECK;
    if (!has_bright_pixel(parameters, band, left, top, right, bottom,
                          flux - fmaxf(2 * margin, LEAST_TRACK_ATTENUATION)))
        return SHAPE_FEATURE;
    const bool is_cut =
        left == 0 || top == 0 || right == parameters->columns - 1 || bottom == parameters->rows - 1;
    return is_cut ? SHAPE_CUT : SHAPE_SPECK;
}

/* Interpolates across a speck, between the nearest pixels with at least the attenuation `level`. Of the row,
 * the column and the diagonals it takes the line whose ends agree best, since that one follows any edge. */
PORTABLE bool interpolate_across_speck(const struct row_parameters *parameters, const struct raw_band *band,
                                       int column, int row, float level, float *attenuation)
{
    float least_gap = FLT_MAX, before = 0;
    int before_distance = 0;
    NOT_UNROLLED
    for (int ray = 0; ray < 8; ray++) {
        const int line = ray / 2, sign = ray & 1 ? 1 : -1;
        const int right = line == 3 ? 0 : sign, down = line == 3 ? sign : (line - 1) * sign;
        struct reading end = {0, READING_NOT_FINITE};
        int distance = 1;
        NOT_UNROLLED
        for (; distance <= SPECK_REACH; distance++) {
            end = reading_if_inside(parameters, band, column + distance * right, row + distance * down);
            if (end.kind <= READING_BLACK && end.attenuation >= level)
                break;
        }
        if (distance <= SPECK_REACH) {
            /* One end alone serves only where no line has two. */
            const bool has_both = sign > 0 && before_distance <= SPECK_REACH;
            const float gap = has_both ? fabsf(end.attenuation - before) : 0.5f * FLT_MAX;
            const float share = has_both ? (float)distance / (float)(distance + before_distance) : 0;
            if (gap < least_gap)
                *attenuation = end.attenuation + share * (before - end.attenuation);
            least_gap = fminf(least_gap, gap);
        }
        before = end.attenuation;
        before_distance = distance;
    }
    return least_gap < FLT_MAX;
}

/* The default zinger removal. No object makes a pixel much brighter than air, so a speck that is must be a
 * zinger. */
PORTABLE bool replace_speck_above_air(const struct row_parameters *parameters, const struct raw_band *band,
                                      float flux, int column, int row, float *attenuation)
{
    const struct pixel_repair *repair = &parameters->repair;
    /* Nearly every pixel leaves here. */
    if (*attenuation - flux >= -repair->above_air_margin || repair->above_air_margin == 0)
        return false;
    const float variance =
        repair->above_air_variance * gain_at(parameters, band, column, row).inverse_flat * expf(flux);
    const float margin = fmaxf(repair->above_air_margin, sqrtf(variance)), level = flux - 0.5f * margin;
    return *attenuation < flux - margin &&
           bright_shape_at(parameters, band, flux, margin, column, row) == SHAPE_SPECK &&
           interpolate_across_speck(parameters, band, column, row, level, attenuation);
}

/* Beam-hardening correction: c[0] p + c[1] p^2 + ..., by Horner's rule. */
PORTABLE float without_hardening(const struct pixel_repair *repair, float attenuation)
{
    float factor = 0;
    for (int term = MOST_TERMS - 1; term >= 0; term--)
        factor = factor * attenuation + repair->hardening[term];
    return attenuation * factor;
}

/* The corrected line integral of one pixel, within +-attenuation_limit. `flux` is the attenuation that air
 * has in this view, and is subtracted. */
PORTABLE float attenuation_at(const struct row_parameters *parameters, const struct raw_band *band,
                              float flux, int column, int row, enum pixel_status *status)
{
    const struct pixel_repair *repair = &parameters->repair;
    struct reading reading = reading_at(parameters, band, column, row);
    *status = PIXEL_KEPT;
    if (reading.kind == READING_GOOD) {
        if (repair->removes_zingers
                ? replace_zinger(parameters, band, flux, column, row, &reading.attenuation)
                : replace_speck_above_air(parameters, band, flux, column, row, &reading.attenuation))
            *status = PIXEL_ZINGER;
    } else if (!repair->fills_bad_pixels || !fill_from_neighbours(parameters, band, column, row, &reading)) {
        *status = PIXEL_CLAMPED;
        flux = reading.kind == READING_BLACK ? flux : 0;
    } else if (reading.kind != READING_DEFECTIVE) {
        *status = PIXEL_FILLED;
    }

    float value = reading.attenuation - flux;
    if (repair->corrects_hardening)
        value = without_hardening(repair, value);
    if (fabsf(value) <= parameters->attenuation_limit)
        return value;
    *status = PIXEL_CLAMPED;
    return value > 0 ? parameters->attenuation_limit : value < 0 ? -parameters->attenuation_limit : 0;
}

#endif
