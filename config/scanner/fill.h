/* Completes a config's JSON with the keys that follow from its scanner file. */
#ifndef FDK_CONFIG_SCANNER_FILL_H
#define FDK_CONFIG_SCANNER_FILL_H

#include "config/scanner/importer.h"

/* Reads the file that the key `scanner` names, if any, into config->import, and adds the keys that are absent
 * or null. The user's keys take precedence, also over different keys that would conflict with them. Mistakes
 * in the user's keys are left for members_read() to refuse. */
bool fill_from_scanner(struct config *config, const struct config_request *request, struct error *error);

/* After the keys are read: gives each "auto" the scanner file's value as its starting value and fallback. */
void fill_stated_alignment(struct config *config);

/* A new string: the default name of the volume. */
char *fill_output_name(const struct import *import);

#endif
