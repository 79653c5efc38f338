/* A volume's format and the places of its files. Private to this layer. */
#ifndef FDK_IO_VOLUME_DESTINATION_H
#define FDK_IO_VOLUME_DESTINATION_H

#include "io/volume/format.h"

struct destination {
    const struct volume_format *format;
    struct volume_target target;
    struct result_place places[2]; /* the one that is named, and its data's if that is another */
    int place_count;
    uint64_t stale_bytes;
};

/* Free it whether or not this succeeds. */
bool destination_find(const struct volume_target *target, struct destination *destination,
                      struct error *error);
void destination_free(struct destination *destination);

/* Checks that the volume can be written, and writes nothing. */
bool destination_check(struct destination *destination, struct error *error);

static inline struct result_place *data_place(struct destination *destination)
{
    return &destination->places[destination->place_count - 1];
}

#endif
