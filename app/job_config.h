/* Loads a config and applies the command line to it: --set, --overwrite and --watch. */
#ifndef FDK_APP_JOB_CONFIG_H
#define FDK_APP_JOB_CONFIG_H

#include "app/console.h"
#include "config/config.h"

/* Free the config whether or not this succeeds. */
bool job_config_load(const char *path, enum config_purpose purpose, struct console *console,
                     struct config *config, struct error *error);

#endif
