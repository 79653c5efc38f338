#include "core/pool.h"

#include "core/clock.h"

#include <stdlib.h>
#include <string.h>

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t work_arrived;
    struct task_group *queues[2]; /* by priority: the groups with tasks left to start */
    bool closing;
    int thread_count, numbered_threads;
    pthread_t threads[];
};

static void dequeue(struct pool *pool, const struct task_group *group)
{
    for (int priority = TASK_NORMAL; priority <= TASK_URGENT; priority++)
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
    pthread_mutex_unlock(&pool->lock);

    struct error error;
    const double start_seconds = clock_seconds();
    const bool ok = group->function(group->context, index, thread, &error);
    const double busy_seconds = clock_seconds() - start_seconds;

    pthread_mutex_lock(&pool->lock);
    group->busy_seconds += busy_seconds;
    if (!ok && index < group->failed_index) {
        group->failed_index = index;
        group->error = error;
        group->started = group->count;
        dequeue(pool, group);
    }
    if (--group->running == 0 && group->started == group->count)
        pthread_cond_signal(&group->finished);
}

static void *serve(void *argument)
{
    struct pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    const int thread = pool->numbered_threads++;
    while (!pool->closing) {
        struct task_group *group = pool->queues[pool->queues[TASK_URGENT] ? TASK_URGENT : TASK_NORMAL];
        if (group)
            run_next_task(pool, group, thread);
        else
            pthread_cond_wait(&pool->work_arrived, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

bool pool_create(int threads, struct pool **result, struct error *error)
{
    struct pool *pool = calloc(1, sizeof *pool + (size_t)threads * sizeof(pthread_t));
    if (!pool)
        return OUT_OF_MEMORY(error, "a thread pool");
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_arrived, NULL);
    for (; pool->thread_count < threads; pool->thread_count++) {
        const int code = pthread_create(&pool->threads[pool->thread_count], NULL, serve, pool);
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
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work_arrived);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->work_arrived);
    pthread_mutex_destroy(&pool->lock);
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
    pthread_cond_init(&group->finished, NULL);
    if (count == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    struct task_group **link = &pool->queues[priority];
    while (*link)
        link = &(*link)->next;
    *link = group;
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < count && i < pool->thread_count; i++)
        pthread_cond_signal(&pool->work_arrived);
}

bool pool_wait(struct pool *pool, struct task_group *group, struct error *error)
{
    pthread_mutex_lock(&pool->lock);
    while (group->started < group->count || group->running)
        pthread_cond_wait(&group->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_destroy(&group->finished);
    if (group->failed_index == group->count)
        return true;
    *error = group->error;
    return false;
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
