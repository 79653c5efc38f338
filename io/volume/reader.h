/* Reading a volume slice by slice, in any format that can be written. */
#ifndef FDK_IO_VOLUME_READER_H
#define FDK_IO_VOLUME_READER_H

#include "io/image/image.h"
#include "io/volume/facts.h"

struct volume_reader;

/* The ending picks the format. Without one of its own, `path` is a file, folder or pattern of images. */
bool volume_reader_open(const char *path, struct volume_reader **reader, struct error *error);

/* Takes NULL. */
void volume_reader_close(struct volume_reader *reader);

const struct volume_facts *volume_reader_facts(const struct volume_reader *reader);

struct volume_reader_cost {
    uint64_t held_bytes;    /* by the indexes of compressed files */
    uint64_t scratch_bytes; /* the most that one read allocates */
    /* The file is one compressed stream. Only one thread may read at a time, and each step back inflates it
     * from its start. Otherwise any number of threads may read at once. */
    bool is_sequential;
};

struct volume_reader_cost volume_reader_cost(const struct volume_reader *reader);

/* These give values in the volume's unit, x fastest. */
bool volume_reader_read_rows(const struct volume_reader *reader, int slice, struct span rows, float *values,
                             struct error *error);
bool volume_reader_read(struct volume_reader *reader, struct span slices, float *values, struct error *error);

/* Likewise, but one slice's numbers as they are stored. */
bool volume_reader_read_stored(struct volume_reader *reader, int slice, float *numbers, struct error *error);

/* Whether the ending is that of a format which holds volumes only, and is no image to image_index(). */
bool volume_is_named_as_volume(const char *path);

/* The facts of images that are indexed already. The list must not be empty. */
bool volume_facts_of_images(const struct page_list *list, struct volume_facts *facts, struct error *error);

#endif
