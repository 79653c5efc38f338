/* A thread pool that runs groups of numbered tasks. Queuing a group allocates nothing. */
#ifndef FDK_CORE_POOL_H
#define FDK_CORE_POOL_H

#include "core/error.h"
#include "os/thread.h"

struct pool;

/* `thread` is below pool_threads() and unique among running tasks, so it can pick scratch memory. */
typedef bool (*task_function)(void *context, int index, int thread, struct error *error);

/* A group of a higher priority goes first; otherwise groups run in the order they were started. */
enum task_priority { TASK_BACKGROUND, TASK_NORMAL, TASK_URGENT };

/* The caller only provides the memory, and keeps it in place from pool_start() to pool_wait(). */
struct task_group {
    task_function function;
    void *context;
    int count, started, running, failed_index;
    double busy_seconds; /* after pool_wait(): the tasks' durations, added up */
    struct error error;
    struct condition finished;
    struct task_group *next;
};

bool pool_create(int threads, struct pool **result, struct error *error);
void pool_destroy(struct pool *pool);
int pool_threads(const struct pool *pool);

void pool_start(struct pool *pool, struct task_group *group, enum task_priority priority,
                task_function function, void *context, int count);

/* A failed task cancels those not yet started. The lowest failed index is reported, so that the message does
 * not depend on timing. Tasks must not wait for other tasks. */
bool pool_wait(struct pool *pool, struct task_group *group, struct error *error);

/* Drops the group's tasks that have not started, and waits for the others. Failures are ignored. */
void pool_cancel(struct pool *pool, struct task_group *group);

/* Starts a group and waits for it. */
bool pool_run(struct pool *pool, task_function function, void *context, int count, struct error *error);

/* Runs `count` tasks at the same time, each on a thread of its own, for tasks that mostly wait. */
bool run_side_by_side(task_function function, void *context, int count, struct error *error);

#endif
