/* The run manifest: the job's fingerprint, and the values that the first run chose for each "auto". Later
 * runs and other ranks use those values, so that all slices of a volume are consistent. It is JSON, and is
 * stored as the journal's description. */
#ifndef FDK_RUN_RESUME_MANIFEST_H
#define FDK_RUN_RESUME_MANIFEST_H

#include "config/json_value.h"
#include "job/job.h"

/* The manifest of a job that is ready to run, as a new string. Takes ownership of `notes`. It contains the
 * time and the process ID, so no two manifests are equal. */
char *manifest_write(const struct job *job, const cJSON *fingerprint, cJSON *notes);

/* Parses a manifest. Returns NULL if a required member is missing. */
cJSON *manifest_read(const char *text);

/* False if it has another release's format. That release may have derived different values from the same
 * projections. */
bool manifest_is_current(const cJSON *manifest);

/* Whether its fingerprint needs fingerprint_upgrade(). */
bool manifest_has_first_format(const cJSON *manifest);

cJSON *manifest_fingerprint(cJSON *manifest);
const cJSON *manifest_notes(const cJSON *manifest);

/* The keys that the first run changed to repair the scan, for job_adopt_changes(); or NULL. */
const cJSON *manifest_changes(const cJSON *manifest);

/* A resumed run reports the first run's residual, as it does its findings. */
void manifest_restore_residual(const cJSON *manifest, struct fit *fit);

/* Copies to the config the choices that do not depend on the projections: the symmetry, and the permission to
 * overwrite. */
void manifest_apply_choices(const cJSON *manifest, struct config *config);

/* Does the same, and also replaces each "auto" by the value that the first run found. */
void manifest_apply(const cJSON *manifest, struct config *config);

/* Whether the job has derived the same calibration, filter and geometry as the first run, and that run's
 * kernels round as this release's do. */
bool manifest_has_parameters_of(const cJSON *manifest, const struct job *job);

/* Warns if the job's devices are of another kind than the first run's, and so round differently. */
void manifest_compare_devices(const cJSON *manifest, const struct job *job);

#endif
