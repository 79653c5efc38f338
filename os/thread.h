/* Threads, mutexes and condition variables.
 *
 * The structs only reserve room for the system's own objects, so that no system header is needed here. They
 * must stay in place while in use. A mutex that is all zeros is ready without mutex_init(). */
#ifndef FDK_OS_THREAD_H
#define FDK_OS_THREAD_H

#include <stdbool.h>
#include <stdint.h>

struct mutex {
    uint64_t opaque[6];
};

void mutex_init(struct mutex *mutex);
void mutex_destroy(struct mutex *mutex);
void mutex_lock(struct mutex *mutex);
bool mutex_try_lock(struct mutex *mutex); /* false if another thread holds it */
void mutex_unlock(struct mutex *mutex);

struct condition {
    uint64_t opaque[6];
};

void condition_init(struct condition *condition);
void condition_destroy(struct condition *condition);
void condition_signal(struct condition *condition);
void condition_broadcast(struct condition *condition);
void condition_wait(struct condition *condition, struct mutex *mutex);

/* Returns false if the time ran out. */
bool condition_wait_for(struct condition *condition, struct mutex *mutex, double seconds);

struct thread {
    uintptr_t handle;
    void *(*function)(void *argument);
    void *argument;
};

/* Returns 0 or an errno value. The new thread runs in the "C" locale (see os/locale.h). */
int thread_start(struct thread *thread, void *(*function)(void *argument), void *argument);
void thread_join(struct thread *thread);

/* Zero it to start. */
struct once {
    uintptr_t opaque;
};

/* Only the first call runs `function`; the others wait until it has returned. */
void run_once(struct once *once, void (*function)(void));

#endif
