/* Documentation that is generated from the table of keys. Each cJSON result is new, and NULL if memory is
 * out. */
#ifndef FDK_CONFIG_REFERENCE_REFERENCE_H
#define FDK_CONFIG_REFERENCE_REFERENCE_H

#include "config/json_value.h"
#include "config/keys.h"

#include <stdio.h>

/* Writes Markdown tables of all keys, with their values, defaults and meanings. The caller checks the stream
 * for errors. */
void config_describe_keys(FILE *stream);

/* A JSON Schema (draft 7), with which editors complete and check a config. It accepts all that config_read()
 * accepts, and more, since it can neither look into files nor compare two values. */
cJSON *schema_of_config(void);

/* A list with one schema for each form that the key's value may take. */
cJSON *schema_forms(const struct key *key);

#endif
