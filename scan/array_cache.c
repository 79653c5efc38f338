#include "scan/array_cache.h"

#include "engine/array.h"
#include "os/thread.h"

#include <stdlib.h>
#include <string.h>

/* A block with fewer images would save too few copies, and a pass over whole images would
 * replace the blocks before their other images are read. */
enum { BLOCK_BYTES = 256 << 10, BLOCKS = 256, LEAST_IMAGES = 16 };

/* All zeros is no rows. */
struct content {
    int first_image;
    struct span rows;
};

struct block {
    struct mutex lock;
    struct content content;
    char *samples;
};

struct array_cache {
    const struct strided_array *array;
    struct mutex lock;               /* for the next two */
    struct content assigned[BLOCKS]; /* what each block holds, or is about to */
    int oldest;
    struct block blocks[BLOCKS];
};

static uint64_t row_bytes_of(const struct strided_array *array)
{
    return array->element_bytes * (uint64_t)array->shape[2];
}

struct array_cache *array_cache_create(const struct strided_array *array)
{
    struct array_cache *cache = calloc(1, sizeof *cache);
    if (cache)
        cache->array = array;
    return cache;
}

void array_cache_destroy(struct array_cache *cache)
{
    for (int i = 0; cache && i < BLOCKS; i++)
        free(cache->blocks[i].samples);
    free(cache);
}

uint64_t array_cache_bytes(void)
{
    return (uint64_t)BLOCKS * BLOCK_BYTES;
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
    block->content = ok ? (struct content){images.first, rows} : (struct content){0};
    return ok;
}

static bool is_same(struct content a, struct content b)
{
    return a.first_image == b.first_image && a.rows.first == b.rows.first && a.rows.count == b.rows.count;
}

/* The block that is assigned to that content, or else the one that was assigned longest ago. */
static struct block *block_for(struct array_cache *cache, struct content wanted)
{
    mutex_lock(&cache->lock);
    int index = 0;
    while (index < BLOCKS && !is_same(cache->assigned[index], wanted))
        index++;
    if (index == BLOCKS) {
        index = cache->oldest;
        cache->oldest = (index + 1) % BLOCKS;
        cache->assigned[index] = wanted;
    }
    mutex_unlock(&cache->lock);
    return &cache->blocks[index];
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
    const struct content wanted = {images.first, rows};
    struct block *block = block_for(cache, wanted);
    mutex_lock(&block->lock);
    const bool ok = is_same(block->content, wanted) || fetch(array, images, rows, block, error);
    if (ok)
        memcpy(packed, block->samples + bytes * (uint64_t)(image - images.first), bytes);
    mutex_unlock(&block->lock);
    return ok;
}
