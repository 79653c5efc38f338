/* What a reconstruction prints with --json. */
#ifndef FDK_API_RESULT_JSON_H
#define FDK_API_RESULT_JSON_H

#include "api/session.h"
#include "run/resume/run.h"

/* Each returns NULL if out of memory. */

cJSON *result_json_of_job(const struct job *job, const struct pipeline_report *report, double prepare_seconds,
                          const struct session *session);
/* That of the run's job, with its MPI ranks, earlier runs and watch. */
cJSON *result_json(const struct run *run, double prepare_seconds, const struct session *session);
/* For a run that found its volume finished. */
cJSON *result_json_of_done(const struct run *run, double total_seconds);

#endif
