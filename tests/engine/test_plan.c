/* The invariants of every plan, whatever its tuning, on random jobs, memory budgets and device limits. */
#include "engine/plan.h"
#include "kernels/cuda/tiling.h"
#include "tests/support/support.h"
#include "tests/support/synthetic_job.h"

#include <stdlib.h>

enum { CASES = 400 };

static const struct device_limits LARGE_GPU = {32768, 32768, 2048, 65535, UINT64_MAX, 227 << 10};

/* One at a time, since C does not fix the order within an initialiser. */
static struct synthetic_scan random_scan(uint64_t *seed)
{
    struct synthetic_scan scan = {.type = SAMPLE_UINT16, .uniform_gain = {0, 1}};
    scan.columns = random_whole(seed, 24, 300);
    scan.rows = random_whole(seed, 8, 300);
    scan.views = 4 * random_whole(seed, 3, 40) + random_whole(seed, 0, 3) / 3;
    scan.step_deg = (random_whole(seed, 0, 3) ? 360.0 : -250.0) / scan.views;
    scan.most_lanes = 1 << random_whole(seed, 0, 2);
    scan.is_unmasked = random_whole(seed, 0, 2) == 0;

    struct scanner *scanner = &scan.scanner;
    scanner->pixel_mm[0] = scanner->pixel_mm[1] = 1;
    scanner->source_to_detector_mm = int_max(scan.columns, scan.rows) * random_between(seed, 1.2, 6);
    scanner->source_to_axis_mm = scanner->source_to_detector_mm / 2;
    scanner->axis_offset_px = scan.columns * random_between(seed, -0.2, 0.2);
    scanner->row_offset_px = scan.rows * random_between(seed, -0.2, 0.2);
    scanner->axis_tilt_deg = random_between(seed, -5, 5);
    scanner->detector_yaw_deg = random_between(seed, -5, 5);
    scanner->detector_pitch_deg = random_between(seed, -10, 10);

    struct grid *grid = &scan.grid;
    grid->size[0] = grid->size[1] = random_whole(seed, 8, 2500);
    grid->size[2] = random_whole(seed, 1, 400);
    grid->voxel_mm[0] = grid->voxel_mm[1] = scan.columns * random_between(seed, 0.2, 0.6) / grid->size[0];
    grid->voxel_mm[2] = scan.rows * random_between(seed, 0.05, 0.8) / fmax(grid->size[2], 8);
    grid->center_mm[0] = random_whole(seed, 0, 3) ? 0 : 0.05 * scan.columns;
    grid->center_mm[2] = scan.rows * random_between(seed, -0.05, 0.05);
    scan.is_near = random_whole(seed, 0, 1);
    return scan;
}

static struct plan_request request_for(const struct synthetic_job *job, int workers)
{
    struct plan_request request = {&job->parameters, &job->footprint, .worker_count = workers, .threads = 4,
                                   .host_budget_bytes = 1 << 30};
    for (int i = 0; i < workers; i++)
        request.workers[i] = (struct plan_worker){backend_cpu(), LARGE_GPU, .budget_bytes = 1 << 30};
    return request;
}

/* A quarter of the budgets are exactly the least. */
static uint64_t random_budget(uint64_t *seed, uint64_t least_bytes)
{
    return size_max(least_bytes, (uint64_t)((double)least_bytes * exp2(random_between(seed, -3, 9))));
}

/* Returns false if a card's limits rule the job out. Sizing a GPU's buffers needs CUDA, but no card. */
static bool randomise_request(uint64_t *seed, struct plan_request *request)
{
    request->threads = random_whole(seed, 1, 32);
    request->even_slabs = random_whole(seed, 0, 3) ? 0 : random_whole(seed, 1, 50);
    request->is_growing = random_whole(seed, 0, 7) == 0;
    request->host_held_bytes = (uint64_t)random_whole(seed, 0, 1 << 20);
    request->source_cost.scratch_bytes = (uint64_t)random_whole(seed, 0, 1 << 16);
    request->source_cost.scratch_row_bytes = (uint64_t)random_whole(seed, 0, 1000);
    request->source_cost.decodes_whole_images = random_whole(seed, 0, 1);
    request->source_cost.is_in_memory = random_whole(seed, 0, 3) == 0;
    for (int i = 0; i < request->worker_count; i++) {
        struct plan_worker *worker = &request->workers[i];
        if (random_whole(seed, 0, 1) && backend_cuda()->bytes_needed)
            worker->backend = backend_cuda();
        if (random_whole(seed, 0, 1)) {
            worker->limits.texture_columns = random_whole(seed, 60, 400);
            worker->limits.texture_rows = random_whole(seed, 40, 300);
            worker->limits.texture_layers = random_whole(seed, 16, 64);
        }
    }
    const struct memory_use least = plan_least_memory(request);
    request->host_budget_bytes = random_budget(seed, least.host_bytes);
    for (int i = 0; i < request->worker_count; i++) {
        if (least.device_bytes[i] == SIZE_OVERFLOW)
            return false;
        request->workers[i].budget_bytes = random_budget(seed, least.device_bytes[i]);
    }
    return true;
}

/* A resumed run computes only some ranges of slices, and a rank only its share of those. */
static bool *random_wanted_slices(uint64_t *seed, const struct parameters *parameters)
{
    const int slices = parameters->grid.size[2], ranks = random_whole(seed, 1, 5);
    bool *unfinished = allocate_zeroed(slices, sizeof(bool)), *share = allocate_zeroed(slices, sizeof(bool));
    int *owners = allocate_zeroed(slices, sizeof(int));
    for (int z = 0; z < slices; z++)
        unfinished[z] =
            z == 0 || random_whole(seed, 0, 9) == 0 ? random_whole(seed, 0, 2) : unfinished[z - 1];
    for (int rank = 0; rank < ranks; rank++) {
        slabs_share(parameters, unfinished, rank, ranks, share);
        for (int z = 0; z < slices; z++)
            owners[z] += share[z];
    }
    for (int z = 0; z < slices; z++)
        assert_int_equal(owners[z], unfinished[z]);
    free(owners);
    free(unfinished);
    return share;
}

static void check_slabs(const struct plan_request *request, const struct plan *plan)
{
    const struct parameters *parameters = request->parameters;
    const int slices = parameters->grid.size[2];
    int *uses = allocate_zeroed(slices, sizeof(int)),
        *counts = allocate_zeroed(parameters->row.filtered_rows, sizeof(int));
    int counted_rows = 0;
    for (const struct slab *slab = plan->slabs; slab < plan->slabs + plan->slab_count; slab++) {
        const struct capacity *capacity = &plan_largest_worker(plan)->capacity;
        assert_in_range(slab->slices.count, 1, capacity->slices);
        assert_in_range(slab->raw_rows.count, 0, capacity->raw_rows);
        assert_in_range(slab->filtered_rows.count, 0, capacity->filtered_rows);
        assert_int_equal(span_overlap(slab->raw_rows, plan->raw_rows).count, slab->raw_rows.count);
        for (int z = slab->slices.first; z < span_end(slab->slices); z++)
            uses[z]++;
        for (int row = slab->counted_rows.first; row < span_end(slab->counted_rows); row++, counted_rows++)
            assert_int_equal(counts[row]++, 0);
    }
    for (int z = 0; z < slices; z++)
        assert_int_equal(uses[z], !request->wanted_slices || request->wanted_slices[z]);
    assert_true(plan->raw_rows.first >= 0 && span_end(plan->raw_rows) <= parameters->row.rows);
    assert_true(counted_rows > 0 || request->wanted_slices);
    assert_true(request->wanted_slices || plan->slab_count >= int_min(request->even_slabs, slices));
    free(counts);
    free(uses);
}

static void check_row(struct span band, int row, int rows)
{
    require(row < 0 || row >= rows || span_holds(band, row), "row %d is not among %d to %d", row, band.first,
            span_end(band) - 1);
}

/* Interpolation reads the rows on both sides of a voxel's projection under the packed view's matrix. The
 * slab's rows must include those, and the detector rows that resampling reads for them. */
static void check_voxel(const struct synthetic_job *job, const struct slab *slab, int packed,
                        const int voxel[3])
{
    const struct parameters *parameters = &job->parameters;
    const struct row_parameters *row = &parameters->row;
    const struct view_matrix *matrix = &parameters->matrices[packed];
    double row_w = matrix->rows[1][3], w = matrix->rows[2][3];
    for (int axis = 0; axis < 3; axis++) {
        row_w += matrix->rows[1][axis] * (voxel[axis] - (parameters->grid.size[axis] - 1) / 2.0);
        w += matrix->rows[2][axis] * (voxel[axis] - (parameters->grid.size[axis] - 1) / 2.0);
    }
    const int upper = (int)floor(row_w / w + (row->filtered_rows - 1) / 2.0);
    for (int filtered = upper; filtered <= upper + 1; filtered++) {
        if (!span_holds((struct span){0, row->filtered_rows}, filtered))
            continue;
        check_row(slab->filtered_rows, filtered, row->filtered_rows);
        for (int column = 0; row->is_resampled && column < row->columns; column += row->columns - 1) {
            check_row(slab->raw_rows, filtered + parameters->column_taps[column].first, row->rows);
            check_row(slab->raw_rows, filtered + parameters->column_taps[column].first + TAP_COUNT - 1,
                      row->rows);
        }
    }
    const struct projector projector = pose_projector(&job->poses[parameters->layout.views[packed]]);
    const struct detector_point hit =
        projector_map(&projector, (struct vector){grid_position_mm(&parameters->grid, 0, voxel[0]),
                                                  grid_position_mm(&parameters->grid, 1, voxel[1]),
                                                  grid_position_mm(&parameters->grid, 2, voxel[2])});
    if (fabs(hit.column_px) < row->columns / 2.0)
        for (int side = 0; side < 2; side++)
            check_row(slab->raw_rows, (int)floor(hit.row_px + (row->rows - 1) / 2.0) + side, row->rows);
}

/* The extremes lie on the rim of a slab's first and last slice. */
static void check_rows(uint64_t *seed, const struct synthetic_job *job, const struct slab *slab)
{
    const struct grid *grid = &job->parameters.grid;
    const struct span slices = span_overlap(slab->slices, job->parameters.mask.slices);
    assert_int_equal(slab->computed_slices.count, slices.count);
    for (int i = 0; i < 200 && slices.count > 0; i++) {
        const int y = random_whole(seed, 0, grid->size[1] - 1);
        const struct span line = job->parameters.mask.lines[y];
        const int voxel[3] = {i & 1 ? line.first : span_end(line) - 1, y,
                              i & 2 ? slices.first : span_end(slices) - 1};
        const int packed = random_whole(seed, 0, job->parameters.layout.packed_count - 1);
        if (line.count > 0 && job->parameters.layout.views[packed] != NO_VIEW)
            check_voxel(job, slab, packed, voxel);
    }
}

static void check_texture(const struct plan_request *request, const struct worker_plan *plan,
                          const struct device_limits *limits)
{
    const struct parameters *parameters = request->parameters;
    const struct texture_shape shape = texture_shape_of(parameters, &plan->capacity, limits);
    assert_in_range(shape.columns, 1, limits->texture_columns);
    assert_in_range(shape.rows, plan->capacity.filtered_rows, limits->texture_rows);
    assert_in_range(shape.layers, plan->capacity.batch_views / parameters->layout.layer_views,
                    limits->texture_layers);
}

/* Adds up the buffers that the plan asks for, rather than trust its own sum. */
static void check_memory(const struct plan_request *request, const struct plan *plan)
{
    const struct parameters *parameters = request->parameters;
    const uint64_t row_bytes = parameters_raw_row_bytes(parameters),
                   slice_bytes = grid_slice_bytes(&parameters->grid);
    assert_true(plan->download.entries > 0 && plan->download.items > 0);
    assert_true(plan->download.entry_bytes >= slice_bytes * plan->download.items);

    uint64_t host_bytes = request->host_held_bytes + request->source_cost.scratch_bytes +
                          plan->download.entry_bytes * plan->download.entries +
                          row_bytes * plan->cached_rows * parameters->layout.view_count;
    for (int i = 0; i < request->worker_count; i++) {
        const struct plan_worker *worker = &request->workers[i];
        const struct worker_plan *own = &plan->workers[i];
        assert_true(own->capacity.batch_views > 0 && own->capacity.batch_views % VIEW_MULTIPLE == 0);
        assert_in_range(own->slab_buffers, 1, MOST_SLAB_BUFFERS);
        assert_true(own->upload.entries > 0 && own->upload.items > 0);
        assert_true(own->upload.entry_bytes >= row_bytes * own->capacity.raw_rows * own->upload.items);
        const struct device_setup setup =
            workspace_setup(worker->backend, parameters, &own->capacity, own->slab_buffers, &worker->limits);
        const uint64_t bytes = worker->backend->bytes_needed(&setup);
        assert_in_range(bytes, slice_bytes * own->capacity.slices * own->slab_buffers, worker->budget_bytes);
        assert_int_equal(plan->memory.device_bytes[i], bytes);
        host_bytes += own->upload.entry_bytes * own->upload.entries;
        if (worker->backend->uses_host_memory)
            host_bytes += bytes;
        else
            check_texture(request, own, &worker->limits);
    }
    assert_in_range(plan->memory.host_bytes, host_bytes, request->host_budget_bytes);
}

static void test_random_plans(void **state)
{
    (void)state;
    int split_count = 0, whole_count = 0, cached_count = 0;
    for (int i = 0; i < CASES; i++) {
        uint64_t seed = 0x9E3779B97F4A7C15U * (uint64_t)i;
        const struct synthetic_scan scan = random_scan(&seed);
        struct synthetic_job job = synthetic_job_create(&scan);
        struct plan_request request = request_for(&job, random_whole(&seed, 1, 4));
        bool *wanted = i % 3 ? NULL : random_wanted_slices(&seed, &job.parameters);
        request.wanted_slices = wanted;
        const bool is_possible = randomise_request(&seed, &request);
        struct plan plan = {0};
        struct error error = {0};
        require(plan_make(&request, &plan, &error) == is_possible, "case %d: %s", i,
                is_possible ? error.message : "a card's limits were passed over");
        if (is_possible) {
            check_slabs(&request, &plan);
            if (plan.slab_count > 0)
                check_memory(&request, &plan);
            for (int slab = 0; slab < plan.slab_count; slab++)
                check_rows(&seed, &job, &plan.slabs[slab]);
        }
        split_count += plan.slab_count > 1;
        whole_count += plan.slab_count == 1;
        cached_count += plan.cached_rows > 0;
        free(wanted);
        plan_free(&plan);
        synthetic_job_free(&job);
    }
    require(split_count > CASES / 2 && whole_count > 0 && cached_count > CASES / 10,
            "the cases lack variety: %d split, %d whole, %d cached", split_count, whole_count, cached_count);
}

static struct synthetic_job huge_job(void)
{
    return synthetic_job_create(
        &(struct synthetic_scan){{200, 400, .pixel_mm = {0.5, 0.5}},
                                 128,
                                 128,
                                 16,
                                 0,
                                 22.5,
                                 SAMPLE_UINT16,
                                 .grid = {{2048, 2048, 1025}, .voxel_mm = {0.01, 0.01, 0.01}},
                                 .most_lanes = 4});
}

static void test_one_slab_may_exceed_32_bits_of_voxels(void **state)
{
    (void)state;
    struct synthetic_job job = huge_job();
    struct plan_request request = request_for(&job, 1);
    request.even_slabs = 1;
    request.host_budget_bytes = request.workers[0].budget_bytes = 65536 * MIB;
    struct plan plan;
    struct error error;
    assert_ok(plan_make(&request, &plan, &error), &error);
    assert_int_equal(plan.slab_count, 1);
    assert_true(plan.memory.device_bytes[0] > 16 * 1025 * MIB);
    check_memory(&request, &plan);
    plan_free(&plan);
    synthetic_job_free(&job);
}

/* With one slab, a run that is interrupted after hours would have nothing to resume. */
static void test_images_that_are_decoded_whole_mean_one_slab_only_on_a_gpu(void **state)
{
    (void)state;
    struct synthetic_job job = huge_job();
    struct plan_request request = request_for(&job, 1);
    struct backend backend = *backend_cpu();
    request.workers[0].backend = &backend;
    request.host_budget_bytes = request.workers[0].budget_bytes = 65536 * MIB;
    request.source_cost.most_pieces = 1;
    for (int is_cpu = 0; is_cpu < 2; is_cpu++) {
        backend.uses_host_memory = is_cpu;
        struct plan plan;
        struct error error;
        assert_ok(plan_make(&request, &plan, &error), &error);
        assert_in_range(plan.slab_count, is_cpu ? 4 : 1, is_cpu ? 8 : 1);
        plan_free(&plan);
    }
    synthetic_job_free(&job);
}

/* 2048 cubed from 2880 views, with and without the lanes of quarter turns. */
static void test_a_6_gb_card_takes_a_large_job_and_leaves_a_larger_card_its_slabs(void **state)
{
    (void)state;
    if (!backend_cuda()->bytes_needed)
        skip();
    for (int views = 2880; views <= 2881; views++) {
        struct synthetic_job job = synthetic_job_create(
            &(struct synthetic_scan){{500, 1000, .pixel_mm = {0.2, 0.2}},
                                     2048,
                                     2048,
                                     views,
                                     0,
                                     360.0 / views,
                                     SAMPLE_UINT16,
                                     .grid = {{2048, 2048, 2048}, .voxel_mm = {0.1, 0.1, 0.1}},
                                     .most_lanes = 4});
        struct plan_request request = request_for(&job, 2);
        request.workers[0] = (struct plan_worker){backend_cuda(), LARGE_GPU, 5120 * MIB, 0};
        request.workers[1] = (struct plan_worker){backend_cuda(), LARGE_GPU, 80000 * MIB, 1};
        struct plan plan;
        struct error error;
        assert_ok(plan_make(&request, &plan, &error), &error);
        check_memory(&request, &plan);
        assert_in_range(plan.workers[0].capacity.slices, 32, 160);
        assert_in_range(plan.workers[1].capacity.slices, 256, 2048);
        plan_free(&plan);
        synthetic_job_free(&job);
    }
}

/* Three workers' slices and the one being written make 2^64 bytes, which would wrap to nothing. */
static void test_a_sum_beyond_64_bits_fits_no_budget(void **state)
{
    (void)state;
    struct synthetic_job job = huge_job();
    job.parameters.grid.size[0] = job.parameters.grid.size[1] = 1 << 30;
    struct plan_request request = request_for(&job, 3);
    request.host_budget_bytes = INT64_MAX;
    for (int i = 0; i < 3; i++)
        request.workers[i].budget_bytes = INT64_MAX;
    assert_int_equal(plan_least_memory(&request).host_bytes, SIZE_OVERFLOW);
    struct plan plan;
    struct error error;
    assert_error(plan_make(&request, &plan, &error), &error, ERROR_FAILED, "memory");
    synthetic_job_free(&job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_plans),
        cmocka_unit_test(test_one_slab_may_exceed_32_bits_of_voxels),
        cmocka_unit_test(test_images_that_are_decoded_whole_mean_one_slab_only_on_a_gpu),
        cmocka_unit_test(test_a_6_gb_card_takes_a_large_job_and_leaves_a_larger_card_its_slabs),
        cmocka_unit_test(test_a_sum_beyond_64_bits_fits_no_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
