/* The C back end, cut up, against itself in one piece. It also keeps the harness working without a GPU. */
#include "tests/kernels/harness.h"

int main(void)
{
    return harness_check(backend_cpu());
}
