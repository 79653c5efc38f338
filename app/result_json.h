/* What a reconstruction prints with --json. */
#ifndef FDK_APP_RESULT_JSON_H
#define FDK_APP_RESULT_JSON_H

#include "run/resume/run.h"

/* For an run that has written the volume, and for one that found it done. NULL if memory is out. */
cJSON *result_json(const struct run *run, double prepare_seconds, double total_seconds);
cJSON *result_json_of_done(const struct run *run, double total_seconds);

#endif
