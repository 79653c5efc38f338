#include "tests/recon/splits.h"
#include "tests/support/gpu.h"
#include "tests/support/support.h"

/* Enough views for several batches, also with four to a layer. */
int main(void)
{
    return gpu_is_present() ? run_split_tests("0", 600) : EXIT_SKIPPED;
}
