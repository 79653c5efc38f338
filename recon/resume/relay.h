/* The observer of one rank's job. It says each thing once, however often the job is planned and however many
 * ranks find it, and it also wants to stop when another rank has failed. */
#ifndef FDK_RECON_RESUME_RELAY_H
#define FDK_RECON_RESUME_RELAY_H

#include "config/json_value.h"
#include "recon/cluster/cluster.h"

struct relay {
    struct observer observer; /* give this to the job */
    const struct observer *user;
    struct cluster *cluster;
    pthread_mutex_t lock;
    struct text_list said[NOTE_WARNING + 1]; /* only rank 0 passes them on */
};

/* The relay must stay in place. */
void relay_open(struct relay *relay, const struct observer *user, struct cluster *cluster);
void relay_close(struct relay *relay);

/* The notices and warnings so far, as a new object; NULL if memory is out. */
cJSON *relay_to_json(struct relay *relay);

/* Says those of such an object that have not been said, after `prefix`. */
void relay_repeat(struct relay *relay, const cJSON *notes, const char *prefix);

/* Collective. Rank 0 says the other ranks' warnings. */
bool relay_gather(struct relay *relay, struct error *error);

#endif
