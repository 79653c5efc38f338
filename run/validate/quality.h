/* Computes the image-quality figures and their limits from a measurement's sums. docs/validation.md describes
 * each figure. */
#ifndef FDK_RUN_VALIDATE_QUALITY_H
#define FDK_RUN_VALIDATE_QUALITY_H

#include "run/validate/measure.h"

struct figure_result {
    enum figure_kind kind;
    int shape;           /* the shape that it refers to, or -1 */
    double value, limit; /* the value is NaN if the feature was not found where it should be */
    bool has_passed;
};

struct quality {
    struct figure_result *figures;
    int count, missed_count;
    const char *left_out[FIGURE_KINDS]; /* the reason why a figure could not be measured, or NULL */
    double rms_error_per_mm;
    /* Whether an axis error of half a pixel, and a size error of 3%, would miss a limit. */
    bool tests_axis, tests_size;

    bool has_edge;
    double profile[EDGE_KNOTS];
    int height_count;
    double cone_deg[HEIGHT_BINS], falloff_percent[HEIGHT_BINS];
};

/* The figure's key in the config's validation section. */
const char *figure_name(enum figure_kind kind);

static inline bool figure_has_lower_limit(enum figure_kind kind)
{
    return kind == FIGURE_MTF_50 || kind == FIGURE_MTF_10;
}

/* Warns the job's observer of errors that the figures could not detect. Fails if the volume contains nothing
 * of the phantom. The caller frees the result in any case. */
bool quality_evaluate(const struct measurement *measurement, struct quality *quality, struct error *error);
void quality_free(struct quality *quality);

#endif
