/* A batch can take the CPU minutes, so it must give up in the middle when asked to. */
#include "tests/kernels/drive.h"
#include "tests/support/support.h"

#include <stdatomic.h>

static void gives_up_after_one_task_on_each_thread(void **state)
{
    (void)state;
    struct specimen specimen = specimen_create(&VARIANTS[0], 1);
    const struct recipe *recipe = &specimen.job.recipe;
    struct engine engine = engine_open(backend_cpu());
    const struct backend *backend = engine.backend;
    const struct span slices = {0, recipe->grid.size[2]}, rows = {0, recipe->row.rows};
    const struct span slots = {0, recipe->layout.slot_count};
    const struct slab slab = {.parts = {{slices, recipe->mask.slices, rows, rows, rows}}};
    const struct capacity capacity = {1,          slices.count, rows.count,
                                      rows.count, slots.count,  pool_threads(engine.pool)};
    _Atomic int questions = 0;
    const struct observer observer = {.wants_stop = always_wants_stop, .context = (void *)&questions};
    struct error error;
    assert_ok(backend->allocate(engine.device, recipe, &capacity, &engine.info.limits, engine.pool, &error),
              &error);
    backend->heed(engine.device, &observer);
    assert_ok(backend->begin_slab(engine.device, 0, &slab, &error), &error);
    assert_error(backend->filter(engine.device, slots, &error), &error, ERROR_STOPPED, "");
    assert_in_range(questions, 1, capacity.threads);
    questions = 0;
    assert_error(backend->backproject(engine.device, slots, &error), &error, ERROR_STOPPED, "");
    assert_in_range(questions, 1, capacity.threads);
    backend->release(engine.device);
    engine_close(&engine);
    specimen_free(&specimen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gives_up_after_one_task_on_each_thread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
