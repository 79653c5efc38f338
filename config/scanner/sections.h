/* An import as a config's sections. */
#ifndef FDK_CONFIG_SCANNER_SECTIONS_H
#define FDK_CONFIG_SCANNER_SECTIONS_H

#include "config/json_value.h"
#include "config/scanner/import.h"

/* A new object with those that the file bears on, but without projections.files; NULL if memory is out. It
 * follows views_find() or views_assume(), and is called once: it completes `import->stated`. Poses that no
 * rigid scanner fits are given view by view, unless `must_be_rigid`. */
cJSON *sections_of_import(struct import *import, bool must_be_rigid);

/* The distances and the pitch as the file states them, which is all that poses tell without their images. */
cJSON *sections_stated_geometry(const struct import *import);

#endif
