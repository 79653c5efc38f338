/* A scanner's file is imported along with its images, so it cannot be loaded before they have appeared. */
#ifndef FDK_RUN_WATCH_SCANNER_WAIT_H
#define FDK_RUN_WATCH_SCANNER_WAIT_H

#include "config/config.h"
#include "core/observer.h"

/* As config_load(), but a scanner's file is tried again and again until every image that it states exists,
 * whole or not. */
bool scanner_wait_and_load(const char *path, const char *const *settings, int setting_count,
                           const struct observer *observer, struct config *config, struct error *error);

#endif
