/* A first config for a scanner's file or a folder of images, for the user to save and edit. */
#ifndef FDK_CONFIG_DRAFT_H
#define FDK_CONFIG_DRAFT_H

#include "core/observer.h"

struct cJSON;

/* What cannot be known is null. Inputs are named by absolute paths, so the config may be saved anywhere. The
 * settings are as for config_load(). */
bool draft_config(const char *path, const char *const *settings, int setting_count,
                  const struct observer *observer, struct cJSON **document, struct error *error);

#endif
