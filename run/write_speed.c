#include "run/write_speed.h"

#include "os/clock.h"
#include "os/file.h"
#include "os/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILES = 32 };
static const uint64_t MAX_WRITE_BYTES = 4 * MIB, MAX_TOTAL_BYTES = 1024 * MIB;

struct write_test {
    int files[MAX_FILES], file_count;
    struct pages data;
    double end_seconds;
    uint64_t max_bytes;
    _Atomic uint64_t claimed_bytes, written_bytes;
};

/* A failed write only ends the measurement. The real run will report the cause. */
static bool write_for_a_while(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct write_test *test = context;
    const int file = test->files[index % test->file_count];
    const uint64_t bytes = test->data.bytes;
    for (uint64_t count = 0; count == 0 || clock_seconds() < test->end_seconds; count++) {
        const uint64_t claimed = atomic_fetch_add(&test->claimed_bytes, bytes);
        const uint64_t offset = test->file_count == 1 ? claimed : count * bytes;
        if (claimed >= test->max_bytes ||
            os_write_at(file, offset, test->data.memory, bytes) != (int64_t)bytes)
            break;
        os_start_writeback(file, offset, bytes); /* as the volume writer does */
        test->written_bytes += bytes;
    }
    return true;
}

bool write_speed_measure(const struct volume_target *target, struct pool *pool, int writers, double seconds,
                         double *bytes_per_s, struct error *error)
{
    const uint64_t slice_bytes = encoding_slice_bytes(&target->encoding, &target->grid);
    const bool is_folder = volume_is_folder(target->path);
    struct write_test test = {.data = pages_allocate(size_min(slice_bytes, MAX_WRITE_BYTES)),
                              .max_bytes =
                                  size_min(size_times(slice_bytes, target->grid.size[2]), MAX_TOTAL_BYTES)};
    char *folder = volume_existing_folder(target->path);
    bool ok = (folder && test.data.memory) || OUT_OF_MEMORY(error, "measuring the disk's speed");
    writers = int_min(writers, MAX_FILES);
    for (; ok && test.file_count < (is_folder ? writers : 1); test.file_count++) {
        test.files[test.file_count] = os_open(folder, OPEN_UNNAMED | OPEN_WRITE);
        if (test.files[test.file_count] < 0)
            break;
    }
    *bytes_per_s = 0;
    if (ok && test.file_count > 0) {
        memset(test.data.memory, 0x3C, test.data.bytes);
        const double start_seconds = clock_seconds();
        test.end_seconds = start_seconds + seconds;
        ok = pool_run(pool, write_for_a_while, &test, writers, error);
        bool is_synced = true;
        for (int i = 0; i < test.file_count; i++)
            is_synced = is_synced && os_sync(test.files[i]);
        if (is_synced)
            *bytes_per_s = (double)test.written_bytes / (clock_seconds() - start_seconds);
    }
    for (int i = 0; i < test.file_count; i++)
        os_close(test.files[i]);
    pages_free(&test.data);
    free(folder);
    return ok;
}
