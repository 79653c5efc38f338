/* Finds a scan's images among the other files beside its scanner's file. */
#ifndef FDK_CONFIG_SCANNER_SEARCH_H
#define FDK_CONFIG_SCANNER_SEARCH_H

#include "config/scanner/import.h"

/* Fills import->files, in order. `*places` is a new array that says which view each file is, counted from 0,
 * or NULL if they simply follow each other. */
bool search_images(struct import *import, int **places, struct error *error);

/* Fills import->files with the names that the scanner would write, if the file tells them. */
bool search_invent(struct import *import, struct error *error);

/* What the images would be called, as a new absolute pattern; NULL if the file does not tell. */
char *search_pattern(const struct import *import);

#endif
