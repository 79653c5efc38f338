/* Where the engine's projections come from, and where its slices go. Files, arrays and a scan that is still
 * being written are sources. A source may also wrap another one, to crop or correct its images. */
#ifndef FDK_ENGINE_SOURCE_H
#define FDK_ENGINE_SOURCE_H

#include "core/error.h"
#include "core/sample.h"
#include "core/size.h"
#include "core/strided_array.h"

/* The host memory that each image of a source is allowed in tables: its page and name, pose, place on the
 * orbit, weights and matrix. */
enum { IMAGE_TABLE_BYTES = 768 };

/* What reading takes, for planning. It never changes a result. */
struct source_cost {
    uint64_t held_bytes; /* for as long as the source is open */
    /* A read of n rows allocates scratch_bytes + n * scratch_row_bytes at most. */
    uint64_t scratch_bytes, scratch_row_bytes;
    int decoded_rows;          /* reading one row means decoding this many; 0 if it is simply copied */
    int most_pieces;           /* a GPU gets no more slabs just to overlap the stages; 0 for any number */
    bool decodes_whole_images; /* reading a few rows costs about as much as reading all */
    /* Only for a volume that is to be projected: one thread must read all its slices, from the bottom up. */
    bool is_sequential;
    bool is_in_memory; /* reading is a plain copy, so a cache of rows would gain nothing */
};

/* For images that are still arriving. Any thread but the pool's may call these. */
struct source_growth {
    /* Blocks until the first `count` images can be read. NULL if all can. */
    bool (*await)(void *context, int count, struct error *error);
    /* Blocks until all have arrived, and fails unless those that were read are still valid. May be NULL. */
    bool (*confirm)(void *context, struct error *error);
    void *context;
};

/* A series of images of one size and type. All zeros is an empty series. */
struct source {
    int count, columns, rows;
    enum sample_type type; /* as read() delivers it */
    char stored_type[12];  /* before any conversion: "uint12", "int16", "float64", ... */

    /* Fills `samples` with whole rows. Any number of threads may call it at once. */
    bool (*read)(const struct source *source, int image, struct span rows, void *samples,
                 struct error *error);
    /* For messages: the file or the array that holds an image. */
    const char *(*name)(const struct source *source, int image);
    void *context;

    /* If not NULL, it holds exactly what read() delivers, and the engine may copy from it directly. */
    const struct strided_array *array;
    struct source_cost cost;
    struct source_growth growth;
};

static inline uint64_t source_row_bytes(const struct source *source)
{
    return (uint64_t)source->columns * sample_bytes(source->type);
}

struct slab;
struct slab_counters;

struct sink {
    /* Takes finished slices in the problem's encoding, in any order and from any thread. Only after a device
     * has failed does it get some slices again, with the same voxels. */
    bool (*write)(void *context, struct span slices, const void *voxels, struct error *error);
    void *context;
    /* May be NULL. Called, by one thread at a time, once the writes of a slab have been started, with its
     * counters; or with NULL for those, if its device failed and the whole slab will come again. */
    void (*end_slab)(void *context, const struct slab *slab, const struct slab_counters *counters);
    /* If not NULL, write() only stores into this array, and the engine may do so directly. */
    const struct strided_array *array;
};

#endif
