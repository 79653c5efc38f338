/* A batch can take the CPU minutes, so it must give up in the middle when asked to. */
#include "tests/kernels/drive.h"
#include "tests/support/support.h"

#include <stdatomic.h>

static void gives_up_after_one_task_on_each_thread(void **state)
{
    (void)state;
    struct test_scan test_scan = test_scan_create(&VARIANTS[0], 1);
    const struct parameters *parameters = &test_scan.job.parameters;
    struct engine engine = engine_open(backend_cpu());
    const struct backend *backend = engine.backend;
    const struct span slices = {0, parameters->grid.size[2]}, rows = {0, parameters->row.rows};
    const struct span slots = {0, parameters->layout.slot_count};
    const struct slab slab = {.parts = {{slices, parameters->mask.slices, rows, rows, rows}}};
    const struct capacity capacity = {1,          slices.count, rows.count,
                                      rows.count, slots.count,  pool_threads(engine.pool)};
    _Atomic int questions = 0;
    const struct observer observer = {.wants_stop = always_wants_stop, .context = (void *)&questions};
    struct error error;
    assert_ok(
        backend->allocate(engine.device, parameters, &capacity, &engine.info.limits, engine.pool, &error),
        &error);
    backend->set_cancel_callback(engine.device, &observer);
    assert_ok(backend->begin_slab(engine.device, 0, &slab, &error), &error);
    assert_error(backend->filter(engine.device, slots, &error), &error, ERROR_STOPPED, "");
    assert_in_range(questions, 1, capacity.threads);
    questions = 0;
    assert_error(backend->backproject(engine.device, slots, &error), &error, ERROR_STOPPED, "");
    assert_in_range(questions, 1, capacity.threads);
    backend->release(engine.device);
    engine_close(&engine);
    test_scan_free(&test_scan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gives_up_after_one_task_on_each_thread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
