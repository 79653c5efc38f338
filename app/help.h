/* `--help` and its topics: the usage, the config keys, the JSON Schema, and the word list for completion. */
#ifndef FDK_APP_HELP_H
#define FDK_APP_HELP_H

#include "core/error.h"

/* Prints on stdout. A NULL or unknown topic gives the usage. */
bool help_show(const char *topic, struct error *error);

#endif
