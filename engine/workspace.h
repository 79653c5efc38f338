/* The buffers that filtered backprojection holds on one device, and its sequence of operations on them:
 *
 *     begin_slab
 *     for each batch of the slab's views:  load (once or more), add_batch
 *     end_slab
 *
 * These may return before the device has finished. A second thread may then call await_slab and store, while
 * the first goes on with the other slab buffer. */
#ifndef FDK_ENGINE_WORKSPACE_H
#define FDK_ENGINE_WORKSPACE_H

#include "core/strided_array.h"
#include "kernels/backend.h"

/* One slab is stored while the next is computed, and one batch is loaded while the one before is computed. */
enum { MOST_SLAB_BUFFERS = 2, MOST_RAW_BUFFERS = 2 };

struct workspace {
    const struct backend *backend; /* NULL unless it is open */
    struct device *device;
    const struct parameters *parameters;

    struct buffer *raw[MOST_RAW_BUFFERS], *filtered;
    int raw_count, loading; /* raw[loading] takes the next batch */
    struct slab_buffer {
        struct buffer *sums, *encoded, *report;
    } slabs[MOST_SLAB_BUFFERS];
};

/* The setup for a workspace with that many slab buffers. It is enough for the back end's bytes_needed(); to
 * open a workspace, add the pool. */
struct device_setup workspace_setup(const struct backend *backend, const struct parameters *parameters,
                                    const struct capacity *capacity, int slab_buffers,
                                    const struct device_limits *limits);

/* On failure the device is left holding nothing. */
bool workspace_open(const struct backend *backend, struct device *device, const struct device_setup *setup,
                    struct workspace *workspace, struct error *error);

/* Does nothing if the workspace is not open. */
void workspace_close(struct workspace *workspace);

bool workspace_begin_slab(struct workspace *workspace, int buffer, const struct slab *slab,
                          struct error *error);

/* `positions` count from the batch's first view. `samples` holds the slab's raw rows of each of them. */
bool workspace_load(struct workspace *workspace, const struct slab *slab, struct span positions,
                    const void *samples, struct error *error);

/* Filters the batch that has been loaded, and adds it to the slab. */
bool workspace_add_batch(struct workspace *workspace, int buffer, const struct slab *slab, struct span views,
                         struct error *error);

/* Adds the values of the cone field unless they are NULL, and masks and encodes the slab. */
bool workspace_end_slab(struct workspace *workspace, int buffer, const struct slab *slab, const float *field,
                        struct error *error);

bool workspace_await_slab(const struct workspace *workspace, int buffer, struct slab_report *report,
                          struct error *error);

/* Copies encoded slices, counted from the slab's first, to host memory. */
bool workspace_store(const struct workspace *workspace, int buffer, struct span slices, void *voxels,
                     struct error *error);

/* Whether the device with that ordinal can copy from and to an array directly: the array lies in its own
 * memory, and each row's elements are adjacent. `array` may be NULL. */
bool workspace_can_address(int ordinal, const struct strided_array *array);

/* With such arrays: loads a whole batch from the stack of all views, or stores a whole slab in the volume. */
bool workspace_load_array(struct workspace *workspace, const struct slab *slab, struct span views,
                          const struct strided_array *array, struct error *error);
bool workspace_store_array(const struct workspace *workspace, int buffer, const struct slab *slab,
                           const struct strided_array *array, struct error *error);

#endif
