/* Reads a few rows at a time from an array on a GPU. The calibration and the check take the same rows of
 * thousands of projections, and a copy from a GPU costs about as much for one row as for 30. So each copy
 * also fetches those rows of the neighbouring projections. */
#ifndef FDK_SCAN_ARRAY_CACHE_H
#define FDK_SCAN_ARRAY_CACHE_H

#include "core/error.h"
#include "core/size.h"
#include "core/strided_array.h"

struct array_cache;

/* The array must outlive the cache, and keep its content. NULL if memory is out. */
struct array_cache *array_cache_create(const struct strided_array *array);
void array_cache_destroy(struct array_cache *cache);

/* The most that a cache allocates. */
uint64_t array_cache_bytes(void);

/* As array_read_rows(). Any number of threads may call it at once. */
bool array_cache_read(struct array_cache *cache, int image, struct span rows, void *packed,
                      struct error *error);

#endif
