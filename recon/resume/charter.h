/* What a volume's first run has settled, and all later runs and other ranks hold to. It is JSON, kept as the
 * journal's description. */
#ifndef FDK_RECON_RESUME_CHARTER_H
#define FDK_RECON_RESUME_CHARTER_H

#include "config/json_value.h"
#include "recon/job.h"

/* A new string, for a job that is ready to run. Takes `notes`. No two charters are the same. */
char *charter_write(const struct job *job, const cJSON *fingerprint, cJSON *notes);

/* NULL unless the text has all that the calls below need. */
cJSON *charter_read(const char *text);

const cJSON *charter_fingerprint(const cJSON *charter);
const cJSON *charter_notes(const cJSON *charter);

/* Gives each "auto" the value that was found for it, and hands on any leave to overwrite. */
void charter_apply(const cJSON *charter, struct config *config);

/* Whether a job that was formulated since has derived the same from its inputs. */
bool charter_has_recipe_of(const cJSON *charter, const struct job *job);

/* Warns if the job's devices are of another kind, and so round differently. */
void charter_compare_devices(const cJSON *charter, const struct job *job);

#endif
