/* Runs the program that FDK_PROGRAM names, as a user would. Arguments are separated by spaces. */
#ifndef FDK_TESTS_COMMAND_PROGRAM_H
#define FDK_TESTS_COMMAND_PROGRAM_H

#include "tests/support/support.h"

#include <cJSON.h>
#include <string.h>
#include <sys/types.h>

enum { STATUS_DONE, STATUS_FAILED, STATUS_REFUSED, STATUS_SIGNAL_BASE = 128 };

struct launch_options {
    int terminal_columns;   /* if not 0, stderr is a terminal this wide */
    void (*in_child)(void); /* called just before the program starts */
};

struct process {
    char arguments[1024];
    pid_t id;
    int output_descriptor, log_descriptor;
    char output[1 << 16], log[1 << 16]; /* stdout and stderr */
    int status;
    uint64_t peak_resident_bytes;
};

/* Returns a static object, which each start overwrites. */
struct process *program_start(struct launch_options launch_options, const char *arguments);

/* Reads stderr until it contains `words`. Fails the test if the program ends first. */
void program_await(struct process *process, const char *words);

/* Fails the test if a signal killed the program, as one does if it hangs. */
struct process *program_finish(struct process *process);

struct process *program_run(const char *format, ...) PRINTF_LIKE(1);

/* Also fails the test unless the status is 0. */
struct process *program_succeed(const char *format, ...) PRINTF_LIKE(1);

#define assert_contains(text, words) require(strstr(text, words), "\"%s\" is not in:\n%s", words, text)
#define assert_lacks(text, words) require(!strstr(text, words), "\"%s\" is in:\n%s", words, text)

/* Asserts that stderr ends with its only error, and that this contains `words`. */
void assert_one_error(const struct process *process, int status, const char *words);

/* Fails the test unless stdout is one JSON object and nothing else. */
cJSON *program_json(const struct process *process);

/* A path such as "workers.0.slices". These fail the test if there is no such member of that type. */
const cJSON *json_at(const cJSON *root, const char *path);
double json_number_at(const cJSON *root, const char *path);
const char *json_text_at(const cJSON *root, const char *path);

#endif
