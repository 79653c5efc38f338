/* What a reconstruction prints with --json. */
#ifndef FDK_APP_RESULT_JSON_H
#define FDK_APP_RESULT_JSON_H

#include "recon/resume/attempt.h"

/* For an attempt that has written the volume, and for one that found it done. NULL if memory is out. */
cJSON *result_json(const struct attempt *attempt, double prepare_seconds, double total_seconds);
cJSON *result_json_of_done(const struct attempt *attempt, double total_seconds);

#endif
