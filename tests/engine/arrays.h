/* Reconstructs from an array into an array, both in the worker's own memory, with no other way in or out. */
#ifndef FDK_TESTS_ENGINE_ARRAYS_H
#define FDK_TESTS_ENGINE_ARRAYS_H

#include <stddef.h>

struct array_memory {
    const char *device_json; /* an entry of compute.devices */
    int ordinal;
    void *stream;
    /* Returns a copy of the bytes. It need be complete only in the order of the stream. */
    void *(*upload)(const void *bytes, size_t count);
    /* Copies them back, and frees the memory. */
    void (*download)(void *bytes, void *memory, size_t count);
};

void check_arrays(const struct array_memory *memory);

#endif
