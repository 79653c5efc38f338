/* Pairs the views that a scanner's file lists with their images. */
#ifndef FDK_CONFIG_SCANNER_VIEWS_H
#define FDK_CONFIG_SCANNER_VIEWS_H

#include "config/scanner/import.h"

/* What the config says itself. Zero it where there is none. */
struct view_wishes {
    struct file_set files, flats, darks;
    struct raw_layout raw;
    bool allow_gaps;
    bool has_angles; /* or poses, in place of the scanner's */
    bool keeps_last; /* the angles include their end */
    int count;       /* of the views, if the config tells it */
};

/* Leaves the import with one entry for each view to be used, and with the images' size. `import->files` may
 * end in some that are not to be used; `*used_files` says how many are. */
bool views_find(struct import *import, const struct view_wishes *wishes, int *used_files,
                struct error *error);

/* Likewise for images of this size that do not exist yet. */
bool views_assume(struct import *import, int columns, int rows, struct error *error);

#endif
