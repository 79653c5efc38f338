/* Finds and reads scanner files, with whichever importer recognises them. */
#ifndef FDK_CONFIG_SCANNER_IMPORT_H
#define FDK_CONFIG_SCANNER_IMPORT_H

#include "config/scanner/importer.h"

/* The files that can be imported, for help and messages: "Nikon .xtekct, Bruker SkyScan .log, ...".
 * `row_break` separates each three from the next. */
struct format_list {
    char text[512];
};

struct format_list import_formats(const char *row_break);

/* Whether a path is meant as a scanner file, not as a config or a list of configs. The ending decides, or the
 * content if the ending is a generic one. */
bool import_is_scanner_file(const char *path);

/* Gives the scanner file of the folder's only scan as a new string, or NULL if the folder has none. A folder
 * with several scans is refused. */
bool import_find_in_folder(const char *folder, char **path, struct error *error);

/* Chooses the importer by the file's content. Free the import whether or not this succeeds. */
bool import_read(const char *path, struct import *import, struct error *error);
void import_free(struct import *import);

/* Passes the import's notes to the observer, with a warning for each required key that is still missing. */
void import_tell(const struct import *import, const struct observer *observer);

#endif
