/* An in-memory copy of the working directory. */
#ifndef FDK_TESTS_FAULTS_SNAPSHOT_H
#define FDK_TESTS_FAULTS_SNAPSHOT_H

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

struct entry {
    char *path;
    char *bytes; /* with a 0 after them; NULL for a folder */
    size_t count;
    struct timespec changed;
};

/* A folder comes before what it holds. */
struct snapshot {
    struct entry *entries;
    int count;
};

struct snapshot snapshot_take(void);
void snapshot_free(struct snapshot *snapshot);

/* NULL if there is none. */
const struct entry *snapshot_find(const struct snapshot *snapshot, const char *path);

/* Either may be NULL, and two that are absent agree. */
bool entries_agree(const struct entry *a, const struct entry *b);

/* Brings the directory back to `wanted`, and touches only what differs. */
void snapshot_restore(const struct snapshot *wanted, const struct snapshot *present);

#endif
