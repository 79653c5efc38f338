/* A source whose images lie in a caller's array. */
#ifndef FDK_SCAN_ARRAY_SOURCE_H
#define FDK_SCAN_ARRAY_SOURCE_H

#include "engine/source.h"
#include "io/image/stored_type.h"
#include "scan/array_cache.h"

struct image_array {
    struct strided_array array;
    struct stored_type type;
    bool is_byte_swapped;
    const char *name;          /* for messages */
    struct array_cache *cache; /* through which it is read, or NULL; not owned */
};

/* The array must outlive the source. */
struct source array_source(struct image_array *images);

#endif
