#include "run/write_trial.h"

#include "os/clock.h"
#include "os/file.h"
#include "os/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILES = 32 };
static const uint64_t LARGEST_WRITE_BYTES = 4 * MIB, MOST_TRIAL_BYTES = 1024 * MIB;

struct trial {
    int files[MOST_FILES], file_count;
    bool syncs_each_write; /* as each slice of a folder is */
    struct pages data;
    double end_seconds;
    uint64_t most_bytes;
    _Atomic uint64_t claimed_bytes, written_bytes;
};

/* A write that fails only ends the trial: a real run will say why. */
static bool write_for_a_while(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct trial *trial = context;
    const int file = trial->files[index % trial->file_count];
    const uint64_t bytes = trial->data.bytes;
    for (uint64_t count = 0; count == 0 || clock_seconds() < trial->end_seconds; count++) {
        const uint64_t claimed = atomic_fetch_add(&trial->claimed_bytes, bytes);
        const uint64_t offset = trial->file_count == 1 ? claimed : count * bytes;
        if (claimed >= trial->most_bytes ||
            os_write_at(file, offset, trial->data.memory, bytes) != (int64_t)bytes ||
            (trial->syncs_each_write && !os_sync(file)))
            break;
        trial->written_bytes += bytes;
    }
    return true;
}

bool write_trial_measure(const struct volume_target *target, struct pool *pool, int writers, double seconds,
                         double *bytes_per_s, struct error *error)
{
    const uint64_t slice_bytes = encoding_slice_bytes(&target->encoding, &target->grid);
    const bool is_folder = volume_is_folder(target->path);
    struct trial trial = {.syncs_each_write = is_folder,
                          .data = pages_allocate(size_min(slice_bytes, LARGEST_WRITE_BYTES)),
                          .most_bytes =
                              size_min(size_times(slice_bytes, target->grid.size[2]), MOST_TRIAL_BYTES)};
    char *folder = volume_existing_folder(target->path);
    bool ok = (folder && trial.data.memory) || OUT_OF_MEMORY(error, "a trial of the disk");
    writers = int_min(writers, MOST_FILES);
    for (; ok && trial.file_count < (is_folder ? writers : 1); trial.file_count++) {
        trial.files[trial.file_count] = os_open(folder, OPEN_UNNAMED | OPEN_WRITE);
        if (trial.files[trial.file_count] < 0)
            break;
    }
    *bytes_per_s = 0;
    if (ok && trial.file_count > 0) {
        memset(trial.data.memory, 0x3C, trial.data.bytes);
        const double start_seconds = clock_seconds();
        trial.end_seconds = start_seconds + seconds;
        ok = pool_run(pool, write_for_a_while, &trial, writers, error);
        if (os_sync(trial.files[0]))
            *bytes_per_s = (double)trial.written_bytes / (clock_seconds() - start_seconds);
    }
    for (int i = 0; i < trial.file_count; i++)
        os_close(trial.files[i]);
    pages_free(&trial.data);
    free(folder);
    return ok;
}
