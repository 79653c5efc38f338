/* What the readers of the volume formats share. Private to this layer. */
#ifndef FDK_IO_VOLUME_SOURCE_H
#define FDK_IO_VOLUME_SOURCE_H

#include "io/image/stored_type.h"
#include "io/volume/reader.h"

/* A format's opener fills this in. Once `destroy` is set it is called, even if the opener fails. */
struct volume_reader {
    struct volume_facts facts;
    void *state;
    bool (*read_slice)(struct volume_reader *reader, int slice, float *numbers, struct error *error);
    void (*destroy)(void *state);
};

bool images_open(const char *path, struct volume_reader *reader, struct error *error);

/* These set the facts in this order. The first refuses sizes that are not whole or not to be believed. */
bool facts_set_size(struct volume_facts *facts, const char *path, const double size[3], struct error *error);
void facts_set_type(struct volume_facts *facts, struct stored_type type);
void facts_set_type_name(struct volume_facts *facts, const char *stored_type); /* or by its name */
void facts_set_scale(struct volume_facts *facts, double slope, double intercept);

/* `steps_mm` lead to the next column, row and slice. Either may be NULL where the file does not say. */
void facts_set_steps(struct volume_facts *facts, double steps_mm[3][3], const double origin_mm[3]);
void facts_set_spacing(struct volume_facts *facts, const double spacing_mm[3], const double origin_mm[3]);

/* From aligned numbers in the host's byte order. */
void stored_to_floats(struct stored_type type, const void *stored, size_t count, float *numbers);

enum { HEADER_TEXT_BYTES = 1 << 20 };

/* A new string: the start of a file, up to a length that holds any header. */
bool header_text_read(const char *path, char **text, struct error *error);

#endif
