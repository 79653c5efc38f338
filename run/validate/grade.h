/* From an inspection's sums to figures and their limits. docs/validation.md gives the methods. */
#ifndef FDK_RUN_VALIDATE_GRADE_H
#define FDK_RUN_VALIDATE_GRADE_H

#include "run/validate/inspect.h"

struct grade {
    enum figure_kind kind;
    int shape;           /* the one that it speaks of, or -1 */
    double value, limit; /* the value is NaN if what it measures was not found where it should be */
    bool has_passed;
};

struct verdict {
    struct grade *grades;
    int count, missed_count;
    const char *left_out[FIGURE_KINDS]; /* why, or NULL */
    double rms_error_per_mm;
    bool tests_axis, tests_size; /* whether half a pixel, and 3%, would miss a limit */

    bool has_edge;
    double profile[EDGE_KNOTS];
    int height_count;
    double cone_deg[HEIGHT_BINS], falloff_percent[HEIGHT_BINS];
};

/* As its key in the validation section. */
const char *figure_name(enum figure_kind kind);

static inline bool figure_has_lower_limit(enum figure_kind kind)
{
    return kind == FIGURE_MTF_50 || kind == FIGURE_MTF_10;
}

/* Warns the job's observer of what the figures cannot show. Fails if the volume holds nothing of the phantom.
 * Free the verdict in any case. */
bool verdict_reach(const struct inspection *inspection, struct verdict *verdict, struct error *error);
void verdict_free(struct verdict *verdict);

#endif
