// What the kernels that read raw samples share, for CUDA files only.
#ifndef FDK_KERNELS_CUDA_RAW_ROWS_H
#define FDK_KERNELS_CUDA_RAW_ROWS_H

#include "kernels/cuda/launch.h"
#include "kernels/row.h"

// `quad` counts from the launch's first.
static __device__ half_quad place_of(const filter_launch &launch, int quad, int half)
{
    return half_quad_of(launch.slab.filtered_rows, launch.first_quad + quad, half);
}

static __device__ raw_band band_of(const filter_launch &launch, int position)
{
    return {launch.raw + position * launch.raw_band_bytes, launch.gains, launch.slab.raw_rows.first};
}

// The line integrals of a half quad in the scratch: for each column, those of its two views.
static __device__ float *line_integrals_of(const filter_launch &launch, int quad, int half)
{
    return launch.line_integrals + (size_t)(2 * quad + half) * 2 * launch.parameters.columns;
}

static __device__ void count_status(const filter_launch &launch, int position, int filtered_row,
                                    pixel_status status)
{
    const span rows = launch.slab.counted_rows;
    const span views = launch.slab.counted_views;
    if (status == PIXEL_KEPT ||
        (unsigned)(launch.first_view + position - views.first) >= (unsigned)views.count ||
        filtered_row < rows.first || filtered_row >= rows.first + rows.count)
        return;
        // With an address that is known to be the same, the compiler adds up a warp's counts before it goes
        // to memory.
#pragma unroll
    for (int kind = PIXEL_FILLED; kind < PIXEL_STATUSES; kind++)
        if (status == kind)
            atomicAdd(&launch.counters->counts[kind], 1ULL);
}

#endif
