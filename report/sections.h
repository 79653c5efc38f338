/* The sections of the report, which report.c puts together. */
#ifndef FDK_REPORT_SECTIONS_H
#define FDK_REPORT_SECTIONS_H

#include "report/facts.h"
#include "report/samples.h"

struct volume_check {
    double window[2];    /* the values to draw black and white */
    const char *symptom; /* what is evidently wrong with the volume, in a sentence or two; or NULL */
};

/* Chooses the grey window, and checks whether the volume is blank, not finite or largely negative. */
struct volume_check volume_section_check(const struct samples *samples);

/* The three slices, the crops and the histogram. */
void volume_section_write(struct html *html, const struct samples *samples, const double window[2],
                          struct pool *pool);

/* The first projection with the rotation axis, the profile of one row, and the flux. It does not need the
 * volume, so it can run during the reconstruction. */
bool scan_section_write(struct html *html, const struct job *job, struct error *error);

/* The tables of geometry, corrections, input, output, times and devices. */
void tables_write(struct html *html, const struct config *given, const struct job *job,
                  const struct report_facts *facts);

#endif
