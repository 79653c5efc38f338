/* Changes keys in a shallow copy of a config, and records the changes so that they can be made again. */
#ifndef FDK_CONFIG_CHANGES_H
#define FDK_CONFIG_CHANGES_H

#include "config/json_value.h"
#include "config/types.h"

/* All zeros is none. */
struct config_changes {
    cJSON *values;                /* by the keys' dotted names, in the order of their last change; or NULL */
    struct changed_value *newest; /* what the copy's members now point to */
};

/* Reads `value` as the key's, and takes ownership of it. It checks the value, but not the rules between keys.
 * Sections, files and poses cannot be changed. The changes must outlive the copy. */
bool config_change(struct config *copy, struct config_changes *changes, const char *name, cJSON *value,
                   struct error *error);
void config_changes_free(struct config_changes *changes);

#endif
