/* What the report says of a run, beyond its job. */
#ifndef FDK_REPORT_FACTS_H
#define FDK_REPORT_FACTS_H

#include "report/html.h"
#include "run/resume/run.h"

struct report_facts {
    const char *title, *version;
    const struct pipeline_report *stages;
    double prepare_seconds, total_seconds;
    const struct text_list *warnings, *notices;
    const struct html *opening; /* a command's own sections, which go first; or NULL */
    const struct run *run;      /* for the MPI ranks and earlier runs; or NULL */
};

#endif
