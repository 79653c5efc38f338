#include "core/pool.h"
#include "core/text.h"
#include "tests/support/support.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 5, TASKS = 3000, HANG_SECONDS = 120 };

static struct pool *create(int threads)
{
    struct pool *pool = NULL;
    struct error error;
    assert_ok(pool_create(threads, &pool, &error), &error);
    return pool;
}

struct counters {
    _Atomic int runs[TASKS];
    atomic_bool is_busy[THREADS];
};

static bool count_run(void *context, int index, int thread, struct error *error)
{
    struct counters *counters = context;
    if (thread < 0 || thread >= THREADS || atomic_exchange(&counters->is_busy[thread], true))
        return FAIL(error, "thread number %d is not this task's alone", thread);
    counters->runs[index]++;
    if (index % 100 == 0)
        usleep(100);
    counters->is_busy[thread] = false;
    return true;
}

static void test_each_task_runs_once_with_a_thread_number_of_its_own(void **state)
{
    (void)state;
    static struct counters counters;
    struct pool *pool = create(THREADS);
    struct error error;
    assert_ok(pool_run(pool, count_run, &counters, 0, &error), &error);
    assert_ok(pool_run(pool, count_run, &counters, TASKS, &error), &error);
    for (int i = 0; i < TASKS; i++)
        assert_int_equal(counters.runs[i], 1);
    pool_destroy(pool);
}

/* Task 0 fails last, and the others at once. */
static bool fail_out_of_order(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    _Atomic int *started = context;
    ++*started;
    while (index == 0 && *started < 2)
        sched_yield();
    if (index == 0)
        usleep(20000);
    return REFUSE(error, "task %d.", index);
}

static void test_the_lowest_failure_is_reported_and_the_rest_cancelled(void **state)
{
    (void)state;
    struct pool *pool = create(THREADS);
    _Atomic int started = 0;
    struct error error;
    assert_error(pool_run(pool, fail_out_of_order, &started, TASKS, &error), &error, ERROR_REFUSED,
                 "task 0.");
    assert_in_range(started, 2, THREADS);
    pool_destroy(pool);
}

static bool meet(void *barrier, int index, int thread, struct error *error)
{
    (void)index, (void)thread, (void)error;
    pthread_barrier_wait(barrier);
    return true;
}

struct signature {
    char letter, *order;
};

static bool sign(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct signature *signature = context;
    text_append(signature->order, 32, "%c%d", signature->letter, index);
    return true;
}

static void test_groups_go_by_priority_unless_cancelled(void **state)
{
    (void)state;
    struct pool *pool = create(1);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    char order[32] = "";
    struct signature signatures[] = {{'a', order}, {'B', order}, {'c', order}, {'D', order}};
    /* The only thread is held until all are queued. */
    struct task_group gate, groups[4], idle, cancelled;
    pool_start(pool, &gate, TASK_URGENT, meet, &barrier, 1);
    pool_start(pool, &cancelled, TASK_BACKGROUND, sign, &signatures[0], 1);
    pool_start(pool, &idle, TASK_BACKGROUND, sign, &(struct signature){'z', order}, 1);
    for (int i = 0; i < 4; i++)
        pool_start(pool, &groups[i], i % 2 ? TASK_URGENT : TASK_NORMAL, sign, &signatures[i], 2);
    pool_cancel(pool, &cancelled);
    pthread_barrier_wait(&barrier);
    struct error error;
    assert_ok(pool_wait(pool, &gate, &error), &error);
    for (int i = 0; i < 4; i++)
        assert_ok(pool_wait(pool, &groups[i], &error), &error);
    assert_ok(pool_wait(pool, &idle, &error), &error);
    assert_string_equal(order, "B0B1D0D1a0a1c0c1z0");
    pool_destroy(pool);
    pthread_barrier_destroy(&barrier);
}

/* Tasks that took turns would never get past the barrier. */
static void test_side_by_side_tasks_can_meet(void **state)
{
    (void)state;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 40);
    struct error error;
    assert_ok(run_side_by_side(meet, &barrier, 40, &error), &error);
    pthread_barrier_destroy(&barrier);
}

int main(void)
{
    alarm(HANG_SECONDS);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_task_runs_once_with_a_thread_number_of_its_own),
        cmocka_unit_test(test_the_lowest_failure_is_reported_and_the_rest_cancelled),
        cmocka_unit_test(test_groups_go_by_priority_unless_cancelled),
        cmocka_unit_test(test_side_by_side_tasks_can_meet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
