/* The report's pictures of the scan: a projection with the axis on it, one of its rows, and the flux. */
#ifndef FDK_REPORT_SCAN_SECTION_H
#define FDK_REPORT_SCAN_SECTION_H

#include "job/job.h"
#include "report/html.h"

/* It needs nothing of the volume, so it can run beside the reconstruction. */
bool scan_section_write(struct html *html, const struct job *job, struct error *error);

#endif
