/* What must hold after any run, whichever call failed: no crash, hang or leak; each result either wholly new
 * or wholly as before; and an error that names the cause. */
#ifndef FDK_TESTS_FAULTS_INVARIANTS_H
#define FDK_TESTS_FAULTS_INVARIANTS_H

#include "tests/faults/outcome.h"

/* The files before the run, and the outcome of the same run without a fault. */
struct baseline {
    struct snapshot before;
    struct outcome fault_free;
    bool is_batch; /* it has an error for each scan that failed, and one for itself */
};

/* NULL if all invariants hold. Otherwise a description of the violation, valid until the next call. */
const char *find_violation(const struct outcome *outcome, const struct baseline *baseline);

/* Whether there is a NAME.partial, a NAME.resume or the like. */
bool has_unfinished_files(const struct snapshot *files);

#endif
