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

/* False if another release wrote it, which may have found other values in the same views. */
bool charter_is_current(const cJSON *charter);

cJSON *charter_fingerprint(cJSON *charter);
const cJSON *charter_notes(const cJSON *charter);

/* Hands on what does not come from the views: the symmetry that was chosen, and any leave to overwrite. */
void charter_apply_choices(const cJSON *charter, struct config *config);

/* Does that too, and gives each "auto" the value that was found for it. */
void charter_apply(const cJSON *charter, struct config *config);

/* Whether a job that was formulated since has derived the same from its inputs. */
bool charter_has_recipe_of(const cJSON *charter, const struct job *job);

/* Warns if the job's devices are of another kind, and so round differently. */
void charter_compare_devices(const cJSON *charter, const struct job *job);

#endif
