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

/* The steps of a job, in their order. The first three take the place of the ordinary ones. */
bool watch_open_scan(struct watch *watch, struct job *job, struct error *error);
bool watch_calibrate(struct watch *watch, struct job *job, struct error *error);
bool watch_align(struct watch *watch, struct job *job, struct error *error);
void watch_tell_of_plan(const struct job *job);

/* These do nothing for a job without a watch. Any thread but the pool's may call them. */
bool watch_await_slots(const struct job *job, struct span slots, struct error *error);

/* Waits for the whole scan, and fails unless the job has used just what an ordinary one would. */
bool watch_confirm(const struct job *job, struct error *error);

#endif
