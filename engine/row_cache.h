/* Keeps the detector rows that several slabs need, so that all workers together read each of them once where
 * memory allows. Rows that it does not hold are simply read again. */
#ifndef FDK_ENGINE_ROW_CACHE_H
#define FDK_ENGINE_ROW_CACHE_H

#include "engine/plan.h"

struct row_cache;

/* The plan's slabs only tell it which rows are worth keeping. */
bool row_cache_create(const struct source *source, const struct plan *plan, struct row_cache **result,
                      struct error *error);
void row_cache_destroy(struct row_cache *cache);

/* Fills `samples` with any band of one view. Any thread may call it. */
bool row_cache_fetch(struct row_cache *cache, int view, struct span band, void *samples, struct error *error);

/* How many rows have been read from the source so far, over all views. */
uint64_t row_cache_rows_read(const struct row_cache *cache);

#endif
