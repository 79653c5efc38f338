/* A JSON Schema (draft 7) of the config, from the table of keys, for editors to complete and check with.
 * It never flags what config_load() accepts. It cannot see inside files, nor compare two values. */
#ifndef FDK_CONFIG_SCHEMA_H
#define FDK_CONFIG_SCHEMA_H

#include "config/json_value.h"
#include "config/keys.h"

/* NULL when memory is out. */
cJSON *schema_of_config(void);

/* A list with a schema for each form that the key's value may take; NULL when memory is out. */
cJSON *schema_forms(const struct key *key);

#endif
