/* The files that are saved beside a finished volume: NAME.config.json and NAME.report.html. */
#ifndef FDK_APP_COMPANIONS_H
#define FDK_APP_COMPANIONS_H

#include "app/console.h"
#include "report/report.h"

/* Trouble with them is only a warning. The fingerprint may be null. Of the facts it needs the run and the
 * time to prepare, and any attempt or opening; it fills in the rest. */
void companions_save(const struct config *given, const struct job *job, const cJSON *fingerprint,
                     struct report *report, struct report_facts facts, struct console *console);

#endif
