/* The verdict on a scan: its findings, and how well a volume made from it explains its projections. */
#ifndef FDK_REPORT_VERDICT_H
#define FDK_REPORT_VERDICT_H

#include "job/job.h"
#include "report/html.h"

struct verdict {
    int repaired, warned; /* the numbers of findings */
    char text[256];       /* "2 findings: 1 warned of, 1 repaired; the residual is 2.1%" */
};

struct verdict verdict_of(const struct fit *fit, const struct text_list *warnings,
                          const struct text_list *notices);

/* The report's opening: the verdict, each finding, and the run's other warnings and notes. `symptom` is what
 * is evidently wrong with the volume, or NULL. */
void verdict_write(struct html *html, const struct fit *fit, const struct text_list *warnings,
                   const struct text_list *notices, const char *symptom);

/* The plots of each projection's residual and shifts. Writes nothing for a scan that was not checked. */
void fit_section_write(struct html *html, const struct job *job);

#endif
