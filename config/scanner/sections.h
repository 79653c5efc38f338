/* Expresses an import as config keys. */
#ifndef FDK_CONFIG_SCANNER_SECTIONS_H
#define FDK_CONFIG_SCANNER_SECTIONS_H

#include "config/json_value.h"
#include "config/scanner/importer.h"

/* A new object with the sections that the scanner file affects, but without projections.files; NULL if memory
 * is out. Call it once, after views_find() or views_assume(), since it also completes `import->stated`. Poses
 * that fit no rigid scanner become geometry.vectors, unless `must_be_rigid`. */
cJSON *sections_of_import(struct import *import, bool must_be_rigid);

/* A new object with only the distances and the pixel size. For a file of poses, nothing more is known without
 * the images. */
cJSON *sections_stated_geometry(const struct import *import);

#endif
