#include "os/thread.h"

#include "os/clock.h"
#include "os/locale.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

/* glibc's and musl's initialisers for all three are zeros, as os/thread.h promises. */
_Static_assert(sizeof(pthread_mutex_t) <= sizeof(struct mutex), "struct mutex is too small");
_Static_assert(sizeof(pthread_cond_t) <= sizeof(struct condition), "struct condition is too small");
_Static_assert(sizeof(pthread_once_t) <= sizeof(struct once), "struct once is too small");

void mutex_init(struct mutex *mutex)
{
    pthread_mutex_init((pthread_mutex_t *)mutex, NULL);
}

void mutex_destroy(struct mutex *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

void mutex_lock(struct mutex *mutex)
{
    pthread_mutex_lock((pthread_mutex_t *)mutex);
}

bool mutex_try_lock(struct mutex *mutex)
{
    return pthread_mutex_trylock((pthread_mutex_t *)mutex) == 0;
}

void mutex_unlock(struct mutex *mutex)
{
    pthread_mutex_unlock((pthread_mutex_t *)mutex);
}

void condition_init(struct condition *condition)
{
    pthread_cond_init((pthread_cond_t *)condition, NULL);
}

void condition_destroy(struct condition *condition)
{
    pthread_cond_destroy((pthread_cond_t *)condition);
}

void condition_signal(struct condition *condition)
{
    pthread_cond_signal((pthread_cond_t *)condition);
}

void condition_broadcast(struct condition *condition)
{
    pthread_cond_broadcast((pthread_cond_t *)condition);
}

void condition_wait(struct condition *condition, struct mutex *mutex)
{
    pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex);
}

bool condition_wait_for(struct condition *condition, struct mutex *mutex, double seconds)
{
    const int64_t until_ns = clock_epoch_ns() + (int64_t)(seconds * NS_PER_SECOND);
    const struct timespec until = {until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND};
    return pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, &until) != ETIMEDOUT;
}

static void *run_in_c_locale(void *argument)
{
    const struct thread *thread = argument;
    os_locale_enter();
    return thread->function(thread->argument);
}

int thread_start(struct thread *thread, void *(*function)(void *argument), void *argument)
{
    thread->function = function;
    thread->argument = argument;
    pthread_t handle = 0;
    const int code = pthread_create(&handle, NULL, run_in_c_locale, thread);
    thread->handle = (uintptr_t)handle;
    return code;
}

void thread_join(struct thread *thread)
{
    pthread_join((pthread_t)thread->handle, NULL);
}

void run_once(struct once *once, void (*function)(void))
{
    pthread_once((pthread_once_t *)once, function);
}
