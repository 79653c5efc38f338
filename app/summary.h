/* How a prepared job is shown, by a reconstruction and by `check` alike. */
#ifndef FDK_APP_SUMMARY_H
#define FDK_APP_SUMMARY_H

#include "app/console.h"
#include "job/job.h"

typedef void (*line_writer)(struct console *console, const char *format, ...) PRINTF_LIKE(2);

void summary_write(const struct job *job, struct console *console, line_writer write);
cJSON *summary_json(const struct job *job);
cJSON *summary_projections_json(int count, int columns, int rows);

/* As compute.devices names it, with its product name. */
cJSON *summary_device_json(const struct worker_device *device);

#endif
