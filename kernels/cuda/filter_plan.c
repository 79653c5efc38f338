#include "kernels/cuda/filter_plan.h"

#include <math.h>

/* Enough for about two blocks on every place that a large card has for one. */
static const uint64_t SCRATCH_BYTES = 32 * MIB;

/* Filtering a quad takes at most as long as this many texture fetches, for each point of the transform. */
enum { FETCHES_PER_POINT = 64 };

/* The pass that computes line integrals has the quads as its launch's second dimension, which every card
 * allows up to this size. */
enum { MOST_LAUNCH_QUADS = 65535 };

/* All passes have a radix of 16 but the first one or two. Those take what is left over, with any factor of 3
 * or 5 first, so that every stride is a power of two. */
static int next_radix(int length)
{
    int rest = length;
    while (rest % 16 == 0)
        rest /= 16;
    return rest == 1 ? 16 : rest <= 12 ? rest : rest % 5 == 0 ? 5 : 3;
}

static struct fft_passes fft_passes_of(int length)
{
    struct fft_passes passes = {0, 0};
    for (int rest = length; rest > INNER_RADIX; rest /= next_radix(rest))
        passes.radices |= (uint64_t)next_radix(rest) << 8 * passes.count++;
    return passes;
}

struct filter_plan filter_plan_of(const struct parameters *parameters, const struct texture_shape *shape,
                                  const struct device_limits *limits)
{
    const struct row_parameters *row = &parameters->row;
    const int length = row->transform_length;
    const int held_texels =
        parameters->layout.kind == TEXEL_QUARTER_TURNS ? shape->columns * shape->folds : 0;
    struct filter_plan plan = {.passes = fft_passes_of(length),
                               .workspace_bytes =
                                   round_up(slot_of(length) * 8 + EDGE_FIT_BYTES + held_texels * 4, 128)};
    plan.is_shared = plan.workspace_bytes <= limits->shared_bytes;
    plan.block_threads = int_min(round_up(length / INNER_RADIX, 32), MOST_FILTER_THREADS(plan.is_shared));

    const uint64_t quad_bytes = (uint64_t)row->columns * VIEW_MULTIPLE * sizeof(float);
    const uint64_t line_integral_bytes = needs_line_integral_pass(row) ? quad_bytes : 0;
    const uint64_t workspace_bytes = plan.is_shared ? 0 : (uint64_t)plan.workspace_bytes;
    plan.launch_quads =
        size_count(limits->fetches_per_launch, (uint64_t)length * FETCHES_PER_POINT, 1, MOST_LAUNCH_QUADS);
    if (line_integral_bytes + workspace_bytes > 0) {
        /* A small job must not need much memory. */
        const uint64_t job_bytes =
            size_times3(quad_bytes, row->filtered_rows, parameters->layout.packed_count / VIEW_MULTIPLE);
        plan.launch_quads = size_count(size_min(SCRATCH_BYTES, job_bytes / 8),
                                       line_integral_bytes + workspace_bytes, 1, plan.launch_quads);
    }
    plan.line_integral_bytes = line_integral_bytes * (uint64_t)plan.launch_quads;
    plan.workspaces_bytes = workspace_bytes * (uint64_t)plan.launch_quads;
    return plan;
}

void fft_fill_tables(struct fft_passes passes, int length, const float *spectrum, float *tables)
{
    float(*twiddles)[2] = (float(*)[2])tables;
    for (int index = 0; index < INNER_RADIX; index++)
        twiddles[index][0] = twiddles[index][1] = 0;
    for (int pass = 0, piece = length; pass < passes.count; piece /= fft_radix(passes, pass++)) {
        const int stride = piece / fft_radix(passes, pass);
        for (int index = stride; index < piece; index++) {
            const int exponent = index / stride * (index % stride);
            twiddles[index][0] = (float)cos(2 * M_PI * exponent / piece);
            twiddles[index][1] = (float)-sin(2 * M_PI * exponent / piece);
        }
    }

    float *gains = tables + 2 * (size_t)length;
    const int runs = length / INNER_RADIX;
    for (int frequency = 0; frequency < length; frequency++) {
        /* After decimation in frequency, a frequency's place has its digits in reverse. */
        int run = 0, rest = frequency;
        for (int pass = 0; pass < passes.count; rest /= fft_radix(passes, pass++))
            run = run * fft_radix(passes, pass) + rest % fft_radix(passes, pass);
        gains[(rest / 4 * runs + run) * 4 + rest % 4] = spectrum[frequency];
    }
}
