/* The schedule on throttled devices, in simulated time. The workers here call it as engine/worker.c does, and
 * their devices take time for each voxel, detector row and batch, of which the schedule knows nothing. */
#include "engine/schedule.h"
#include "tests/support/support.h"
#include "tests/support/synthetic_job.h"

#include <stdlib.h>

enum { MOST_CARDS = 8, BATCH_VIEWS = 256 };

/* A fast card. A detector row, and the sums' way through memory in each batch, are given as the number of
 * slices and of views that take as long. */
static const double UPDATES_PER_S = 3e12, ROW_SLICES = 0.2, BATCH_OVERHEAD_VIEWS = 4,
                    DOWNLOAD_BYTES_PER_S = 2e10;
static const double POLL_SECONDS = 0.005;
static const uint64_t LARGE_BYTES = 65536 * MIB;

struct card {
    double slowness; /* 1 for a fast card */
    uint64_t bytes;
    double slows_at;     /* if positive, it computes slowly from then on, and its link is fast */
    double warm_seconds; /* that its first batch takes longer */
};

struct worker {
    enum { IDLE, FEEDING } state;
    struct assignment open;
    struct batch batch;
    int queued_views;
    bool is_timing;
    double batch_ends[2]; /* of the last batch that was queued, and of the one before */
    struct closed_slab {
        struct assignment assignment;
        double finished_at, stored_at; /* the latter is 0 until it is finished */
    } closed[MOST_SLAB_BUFFERS];
    int closed_count;
};

struct result {
    double seconds; /* until the volume is stored and no device has anything queued */
    int slices[MOST_CARDS], tallest[MOST_CARDS], withdrawals;
    double stored_at[MOST_CARDS];
};

struct simulation {
    const struct parameters *parameters;
    const struct plan *plan;
    const struct card *cards;
    struct schedule *schedule;
    struct worker workers[MOST_CARDS];
    int *stores; /* for each slice */
    double now, next_event;
    struct result result;
};

static bool has_come(struct simulation *run, double time)
{
    if (time > run->now)
        run->next_event = fmin(run->next_event, time);
    return time <= run->now;
}

static double slowness_of(const struct simulation *run, int index)
{
    return run->now >= run->cards[index].slows_at ? run->cards[index].slowness : 1;
}

static void queue_batch(struct simulation *run, int index)
{
    struct worker *worker = &run->workers[index];
    const struct slab *slab = &worker->open.slab;
    const struct span views = worker->batch.views;
    assert_int_equal(views.first, worker->queued_views);
    assert_int_equal(views.count % VIEW_MULTIPLE, 0);
    assert_in_range(views.count, 1, run->plan->workers[index].capacity.batch_views);
    const double slices = slab->computed_slices.count * (views.count + BATCH_OVERHEAD_VIEWS) +
                          ROW_SLICES * slab->filtered_rows.count * views.count;
    const double seconds =
        slices * (double)run->parameters->mask.slice_voxels / UPDATES_PER_S * slowness_of(run, index) +
        (worker->batch_ends[0] == 0 ? run->cards[index].warm_seconds : 0);
    worker->batch_ends[1] = worker->batch_ends[0];
    worker->batch_ends[0] = fmax(run->now, worker->batch_ends[0]) + seconds;
    worker->queued_views += views.count;
    worker->is_timing = worker->batch.is_timed;
    worker->batch = schedule_next_batch(run->schedule, index, run->now);
}

/* This and the next return whether anything happened. */
static bool step_worker(struct simulation *run, int index)
{
    struct worker *worker = &run->workers[index];
    schedule_review(run->schedule, run->now);
    if (worker->state == IDLE) {
        if (!schedule_take(run->schedule, index, run->now, &worker->open))
            return false;
        const struct capacity *capacity = &run->plan->workers[index].capacity;
        assert_in_range(worker->open.slab.slices.count, 1, capacity->slices);
        assert_in_range(worker->open.slab.raw_rows.count, 0, capacity->raw_rows);
        assert_in_range(worker->open.slab.filtered_rows.count, 0, capacity->filtered_rows);
        worker->state = FEEDING;
        worker->queued_views = 0;
        worker->batch = schedule_next_batch(run->schedule, index, run->now);
        return true;
    }
    if (worker->batch.views.count == 0 && schedule_close(run->schedule, index)) {
        assert_in_range(worker->closed_count, 0, run->plan->workers[index].slab_buffers - 1);
        worker->closed[worker->closed_count++] = (struct closed_slab){worker->open, worker->batch_ends[0], 0};
        worker->state = IDLE;
        return true;
    }
    const bool drains = worker->is_timing || schedule_is_withdrawn(run->schedule, index);
    if (!has_come(run, worker->batch_ends[drains ? 0 : 1]))
        return false;
    if (drains)
        schedule_note_progress(run->schedule, index, worker->queued_views, run->now);
    schedule_review(run->schedule, run->now);
    if (!schedule_is_withdrawn(run->schedule, index)) {
        queue_batch(run, index);
    } else if (has_come(run, worker->batch_ends[0])) {
        run->result.withdrawals++;
        worker->state = IDLE;
    }
    return true;
}

static bool step_download(struct simulation *run, int index)
{
    struct worker *worker = &run->workers[index];
    struct closed_slab *oldest = worker->closed;
    const struct span slices = oldest->assignment.slab.slices;
    if (worker->closed_count == 0 || !has_come(run, fmax(oldest->finished_at, oldest->stored_at)))
        return false;
    if (oldest->stored_at == 0) {
        schedule_note_finished(run->schedule, &oldest->assignment, run->now);
        const double link_slowness = run->cards[index].slows_at > 0 ? 1 : fmin(run->cards[index].slowness, 8);
        oldest->stored_at = run->now + (double)grid_slice_bytes(&run->parameters->grid) * slices.count /
                                           DOWNLOAD_BYTES_PER_S * link_slowness;
        return true;
    }
    schedule_release(run->schedule, &oldest->assignment, true);
    for (int z = slices.first; z < span_end(slices); z++)
        run->stores[z]++;
    run->result.slices[index] += slices.count;
    run->result.tallest[index] = int_max(run->result.tallest[index], slices.count);
    run->result.stored_at[index] = run->now;
    worker->closed[0] = worker->closed[1];
    worker->closed_count--;
    return true;
}

static int preferred_batch_views(const struct parameters *parameters)
{
    (void)parameters;
    return BATCH_VIEWS;
}

static uint64_t bytes_needed(const struct device_setup *setup)
{
    return (buffer_bytes(setup, BUFFER_SUMS) + buffer_bytes(setup, BUFFER_RAW)) *
           (uint64_t)setup->buffer_counts[BUFFER_SUMS];
}

static struct plan_request request_for(const struct synthetic_job *job, const struct card *cards, int count)
{
    static const struct backend gpu = {.is_asynchronous = true,
                                       .preferred_batch_views = preferred_batch_views,
                                       .bytes_needed = bytes_needed};
    struct plan_request request = {&job->parameters,
                                   &job->footprint,
                                   .worker_count = count,
                                   .threads = 16,
                                   .host_budget_bytes = LARGE_BYTES,
                                   .source_cost = {.is_in_memory = true}};
    for (int i = 0; i < count; i++)
        request.workers[i] = (struct plan_worker){&gpu, .budget_bytes = cards[i].bytes, .ordinal = i};
    return request;
}

static struct plan plan_of(const struct plan_request *request)
{
    struct plan plan;
    struct error error;
    assert_ok(plan_make(request, &plan, &error), &error);
    return plan;
}

static struct result simulate_request(const struct plan_request *request, const struct card *cards)
{
    const int slices = request->parameters->grid.size[2];
    struct plan plan = plan_of(request);
    struct simulation run = {request->parameters, &plan, cards,
                             .stores = allocate_zeroed(slices, sizeof(int))};
    struct error error;
    assert_ok(schedule_create(request->parameters, &plan, &run.schedule, &error), &error);
    while (!schedule_is_complete(run.schedule)) {
        bool has_changed = false;
        run.next_event = run.now + POLL_SECONDS;
        for (int i = 0; i < request->worker_count; i++) {
            has_changed |= step_worker(&run, i);
            has_changed |= step_download(&run, i);
        }
        run.now = has_changed ? run.now : run.next_event;
        require(run.now < 1000, "the run does not end");
    }
    run.result.seconds = run.now;
    for (int i = 0; i < request->worker_count; i++)
        run.result.seconds = fmax(run.result.seconds, run.workers[i].batch_ends[0]);
    for (int z = 0; z < slices; z++)
        assert_int_equal(run.stores[z], !request->wanted_slices || request->wanted_slices[z]);
    schedule_destroy(run.schedule);
    free(run.stores);
    plan_free(&plan);
    return run.result;
}

static struct result simulate(const struct synthetic_job *job, const struct card *cards, int count)
{
    const struct plan_request request = request_for(job, cards, count);
    return simulate_request(&request, cards);
}

/* A cube that fills the field of view. */
static struct synthetic_job job_of_size(int size)
{
    const int views = size / 32 * 45;
    const double pixel_mm = 409.6 / size, voxel_mm = pixel_mm / 2;
    return synthetic_job_create(
        &(struct synthetic_scan){{500, 1000, .pixel_mm = {pixel_mm, pixel_mm}},
                                 size,
                                 size,
                                 views,
                                 0,
                                 360.0 / views,
                                 SAMPLE_UINT16,
                                 .grid = {{size, size, size}, .voxel_mm = {voxel_mm, voxel_mm, voxel_mm}},
                                 .most_lanes = 4});
}

static const double RATIOS[] = {1, 1.5, 2, 3, 5, 8, 10, 15, 20, 30, 50, 100};
static const struct card FAST = {1, .bytes = LARGE_BYTES};

/* The memory that a card needs for the tallest slabs. */
static uint64_t ample_bytes(const struct synthetic_job *job)
{
    const struct plan_request request = request_for(job, &FAST, 1);
    struct plan plan = plan_of(&request);
    const uint64_t bytes = plan.memory.device_bytes[0];
    plan_free(&plan);
    return bytes;
}

static void compare_with_strong_alone(const struct synthetic_job *job, struct card weak,
                                      const struct result *alone, double most_ratio)
{
    for (int place = 0; place < 2; place++) {
        struct card cards[2] = {FAST, FAST};
        cards[place] = weak;
        const struct result both = simulate(job, cards, 2);
        require(both.seconds <= most_ratio * alone->seconds,
                "%d slices beside a card %g times as slow with %d MiB: %.4f s, but %.4f s alone",
                job->parameters.grid.size[2], weak.slowness, (int)(weak.bytes / MIB), both.seconds,
                alone->seconds);
        assert_int_equal(both.tallest[!place], alone->tallest[0]);
    }
}

/* What is lost is the small batches at the start. */
static void test_a_weak_card_neither_slows_a_strong_one_nor_thins_its_slabs(void **state)
{
    (void)state;
    const uint64_t memory_ratios[] = {1, 3, 10, 100};
    struct synthetic_job job = job_of_size(1024);
    const struct result alone = simulate(&job, &FAST, 1);
    const uint64_t bytes = ample_bytes(&job);
    for (int i = 0; i < COUNT_OF(RATIOS); i++)
        for (int k = 0; k < COUNT_OF(memory_ratios); k++)
            compare_with_strong_alone(&job, (struct card){RATIOS[i], .bytes = bytes / memory_ratios[k]},
                                      &alone, 1.01);
    synthetic_job_free(&job);
}

/* The strong card is finished in 40 ms, so even one full batch on the weak one would outlast it. */
static void test_a_short_run_does_not_wait_for_a_weak_card(void **state)
{
    (void)state;
    struct synthetic_job job = job_of_size(512);
    const double alone_seconds = simulate(&job, &FAST, 1).seconds;
    for (int slowness = 5; slowness <= 100; slowness += 5) {
        const struct card cards[] = {{slowness, .bytes = LARGE_BYTES}, FAST};
        assert_true(simulate(&job, cards, 2).seconds <= alone_seconds);
    }
    synthetic_job_free(&job);
}

/* At best, the time would fall by the slower card's share of the speed. But its first slab may be lost. */
static void test_a_slower_card_shortens_the_run(void **state)
{
    (void)state;
    struct synthetic_job job = job_of_size(1024);
    const struct result alone = simulate(&job, &FAST, 1);
    for (int slowness = 1; slowness <= 5; slowness++)
        compare_with_strong_alone(&job, (struct card){slowness, .bytes = LARGE_BYTES}, &alone,
                                  1 - 0.3 / (slowness + 1));
    synthetic_job_free(&job);
}

static void test_the_larger_card_may_be_the_slower_one(void **state)
{
    (void)state;
    struct synthetic_job job = job_of_size(1024);
    const struct card small = {1, .bytes = ample_bytes(&job) / 4};
    const double alone_seconds = simulate(&job, &small, 1).seconds;
    for (int i = 0; i < COUNT_OF(RATIOS); i++) {
        const struct card cards[] = {{RATIOS[i], .bytes = LARGE_BYTES}, small};
        assert_true(simulate(&job, cards, 2).seconds <= 1.01 * alone_seconds);
    }
    synthetic_job_free(&job);
}

static void test_a_card_that_slows_down_gets_less(void **state)
{
    (void)state;
    struct synthetic_job job = job_of_size(2048);
    const double alone_seconds = simulate(&job, &FAST, 1).seconds;
    for (int slowness = 2; slowness <= 5; slowness++)
        for (int tenths = 1; tenths <= 5; tenths++) {
            const struct card cards[] = {FAST,
                                         {slowness, LARGE_BYTES, .slows_at = alone_seconds * tenths / 10}};
            assert_true(simulate(&job, cards, 2).seconds < alone_seconds);
        }
    synthetic_job_free(&job);
}

/* They finish within the time of a thin slab, also if one of them is slow to start. */
static void test_equal_cards_finish_together(void **state)
{
    (void)state;
    struct synthetic_job job = job_of_size(1024);
    const double alone_seconds = simulate(&job, &FAST, 1).seconds;
    for (int count = 2; count <= MOST_CARDS; count++)
        for (int is_late = 0; is_late < 2; is_late++) {
            struct card cards[MOST_CARDS];
            for (int i = 0; i < count; i++)
                cards[i] = FAST;
            cards[1].warm_seconds = is_late * alone_seconds / count / 3;
            const struct result result = simulate(&job, cards, count);
            assert_int_equal(result.withdrawals, 0);
            for (int i = 0; i < count; i++)
                require(result.seconds - result.stored_at[i] < 0.1 * alone_seconds,
                        "card %d of %d ends at %.3f s, the run at %.3f s", i, count, result.stored_at[i],
                        result.seconds);
        }
    synthetic_job_free(&job);
}

/* simulate_request() checks that each wanted slice is stored once, and no other. */
static void test_wanted_slices_and_even_slabs_on_any_cards(void **state)
{
    (void)state;
    struct synthetic_job job = job_of_size(512);
    const uint64_t bytes = ample_bytes(&job);
    uint64_t seed = 1;
    int withdrawals = 0;
    for (int i = 0; i < 100; i++) {
        struct card cards[MOST_CARDS] = {{0}};
        const int count = random_whole(&seed, 1, MOST_CARDS);
        for (int k = 0; k < count; k++) {
            cards[k].slowness = exp2(random_between(&seed, 0, 7));
            cards[k].bytes = bytes >> random_whole(&seed, 0, 6);
            cards[k].slows_at = random_between(&seed, -0.05, 0.02);
        }
        bool wanted[512] = {true};
        for (int z = 1; z < COUNT_OF(wanted); z++)
            wanted[z] = wanted[z - 1] != (random_whole(&seed, 0, 60) == 0);
        struct plan_request request = request_for(&job, cards, count);
        request.wanted_slices = i % 2 ? wanted : NULL;
        request.even_slabs = i % 3 ? 0 : random_whole(&seed, 1, 40);
        const struct result result = simulate_request(&request, cards);
        for (int k = 0; request.even_slabs && k < count; k++)
            assert_in_range(result.tallest[k], 0, divide_up(512, request.even_slabs));
        withdrawals += result.withdrawals;
    }
    assert_true(withdrawals > 20);
    synthetic_job_free(&job);
}

/* With the host's memory short, the weak card's transfer buffers shrink and the strong one's do not. */
static void test_a_small_card_gets_the_host_memory_that_is_left(void **state)
{
    (void)state;
    struct synthetic_job job = job_of_size(1024);
    const struct card cards[] = {FAST, {1, .bytes = ample_bytes(&job) / 2}};
    struct plan_request request = request_for(&job, cards, 1);
    struct plan alone = plan_of(&request);
    request = request_for(&job, cards, 2);
    request.host_budget_bytes = alone.memory.host_bytes + MIB;
    struct plan both = plan_of(&request);
    assert_in_range(both.memory.host_bytes, alone.memory.host_bytes, request.host_budget_bytes);
    assert_memory_equal(&both.workers[0].capacity, &alone.workers[0].capacity, sizeof(struct capacity));
    assert_memory_equal(&both.workers[0].upload, &alone.workers[0].upload, sizeof(struct ring_buffer_shape));
    plan_free(&both);
    plan_free(&alone);
    synthetic_job_free(&job);
}

static void test_a_growing_scan_gets_one_slab_for_each_card(void **state)
{
    (void)state;
    struct synthetic_job job = job_of_size(1024);
    const struct card cards[] = {{1, .bytes = 512 * MIB}, FAST};
    struct plan_request request = request_for(&job, cards, 2);
    request.is_growing = true;
    struct plan plan = plan_of(&request);
    assert_int_equal(plan.slab_count, 2);
    struct schedule *schedule = NULL;
    struct assignment small = {0}, large = {0};
    struct error error;
    assert_ok(schedule_create(&job.parameters, &plan, &schedule, &error), &error);
    assert_true(schedule_take(schedule, 0, 0, &small) && schedule_take(schedule, 1, 0, &large));
    assert_int_equal(small.slab.slices.count + large.slab.slices.count, 1024);
    /* However long the scan pauses, neither is taken for slow. */
    schedule_next_batch(schedule, 0, 0);
    schedule_next_batch(schedule, 1, 0);
    assert_false(schedule_review(schedule, 100));
    schedule_destroy(schedule);
    plan_free(&plan);
    synthetic_job_free(&job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_weak_card_neither_slows_a_strong_one_nor_thins_its_slabs),
        cmocka_unit_test(test_a_short_run_does_not_wait_for_a_weak_card),
        cmocka_unit_test(test_a_slower_card_shortens_the_run),
        cmocka_unit_test(test_the_larger_card_may_be_the_slower_one),
        cmocka_unit_test(test_a_card_that_slows_down_gets_less),
        cmocka_unit_test(test_equal_cards_finish_together),
        cmocka_unit_test(test_wanted_slices_and_even_slabs_on_any_cards),
        cmocka_unit_test(test_a_small_card_gets_the_host_memory_that_is_left),
        cmocka_unit_test(test_a_growing_scan_gets_one_slab_for_each_card),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
