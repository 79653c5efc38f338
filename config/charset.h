/* Configs that were saved in Latin-1, on machines that name their files in UTF-8. */
#ifndef FDK_CONFIG_CHARSET_H
#define FDK_CONFIG_CHARSET_H

#include "core/error.h"

struct cJSON;

/* Turns each string that is not UTF-8 into that, unless it is a path that leads somewhere as it stands. */
bool charset_repair(struct cJSON *value, const char *folder, struct error *error);

#endif
