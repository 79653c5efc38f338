/* Wraps the backprojection's launch in a copy of the program. For a volume of a certain width the kernel gets
 * a null slab, so a real GPU reports a real fault. That destroys this process's CUDA context and no other. */
#include "kernels/cuda/launch.h"
#include "tests/faults/widths.h"

typedef cudaError_t launcher(const struct backproject_launch *launch, cudaStream_t stream);
launcher real_launch __asm__("__real_launch_backproject");
launcher faulting_launch __asm__("__wrap_launch_backproject");

cudaError_t faulting_launch(const struct backproject_launch *launch, cudaStream_t stream)
{
    struct backproject_launch changed = *launch;
    if (launch->size_x == FAULTING_WIDTH)
        changed.voxels = NULL;
    return real_launch(&changed, stream);
}
