/* The summary of a prepared job (scan, volume and plan), as text and as JSON. Runs and `check` both print it.
 */
#ifndef FDK_API_SUMMARY_H
#define FDK_API_SUMMARY_H

#include "app/console.h"
#include "job/job.h"

typedef void (*line_writer)(struct console *console, const char *format, ...) PRINTF_LIKE(2);

void summary_write(const struct job *job, struct console *console, line_writer write);
cJSON *summary_json(const struct job *job);
cJSON *summary_projections_json(int count, int columns, int rows);

/* A device as JSON: its entry in compute.devices, and its product name. */
cJSON *summary_device_json(const struct worker_device *device);

#endif
