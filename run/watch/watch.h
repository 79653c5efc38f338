/* Reconstruction while the scan is still being written.
 *
 * A job that has a watch starts on the first views, with a calibration guessed from them and the default
 * axis. Before its volume counts, the scan is opened, calibrated and aligned as any other, and if anything
 * differs from what was used the job fails and is to be started again. So the result always has the bits of
 * an ordinary run. */
#ifndef FDK_RUN_WATCH_WATCH_H
#define FDK_RUN_WATCH_WATCH_H

#include "job/job.h"

struct watch;

/* `wait reason`, unless NULL, names something of the caller's that needs the whole scan. The config and the
 * observer must outlive the watch, and the watch its jobs. */
bool watch_create(const struct config *config, const char *wait_reason, const struct observer *observer,
                  struct watch **watch, struct error *error);
void watch_destroy(struct watch *watch);

/* After a job has failed and been freed: whether that was because the files changed under it. If so, says why
 * the caller is going to start another. */
bool watch_wants_retry(struct watch *watch, const struct error *cause);

/* Whether the present job has failed for that reason. Takes NULL. */
bool watch_is_stale(const struct watch *watch);

struct watch_report {
    int early_views; /* how far into the scan the workers had read before the last view came */
    int restarts;
};

struct watch_report watch_report(const struct watch *watch);

/* In place of job_open_scan(). It waits until there is enough to start on. The scan's source then blocks
 * until the views that the engine wants have arrived, and confirms in the end that the job used just what an
 * ordinary one would. */
bool watch_open_scan(struct watch *watch, struct job *job, struct error *error);

/* In place of job_prepare_opened(), if the scan is still growing. */
bool watch_prepare(struct watch *watch, struct job *job, struct error *error);

#endif
