/* The observer of one rank's job. It says each thing once, however often the job is planned and however many
 * ranks find it, and it also wants to stop when another rank has failed. */
#ifndef FDK_RUN_RESUME_LOG_COLLECTOR_H
#define FDK_RUN_RESUME_LOG_COLLECTOR_H

#include "config/json_value.h"
#include "run/cluster/cluster.h"

struct log_collector {
    struct observer observer; /* give this to the job */
    const struct observer *user;
    struct cluster *cluster;
    struct mutex lock;
    struct text_list said[NOTE_WARNING + 1]; /* only rank 0 passes them on */
};

/* The log collector must stay in place. */
void log_collector_open(struct log_collector *log_collector, const struct observer *user,
                        struct cluster *cluster);
void log_collector_close(struct log_collector *log_collector);

/* The notices and warnings so far, as a new object; NULL if memory is out. */
cJSON *log_collector_to_json(struct log_collector *log_collector);

/* Says those of such an object that have not been said, after `prefix`. */
void log_collector_repeat(struct log_collector *log_collector, const cJSON *notes, const char *prefix);

/* Collective. Rank 0 says the other ranks' warnings. */
bool log_collector_gather(struct log_collector *log_collector, struct error *error);

#endif
