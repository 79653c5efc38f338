/* Drafts a config for `fdkrecon init`, from a scanner file or a folder of images. */
#ifndef FDK_CONFIG_DRAFT_H
#define FDK_CONFIG_DRAFT_H

#include "core/observer.h"

struct cJSON;

/* Values that cannot be known are null. Input paths are absolute, so the config can be saved anywhere.
 * `settings` are --set options to apply to the draft. */
bool draft_config(const char *path, const char *const *settings, int setting_count,
                  const struct observer *observer, struct cJSON **document, struct error *error);

#endif
