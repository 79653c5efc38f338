/* The fault-injection shim, preloaded into the program. It intercepts calls to glibc, from libraries too,
 * fails the one that the shared fault_spec names, and counts what main() leaks. */
#undef _FILE_OFFSET_BITS /* the functions are defined here by their true names */
#undef _FORTIFY_SOURCE
#include "tests/faults/fault_spec.h"
#include "tests/faults/server.h"

#include <dirent.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */

/* A call site is its address modulo the page size, which address-space randomisation does not change. */
enum { SITES = 4096, MOST_BLOCKS = 1 << 20, DEEPEST_STACK = 64 };

typedef int (*main_function)(int count, char **arguments, char **environment);
void *__libc_malloc(size_t bytes), *__libc_calloc(size_t count, size_t bytes),
    *__libc_realloc(void *block, size_t bytes);
void __libc_free(void *block), __libc_freeres(void);
int __libc_start_main(main_function program, int count, char **arguments, void *init, void *fini,
                      void *loader_fini, void *stack_end);

static struct fault_spec *spec; /* NULL outside main() */
static main_function program_main;
static _Atomic int occurrences[KIND_COUNT][SITES], mappings, threads;
static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_inside_shim;

static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks[MOST_BLOCKS];
static int block_count;

static uint64_t hash_stack(void)
{
    void *frames[DEEPEST_STACK];
    uint64_t hash = 1;
    /* The innermost frames are the ones that handle the failure. */
    for (int i = 0, count = backtrace(frames, MOST_FRAMES); i < count; i++)
        hash = (hash ^ (uintptr_t)frames[i] % SITES) * 1099511628211U;
    return hash;
}

/* The program makes its system calls through os/, so they are told apart by the caller's caller too. */
static int site_of(enum kind kind, const void *caller)
{
    void *frames[6];
    uintptr_t site = (uintptr_t)caller;
    for (int i = 1, count = kind == KIND_allocate ? 0 : backtrace(frames, 6); i < count; i++)
        site += frames[i - 1] == caller ? 31 * (uintptr_t)frames[i] : 0;
    return (int)(site % SITES);
}

static void trace_program(struct trace *trace)
{
    void *frames[DEEPEST_STACK];
    Dl_info program, frame;
    dladdr((void *)program_main, &program);
    for (int i = 0, kept = 0, count = backtrace(frames, DEEPEST_STACK); i < count && kept < MOST_FRAMES; i++)
        if (dladdr(frames[i], &frame) && frame.dli_fbase == program.dli_fbase)
            trace->offsets[kept++] = (uintptr_t)frames[i] - 1 - (uintptr_t)program.dli_fbase;
}

static bool is_in_libtiff(const void *address)
{
    Dl_info place;
    return dladdr(address, &place) && strstr(place.dli_fname, "libtiff");
}

/* Whether this call must fail. If so, errno is set. */
static bool injects_fault(enum kind kind, const void *caller)
{
    if (!spec || is_inside_shim || spec->mode == FAULT_NONE)
        return false;
    is_inside_shim = true;
    const int code = errno, site = site_of(kind, caller), occurrence = ++occurrences[kind][site];
    const struct call *target = &spec->target;
    bool is_hit = false;
    if (spec->mode == FAULT_RECORD) {
        const int index = spec->call_count++;
        if (index < MOST_CALLS)
            spec->calls[index] = (struct call){kind, site, occurrence, hash_stack()};
    } else if (kind == target->kind && site == target->site && occurrence == target->occurrence) {
        trace_program(&spec->injection_trace);
        spec->was_injected = is_hit = true;
    } else {
        is_hit = spec->mode == FAULT_PERSISTENT && spec->was_injected &&
                 facts_of(kind).family == facts_of(target->kind).family;
    }
    if (is_hit && is_in_libtiff(caller))
        spec->was_injected_in_libtiff = true;
    errno = is_hit ? facts_of(kind).code : code;
    is_inside_shim = false;
    return is_hit;
}

#define INJECTS_FAULT(kind) injects_fault(kind, __builtin_return_address(0))
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void *enter_block(void *block)
{
    pthread_mutex_lock(&blocks_lock);
    if (block && spec && !is_inside_shim && block_count < MOST_BLOCKS)
        blocks[block_count++] = block;
    pthread_mutex_unlock(&blocks_lock);
    return block;
}

static void forget_block(const void *block)
{
    pthread_mutex_lock(&blocks_lock);
    for (int i = block ? block_count - 1 : -1; i >= 0; i--)
        if (blocks[i] == block) {
            blocks[i] = blocks[--block_count];
            break;
        }
    pthread_mutex_unlock(&blocks_lock);
}

void *malloc(size_t bytes)
{
    return INJECTS_FAULT(KIND_allocate) ? NULL : enter_block(__libc_malloc(bytes));
}

void *calloc(size_t count, size_t bytes)
{
    return INJECTS_FAULT(KIND_allocate) ? NULL : enter_block(__libc_calloc(count, bytes));
}

void *realloc(void *block, size_t bytes)
{
    if (bytes && INJECTS_FAULT(KIND_allocate))
        return NULL;
    forget_block(block);
    return enter_block(__libc_realloc(block, bytes));
}

void free(void *block)
{
    forget_block(block);
    __libc_free(block);
}

void *mmap64(void *address, size_t bytes, int protection, int flags, int descriptor, off64_t offset)
{
    void *mapping = INJECTS_FAULT(KIND_mmap)
                        ? MAP_FAILED
                        : REAL(mmap64)(address, bytes, protection, flags, descriptor, offset);
    mappings += mapping != MAP_FAILED;
    return mapping;
}

int munmap(void *address, size_t bytes)
{
    mappings--;
    return REAL(munmap)(address, bytes);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument)
{
    if (INJECTS_FAULT(KIND_pthread_create))
        return errno;
    is_inside_shim = true;
    const int code = REAL(pthread_create)(thread, attributes, function, argument);
    is_inside_shim = false;
    threads += code == 0;
    return code;
}

int pthread_join(pthread_t thread, void **result)
{
    threads--;
    return REAL(pthread_join)(thread, result);
}

/* glibc never frees what this allocates. */
int setenv(const char *name, const char *value, int replaces)
{
    if (INJECTS_FAULT(KIND_allocate))
        return -1;
    is_inside_shim = true;
    const int result = REAL(setenv)(name, value, replaces);
    is_inside_shim = false;
    return result;
}

int open64(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return INJECTS_FAULT(flags & O_CREAT ? KIND_create : KIND_open) ? -1 : REAL(open64)(path, flags, mode);
}

/* glibc's internal writes to a stream cannot be intercepted, so a stream that must fail is redirected to
 * /dev/full. */
FILE *fopen64(const char *path, const char *mode)
{
    const bool writes = mode[0] != 'r';
    FILE *stream = INJECTS_FAULT(writes ? KIND_create : KIND_open) ? NULL : REAL(fopen64)(path, mode);
    if (stream && writes && INJECTS_FAULT(KIND_close)) {
        const int full = open("/dev/full", O_WRONLY);
        dup2(full, fileno(stream));
        REAL(close)(full);
    }
    return stream;
}

FILE *fopen(const char *path, const char *mode) __attribute__((alias("fopen64")));

/* Only a file that was written can fail here, and its descriptor is gone all the same. */
int close(int descriptor)
{
    const bool is_written = (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
    const int result = REAL(close)(descriptor);
    return is_written && INJECTS_FAULT(KIND_close) ? -1 : result;
}

/* No test here simulates a power failure, so the real syncs are skipped to save time. */
int fsync(int descriptor)
{
    (void)descriptor;
    return INJECTS_FAULT(KIND_sync) ? -1 : 0;
}

int syncfs(int descriptor) __attribute__((alias("fsync")));

#define TRANSFER(name, kind, parameters, arguments)                                                          \
    ssize_t name parameters                                                                                  \
    {                                                                                                        \
        if (INJECTS_FAULT(KIND_##kind)) {                                                                    \
            if (spec->mode != FAULT_SHORT_TRANSFER)                                                          \
                return -1;                                                                                   \
            count -= count / 2;                                                                              \
        }                                                                                                    \
        return REAL(name) arguments;                                                                         \
    }

TRANSFER(read, read, (int file, void *bytes, size_t count), (file, bytes, count))
TRANSFER(pread64, read, (int file, void *bytes, size_t count, off64_t at), (file, bytes, count, at))
TRANSFER(pwrite64, write, (int file, const void *bytes, size_t count, off64_t at), (file, bytes, count, at))

#define PLAIN(type, name, kind, failure, parameters, arguments)                                              \
    type name parameters                                                                                     \
    {                                                                                                        \
        return INJECTS_FAULT(KIND_##kind) ? failure : REAL(name) arguments;                                  \
    }

/* clang-format off */
PLAIN(off64_t, lseek64, seek, -1, (int file, off64_t offset, int origin), (file, offset, origin))
PLAIN(int, stat64, stat, -1, (const char *path, struct stat64 *status), (path, status))
PLAIN(int, lstat64, stat, -1, (const char *path, struct stat64 *status), (path, status))
PLAIN(int, fstat64, stat, -1, (int file, struct stat64 *status), (file, status))
PLAIN(int, statfs64, statfs, -1, (const char *path, struct statfs64 *status), (path, status))
PLAIN(int, statx, stat, -1, (int folder, const char *path, int flags, unsigned mask, struct statx *status),
      (folder, path, flags, mask, status))
PLAIN(DIR *, opendir, list, NULL, (const char *path), (path))
PLAIN(struct dirent64 *, readdir64, list, NULL, (DIR *folder), (folder))
PLAIN(int, scandir64, list, -1, (const char *path, struct dirent64 ***entries, int (*keeps)(const struct dirent64 *),
      int (*order)(const struct dirent64 **, const struct dirent64 **)), (path, entries, keeps, order))
PLAIN(int, mkdir, create, -1, (const char *path, mode_t mode), (path, mode))
PLAIN(char *, mkdtemp, create, NULL, (char *pattern), (pattern))
PLAIN(int, fallocate64, fallocate, -1, (int file, int mode, off64_t at, off64_t count), (file, mode, at, count))
PLAIN(int, ftruncate64, truncate, -1, (int file, off64_t bytes), (file, bytes))
PLAIN(int, rename, rename, -1, (const char *from, const char *to), (from, to))
PLAIN(int, renameat2, rename, -1, (int from_folder, const char *from, int to_folder, const char *to, unsigned flags),
      (from_folder, from, to_folder, to, flags))
PLAIN(int, flock, lock, -1, (int file, int operation), (file, operation))
PLAIN(int, unlink, remove, -1, (const char *path), (path))
PLAIN(int, unlinkat, remove, -1, (int folder, const char *path, int flags), (folder, path, flags))
PLAIN(int, rmdir, remove, -1, (const char *path), (path))
PLAIN(int, remove, remove, -1, (const char *path), (path))
/* clang-format on */

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < SPEC_DESCRIPTOR; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

/* Records whether the crash was in libtiff, by the innermost frame outside this handler and glibc. On return
 * the fault recurs, and kills the process. */
static void note_crash(int number)
{
    (void)number;
    is_inside_shim = true;
    void *frames[MOST_FRAMES];
    Dl_info frame;
    for (int i = 1, count = backtrace(frames, MOST_FRAMES); spec && i < count && dladdr(frames[i], &frame);
         i++)
        if (!strstr(frame.dli_fname, "/libc.so")) {
            spec->has_crashed_in_libtiff = is_in_libtiff(frames[i]);
            return;
        }
}

static int watch_main(int count, char **arguments, char **environment)
{
    char *words[MOST_WORDS] = {arguments[0]};
    count = serve(words);
    struct fault_spec *shared =
        mmap(NULL, SPEC_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, SPEC_DESCRIPTOR, 0);
    if (shared == MAP_FAILED)
        abort();
    const int inherited = count_descriptors();
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = note_crash, .sa_flags = (int)SA_RESETHAND}, NULL);
    spec = shared;
    const int status = program_main(count, words, environment);
    spec = NULL;
    fflush(stdout);
    __libc_freeres(); /* what glibc keeps for itself, such as the buffer of stdout */
    shared->blocks = block_count;
    shared->mappings = mappings;
    shared->threads = threads;
    shared->descriptors = count_descriptors() - inherited;
    shared->has_returned = true;
    _exit(status);
}

int __libc_start_main(main_function program, int count, char **arguments, void *init, void *fini,
                      void *loader_fini, void *stack_end)
{
    program_main = program;
    return REAL(__libc_start_main)(watch_main, count, arguments, init, fini, loader_fini, stack_end);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
