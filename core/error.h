/* Errors are values: a function that can fail returns false and fills the caller's `struct error`. */
#ifndef FDK_CORE_ERROR_H
#define FDK_CORE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum error_kind {
    ERROR_NONE,
    ERROR_FAILED,  /* a device, a disk or an allocation failed */
    ERROR_REFUSED, /* the usage, the config or the input is wrong */
    ERROR_STOPPED, /* the observer asked to stop */
};

struct error {
    enum error_kind kind;
    char message[1536];
};

void error_set(struct error *error, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* Puts "PREFIX: " before the message, to name the key or file that the callee could not know. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* These are macros so that compilers and analysers see the `false`. */
#define REFUSE(error, ...) (error_set(error, ERROR_REFUSED, __VA_ARGS__), false)
#define FAIL(error, ...) (error_set(error, ERROR_FAILED, __VA_ARGS__), false)
#define OUT_OF_MEMORY(error, purpose) FAIL(error, "out of host memory for %s", purpose)
#define WITHIN(error, ...) (error_prefix(error, __VA_ARGS__), false)

#endif
