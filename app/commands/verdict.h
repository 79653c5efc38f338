/* How a validation's verdict is shown: as lines, as JSON and in the report. */
#ifndef FDK_APP_COMMANDS_VERDICT_H
#define FDK_APP_COMMANDS_VERDICT_H

#include "app/summary.h"
#include "report/html.h"
#include "run/validate/grade.h"

void verdict_print(const struct verdict *verdict, const struct phantom *phantom, struct console *console);

/* Adds the verdict's members to `result`, as json_with() does. */
cJSON *verdict_json(const struct verdict *verdict, const struct phantom *phantom, cJSON *result);

void verdict_write_html(const struct verdict *verdict, const struct inspection *inspection, bool is_simulated,
                        struct html *html);

#endif
