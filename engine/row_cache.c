#include "engine/row_cache.h"

#include "os/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A prime, so that views that are read together, at a constant distance from each other, rarely share a
 * lock. */
enum { LOCKS = 251 };

/* A direct-mapped cache. Each view has `part_lines` lines for each part of a slab, and a row goes into the
 * line of its number modulo that count. From slab to slab the bands move monotonically across the detector,
 * so the rows that are evicted are those no longer needed. */
struct row_cache {
    const struct source *source;
    const struct plan *plan;
    bool has_several_workers;
    int part_lines; /* all of them, if the parts share the whole image */
    struct pages rows;
    int *held;              /* for each view and line: the row there plus one, or 0 */
    struct span *needed_by; /* for each row: the slabs that need it */
    _Atomic uint64_t rows_read;
    /* Held while reading, so that another worker waits instead of reading the same rows. */
    struct mutex locks[LOCKS];
};

bool row_cache_create(const struct source *source, const struct plan *plan, int parts, int worker_count,
                      struct row_cache **result, struct error *error)
{
    struct row_cache *cache = malloc(sizeof *cache);
    if (!cache)
        return OUT_OF_MEMORY(error, "the cache of rows");
    const uint64_t lines = (uint64_t)source->count * (uint64_t)plan->cached_rows;
    *cache = (struct row_cache){source,
                                plan,
                                worker_count > 1,
                                plan->cached_rows / (plan->caches_all_rows ? 1 : parts),
                                pages_allocate(size_times(lines, source_row_bytes(source))),
                                calloc(lines + 1, sizeof *cache->held),
                                .needed_by = calloc((size_t)source->rows, sizeof *cache->needed_by)};
    for (int i = 0; i < LOCKS; i++)
        mutex_init(&cache->locks[i]);
    if (!cache->rows.memory || !cache->held || !cache->needed_by) {
        row_cache_destroy(cache);
        return OUT_OF_MEMORY(error, "the cache of rows; lower compute.host_memory_mb");
    }
    for (int i = 0; i < plan->slab_count; i++)
        for (int part = 0; part < parts; part++) {
            const struct span band = plan->slabs[i].parts[part].raw_rows;
            for (int row = band.first; row < span_end(band); row++)
                cache->needed_by[row] = span_hull(cache->needed_by[row], (struct span){i, 1});
        }
    *result = cache;
    return true;
}

void row_cache_destroy(struct row_cache *cache)
{
    if (!cache)
        return;
    for (int i = 0; i < LOCKS; i++)
        mutex_destroy(&cache->locks[i]);
    pages_free(&cache->rows);
    free(cache->held);
    free(cache->needed_by);
    free(cache);
}

struct band_key {
    int view, part;
};

static uint64_t line_of(const struct row_cache *cache, struct band_key key, int row)
{
    const struct plan *plan = cache->plan;
    return (uint64_t)key.view * (uint64_t)plan->cached_rows +
           (uint64_t)(key.part * cache->part_lines % plan->cached_rows) +
           (uint64_t)((row - plan->raw_rows.first) % cache->part_lines);
}

static char *stored_row(const struct row_cache *cache, struct band_key key, int row)
{
    return cache->rows.memory + line_of(cache, key, row) * source_row_bytes(cache->source);
}

static bool holds(const struct row_cache *cache, struct band_key key, int row)
{
    return cache->held[line_of(cache, key, row)] == row + 1;
}

static bool read_rows(struct row_cache *cache, int view, struct span rows, void *samples, struct error *error)
{
    cache->rows_read += (uint64_t)rows.count;
    return cache->source->read(cache->source, view, rows, samples, error);
}

/* For formats that decode whole images anyway: reads all the rows that any slab needs, at the first use. */
static bool fill_view(struct row_cache *cache, struct band_key key, struct error *error)
{
    const struct span rows = cache->plan->raw_rows;
    if (holds(cache, key, rows.first))
        return true;
    if (!read_rows(cache, key.view, rows, stored_row(cache, key, rows.first), error))
        return false;
    for (int row = rows.first; row < span_end(rows); row++)
        cache->held[line_of(cache, key, row)] = row + 1;
    return true;
}

static bool copy_or_read(struct row_cache *cache, struct band_key key, struct span band, char *samples,
                         struct error *error)
{
    const uint64_t row_bytes = source_row_bytes(cache->source);
    for (int row = band.first; row < span_end(band);) {
        char *target = samples + (uint64_t)(row - band.first) * row_bytes;
        const int first = row;
        while (row < span_end(band) && !holds(cache, key, row))
            row++;
        if (row == first)
            memcpy(target, stored_row(cache, key, row++), row_bytes);
        else if (!read_rows(cache, key.view, span_between(first, row), target, error))
            return false;
    }
    return true;
}

/* Stores the rows of a band that another slab may still need. */
static void keep_for_others(struct row_cache *cache, struct band_key key, int slab_index, const char *samples)
{
    const struct span band = cache->plan->slabs[slab_index].parts[key.part].raw_rows;
    const uint64_t row_bytes = source_row_bytes(cache->source);
    for (int row = band.first, room = cache->part_lines; row < span_end(band) && room > 0; row++) {
        /* With several workers, an earlier slab may not have come to this view yet. */
        const struct span needed_by = cache->needed_by[row];
        if (span_end(needed_by) == slab_index + 1 && (needed_by.count == 1 || !cache->has_several_workers))
            continue;
        room--;
        if (!holds(cache, key, row))
            memcpy(stored_row(cache, key, row), samples + (uint64_t)(row - band.first) * row_bytes,
                   row_bytes);
        cache->held[line_of(cache, key, row)] = row + 1;
    }
}

static bool fetch_part(struct row_cache *cache, struct band_key key, int slab_index, char *samples,
                       struct error *error)
{
    const struct span band = cache->plan->slabs[slab_index].parts[key.part].raw_rows;
    if (band.count == 0)
        return true;
    if (cache->plan->cached_rows == 0)
        return read_rows(cache, key.view, band, samples, error);
    mutex_lock(&cache->locks[key.view % LOCKS]);
    const bool ok = (!cache->plan->caches_all_rows || fill_view(cache, key, error)) &&
                    copy_or_read(cache, key, band, samples, error);
    if (ok)
        keep_for_others(cache, key, slab_index, samples);
    mutex_unlock(&cache->locks[key.view % LOCKS]);
    return ok;
}

bool row_cache_fetch(struct row_cache *cache, int view, int slab_index, void *samples, struct error *error)
{
    const uint64_t first_bytes =
        source_row_bytes(cache->source) * (uint64_t)slab_raw_rows_before(&cache->plan->slabs[slab_index], 1);
    return fetch_part(cache, (struct band_key){view, 0}, slab_index, samples, error) &&
           fetch_part(cache, (struct band_key){view, 1}, slab_index, (char *)samples + first_bytes, error);
}

uint64_t row_cache_rows_read(const struct row_cache *cache)
{
    return cache->rows_read;
}
