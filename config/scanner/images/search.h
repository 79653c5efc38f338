/* Finds a scan's images among the files around its scanner file. */
#ifndef FDK_CONFIG_SCANNER_IMAGES_SEARCH_H
#define FDK_CONFIG_SCANNER_IMAGES_SEARCH_H

#include "config/scanner/importer.h"

/* Fills import->files, in order. `*places` becomes a new array with each file's projection index, or NULL if
 * the files are simply consecutive. */
bool search_images(struct import *import, int **places, struct error *error);

/* For a simulation: fills import->files with the names that the scanner would write, if its file gives them.
 */
bool search_expected_names(struct import *import, struct error *error);

/* A new string: an absolute pattern for the images' expected names, or NULL if the file does not give them.
 */
char *search_pattern(const struct import *import);

#endif
