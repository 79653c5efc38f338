/* What a run owes its user, whichever call failed. */
#ifndef FDK_TESTS_FAULTS_VERDICT_H
#define FDK_TESTS_FAULTS_VERDICT_H

#include "tests/faults/outcome.h"

struct standard {
    struct snapshot before;
    struct outcome unharmed;
    bool is_batch; /* it has an error for each scan that failed, and one for itself */
};

/* NULL if all is well. Otherwise what is wrong, in text that lasts until the next call. */
const char *complaint_about(const struct outcome *outcome, const struct standard *standard);

/* Whether there is a NAME.partial, a NAME.resume or the like. */
bool has_unfinished_files(const struct snapshot *files);

#endif
