/* What a volume's header says: its grid, type and scale, and the notes that fdkrecon adds to it. */
#ifndef FDK_IO_VOLUME_FACTS_H
#define FDK_IO_VOLUME_FACTS_H

#include "core/encoding.h"
#include "io/image/stored_type.h"
#include "io/text/header.h"

/* What a header says. Another program's may say little: voxels of 1 mm, the first at 0, are then assumed. */
struct volume_facts {
    const char *format; /* "TIFF", "NRRD", ... */
    struct grid grid;
    char stored_type[12];     /* "uint16", "float32", or in another program's file "int32", ... */
    struct encoding encoding; /* float32 stands for all types that cannot be written */
    double slope, intercept;  /* a stored number stands for intercept + slope * number */
    bool is_ours;             /* it bears fdkrecon's mark, and so the encoding's unit is known */
    bool has_spacing, has_origin, has_range;
    bool is_skewed; /* its axes are mirrored or not perpendicular, so the grid misplaces its voxels */
};

/* The rest is for the formats. */

/* Call these in this order. The first refuses sizes that are not whole or are out of range. */
bool facts_set_size(struct volume_facts *facts, const char *path, const double size[3], struct error *error);
void facts_set_type(struct volume_facts *facts, struct stored_type type);
void facts_set_type_name(struct volume_facts *facts, const char *stored_type); /* or by its name */
void facts_set_scale(struct volume_facts *facts, double slope, double intercept);

/* `steps_mm` lead to the next column, row and slice. Either may be NULL where the file does not say. */
void facts_set_steps(struct volume_facts *facts, double steps_mm[3][3], const double origin_mm[3]);
void facts_set_spacing(struct volume_facts *facts, const double spacing_mm[3], const double origin_mm[3]);

/* Raise it when a note changes its meaning. */
enum { NOTES_VERSION = 1 };

/* Adds lines of KEY SIGN VALUE: the mark with its version, the unit, water's attenuation and the range. */
void notes_add(struct header *header, const char *sign, const struct encoding *encoding);

/* Reads those notes into facts whose type is set. Refuses the notes of a later version. */
bool notes_read(const char *path, const char *text, struct volume_facts *facts, struct error *error);

/* For a header with one line of free text. Both change the text that they are given. */
const char *notes_on_one_line(struct header *notes);
bool notes_read_one_line(const char *path, char *line, struct volume_facts *facts, struct error *error);

/* Takes notes that are parsed already; `range` may be NULL. */
bool notes_take(const char *path, double version, double water_per_mm, const double range[2],
                struct volume_facts *facts, struct error *error);

#endif
