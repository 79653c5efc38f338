/* One file that many threads write at once, each in its own part. Private to this layer. */
#ifndef FDK_IO_FILE_SHARED_OUTPUT_H
#define FDK_IO_FILE_SHARED_OUTPUT_H

#include "core/error.h"
#include "os/memory.h"

struct shared_output {
    const char *path; /* not owned */
    int descriptor;   /* likewise; open for reading and writing */
    atomic_bool is_prepared, can_map, can_collapse;
    struct pages mapping; /* each writing thread has at most one huge page of it resident */
};

/* Announces the file's final length, which allows the mapping. Only the first call counts. */
void shared_output_expect(struct shared_output *output, uint64_t bytes);

bool shared_output_write(struct shared_output *output, uint64_t offset, const void *bytes, size_t count,
                         struct error *error);

/* Call it once the writes are over, before the descriptor is closed. */
void shared_output_unmap(struct shared_output *output);

#endif
