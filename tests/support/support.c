#include "tests/support/support.h"

#include <ftw.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool skips_slow_tests(void)
{
    const char *value = getenv("FDK_SKIP_SLOW");
    return value && strcmp(value, "1") == 0;
}

int enter_scratch_folder(void **state)
{
    const char *temporary = getenv("TMPDIR");
    char *folder = NULL;
    if (asprintf(&folder, "%s/fdkrecon-test-XXXXXX", temporary ? temporary : "/tmp") < 0)
        return -1;
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)kind;
    return position->level ? remove(path) : 0;
}

void empty_folder(const char *path)
{
    require(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0, "cannot empty %s", path);
}

int leave_scratch_folder(void **state)
{
    empty_folder(*state);
    const int result = chdir("/") || rmdir(*state);
    free(*state);
    return result;
}

struct path path_under(const char *variable, const char *relative)
{
    struct path path = {""};
    const char *folder = getenv(variable);
    if (folder)
        snprintf(path.text, sizeof path.text, "%s/%s", folder, relative);
    if (!file_exists(path.text))
        path.text[0] = '\0';
    return path;
}

void write_bytes(const char *path, const void *bytes, size_t count)
{
    FILE *file = fopen(path, "wb");
    require(file, "cannot create %s", path);
    const bool is_written = fwrite(bytes, 1, count, file) == count;
    require(fclose(file) == 0 && is_written, "cannot write %s", path);
}

void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

bool file_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

int count_matches(const char *pattern)
{
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    const int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

/* nftw() has no context. */
static uint64_t fingerprint_sum;

static uint64_t mix(uint64_t hash, int byte)
{
    return (hash ^ (uint8_t)byte) * 1099511628211U;
}

/* A sum, since folders list their entries in no fixed order. */
static int add_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)position;
    uint64_t hash = 1;
    for (const char *letter = path; *letter; letter++)
        hash = mix(hash, *letter);
    FILE *file = kind == FTW_F ? fopen(path, "rb") : NULL;
    for (int byte; file && (byte = getc(file)) != EOF;)
        hash = mix(hash, byte);
    if (file)
        fclose(file);
    fingerprint_sum += hash;
    return 0;
}

uint64_t fingerprint(const char *path)
{
    fingerprint_sum = 0;
    require(nftw(path, add_entry, 16, FTW_PHYS) == 0, "cannot go through %s", path);
    return fingerprint_sum;
}

int count_of(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

struct path with_quotes(const char *text)
{
    struct path result;
    snprintf(result.text, sizeof result.text, "%s", text);
    for (char *at = strchr(result.text, '`'); at; at = strchr(at, '`'))
        *at = '"';
    return result;
}

bool always_wants_stop(void *context)
{
    if (context)
        ++*(_Atomic int *)context;
    return true;
}

double random_fraction(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (double)(*seed >> 11) * 0x1p-53;
}

double random_between(uint64_t *seed, double low, double high)
{
    return low + (high - low) * random_fraction(seed);
}

int random_whole(uint64_t *seed, int least, int most)
{
    return least + (int)((most - least + 1) * random_fraction(seed));
}

void *allocate_zeroed(size_t count, size_t item_bytes)
{
    void *memory = calloc(count ? count : 1, item_bytes);
    require(memory, "out of memory");
    return memory;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _fail(file, line);
    abort();
}

void check_error(const char *file, int line, bool ok, const struct error *error, enum error_kind kind,
                 const char *words)
{
    if (ok)
        fail_at(file, line, "succeeded, but should have failed with \"%s\"", words);
    if (error->kind != kind || !strstr(error->message, words))
        fail_at(file, line, "wanted error kind %d with \"%s\", got kind %d: %s", kind, words, error->kind,
                error->message);
}

void check_near(const char *file, int line, const char *name, double value, double wanted, double tolerance)
{
    if (!(fabs(value - wanted) <= tolerance))
        fail_at(file, line, "%s is %.9g, not %.9g +- %.3g", name, value, wanted, tolerance);
}
