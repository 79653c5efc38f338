/* Changes to a config from the command line: --set section.key=value. */
#ifndef FDK_CONFIG_SETTINGS_H
#define FDK_CONFIG_SETTINGS_H

#include "core/error.h"

struct cJSON;

/* The value is JSON, or else a string; null removes the key. Names are checked later, with the file's. */
bool settings_apply(const char *const *settings, int count, struct cJSON *document, struct error *error);

/* Whether the setting wrote the key with this dotted name, alone or as part of a larger value. */
bool setting_covers(const char *setting, const char *name);

/* Whether it wrote something inside that key. */
bool setting_lies_within(const char *setting, const char *name);

#endif
