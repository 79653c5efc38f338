/* Runs a command over and over in the working directory, with another of its calls failing each time.
 *
 * With FDK_SKIP_SLOW=1 each sweep takes a sample that has every kind of call. FDK_FAULTS=all in the
 * environment fails every call of every sweep, in every manner. */
#ifndef FDK_TESTS_FAULTS_SWEEP_H
#define FDK_TESTS_FAULTS_SWEEP_H

#include "tests/faults/outcome.h"

enum coverage {
    EVERY_CALL,
    NEW_STACKS, /* one call for each call stack that no earlier sweep of this process has failed */
};

/* Prints each way in which the program falls short of verdict.h. If a run leaves
 * unfinished files, one with --resume must complete the result. The directory is left as it was. */
void sweep(const char *arguments, enum coverage coverage);

/* How many runs of all sweeps have gone wrong. */
int sweep_complaints(void);

/* Fails ever later writes until the run leaves slices to resume from, and keeps those. */
void leave_unfinished(const char *arguments);

#endif
