/* --watch with a scanner file. The importer needs the images as well, so the config cannot be loaded until
 * they have appeared. */
#ifndef FDK_RUN_WATCH_SCANNER_WAIT_H
#define FDK_RUN_WATCH_SCANNER_WAIT_H

#include "config/config.h"
#include "core/observer.h"

/* Like config_read(), but retries a scanner file until every image that it lists exists, whether complete or
 * not. */
bool scanner_wait_and_load(const struct config_request *request, const struct observer *observer,
                           struct config *config, struct error *error);

#endif
