/* One file that many threads write at once, each in its own part. Private to this layer. */
#ifndef FDK_IO_SHARED_OUTPUT_H
#define FDK_IO_SHARED_OUTPUT_H

#include "core/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* The most of the file that one thread has mapped at a time, and the shortest file that is worth a
 * thread to reserve its pages. */
enum { SHARED_OUTPUT_WINDOW_BYTES = 1 << 20, LEAST_RESERVED_BYTES = 32 << 20 };

struct shared_output {
    const char *path; /* not owned */
    int descriptor;   /* likewise; open for reading and writing */
    atomic_bool is_prepared, can_map, is_taken;

    uint64_t bytes;
    _Atomic uint64_t first_offset; /* plus one; 0 until the first write */
    atomic_bool is_reserving;
    bool has_reserver;
    pthread_t reserver;
};

/* Tells it the length that the file will have, which can make writing faster. Only the first call counts. */
void shared_output_expect(struct shared_output *output, uint64_t bytes);

bool shared_output_write(struct shared_output *output, uint64_t offset, const void *bytes, size_t count,
                         struct error *error);

/* Call it once the writes are over, before the descriptor is closed. */
void shared_output_settle(struct shared_output *output);

#endif
