/* The report's tables: geometry, corrections, output and times. */
#ifndef FDK_REPORT_TABLES_H
#define FDK_REPORT_TABLES_H

#include "report/report.h"

void tables_write(struct html *html, const struct config *given, const struct job *job,
                  const struct report_facts *facts);

#endif
