/* The config that is saved beside a volume. It reproduces the volume, and tells whether another job asks for
 * the same one. */
#ifndef FDK_CONFIG_RESOLVED_H
#define FDK_CONFIG_RESOLVED_H

#include "config/config.h"

/* Saves `config` at `path`, with every default written out, so that it needs neither the original config nor
 * a scanner file. Notes record `made_by`, `made_on`, the job's `fingerprint` and its `verdict` (both may be
 * NULL), and what `given` had in place of the values that the run has resolved, such as "auto". */
bool resolved_config_save(const struct config *config, const struct config *given, const char *made_by,
                          const char *made_on, const char *fingerprint, const struct cJSON *verdict,
                          const char *path, struct error *error);

/* Sets `*changed_key` to a key in which `given` asks for a different volume than the config saved at `path`,
 * or to NULL if there is none. */
bool resolved_config_compare(const struct config *given, const char *path, const char **changed_key,
                             struct error *error);

/* The checksum of the input files that a saved config records, or NULL. */
const char *resolved_config_inputs(const struct cJSON *saved);

#endif
