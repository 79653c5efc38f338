#include "scan/array_cache.h"

#include "engine/array.h"
#include "os/thread.h"

#include <stdlib.h>
#include <string.h>

/* The blocks hold an eighth of the array at most. A block with fewer images would save too few copies. */
enum { BLOCK_BYTES = 256 << 10, MOST_BLOCKS = 256, ARRAY_DIVISOR = 8, LEAST_IMAGES = 4 };

struct block {
    struct mutex lock;
    int first_image;
    struct span rows; /* empty while it holds nothing */
    char *samples;
};

struct array_cache {
    const struct strided_array *array;
    int count;
    struct block blocks[];
};

static uint64_t row_bytes_of(const struct strided_array *array)
{
    return array->element_bytes * (uint64_t)array->shape[2];
}

struct array_cache *array_cache_create(const struct strided_array *array)
{
    const int count = size_count(row_bytes_of(array) * (uint64_t)array->shape[1] * (uint64_t)array->shape[0],
                                 (uint64_t)ARRAY_DIVISOR * BLOCK_BYTES, 1, MOST_BLOCKS);
    struct array_cache *cache = calloc(1, sizeof *cache + (size_t)count * sizeof *cache->blocks);
    if (cache) {
        cache->array = array;
        cache->count = count;
    }
    return cache;
}

void array_cache_destroy(struct array_cache *cache)
{
    for (int i = 0; cache && i < cache->count; i++)
        free(cache->blocks[i].samples);
    free(cache);
}

uint64_t array_cache_bytes(const struct array_cache *cache)
{
    return (uint64_t)cache->count * BLOCK_BYTES;
}

/* One image's rows are adjacent, so they count as one row of an array whose rows are the images. */
static bool fetch(const struct strided_array *array, struct span images, struct span rows,
                  struct block *block, struct error *error)
{
    struct strided_array across = *array;
    across.data = strided_array_row(array, 0, rows.first);
    across.shape[1] = array->shape[0];
    across.shape[2] = array->shape[2] * rows.count;
    across.stride_bytes[1] = array->stride_bytes[0];
    block->samples = block->samples ? block->samples : malloc(BLOCK_BYTES);
    const bool ok = (block->samples || OUT_OF_MEMORY(error, "rows of an array")) &&
                    array_read_rows(&across, 0, images, block->samples, error);
    block->first_image = images.first;
    block->rows = ok ? rows : (struct span){0};
    return ok;
}

bool array_cache_read(struct array_cache *cache, int image, struct span rows, void *packed,
                      struct error *error)
{
    const struct strided_array *array = cache->array;
    const uint64_t bytes = row_bytes_of(array) * (uint64_t)rows.count;
    if (bytes == 0 || bytes > BLOCK_BYTES / LEAST_IMAGES || array->stride_bytes[0] < (int64_t)bytes ||
        (rows.count > 1 && array->stride_bytes[1] != (int64_t)row_bytes_of(array)))
        return array_read_rows(array, image, rows, packed, error);
    const int per_block = (int)(BLOCK_BYTES / bytes), group = image / per_block;
    const struct span images =
        span_overlap((struct span){group * per_block, per_block}, (struct span){0, array->shape[0]});
    /* Fibonacci hashing spreads evenly spaced rows over the blocks. */
    const uint32_t hash = ((uint32_t)rows.first + 65537U * (uint32_t)group) * 2654435769U;
    struct block *block = &cache->blocks[(uint64_t)hash * (uint64_t)cache->count >> 32];
    mutex_lock(&block->lock);
    const bool ok = (block->first_image == images.first && block->rows.first == rows.first &&
                     block->rows.count == rows.count) ||
                    fetch(array, images, rows, block, error);
    if (ok)
        memcpy(packed, block->samples + bytes * (uint64_t)(image - images.first), bytes);
    mutex_unlock(&block->lock);
    return ok;
}
