/* Writes a TIFF of equal, uncompressed pages whose pixels lie back to back, so that pages can be stored in
 * any order and from any thread. It becomes a BigTIFF where a classic one cannot hold it. */
#ifndef FDK_IO_IMAGE_TIFF_STACK_H
#define FDK_IO_IMAGE_TIFF_STACK_H

#include "core/error.h"
#include "core/sample.h"
#include "core/size.h"

/* The pixels start after the head. Each page but the first has a directory of at most this length. */
enum { TIFF_STACK_HEAD_BYTES = 1024, TIFF_STACK_DIRECTORY_BYTES = 316 };

struct tiff_stack_shape {
    int columns, rows, pages;
    enum sample_type type;
    double voxel_mm[3];            /* all zero to record no size */
    const char *value_unit;        /* "1/mm", or NULL */
    const char *description_lines; /* more for ImageJ's description, or NULL */
    bool is_signed;                /* the integers are */
};

struct tiff_stack;

/* `deflated_bytes` is NULL, or as for tiff_stack_frame(). */
uint64_t tiff_stack_file_bytes(const struct tiff_stack_shape *shape, const uint64_t *deflated_bytes);

/* Creates the file, or empties it. `path` must outlive the stack. */
bool tiff_stack_create(const char *path, const struct tiff_stack_shape *shape, struct tiff_stack **stack,
                       struct error *error);

bool tiff_stack_write(struct tiff_stack *stack, struct span pages, const void *samples, struct error *error);

/* Frees the stack in any case. The file is not synced. */
bool tiff_stack_close(struct tiff_stack *stack, struct error *error);

/* All three steps at once. */
bool tiff_stack_save(const char *path, const struct tiff_stack_shape *shape, const void *samples,
                     struct error *error);

/* Makes a TIFF of a file whose pages the caller has laid back to back after the head. They are plain, or if
 * `deflated_bytes` is not NULL, zlib streams of those lengths. */
bool tiff_stack_frame(int descriptor, const char *path, const struct tiff_stack_shape *shape,
                      const uint64_t *deflated_bytes, struct error *error);

#endif
