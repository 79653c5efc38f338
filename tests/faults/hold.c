/* Stands before volume_write() in a copy of the program, so that a test can catch a small job halfway.
 *
 * After FDK_HOLD_AFTER_SLICES slices, each write waits a quarter of a second, and one at a time. The run thus
 * still responds to signals and to other ranks. SIGCONT ends the waiting. */
#include "io/volume/volume.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { WAIT_MICROSECONDS = 250000 };

static atomic_bool is_holding;
static atomic_long free_slices;

static void release(int number)
{
    (void)number;
    is_holding = false;
}

__attribute__((constructor)) static void read_environment(void)
{
    const char *slices = getenv("FDK_HOLD_AFTER_SLICES");
    if (!slices)
        return;
    free_slices = strtol(slices, NULL, 10);
    is_holding = true;
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = release, .sa_flags = SA_RESTART}, NULL);
}

__typeof__(volume_write) real_write __asm__("__real_volume_write"), held_write __asm__("__wrap_volume_write");

bool held_write(struct volume_writer *writer, struct span slices, const void *voxels, struct error *error)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    if (atomic_fetch_sub(&free_slices, slices.count) <= 0) {
        pthread_mutex_lock(&turn);
        if (is_holding)
            usleep(WAIT_MICROSECONDS);
        pthread_mutex_unlock(&turn);
    }
    return real_write(writer, slices, voxels, error);
}
