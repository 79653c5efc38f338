#include "core/pool.h"

#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

struct pool {
    struct mutex lock;
    struct condition work_arrived;
    struct task_group *queues[TASK_URGENT + 1]; /* by priority: the groups with tasks left to start */
    bool closing;
    int thread_count, numbered_threads;
    struct thread threads[];
};

static void dequeue(struct pool *pool, const struct task_group *group)
{
    for (int priority = TASK_BACKGROUND; priority <= TASK_URGENT; priority++)
        for (struct task_group **link = &pool->queues[priority]; *link; link = &(*link)->next)
            if (*link == group) {
                *link = group->next;
                return;
            }
}

/* Called and left with the lock held. */
static void run_next_task(struct pool *pool, struct task_group *group, int thread)
{
    const int index = group->started++;
    group->running++;
    if (group->started == group->count)
        dequeue(pool, group);
    mutex_unlock(&pool->lock);

    struct error error;
    const double start_seconds = clock_seconds();
    const bool ok = group->function(group->context, index, thread, &error);
    const double busy_seconds = clock_seconds() - start_seconds;

    mutex_lock(&pool->lock);
    group->busy_seconds += busy_seconds;
    if (!ok && index < group->failed_index) {
        group->failed_index = index;
        group->error = error;
        group->started = group->count;
        dequeue(pool, group);
    }
    if (--group->running == 0 && group->started == group->count)
        condition_signal(&group->finished);
}

static void *serve(void *argument)
{
    struct pool *pool = argument;
    mutex_lock(&pool->lock);
    const int thread = pool->numbered_threads++;
    while (!pool->closing) {
        struct task_group *group = NULL;
        for (int priority = TASK_URGENT; !group && priority >= TASK_BACKGROUND; priority--)
            group = pool->queues[priority];
        if (group)
            run_next_task(pool, group, thread);
        else
            condition_wait(&pool->work_arrived, &pool->lock);
    }
    mutex_unlock(&pool->lock);
    return NULL;
}

bool pool_create(int threads, struct pool **result, struct error *error)
{
    struct pool *pool = calloc(1, sizeof *pool + (size_t)threads * sizeof(struct thread));
    if (!pool)
        return OUT_OF_MEMORY(error, "a thread pool");
    mutex_init(&pool->lock);
    condition_init(&pool->work_arrived);
    for (; pool->thread_count < threads; pool->thread_count++) {
        const int code = thread_start(&pool->threads[pool->thread_count], serve, pool);
        if (code) {
            pool_destroy(pool);
            return FAIL(error, "cannot start %d threads: %s; lower compute.threads", threads, strerror(code));
        }
    }
    *result = pool;
    return true;
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    mutex_lock(&pool->lock);
    pool->closing = true;
    condition_broadcast(&pool->work_arrived);
    mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++)
        thread_join(&pool->threads[i]);
    condition_destroy(&pool->work_arrived);
    mutex_destroy(&pool->lock);
    free(pool);
}

int pool_threads(const struct pool *pool)
{
    return pool->thread_count;
}

void pool_start(struct pool *pool, struct task_group *group, enum task_priority priority,
                task_function function, void *context, int count)
{
    *group =
        (struct task_group){.function = function, .context = context, .count = count, .failed_index = count};
    condition_init(&group->finished);
    if (count == 0)
        return;
    mutex_lock(&pool->lock);
    struct task_group **link = &pool->queues[priority];
    while (*link)
        link = &(*link)->next;
    *link = group;
    mutex_unlock(&pool->lock);
    for (int i = 0; i < count && i < pool->thread_count; i++)
        condition_signal(&pool->work_arrived);
}

bool pool_wait(struct pool *pool, struct task_group *group, struct error *error)
{
    mutex_lock(&pool->lock);
    while (group->started < group->count || group->running)
        condition_wait(&group->finished, &pool->lock);
    mutex_unlock(&pool->lock);
    condition_destroy(&group->finished);
    if (group->failed_index == group->count)
        return true;
    *error = group->error;
    return false;
}

void pool_cancel(struct pool *pool, struct task_group *group)
{
    mutex_lock(&pool->lock);
    group->started = group->count;
    dequeue(pool, group);
    mutex_unlock(&pool->lock);
    struct error ignored;
    pool_wait(pool, group, &ignored);
}

bool pool_run(struct pool *pool, task_function function, void *context, int count, struct error *error)
{
    struct task_group group;
    pool_start(pool, &group, TASK_NORMAL, function, context, count);
    return pool_wait(pool, &group, error);
}

bool run_side_by_side(task_function function, void *context, int count, struct error *error)
{
    struct pool *pool = NULL;
    const bool ok = pool_create(count, &pool, error) && pool_run(pool, function, context, count, error);
    pool_destroy(pool);
    return ok;
}
