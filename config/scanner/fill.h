/* Fills in a config's document from the scanner's file that it names. */
#ifndef FDK_CONFIG_SCANNER_FILL_H
#define FDK_CONFIG_SCANNER_FILL_H

#include "config/scanner/import.h"

/* Sets config->import. What is written in the document wins, also over keys of another form that would clash
 * with it; a null is filled in. Mistakes in the document are left for its reader to name. */
bool fill_from_scanner(struct config *config, const struct config_request *request, struct error *error);

/* Gives each "auto" of the config that has been read the file's value to fall back on. */
void fill_stated_alignment(struct config *config);

/* The result's name where the config has none, as a new string. */
char *fill_output_name(const struct import *import);

#endif
