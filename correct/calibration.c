#include "correct/calibration.h"

#include <stdlib.h>

void calibration_free(struct calibration *calibration)
{
    free(calibration->gains);
    free(calibration->flux);
    calibration->gains = NULL;
    calibration->flux = NULL;
}

bool calibration_expand_gains(struct calibration *calibration, struct error *error)
{
    if (calibration->gains)
        return true;
    const size_t pixels = (size_t)calibration->row.columns * (size_t)calibration->row.rows;
    calibration->gains = malloc(pixels * sizeof *calibration->gains);
    if (!calibration->gains)
        return OUT_OF_MEMORY(error, "the pixels' gains");
    for (size_t i = 0; i < pixels; i++)
        calibration->gains[i] = calibration->row.uniform_gain;
    return true;
}

static bool is_same_gain(struct pixel_gain a, struct pixel_gain b)
{
    return a.dark == b.dark && a.inverse_flat == b.inverse_flat;
}

const char *calibration_difference(const struct calibration *a, const struct calibration *b,
                                   const struct scan *scan)
{
    if (a->is_truncated[0] != b->is_truncated[0] || a->is_truncated[1] != b->is_truncated[1])
        return "whether the sample reaches past the detector";
    if (a->findings.bad_pixels != b->findings.bad_pixels ||
        a->row.repair.fill_rows != b->row.repair.fill_rows ||
        a->row.repair.keeps_black_lines != b->row.repair.keeps_black_lines)
        return "their defective pixels";
    if (a->row.attenuation_limit != b->row.attenuation_limit)
        return "the range of their values";
    for (int view = 0; view < scan->view_count; view++)
        if (calibration_flux(a, view) != calibration_flux(b, view))
            return "their flux";
    if (a->row.repair.zinger_margin != b->row.repair.zinger_margin ||
        a->row.repair.above_air_margin != b->row.repair.above_air_margin ||
        a->row.repair.above_air_variance != b->row.repair.above_air_variance)
        return "their noise";
    if (a->binned_zinger_margin != b->binned_zinger_margin)
        return "their zingers";
    for (size_t pixel = 0; pixel < (a->gains || b->gains ? scan_pixels(scan) : 1); pixel++)
        if (!is_same_gain(calibration_gain(a, pixel), calibration_gain(b, pixel)))
            return "their pixels' gains";
    return NULL;
}

struct bin_limit calibration_bin_limit(const struct calibration *calibration, int view, float margin)
{
    const float height = margin - calibration_flux(calibration, view);
    const bool takes_logarithm = calibration->row.takes_logarithm;
    return (struct bin_limit){calibration->gains, calibration->row.uniform_gain, takes_logarithm ? 1 : -1,
                              .most = takes_logarithm ? expf(height) : height};
}

bool calibration_read_rows(const struct calibration *calibration, const struct scan *scan, int view,
                           struct span rows, void *samples, struct error *error)
{
    const float margin = calibration->binned_zinger_margin;
    const struct bin_limit limit = calibration_bin_limit(calibration, view, margin);
    return scan_read_filled_rows(scan, view, rows, margin > 0 ? &limit : NULL, calibration_gains(calibration),
                                 samples, error);
}
