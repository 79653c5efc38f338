/* A stack of images or slices in memory that the caller owns, on the host or on a GPU. */
#ifndef FDK_CORE_STRIDED_ARRAY_H
#define FDK_CORE_STRIDED_ARRAY_H

#include <stddef.h>
#include <stdint.h>

enum { ARRAY_ON_HOST = -1 };

/* Indexed (image, row, column). On a GPU the elements of a row are adjacent, and rows do not overlap. */
struct strided_array {
    char *data;
    int device;   /* ARRAY_ON_HOST, or a GPU's ordinal */
    void *stream; /* on a GPU: the cudaStream_t with which all access must be in order */
    size_t element_bytes;
    int shape[3];
    int64_t stride_bytes[3];
};

static inline char *strided_array_row(const struct strided_array *array, int image, int row)
{
    return array->data + image * array->stride_bytes[0] + row * array->stride_bytes[1];
}

#endif
