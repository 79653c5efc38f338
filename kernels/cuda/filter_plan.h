/* What the GPU's filter decides on the host: the passes of its FFT and their tables, where a block keeps its
 * row, and the size of a launch. These are pure functions that need no CUDA, so they are built and tested
 * everywhere.
 *
 * The filter works on quads: the same row of four consecutive views. A quad's halves are two complex rows,
 * each with one view as its real part and the next as its imaginary part. The ramp's spectrum is real, so the
 * convolution keeps the two apart. */
#ifndef FDK_KERNELS_CUDA_FILTER_PLAN_H
#define FDK_KERNELS_CUDA_FILTER_PLAN_H

#include "kernels/cuda/tiling.h"

enum {
    INNER_RADIX = 16,     /* of the FFT's last pass; every transform length is a multiple of it */
    SLOT_GAP = 2,         /* see slot_of() */
    EDGE_FIT_BYTES = 128, /* room for the fits of a complex row's four edges; see kernels/truncation.h */
};

/* The radices of the passes before the inner one, a byte each, from the lowest byte up. */
struct fft_passes {
    uint64_t radices;
    int count;
};

PORTABLE int fft_radix(struct fft_passes passes, int pass)
{
    return (int)(passes.radices >> 8 * pass & 0xFF);
}

/* Where a block keeps element `index` of its complex row. In the inner pass each thread takes INNER_RADIX
 * consecutive elements, two at a time. A gap after each such run puts the threads on different banks of
 * shared memory.
 */
PORTABLE int slot_of(int index)
{
    return index + (int)((unsigned)index / INNER_RADIX) * SLOT_GAP;
}

/* A thread needs 64 registers for a workspace in shared memory, and twice as many for one in the scratch,
 * whose addresses are longer. */
#define MOST_FILTER_THREADS(is_shared) ((is_shared) ? 1024 : 256)

struct filter_plan {
    struct fft_passes passes;
    int block_threads; /* a block filters one quad */
    /* A block's workspace holds a complex row, the fits of its edges and, if a texel has four views, the
     * first two channels of a row of texels. It is in shared memory if it fits there, or else in the scratch.
     */
    int workspace_bytes;
    bool is_shared;
    int launch_quads;
    /* The scratch has two parts, each for launch_quads quads. Either may be empty. */
    uint64_t line_integral_bytes, workspaces_bytes;
};

/* Whether a kernel of its own computes the line integrals, before the filter's. It does where each depends on
 * several neighbours, which takes more registers than the filter's kernel has. */
PORTABLE bool needs_line_integral_pass(const struct row_parameters *row)
{
    return row->is_resampled || row->repair.removes_zingers;
}

struct filter_plan filter_plan_of(const struct parameters *parameters, const struct texture_shape *shape,
                                  const struct device_limits *limits);

/* The most views that go through the steps of Katsevich's filter together. */
enum { KATSEVICH_VIEWS = 32 };

/* For that many: their weighted images and the previous view's, and their lines before and after the
 * convolution. */
static inline uint64_t katsevich_scratch_bytes(const struct parameters *parameters, int views)
{
    const struct kappa_lines *lines = &parameters->lines;
    return size_times3(lines->columns.count,
                       (uint64_t)parameters->row.filtered_rows * (views + 1) + 2ULL * lines->count * views,
                       sizeof(float));
}

/* The FFT's tables take this many floats for each point of the transform. */
enum { FFT_TABLE_FLOATS = 3 };

/* Fills two tables, one after the other:
 *
 * - `length` complex twiddle factors. A pass of radix r cuts pieces of r s elements into pieces of s. It
 * finds exp(-2 pi i k n / (r s)) at index k s + n, for 0 < k < r and n < s. Those ranges do not overlap.
 * - The `length` gains of the spectrum, in the order in which the inner pass reads them: four at a time, for
 *   one run of INNER_RADIX elements after another, and then the next four of each run. */
void fft_fill_tables(struct fft_passes passes, int length, const float *spectrum, float *tables);

struct half_quad {
    int position; /* in the batch, of the first of its two views */
    int filtered_row;
};

/* Quads are numbered through the slab's filtered rows, for one group of views after another. */
PORTABLE struct half_quad half_quad_of(struct span filtered_rows, int quad, int half)
{
    const struct half_quad result = {quad / filtered_rows.count * VIEW_MULTIPLE + 2 * half,
                                     filtered_rows.first + quad % filtered_rows.count};
    return result;
}

#endif
