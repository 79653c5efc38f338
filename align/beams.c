#include "align/beams.h"

#include "align/seam.h"
#include "kernels/cpu/instructions.h"

#include <string.h>

enum { LANES = 8 };

/* The cubic B-spline's weights, and those of its derivatives, for the taps from `first` on. */
struct spline {
    int first;
    double value[TAPS], slope[TAPS], curvature[TAPS];
};

static struct spline spline_at(double position)
{
    const double whole = floor(position), t = position - whole, u = 1 - t;
    return (struct spline){
        (int)whole - 1,
        {u * u * u / 6, 2.0 / 3 - t * t * (1 - t / 2), 2.0 / 3 - u * u * (1 - u / 2), t * t * t / 6},
        {-u * u / 2, t * (1.5 * t - 2), u * (2 - 1.5 * u), t * t / 2},
        {u, 3 * t - 2, 3 * u - 2, t}};
}

static void add_four(const float *const lines[TAPS], const float weights[TAPS], int count,
                     float *restrict sums)
{
    const float *restrict a = lines[0], *restrict b = lines[1], *restrict c = lines[2],
                          *restrict d = lines[3];
    const float wa = weights[0], wb = weights[1], wc = weights[2], wd = weights[3];
    for (int i = 0; i < count; i++)
        sums[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i]);
}

INLINE void read_probe(const struct stack *stack, double column, double row, const struct probe *probe,
                       float *trace)
{
    const struct spline across = spline_at(column), down = spline_at(row);
    const int count = stack->slots.count;
    float *middle = trace + count + TAPS;
    memset(middle, 0, (size_t)count * sizeof *middle);
    for (int j = 0; j < TAPS; j++) {
        const float *lines[TAPS];
        float weights[TAPS];
        for (int i = 0; i < TAPS; i++) {
            lines[i] = stack_line(stack, int_clamp(across.first + i, 0, stack->columns - 1),
                                  int_clamp(down.first + j, 0, stack->rows - 1));
            weights[i] =
                (float)(across.value[i] * (probe->value * down.value[j] + probe->slope[1] * down.slope[j] +
                                           probe->curvature[1] * down.curvature[j]) +
                        down.value[j] *
                            (probe->slope[0] * across.slope[i] + probe->curvature[0] * across.curvature[i]) +
                        probe->twist * across.slope[i] * down.slope[j]);
        }
        add_four(lines, weights, count, middle);
    }
    if (stack->slots.is_closed) {
        memcpy(middle + count, middle, (size_t)count * sizeof *middle);
        for (int i = 0; i < TAPS; i++)
            middle[2 * count + i] = middle[i % count];
    }
}

FOR_AVX2 static void read_probe_avx2(const struct stack *stack, double column, double row,
                                     const struct probe *probe, float *trace)
{
    read_probe(stack, column, row, probe, trace);
}

void trace_probe(const struct stack *stack, double column, double row, const struct probe *probe,
                 float *trace)
{
    if (instructions_are_available(INSTRUCTIONS_AVX2))
        read_probe_avx2(stack, column, row, probe, trace);
    else
        read_probe(stack, column, row, probe, trace);
}

struct beam_taps beam_taps_at(const struct slots *slots, int half, double lag_rad)
{
    if (slots->seam_taps)
        return seam_taps_at(slots, half, lag_rad);
    const struct spline spline = spline_at(slots_position(slots, half, lag_rad));
    /* Beams that a short scan does not hold are never used, so it does not matter what they are made of. */
    struct beam_taps taps = {.first = slots->is_closed
                                          ? (spline.first % slots->count + slots->count) % slots->count
                                          : int_clamp(spline.first, -slots->count - TAPS, slots->count)};
    for (int i = 0; i < TAPS; i++) {
        taps.value[i] = (float)spline.value[i];
        taps.rate[i] = (float)spline.slope[i];
    }
    return taps;
}

void trace_to_beams(const struct slots *slots, const float *trace, const struct beam_taps *taps, bool is_rate,
                    float *beams)
{
    const float *lines[TAPS];
    for (int i = 0; i < TAPS; i++)
        lines[i] = trace + slots->count + TAPS + taps->first + i;
    memset(beams, 0, (size_t)slots->beams.count * sizeof *beams);
    add_four(lines, is_rate ? taps->rate : taps->value, slots->beams.count, beams);
}

static double lanes_total(const float lanes[LANES])
{
    return ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) + ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]));
}

/* Separate lanes let the compiler use vectors without reordering the additions. */
double beams_dot(const float *a, const float *b, int count)
{
    float lanes[LANES] = {0}, rest = 0;
    for (; count >= LANES; count -= LANES, a += LANES, b += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += a[lane] * b[lane];
    for (int i = 0; i < count; i++)
        rest += a[i] * b[i];
    return lanes_total(lanes) + rest;
}

double beams_sum(const float *a, int count)
{
    float lanes[LANES] = {0}, rest = 0;
    for (; count >= LANES; count -= LANES, a += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += a[lane];
    for (int i = 0; i < count; i++)
        rest += a[i];
    return lanes_total(lanes) + rest;
}
