/* What `fdkrecon info` says of a volume beyond what it says of any stack of images. */
#ifndef FDK_APP_COMMANDS_INFO_VOLUME_H
#define FDK_APP_COMMANDS_INFO_VOLUME_H

#include "app/console.h"
#include "io/volume/reader.h"

void info_volume_print(const struct volume_facts *facts, struct console *console);

/* Adds to `result`, like json_with(). */
cJSON *info_volume_json(cJSON *result, const struct volume_facts *facts);

/* Some headers hold floats, whose last digits are noise. */
cJSON *info_rounded_json(const double *numbers, int count);

#endif
