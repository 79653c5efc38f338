/* The observer of one rank's job. It passes each message on only once, however often the job is planned and
 * however many ranks report it. It also cancels the job when another rank has failed. */
#ifndef FDK_RUN_RESUME_LOG_COLLECTOR_H
#define FDK_RUN_RESUME_LOG_COLLECTOR_H

#include "config/json_value.h"
#include "run/cluster/cluster.h"

struct log_collector {
    struct observer observer; /* give this to the job */
    const struct observer *user;
    struct cluster *cluster;
    bool drops_findings; /* while a resumed run prepares, since it repeats those of the first run */
    struct mutex lock;
    struct text_list seen[NOTE_WARNING + 1]; /* the messages so far, by level; only rank 0 passes them on */
};

/* The collector holds a pointer to itself, so it must not be moved. */
void log_collector_open(struct log_collector *collector, const struct observer *user,
                        struct cluster *cluster);
void log_collector_close(struct log_collector *collector);

/* The notices and warnings so far, as a new object; NULL if out of memory. */
cJSON *log_collector_to_json(struct log_collector *collector);

/* Passes on, after `prefix`, the messages in such an object that are new. Findings belong to the scan, not to
 * a run, so they get no prefix. */
void log_collector_repeat(struct log_collector *collector, const cJSON *notes, const char *prefix);

/* Collective. Rank 0 passes on the other ranks' warnings, but for their findings: its own cover the scan. */
bool log_collector_gather(struct log_collector *collector, struct error *error);

#endif
