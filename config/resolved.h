/* The config that is kept beside a result, and that makes the same result again. */
#ifndef FDK_CONFIG_RESOLVED_H
#define FDK_CONFIG_RESOLVED_H

#include "config/config.h"

/* Writes `config` as it stands, every default spelled out, to be read from `path`. It needs neither the
 * config that it came from nor a scanner's file. `made_by` and `made_on` go into notes, as does what `given`
 * had in place of the values that the run has settled, and the job's `fingerprint` unless that is NULL. */
bool resolved_config_save(const struct config *config, const struct config *given, const char *made_by,
                          const char *made_on, const char *fingerprint, const char *path,
                          struct error *error);

/* Names a key in which `given` asks for another result than the config saved at `path` records, or gives
 * NULL. */
bool resolved_config_compare(const struct config *given, const char *path, const char **changed_key,
                             struct error *error);

/* The checksum of the input files that a saved config records, or NULL. */
const char *resolved_config_inputs(const struct cJSON *saved);

#endif
