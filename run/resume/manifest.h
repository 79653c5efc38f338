/* What a volume's first run has settled, and all later runs and other ranks hold to. It is JSON, kept as the
 * journal's description. */
#ifndef FDK_RUN_RESUME_MANIFEST_H
#define FDK_RUN_RESUME_MANIFEST_H

#include "config/json_value.h"
#include "job/job.h"

/* A new string, for a job that is ready to run. Takes `notes`. No two manifests are the same. */
char *manifest_write(const struct job *job, const cJSON *fingerprint, cJSON *notes);

/* NULL unless the text has all that the calls below need. */
cJSON *manifest_read(const char *text);

/* False if another release wrote it, which may have found other values in the same views. */
bool manifest_is_current(const cJSON *manifest);

cJSON *manifest_fingerprint(cJSON *manifest);
const cJSON *manifest_notes(const cJSON *manifest);

/* Hands on what does not come from the views: the symmetry that was chosen, and any leave to overwrite. */
void manifest_apply_choices(const cJSON *manifest, struct config *config);

/* Does that too, and gives each "auto" the value that was found for it. */
void manifest_apply(const cJSON *manifest, struct config *config);

/* Whether a job that was derived since has derived the same from its inputs. */
bool manifest_has_parameters_of(const cJSON *manifest, const struct job *job);

/* Warns if the job's devices are of another kind, and so round differently. */
void manifest_compare_devices(const cJSON *manifest, const struct job *job);

#endif
