/* --watch: reconstruction while the scan is still being acquired.
 *
 * The job starts speculatively on the first projections, with a provisional calibration from those and the
 * default axis. Before its volume is published, the whole scan is opened, calibrated and aligned in the
 * ordinary way. If anything differs from what was used, the job fails as stale and the caller starts another.
 * So the result always has the same bits as an ordinary run's. */
#ifndef FDK_RUN_WATCH_WATCH_H
#define FDK_RUN_WATCH_WATCH_H

#include "job/job.h"

struct watch;

/* `wait_reason`, unless NULL, names a feature of the caller's that needs the whole scan, and so rules out an
 * early start. The config and the observer must outlive the watch, and the watch must outlive its jobs. */
bool watch_create(const struct config *config, const char *wait_reason, const struct observer *observer,
                  struct watch **watch, struct error *error);
void watch_destroy(struct watch *watch);

/* Call this after a job has failed and been freed. Returns whether the caller should start another, because
 * files changed or the provisional values were wrong. If so, it tells the user why. */
bool watch_wants_retry(struct watch *watch, const struct error *cause);

/* Whether the current job has failed for such a reason. Accepts NULL. */
bool watch_is_stale(const struct watch *watch);

struct watch_report {
    int early_views; /* the projections that the workers had read before the last one arrived */
    int restarts;
    uint64_t bytes_read; /* to check the files, beside what the jobs have read */
};

struct watch_report watch_report(const struct watch *watch);

/* Replaces job_open_scan(). It waits until there are enough images to start. The scan's source then blocks
 * until the projections that the engine asks for have arrived, and at the end confirms that the job used
 * exactly what an ordinary one would. */
bool watch_open_scan(struct watch *watch, struct job *job, struct error *error);

/* Replaces job_prepare_opened() if the scan is still growing. */
bool watch_prepare(struct watch *watch, struct job *job, struct error *error);

#endif
