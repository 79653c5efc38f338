/* The memory that a test shares with the fault-injection shim in the program under test. The test says which
 * call must fail, and the shim reports what happened. */
#ifndef FDK_TESTS_FAULTS_FAULT_SPEC_H
#define FDK_TESTS_FAULTS_FAULT_SPEC_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

enum { SPEC_DESCRIPTOR = 100, MOST_CALLS = 1 << 17, MOST_FRAMES = 11 };

/* Groups of calls that fail together when a fault is persistent. */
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

/* A call is identified by its call site and by how many calls that site has made. A global count would not be
 * reproducible, because threads interleave in no fixed order. */
struct call {
    enum kind kind;
    int site, occurrence;
    uint64_t stack_hash;
};

enum fault_mode {
    FAULT_NONE,
    FAULT_RECORD,         /* nothing fails, and all calls are recorded */
    FAULT_ONCE,           /* only the target call fails */
    FAULT_PERSISTENT,     /* so does every later call of its family */
    FAULT_SHORT_TRANSFER, /* a read or write transfers only part of its bytes, which is legal */
};

/* Offsets in the program, innermost first, for addr2line. A 0 ends them. */
struct trace {
    uintptr_t offsets[MOST_FRAMES + 1];
};

struct fault_spec {
    enum fault_mode mode;
    struct call target;

    _Atomic bool was_injected;
    struct trace injection_trace;
    _Atomic bool was_injected_in_libtiff;
    bool has_crashed_in_libtiff;
    bool has_returned; /* from main(), with these leaks: */
    int blocks, mappings, threads, descriptors;
    _Atomic int call_count;
    struct call calls[];
};

#define SPEC_BYTES (sizeof(struct fault_spec) + MOST_CALLS * sizeof(struct call))

#endif
