/* The files that are saved beside a finished volume: NAME.config.json and NAME.report.html. */
#ifndef FDK_APP_COMPANIONS_H
#define FDK_APP_COMPANIONS_H

#include "app/console.h"
#include "report/report.h"

/* Refuses a run that would have to replace a file of the user's without --overwrite. It reads no input. */
bool companions_check(const struct config *config, const struct console *console, struct error *error);

/* The config that is being run is an input, and stays unless it is one that fdkrecon saved and there is leave
 * to overwrite. Trouble with them is only a warning. The fingerprint may be null. Of the facts it needs the
 * run and the time to prepare, and any run or opening; it fills in the rest. */
void companions_save(const struct config *given, const struct job *job, const cJSON *fingerprint,
                     struct report *report, struct report_facts facts, struct console *console);

#endif
