/* One run of the program under the shim, in the working directory. */
#ifndef FDK_TESTS_FAULTS_OUTCOME_H
#define FDK_TESTS_FAULTS_OUTCOME_H

#include "tests/faults/fault_spec.h"
#include "tests/faults/snapshot.h"

struct outcome {
    int status, signal; /* a run that hangs is killed by SIGALRM */
    char *output, *log; /* stdout and stderr */
    struct fault_spec *spec;
    struct snapshot files;
};

/* Arguments are separated by spaces. */
struct outcome outcome_of(const char *arguments, enum fault_mode mode, struct call target);
void outcome_free(struct outcome *outcome);

/* Runs the program without a fault, and fails the test unless it succeeds. */
void run_without_faults(const char *arguments);

#endif
