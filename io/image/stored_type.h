/* The number types that files hold, and their conversion to the three sample types. Private to this layer. */
#ifndef FDK_IO_IMAGE_STORED_TYPE_H
#define FDK_IO_IMAGE_STORED_TYPE_H

#include "io/image/page.h"

enum number_kind { NUMBER_UNSIGNED, NUMBER_SIGNED, NUMBER_FLOAT };

struct stored_type {
    enum number_kind kind;
    int bits;
};

/* Fills in the format's two types. */
void stored_type_describe(struct stored_type type, struct image_format *format);

/* Whether it matches no sample type, and so is converted to floats. */
static inline bool stored_type_needs_conversion(struct stored_type type)
{
    return type.kind == NUMBER_FLOAT ? type.bits != 32 : type.kind == NUMBER_SIGNED || type.bits > 16;
}

/* For such a type: turns every `stride`-th number, aligned and in the host's byte order, into a float or a
 * double. */
void stored_type_convert(struct stored_type type, const void *stored, size_t stride, size_t count,
                         bool wants_doubles, void *samples);

void swap_bytes(void *numbers, size_t number_bytes, size_t count);

#endif
