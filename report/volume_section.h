/* The report's account of the voxels: what looks wrong, the slices, the crops and the histogram. */
#ifndef FDK_REPORT_VOLUME_SECTION_H
#define FDK_REPORT_VOLUME_SECTION_H

#include "core/pool.h"
#include "report/html.h"
#include "report/samples.h"

struct appraisal {
    double window[2];    /* the values to draw black and white */
    const char *symptom; /* what the voxels show to be wrong, in a sentence or two; or NULL */
};

struct appraisal volume_section_appraise(const struct samples *samples);

void volume_section_write(struct html *html, const struct samples *samples, const double window[2],
                          struct pool *pool);

#endif
