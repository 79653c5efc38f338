#include "job/storage.h"

#include "io/volume/volume.h"

#include <stdlib.h>

/* Beside the store, at least this share of the host's budget is left for the slabs and buffers. */
enum { SPARE_DIVISOR = 4 };

/* What is read ahead must stay in the file cache until it is used, so it may take only this share of the free
 * memory. */
enum { CACHE_DIVISOR = 4 };

/* The pixels and tables, and what the threads take while they fill it. */
static uint64_t memory_bytes_of(const struct storage *storage)
{
    const struct view_layout *layout = &storage->scan->layout;
    const uint64_t fill_bytes = transform_scratch_bytes(&layout->transform, scan_stored_images(storage->scan),
                                                        layout->transform.rows);
    return size_add(view_store_pixel_bytes(layout),
                    view_store_table_bytes(layout) +
                        fill_bytes * (uint64_t)pool_threads(storage->resources->pool));
}

/* Whether the budget leaves enough beside what the store holds. */
static bool leaves_enough(const struct resources *resources, uint64_t needed_bytes)
{
    return budget_host_bytes(resources) >=
           size_max(needed_bytes, resources->held_bytes / (SPARE_DIVISOR - 1));
}

/* Without a choice of the user's, the output's disk is tried first, since it is known to hold large files. */
static struct scratch_file *create_file(const struct config *config, const struct observer *observer)
{
    if (config->scratch_path) {
        struct scratch_file *file = scratch_file_create(config->scratch_path);
        if (!file)
            observer_note(
                observer, NOTE_WARNING,
                "compute.scratch: %s cannot hold a scratch file, so the projections may be decoded many "
                "times; name a folder on a local disk that you may write in",
                config->scratch_path);
        return file;
    }
    char *folder = config->output.path ? volume_existing_folder(config->output.path) : NULL;
    struct scratch_file *file = folder ? scratch_file_create(folder) : NULL;
    free(folder);
    return file ? file : scratch_file_create(os_temporary_folder());
}

/* Thin strips can be read a band at a time with little waste, so they are not worth a copy on the disk. */
static void store_on_disk(struct storage *storage)
{
    struct scan *scan = storage->scan;
    storage->resources->held_bytes = 0;
    storage->file =
        view_layout_is_coarse(&scan->layout) ? create_file(storage->config, storage->observer) : NULL;
    scan->store = storage->file ? view_store_create(&scan->layout, storage->file) : NULL;
    if (scan->store)
        observer_note(storage->observer, NOTE_DETAIL, "decoded projections may be kept in a scratch file");
}

void storage_open(const struct config *config, struct scan *scan, struct resources *resources,
                  uint64_t calibration_bytes, const struct observer *observer, struct storage *storage)
{
    *storage = (struct storage){config, scan, resources, .observer = observer};
    if (scan->layout.decoded_rows == 0)
        return;
    const uint64_t table_bytes = IMAGE_TABLE_BYTES * (uint64_t)scan->view_count + scan_cost(scan).held_bytes;
    resources->held_bytes = memory_bytes_of(storage);
    /* While a scan is being written, the memory is better spent on computing all slices at once. */
    if (!scan_is_growing(scan) && leaves_enough(resources, table_bytes + calibration_bytes))
        scan->store = view_store_create(&scan->layout, NULL);
    if (scan->store)
        observer_note(observer, NOTE_DETAIL, "decoded projections are kept in memory");
    else
        store_on_disk(storage);
}

static bool stop_filling(struct storage *storage)
{
    const bool was_reading = storage->is_filling;
    if (was_reading)
        pool_cancel(storage->resources->pool, &storage->filling);
    storage->is_filling = false;
    return was_reading;
}

bool storage_stop_reading_ahead(struct storage *storage)
{
    read_ahead_stop(storage->read_ahead);
    storage->read_ahead = NULL;
    return stop_filling(storage);
}

static void close_store(struct storage *storage)
{
    stop_filling(storage);
    view_store_destroy(storage->scan->store);
    storage->scan->store = NULL;
}

void storage_close(struct storage *storage)
{
    read_ahead_stop(storage->read_ahead);
    if (storage->scan)
        close_store(storage);
    scratch_file_destroy(storage->file);
    *storage = (struct storage){0};
}

/* A failure only ends the filling. The job will meet it again, if it needs those rows. */
static bool fill_view(void *context, int view, int thread, struct error *error)
{
    (void)thread;
    const struct scan *scan = context;
    return view_store_fill(scan->store, scan_stored_images(scan),
                           scan->sinograms ? view : scan_image_of(scan, view), error);
}

void storage_start_filling(struct storage *storage)
{
    struct scan *scan = storage->scan;
    storage->is_filling = scan->store && view_store_is_in_memory(scan->store);
    if (storage->is_filling)
        pool_start(storage->resources->pool, &storage->filling, TASK_BACKGROUND, fill_view, scan,
                   scan->sinograms ? scan->layout.view_count : scan->view_count);
}

void storage_read_ahead(struct storage *storage, const struct parameters *parameters,
                        const struct footprint *footprint, struct span slices)
{
    read_ahead_stop(storage->read_ahead);
    const int half = slices.count / 2;
    const struct span lower = slab_create(parameters, footprint, (struct span){slices.first, half}).raw_rows,
                      upper = slab_create(parameters, footprint,
                                          span_between(slices.first + half, span_end(slices)))
                                  .raw_rows;
    const uint64_t lead_bytes = storage->resources->available_bytes / CACHE_DIVISOR /
                                (uint64_t)(storage->resources->limits.node.others + 1);
    const struct span all = {0, storage->scan->transform.rows};
    storage->read_ahead =
        read_ahead_start(storage->scan, parameters->orbit.is_resampled ? all : span_hull(lower, upper),
                         lower.first > upper.first, lead_bytes);
}

bool storage_yield_memory(struct storage *storage, uint64_t needed_bytes)
{
    if (!storage->resources->held_bytes || leaves_enough(storage->resources, needed_bytes))
        return false;
    close_store(storage);
    store_on_disk(storage);
    return true;
}

bool storage_yield_disk(struct storage *storage)
{
    return storage->file && scratch_file_discard(storage->file);
}

/* Each boundary between two slabs has a strip or tile decoded once more, at the least. A copy on the disk
 * pays once that adds half to the work, unless the engine holds all the rows itself. */
static bool gains_from_file(const struct view_layout *layout, const struct plan *plan, struct span rows)
{
    return !plan->caches_all_rows && 2 * (int64_t)(plan->slab_count - 1) * layout->decoded_rows >= rows.count;
}

void storage_follow_plan(const struct storage *storage, const struct plan *plan, struct span needed,
                         uint64_t volume_bytes)
{
    const struct scan *scan = storage->scan;
    if (!scan || !scan->store)
        return;
    const int bin = scan->transform.bin;
    const struct span rows =
        span_between(bin * int_max(needed.first, 0), bin * int_min(span_end(needed), scan->transform.rows));
    if (storage->file)
        scratch_file_reserve(storage->file, volume_bytes);
    /* The rows of a sinogram are views, and every slab needs them all. */
    if (!scan->sinograms)
        view_store_restrict(scan->store, !storage->file || gains_from_file(&scan->layout, plan, rows)
                                             ? rows
                                             : (struct span){0, 0});
}

uint64_t storage_bytes_read(const struct storage *storage)
{
    return storage->file ? scratch_file_bytes_read(storage->file) : 0;
}
