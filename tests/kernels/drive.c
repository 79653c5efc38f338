#include "tests/kernels/drive.h"

#include "engine/slabs.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

/* Neither divides a batch or a slab. */
enum { UPLOAD_VIEWS = 7, DOWNLOAD_SLICES = 4 };

/* As floats, such bytes are NaN. */
enum { POISON = 0xFF };

struct engine engine_open(const struct backend *backend)
{
    struct engine engine = {.backend = backend};
    struct error error;
    assert_ok(pool_create(2, &engine.pool, &error), &error);
    assert_ok(backend->open(0, &engine.device, &engine.info, &error), &error);
    return engine;
}

void engine_close(struct engine *engine)
{
    engine->backend->close(engine->device);
    pool_destroy(engine->pool);
}

static struct device_setup setup_for(const struct engine *engine, const struct synthetic_job *job,
                                     const struct slab_sizing *sizing, const struct split *split)
{
    struct capacity capacity = {.batch_views =
                                    int_min(split->batch_views, job->parameters.layout.packed_count),
                                .threads = pool_threads(engine->pool)};
    for (struct slab_walk walk = {0}; slab_walk_next(&job->parameters, &job->footprint, sizing, &walk);) {
        capacity.slices = int_max(capacity.slices, walk.slab.slices.count);
        capacity.raw_rows = int_max(capacity.raw_rows, walk.slab.raw_rows.count);
        capacity.filtered_rows = int_max(capacity.filtered_rows, walk.slab.filtered_rows.count);
    }
    struct device_setup setup =
        workspace_setup(engine->backend, &job->parameters, &capacity, MOST_SLAB_BUFFERS, &split->limits);
    setup.pool = engine->pool;
    while (engine->backend->bytes_needed(&setup) == SIZE_OVERFLOW) {
        setup.capacity.batch_views -= VIEW_MULTIPLE;
        require(setup.capacity.batch_views > 0, "no batch fits the limits");
    }
    return setup;
}

/* A worker leaves the samples of NO_VIEW as it finds them, so here they are poison. */
static void upload_batch(struct workspace *workspace, const struct test_scan *test_scan,
                         const struct slab *slab, struct span batch)
{
    const struct parameters *parameters = &test_scan->job.parameters;
    const size_t row_bytes = parameters_raw_row_bytes(parameters),
                 band_bytes = row_bytes * slab->raw_rows.count;
    char *samples = allocate_zeroed(UPLOAD_VIEWS, band_bytes);
    for (int first = 0; first < batch.count; first += UPLOAD_VIEWS) {
        const struct span positions = span_between(first, int_min(first + UPLOAD_VIEWS, batch.count));
        memset(samples, POISON, UPLOAD_VIEWS * band_bytes);
        for (int i = 0; i < positions.count; i++) {
            const int view = parameters->layout.views[batch.first + first + i];
            if (view != NO_VIEW)
                memcpy(samples + band_bytes * i,
                       test_scan->views + row_bytes * (view * parameters->row.rows + slab->raw_rows.first),
                       band_bytes);
        }
        struct error error;
        assert_ok(workspace_load(workspace, slab, positions, samples, &error), &error);
    }
    free(samples);
}

static void compute_slab(struct workspace *workspace, const struct test_scan *test_scan,
                         const struct slab *slab, int buffer, int batch_views)
{
    const struct parameters *parameters = &test_scan->job.parameters;
    const int view_count = slab_has_work(parameters, slab) ? parameters->layout.packed_count : 0;
    struct error error;
    assert_ok(workspace_begin_slab(workspace, buffer, slab, &error), &error);
    for (int first = 0; first < view_count; first += batch_views) {
        const struct span batch = span_between(first, int_min(first + batch_views, view_count));
        upload_batch(workspace, test_scan, slab, batch);
        assert_ok(workspace_add_batch(workspace, buffer, slab, batch, &error), &error);
    }
    assert_ok(workspace_end_slab(workspace, buffer, slab, NULL, &error), &error);
}

static void collect_slices(const struct workspace *workspace, const struct parameters *parameters,
                           struct span slices, int buffer, struct outcome *outcome)
{
    const struct grid *grid = &parameters->grid;
    const enum sample_type type = encoding_sample_type(&parameters->encoding);
    struct error error;
    for (int first = 0; first < slices.count; first += DOWNLOAD_SLICES) {
        const struct span part = {first, int_min(DOWNLOAD_SLICES, slices.count - first)};
        float *voxels = outcome->voxels + grid_slice_voxels(grid) * (size_t)(slices.first + first);
        assert_ok(workspace_store(workspace, buffer, part, voxels, &error), &error);
        /* Backwards, since the numbers grow in place. */
        for (size_t i = grid_slice_voxels(grid) * (size_t)part.count; i-- > 0;) {
            float number = 0;
            uint16_t whole = 0;
            memcpy(type == SAMPLE_FLOAT32 ? (void *)&number : &whole, (char *)voxels + i * sample_bytes(type),
                   sample_bytes(type));
            voxels[i] = type == SAMPLE_FLOAT32                     ? number
                        : parameters->encoding.type == VOXEL_INT16 ? (float)(int16_t)whole
                                                                   : (float)whole;
        }
    }
}

static void collect_slab(const struct workspace *workspace, const struct parameters *parameters,
                         const struct slab *slab, int buffer, struct outcome *outcome)
{
    struct slab_report report;
    struct error error;
    assert_ok(workspace_await_slab(workspace, buffer, &report, &error), &error);
    counters_add(&outcome->counters, &report.counters);
    collect_slices(workspace, parameters, slab->slices, buffer, outcome);
}

struct outcome engine_run(const struct engine *engine, const struct test_scan *test_scan,
                          const struct split *split)
{
    const struct synthetic_job *job = &test_scan->job;
    const struct parameters *parameters = &job->parameters;
    const struct slab_sizing sizing = {.most_slices = split->slab_slices};
    const struct device_setup setup = setup_for(engine, job, &sizing, split);
    const size_t volume_bytes = grid_slice_bytes(&parameters->grid) * (size_t)parameters->grid.size[2];
    struct outcome outcome = {.voxels = memset(allocate_zeroed(volume_bytes, 1), POISON, volume_bytes)};
    struct error error;
    struct workspace workspace;
    assert_ok(workspace_open(engine->backend, engine->device, &setup, &workspace, &error), &error);

    /* Each slab is collected only once the next is under way in the other buffer. */
    struct slab waiting = {0};
    int buffer = 0;
    for (struct slab_walk walk = {0}; slab_walk_next(parameters, &job->footprint, &sizing, &walk);) {
        compute_slab(&workspace, test_scan, &walk.slab, buffer, setup.capacity.batch_views);
        buffer = !buffer;
        if (walk.count > 1)
            collect_slab(&workspace, parameters, &waiting, buffer, &outcome);
        waiting = walk.slab;
    }
    collect_slab(&workspace, parameters, &waiting, !buffer, &outcome);
    workspace_close(&workspace);
    return outcome;
}
