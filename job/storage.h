/* Decides where a job keeps its decoded projections, in memory or in a scratch file, and reads ahead of the
 * job. None of it can fail or change a result: without it, the projections are only read more often. */
#ifndef FDK_JOB_STORAGE_H
#define FDK_JOB_STORAGE_H

#include "engine/budget.h"
#include "scan/read_ahead.h"

/* All zeros is one that does nothing. */
struct storage {
    const struct config *config;
    struct scan *scan; /* whose store is this storage's */
    struct resources *resources;
    const struct observer *observer;
    struct scratch_file *file;
    bool is_filling; /* the store, with these tasks */
    struct task_group filling;
    struct read_ahead *read_ahead;
};

/* Gives the scan a store, if its format needs one. `calibration_bytes` of memory are left in any case. All
 * arguments must stay in place until storage_close(). */
void storage_open(const struct config *config, struct scan *scan, struct resources *resources,
                  uint64_t calibration_bytes, const struct observer *observer, struct storage *storage);
void storage_close(struct storage *storage);

/* Starts decoding all projections into a store in memory, on threads that have nothing else to do. */
void storage_start_filling(struct storage *storage);

/* Starts reading the rows of these slices into the file cache, if read_ahead_is_useful(). */
void storage_read_ahead(struct storage *storage, const struct parameters *parameters,
                        const struct footprint *footprint, struct span slices);

/* Stops both, so that the scan may be changed. Returns whether the store was being filled. */
bool storage_stop_reading_ahead(struct storage *storage);

/* Gives up the store's memory if less than `needed_bytes` would be left beside it. Returns whether it did. No
 * other thread may be reading the scan. */
bool storage_yield_memory(struct storage *storage, uint64_t needed_bytes);

/* Gives up the scratch file. Returns whether that has freed any space. */
bool storage_yield_disk(struct storage *storage);

/* From now on, stores only what the plan gains from, and leaves `volume_bytes` free on the disk. Its reads
 * take the `needed` rows of the scan. */
void storage_follow_plan(const struct storage *storage, const struct plan *plan, struct span needed,
                         uint64_t volume_bytes);

/* From the scratch file. */
uint64_t storage_bytes_read(const struct storage *storage);

#endif
