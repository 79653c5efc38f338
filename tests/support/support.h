/* What every test program needs: cmocka, scratch folders, and assertions on errors and numbers. */
#ifndef FDK_TESTS_SUPPORT_H
#define FDK_TESTS_SUPPORT_H

#include "core/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The exit status that tells CTest a program could not run. */
enum { EXIT_SKIPPED = 77 };

/* Under a sanitizer, measurements of the program's memory or time mean nothing. */
#ifdef __has_feature /* Clang's way to tell */
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define IS_SANITIZED
#endif
#endif
#if defined(IS_SANITIZED) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { CAN_MEASURE = false };
#else
enum { CAN_MEASURE = true };
#endif

/* Whether FDK_SKIP_SLOW is 1, as scripts/test sets it without --all. A long sweep then takes a sample. */
bool skips_slow_tests(void);

/* The first statement of a slow test. */
#define mark_slow() (skips_slow_tests() ? _skip(__FILE__, __LINE__) : (void)0)

/* A test listed with this runs with a new, empty working directory, which is removed afterwards. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch_folder, leave_scratch_folder)
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

/* Returned by value, so that a call can be used as an argument. */
struct path {
    char text[4096];
};

/* A path under the folder that an environment variable names; empty if there is no such file. */
struct path path_under(const char *variable, const char *relative);

void write_bytes(const char *path, const void *bytes, size_t count);
void write_text(const char *path, const char *text);
bool file_exists(const char *path);

int count_matches(const char *pattern);

/* Removes a folder's contents, but not the folder. */
void empty_folder(const char *path);

/* A hash of all names and contents under a path. */
uint64_t fingerprint(const char *path);

int count_of(const char *text, const char *words);

/* Replaces each ` by ", so that JSON can be written without escapes. */
struct path with_quotes(const char *text);

/* An observer's cancel callback. If `context` is not NULL, it is an atomic int that counts the calls. */
bool always_wants_stop(void *context);

/* Uniform in [0, 1), and the same on every machine. */
double random_fraction(uint64_t *seed);
double random_between(uint64_t *seed, double low, double high);
int random_whole(uint64_t *seed, int least, int most);

/* calloc() that fails the test rather than return NULL. */
void *allocate_zeroed(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

/* Unlike cmocka's assertions, these tell static analysers that a failure does not return. */
_Noreturn void fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
#define require(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define assert_ok(call, error) require(call, "%s", (error)->message)

/* Asserts that the call fails with this kind of error, and that the message contains `words`. */
#define assert_error(call, error, kind, words) check_error(__FILE__, __LINE__, call, error, kind, words)
void check_error(const char *file, int line, bool ok, const struct error *error, enum error_kind kind,
                 const char *words);

#define assert_near(value, wanted, tolerance) check_near(__FILE__, __LINE__, #value, value, wanted, tolerance)
void check_near(const char *file, int line, const char *name, double value, double wanted, double tolerance);

#endif
