/* One run of the program under the shim, in the working directory. */
#ifndef FDK_TESTS_FAULTS_OUTCOME_H
#define FDK_TESTS_FAULTS_OUTCOME_H

#include "tests/faults/cue.h"
#include "tests/faults/snapshot.h"

struct outcome {
    int status, signal; /* one that hangs gets SIGALRM */
    char *output, *log; /* stdout and stderr */
    struct cue *cue;
    struct snapshot files;
};

/* Arguments are separated by spaces. */
struct outcome outcome_of(const char *arguments, enum manner manner, struct call victim);
void outcome_free(struct outcome *outcome);

/* Runs it with no fault, and fails the test unless that succeeds. */
void run_unharmed(const char *arguments);

#endif
