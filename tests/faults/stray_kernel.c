/* Stands before the backprojection in a copy of the program. For a volume of a certain width, the kernel gets
 * no slab to write to, so a real card reports a real fault. That ends this process's context and no other. */
#include "kernels/cuda/launch.h"
#include "tests/faults/widths.h"

typedef cudaError_t launcher(const struct backproject_launch *launch, cudaStream_t stream);
launcher real_launch __asm__("__real_launch_backproject");
launcher stray_launch __asm__("__wrap_launch_backproject");

cudaError_t stray_launch(const struct backproject_launch *launch, cudaStream_t stream)
{
    struct backproject_launch changed = *launch;
    if (launch->size_x == FAULTING_WIDTH)
        changed.voxels = NULL;
    return real_launch(&changed, stream);
}
