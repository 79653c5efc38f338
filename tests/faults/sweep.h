/* Fault injection: runs a command repeatedly in the working directory, with a different library call failing
 * each time.
 *
 * With FDK_SKIP_SLOW=1, each sweep takes a sample that has every kind of call. With FDK_FAULTS=all, every
 * call of every sweep fails, in every mode. */
#ifndef FDK_TESTS_FAULTS_SWEEP_H
#define FDK_TESTS_FAULTS_SWEEP_H

#include "tests/faults/outcome.h"

enum coverage {
    EVERY_CALL,
    NEW_STACKS, /* one call for each call stack that no earlier sweep of this process has failed */
};

/* Prints every violation of invariants.h. If a run leaves unfinished files, a run with --resume must complete
 * the result. The directory is restored afterwards. */
void sweep(const char *arguments, enum coverage coverage);

/* How many runs of all sweeps have gone wrong. */
int sweep_violations(void);

/* Makes later and later writes fail until a run leaves slices to resume from, and keeps those. */
void leave_unfinished(const char *arguments);

#endif
