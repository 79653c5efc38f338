/* Each of the CPU's instruction sets, whole and cut up, against plain C in one piece. */
#include "tests/kernels/harness.h"

int main(void)
{
    return harness_check(backend_cpu());
}
