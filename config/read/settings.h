/* Applies the command line's --set section.key=value options to a config's JSON. */
#ifndef FDK_CONFIG_READ_SETTINGS_H
#define FDK_CONFIG_READ_SETTINGS_H

#include "core/error.h"

struct cJSON;

/* A value is read as JSON if it can be, and otherwise as a string; null removes the key. The names are
 * checked later, together with those from the file. */
bool settings_apply(const char *const *settings, int count, struct cJSON *document, struct error *error);

/* Whether the setting wrote the key with this dotted name, alone or as part of a larger value. */
bool setting_covers(const char *setting, const char *name);

/* Whether the setting wrote a key inside the one with this name. */
bool setting_lies_within(const char *setting, const char *name);

#endif
