/* What a reconstruction prints with --json. */
#ifndef FDK_API_RESULT_JSON_H
#define FDK_API_RESULT_JSON_H

#include "run/resume/run.h"

/* The first is for a run that wrote the volume, the second for one that found it finished. Both return NULL
 * if out of memory. */
cJSON *result_json(const struct run *run, double prepare_seconds, double total_seconds);
cJSON *result_json_of_done(const struct run *run, double total_seconds);

#endif
