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
    const struct span views = view_order_all(parameters);
    const struct slab slab = {slices, parameters->mask.slices, rows, rows, rows, views, views};
    const struct capacity capacity = {slices.count, rows.count, rows.count, views.count,
                                      pool_threads(engine.pool)};
    _Atomic int questions = 0;
    const struct observer observer = {.wants_stop = always_wants_stop, .context = (void *)&questions};
    struct device_setup setup = workspace_setup(backend, parameters, &capacity, 1, &engine.info.limits);
    setup.pool = engine.pool;
    setup.observer = &observer;
    struct workspace workspace;
    struct error error;
    assert_ok(workspace_open(backend, engine.device, &setup, &workspace, &error), &error);
    const struct slab_buffer *target = &workspace.slabs[0];
    assert_ok(workspace_begin_slab(&workspace, 0, &slab, &error), &error);
    assert_error(backend->filter(engine.device, &slab, views, workspace.raw[0], workspace.filtered,
                                 target->report, &error),
                 &error, ERROR_STOPPED, "");
    assert_in_range(questions, 1, capacity.threads);
    questions = 0;
    assert_error(backend->backproject(engine.device, &slab, views, workspace.filtered, target->sums,
                                      target->report, &error),
                 &error, ERROR_STOPPED, "");
    assert_in_range(questions, 1, capacity.threads);
    workspace_close(&workspace);
    engine_close(&engine);
    test_scan_free(&test_scan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gives_up_after_one_task_on_each_thread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
