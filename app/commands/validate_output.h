/* Shows the results of `fdkrecon validate`: as text, as JSON and in the report. */
#ifndef FDK_APP_COMMANDS_VALIDATE_OUTPUT_H
#define FDK_APP_COMMANDS_VALIDATE_OUTPUT_H

#include "api/summary.h"
#include "app/console.h"
#include "report/html.h"
#include "run/validate/quality.h"

void validation_print(const struct quality *quality, const struct phantom *phantom, struct console *console);

/* Adds the figures to `result`, as json_with() does. */
cJSON *validation_json(const struct quality *quality, const struct phantom *phantom, cJSON *result);

void validation_write_html(const struct quality *quality, const struct measurement *measurement,
                           bool is_simulated, struct html *html);

#endif
