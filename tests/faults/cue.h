/* What a test and the shim in the program under test tell each other, through a shared mapping. */
#ifndef FDK_TESTS_FAULTS_CUE_H
#define FDK_TESTS_FAULTS_CUE_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

enum { CUE_DESCRIPTOR = 100, MOST_CALLS = 1 << 17, MOST_FRAMES = 11 };

/* Calls that fail together when a fault lasts. */
enum family { FAMILY_MEMORY, FAMILY_THREADS, FAMILY_READING, FAMILY_WRITING, FAMILY_REMOVING };

/* Name, family, and the errno of a failure. */
#define FOR_EACH_KIND(X)                                                                                     \
    X(allocate, MEMORY, ENOMEM)                                                                              \
    X(mmap, MEMORY, ENOMEM)                                                                                  \
    X(pthread_create, THREADS, EAGAIN)                                                                       \
    X(open, READING, EIO)                                                                                    \
    X(read, READING, EIO)                                                                                    \
    X(seek, READING, EIO)                                                                                    \
    X(stat, READING, EIO)                                                                                    \
    X(statfs, READING, EIO)                                                                                  \
    X(list, READING, EIO)                                                                                    \
    X(create, WRITING, ENOSPC)                                                                               \
    X(write, WRITING, ENOSPC)                                                                                \
    X(fallocate, WRITING, ENOSPC)                                                                            \
    X(truncate, WRITING, ENOSPC)                                                                             \
    X(sync, WRITING, ENOSPC)                                                                                 \
    X(close, WRITING, ENOSPC)                                                                                \
    X(rename, WRITING, ENOSPC)                                                                               \
    X(lock, WRITING, ENOLCK)                                                                                 \
    X(remove, REMOVING, EIO)

#define KIND_CONSTANT(name, family, code) KIND_##name,
enum kind { FOR_EACH_KIND(KIND_CONSTANT) KIND_COUNT };

struct kind_facts {
    const char *name;
    enum family family;
    int code;
};

static inline struct kind_facts facts_of(enum kind kind)
{
#define KIND_FACTS(name, family, code) {#name, FAMILY_##family, code},
    static const struct kind_facts table[] = {FOR_EACH_KIND(KIND_FACTS)};
    return table[kind];
}

/* A call is known by its caller and by how many that one has made, since threads take turns in no fixed
 * order. */
struct call {
    enum kind kind;
    int site, occasion;
    uint64_t stack_hash;
};

enum manner {
    MANNER_NONE,
    MANNER_CENSUS,  /* nothing fails, and the calls are listed */
    MANNER_ONCE,    /* the victim fails */
    MANNER_LASTING, /* and so does every later call of its family */
    MANNER_SHORT,   /* a read or write does only part of its work, which is no failure */
};

/* Offsets in the program, innermost first, for addr2line. A 0 ends them. */
struct trace {
    uintptr_t offsets[MOST_FRAMES + 1];
};

struct cue {
    enum manner manner;
    struct call victim;

    _Atomic bool has_struck;
    struct trace strike;
    _Atomic bool has_struck_libtiff;
    bool has_crashed_in_libtiff;
    bool has_returned; /* from main(), leaving these behind: */
    int blocks, mappings, threads, descriptors;
    _Atomic int call_count;
    struct call calls[];
};

#define CUE_BYTES (sizeof(struct cue) + MOST_CALLS * sizeof(struct call))

#endif
