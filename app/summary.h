/* How a prepared job is shown, by a reconstruction and by `check` alike. */
#ifndef FDK_APP_SUMMARY_H
#define FDK_APP_SUMMARY_H

#include "app/console.h"
#include "report/report.h"

typedef void (*line_writer)(struct console *console, const char *format, ...) PRINTF_LIKE(2);

void summary_write(const struct job *job, struct console *console, line_writer write);
cJSON *summary_json(const struct job *job);
cJSON *summary_projections_json(int count, int columns, int rows);

/* As compute.devices names it, with its product name. */
cJSON *summary_device_json(const struct worker_device *device);

/* Writes NAME.config.json beside a finished result. Trouble with it is only a warning. The fingerprint may be
 * NULL. */
void summary_save_config(const struct config *given, const struct job *job, const cJSON *fingerprint);

/* Likewise NAME.report.html. Of the facts it needs the run and the time to prepare, and fills in the rest. */
void summary_save_report(struct report *report, const char *output_path, struct report_facts facts,
                         struct console *console);

/* For a result without a report: one that is there describes the result that was replaced. */
void summary_remove_report(const char *output_path, struct console *console);

#endif
