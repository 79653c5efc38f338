/* The summary of a job, as lines of text and as JSON. */
#ifndef FDK_API_SUMMARY_H
#define FDK_API_SUMMARY_H

#include "api/session.h"
#include "job/job.h"

/* The lines "scan:", "volume:" and "plan:" of a prepared job. */
struct summary {
    char lines[3][1280];
};

struct summary summary_of(const struct job *job, bool is_verbose);

/* Tells the session those lines, and after the run its times. */
void summary_tell(const struct job *job, struct session *session);
void summary_tell_of_end(const struct job *job, const struct pipeline_report *stages, double prepare_seconds,
                         struct session *session);

/* Each returns NULL if out of memory. The first includes the `findings` and the `fit`. */
cJSON *summary_json(const struct job *job, const struct session *session);
cJSON *summary_projections_json(int count, int columns, int rows);

/* Adds the `findings` and the `fit` to an object. `refusal` is the message that ended the job, or NULL. */
cJSON *summary_with_verdict(cJSON *result, const struct job *job, const struct session *session,
                            const char *refusal);

/* For a job that a finding has refused: the `error`, the `findings` and the `fit`. NULL for any other error.
 */
cJSON *summary_refusal_json(const struct job *job, const struct session *session, const struct error *error);

/* A device as JSON: its entry in compute.devices, and its product name. */
cJSON *summary_device_json(const struct worker_device *device);

#endif
