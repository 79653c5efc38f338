/* The config that is kept beside a result, and that makes the same result again. */
#ifndef FDK_CONFIG_RESOLVED_H
#define FDK_CONFIG_RESOLVED_H

#include "config/config.h"

/* Writes `config` as it stands, every default spelled out, to be read from `path`. It needs neither the
 * config that it came from nor a scanner's file. `made_by` and `made_on` go into notes. */
bool resolved_config_save(const struct config *config, const char *made_by, const char *made_on,
                          const char *path, struct error *error);

#endif
