/* The versions of the config that is saved beside a result, and the way from an older one to the present. */
#ifndef FDK_CONFIG_UPGRADE_H
#define FDK_CONFIG_UPGRADE_H

#include "config/json_value.h"
#include "core/error.h"

/* Raise it when a default changes, or a key has to be read differently in configs that were saved before. */
enum { CONFIG_FORMAT = 2 };

/* Spells out, in a saved config of format 1, what its absent keys stood for, and records in its note `_asked`
 * that its old defaults were not the user's choice. Any other document is left as it is. */
bool upgrade_saved_config(cJSON *document, struct error *error);

#endif
