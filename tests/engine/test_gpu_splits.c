#include "tests/engine/splits.h"
#include "tests/support/gpu.h"
#include "tests/support/support.h"

/* Enough projections for several batches, even with four lanes. */
int main(void)
{
    return gpu_is_present() ? run_split_tests("0", 600) : EXIT_SKIPPED;
}
