/* The CUDA kernels against the C ones. It is small enough to run under compute-sanitizer. */
#include "tests/kernels/harness.h"
#include "tests/support/gpu.h"
#include "tests/support/support.h"

int main(void)
{
    return gpu_is_present() ? harness_check(backend_cuda()) : EXIT_SKIPPED;
}
