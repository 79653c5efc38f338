#include "engine/row_cache.h"

#include "os/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A prime, so that views that are read together, at a constant distance from each other, rarely share a
 * lock. */
enum { LOCKS = 251 };

/* A direct-mapped cache. Each view has the plan's `cached_rows` lines, and a row goes into the
 * line of its number modulo that count. From slab to slab the bands move monotonically across the detector,
 * so the rows that are evicted are those no longer needed. */
struct row_cache {
    const struct source *source;
    const struct plan *plan;
    struct pages rows;
    int *held;              /* for each view and line: the row there plus one, or 0 */
    struct span *needed_by; /* for each row: the expected slabs that need it */
    int *fetches;           /* for each view: how many slabs have had it */
    _Atomic uint64_t rows_read;
    /* Held while reading, so that another worker waits instead of reading the same rows. */
    struct mutex locks[LOCKS];
};

bool row_cache_create(const struct source *source, const struct plan *plan, struct row_cache **result,
                      struct error *error)
{
    struct row_cache *cache = malloc(sizeof *cache);
    if (!cache)
        return OUT_OF_MEMORY(error, "the cache of rows");
    const uint64_t lines = (uint64_t)source->count * (uint64_t)plan->cached_rows;
    *cache = (struct row_cache){source,
                                plan,
                                pages_allocate(size_times(lines, source_row_bytes(source))),
                                calloc(lines + 1, sizeof *cache->held),
                                .needed_by = calloc((size_t)source->rows, sizeof *cache->needed_by),
                                .fetches = calloc((size_t)source->count, sizeof *cache->fetches)};
    for (int i = 0; i < LOCKS; i++)
        mutex_init(&cache->locks[i]);
    if (!cache->rows.memory || !cache->held || !cache->needed_by || !cache->fetches) {
        row_cache_destroy(cache);
        return OUT_OF_MEMORY(error, "the cache of rows; lower compute.host_memory_mb");
    }
    for (int i = 0; i < plan->slab_count; i++) {
        const struct span band = plan->slabs[i].raw_rows;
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
    free(cache->fetches);
    free(cache);
}

static uint64_t line_of(const struct row_cache *cache, int view, int row)
{
    const int lines = cache->plan->cached_rows, remainder = (row - cache->plan->raw_rows.first) % lines;
    return (uint64_t)view * (uint64_t)lines + (uint64_t)(remainder < 0 ? remainder + lines : remainder);
}

static char *stored_row(const struct row_cache *cache, int view, int row)
{
    return cache->rows.memory + line_of(cache, view, row) * source_row_bytes(cache->source);
}

static bool holds(const struct row_cache *cache, int view, int row)
{
    return cache->held[line_of(cache, view, row)] == row + 1;
}

static bool read_rows(struct row_cache *cache, int view, struct span rows, void *samples, struct error *error)
{
    cache->rows_read += (uint64_t)rows.count;
    return cache->source->read(cache->source, view, rows, samples, error);
}

/* For formats that decode whole images anyway: reads all the rows that any slab needs, at the first use. */
static bool fill_view(struct row_cache *cache, int view, struct error *error)
{
    const struct span rows = cache->plan->raw_rows;
    if (holds(cache, view, rows.first))
        return true;
    if (!read_rows(cache, view, rows, stored_row(cache, view, rows.first), error))
        return false;
    for (int row = rows.first; row < span_end(rows); row++)
        cache->held[line_of(cache, view, row)] = row + 1;
    return true;
}

static bool copy_or_read(struct row_cache *cache, int view, struct span band, char *samples,
                         struct error *error)
{
    const uint64_t row_bytes = source_row_bytes(cache->source);
    for (int row = band.first; row < span_end(band);) {
        char *target = samples + (uint64_t)(row - band.first) * row_bytes;
        const int first = row;
        while (row < span_end(band) && !holds(cache, view, row))
            row++;
        if (row == first)
            memcpy(target, stored_row(cache, view, row++), row_bytes);
        else if (!read_rows(cache, view, span_between(first, row), target, error))
            return false;
    }
    return true;
}

/* The expected slab that has this band, or else the first that reaches as far. */
static int slab_with(const struct row_cache *cache, struct span band)
{
    const struct span ends[] = {cache->needed_by[band.first], cache->needed_by[span_end(band) - 1]},
                      covering = span_overlap(ends[0], ends[1]);
    for (int i = covering.first; i < span_end(covering); i++)
        if (cache->plan->slabs[i].raw_rows.count == band.count)
            return i;
    return covering.first;
}

/* Stores the rows of a band that another slab may still need. */
static void keep_for_others(struct row_cache *cache, int view, struct span band, const char *samples)
{
    const int slab = slab_with(cache, band);
    /* With several workers, an earlier slab may not have come to this view yet. */
    const bool is_early = cache->fetches[view]++ < slab;
    const uint64_t row_bytes = source_row_bytes(cache->source);
    for (int row = band.first, room = cache->plan->cached_rows; row < span_end(band) && room > 0; row++) {
        const struct span needed_by = cache->needed_by[row];
        if (span_end(needed_by) <= slab + 1 && (needed_by.count <= 1 || !is_early))
            continue;
        room--;
        if (!holds(cache, view, row))
            memcpy(stored_row(cache, view, row), samples + (uint64_t)(row - band.first) * row_bytes,
                   row_bytes);
        cache->held[line_of(cache, view, row)] = row + 1;
    }
}

bool row_cache_fetch(struct row_cache *cache, int view, struct span band, void *samples, struct error *error)
{
    if (band.count == 0)
        return true;
    if (cache->plan->cached_rows == 0)
        return read_rows(cache, view, band, samples, error);
    mutex_lock(&cache->locks[view % LOCKS]);
    const bool ok = (!cache->plan->caches_all_rows || fill_view(cache, view, error)) &&
                    copy_or_read(cache, view, band, samples, error);
    if (ok)
        keep_for_others(cache, view, band, samples);
    mutex_unlock(&cache->locks[view % LOCKS]);
    return ok;
}

uint64_t row_cache_rows_read(const struct row_cache *cache)
{
    return cache->rows_read;
}
