/* Matches the projections that a scanner file lists with their image files. */
#ifndef FDK_CONFIG_SCANNER_IMAGES_VIEWS_H
#define FDK_CONFIG_SCANNER_IMAGES_VIEWS_H

#include "config/scanner/importer.h"

/* The user's keys that affect the match. All zeros if there is no config. */
struct user_keys {
    struct file_set files, flats, darks;
    struct raw_layout raw;
    bool allow_gaps;
    bool has_angles; /* the user's angles or poses replace the file's */
    bool keeps_last; /* geometry.angles_deg.includes_end */
    int count;       /* the number of projections, if the config implies one */
};

/* Finds the images, and leaves the import with their size and one entry for each projection to be used. Only
 * the first `*used_files` of `import->files` are to be used. */
bool views_find(struct import *import, const struct user_keys *user, int *used_files, struct error *error);

/* The same for images of this size that do not exist yet, as in a simulation. */
bool views_assume(struct import *import, int columns, int rows, struct error *error);

#endif
