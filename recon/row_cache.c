#include "recon/row_cache.h"

#include "core/pages.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A prime, so that views a quarter turn apart, which are read together, rarely share a lock. */
enum { LOCKS = 251 };

/* Each view has plan->cached_rows places, and a row can only be in one of them: its number modulo that. Bands
 * move steadily across the detector, so the rows that this pushes out are the ones no longer needed. */
struct row_cache {
    const struct scan *scan;
    const struct plan *plan;
    bool has_several_workers;
    struct pages rows;
    int *held;          /* for each view and place: the row there plus one, or 0 */
    struct span *users; /* for each row: the slabs that need it */
    _Atomic uint64_t rows_read;
    pthread_mutex_t
        locks[LOCKS]; /* held while reading, so that another worker waits rather than read the same */
};

bool row_cache_create(const struct scan *scan, const struct plan *plan, int worker_count,
                      struct row_cache **result, struct error *error)
{
    struct row_cache *cache = malloc(sizeof *cache);
    if (!cache)
        return OUT_OF_MEMORY(error, "the cache of rows");
    const uint64_t places = (uint64_t)scan->view_count * (uint64_t)plan->cached_rows;
    *cache = (struct row_cache){scan,
                                plan,
                                worker_count > 1,
                                pages_allocate(size_times(places, scan_row_bytes(scan))),
                                calloc(places + 1, sizeof *cache->held),
                                .users = calloc((size_t)scan->window.rows, sizeof *cache->users)};
    for (int i = 0; i < LOCKS; i++)
        pthread_mutex_init(&cache->locks[i], NULL);
    if (!cache->rows.memory || !cache->held || !cache->users) {
        row_cache_destroy(cache);
        return OUT_OF_MEMORY(error, "the cache of rows; lower compute.host_memory_mb");
    }
    for (int i = 0; i < plan->slab_count; i++)
        for (int row = plan->slabs[i].raw_rows.first; row < span_end(plan->slabs[i].raw_rows); row++)
            cache->users[row] = span_hull(cache->users[row], (struct span){i, 1});
    *result = cache;
    return true;
}

void row_cache_destroy(struct row_cache *cache)
{
    if (!cache)
        return;
    for (int i = 0; i < LOCKS; i++)
        pthread_mutex_destroy(&cache->locks[i]);
    pages_free(&cache->rows);
    free(cache->held);
    free(cache->users);
    free(cache);
}

static uint64_t place_of(const struct row_cache *cache, int view, int row)
{
    const struct plan *plan = cache->plan;
    return (uint64_t)view * (uint64_t)plan->cached_rows +
           (uint64_t)((row - plan->raw_rows.first) % plan->cached_rows);
}

static char *stored_row(const struct row_cache *cache, int view, int row)
{
    return cache->rows.memory + place_of(cache, view, row) * scan_row_bytes(cache->scan);
}

static bool holds(const struct row_cache *cache, int view, int row)
{
    return cache->held[place_of(cache, view, row)] == row + 1;
}

static bool read_rows(struct row_cache *cache, int view, struct span rows, void *samples, struct error *error)
{
    cache->rows_read += (uint64_t)rows.count;
    return scan_read_rows(cache->scan, view, rows, samples, error);
}

static bool fill_view(struct row_cache *cache, int view, struct error *error)
{
    const struct span rows = cache->plan->raw_rows;
    if (holds(cache, view, rows.first))
        return true;
    if (!read_rows(cache, view, rows, stored_row(cache, view, rows.first), error))
        return false;
    for (int row = rows.first; row < span_end(rows); row++)
        cache->held[place_of(cache, view, row)] = row + 1;
    return true;
}

static bool copy_or_read(struct row_cache *cache, int view, struct span band, char *samples,
                         struct error *error)
{
    const uint64_t row_bytes = scan_row_bytes(cache->scan);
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

static void keep_for_others(struct row_cache *cache, int view, int slab_index, const char *samples)
{
    const struct span band = cache->plan->slabs[slab_index].raw_rows;
    const uint64_t row_bytes = scan_row_bytes(cache->scan);
    for (int row = band.first, room = cache->plan->cached_rows; row < span_end(band) && room > 0; row++) {
        /* With several workers, an earlier slab may not have come to this view yet. */
        const struct span users = cache->users[row];
        if (span_end(users) == slab_index + 1 && (users.count == 1 || !cache->has_several_workers))
            continue;
        room--;
        if (!holds(cache, view, row))
            memcpy(stored_row(cache, view, row), samples + (uint64_t)(row - band.first) * row_bytes,
                   row_bytes);
        cache->held[place_of(cache, view, row)] = row + 1;
    }
}

bool row_cache_fetch(struct row_cache *cache, int view, int slab_index, void *samples, struct error *error)
{
    const struct span band = cache->plan->slabs[slab_index].raw_rows;
    if (cache->plan->cached_rows == 0)
        return read_rows(cache, view, band, samples, error);
    pthread_mutex_lock(&cache->locks[view % LOCKS]);
    const bool ok = (!cache->plan->caches_all_rows || fill_view(cache, view, error)) &&
                    copy_or_read(cache, view, band, samples, error);
    if (ok)
        keep_for_others(cache, view, slab_index, samples);
    pthread_mutex_unlock(&cache->locks[view % LOCKS]);
    return ok;
}

uint64_t row_cache_rows_read(const struct row_cache *cache)
{
    return cache->rows_read;
}
