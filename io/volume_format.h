/* Each output format fills one `struct volume_format`. Private to this layer. */
#ifndef FDK_IO_VOLUME_FORMAT_H
#define FDK_IO_VOLUME_FORMAT_H

#include "core/grid.h"

/* The unfinished result: an empty file or folder that is open and locked. */
struct volume_draft {
    const char *path;
    int descriptor;
    struct grid grid;
    void *state; /* the format's own */
};

struct volume_format {
    /* For a format that is a folder, whether it writes entries of this name; else NULL. */
    bool (*owns_entry)(const char *name);
    uint64_t (*needed_bytes)(const struct grid *grid);
    bool (*write)(const struct volume_draft *draft, struct span slices, const float *voxels,
                  struct error *error);

    /* A format without state leaves these NULL. After begin() has succeeded, one of the others is called. */
    bool (*begin)(struct volume_draft *draft, struct error *error);
    bool (*complete)(struct volume_draft *draft, struct error *error);
    void (*abandon)(struct volume_draft *draft);
};

extern const struct volume_format tiff_slices_format, tiff_stack_format;

#define VOLUME_VALUE_UNIT "1/mm"

#endif
