/* The parts of the JSON Schema that are about which keys are there. Each function takes an object's schema
 * and returns it, like json_with(). */
#ifndef FDK_CONFIG_SCHEMA_RULES_H
#define FDK_CONFIG_SCHEMA_RULES_H

#include "config/json_value.h"

/* Lets notes have any value. */
cJSON *schema_with_notes(cJSON *schema);

/* Adds to the whole config's schema the rules that hold where no scanner's file fills in keys. */
cJSON *schema_with_rules(cJSON *schema);

#endif
