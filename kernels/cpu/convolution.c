/* A mixed-radix (2, 3, 4, 5) Cooley-Tukey FFT by decimation in frequency, the product with the spectrum, and
 * then the same stages undone in reverse order, so that no permutation is needed. */
#include "kernels/cpu/convolution.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>

enum { MOST_RADIX = 5, MOST_STAGES = 32 };

/* Pieces of this many columns fit in the first-level cache, and go through all their remaining stages there.
 */
enum { CACHED_COLUMNS = 128 };

struct phasor {
    float real, imaginary;
};

/* Cuts each piece of `length` columns into `radix` shorter ones. */
struct stage {
    int radix, length;
};

struct convolution {
    int length, stage_count, first_cached_stage;
    struct stage stages[MOST_STAGES + 1];
    float *gains;          /* in the transform's order */
    struct phasor roots[]; /* exp(-2 pi i n / length) */
};

uint64_t convolution_bytes(int length)
{
    return sizeof(struct convolution) + (uint64_t)length * (sizeof(struct phasor) + sizeof(float));
}

static int next_radix(int length)
{
    return length % 5 == 0 ? 5 : length % 3 == 0 ? 3 : length % 4 == 0 ? 4 : 2;
}

struct convolution *convolution_create(int length, const float *spectrum)
{
    struct convolution *plan = calloc(1, convolution_bytes(length));
    if (!plan)
        return NULL;
    plan->length = length;
    plan->gains = (float *)(plan->roots + length);
    for (int rest = length; rest > 1; rest /= next_radix(rest)) {
        plan->stages[plan->stage_count++] = (struct stage){next_radix(rest), rest};
        plan->first_cached_stage += rest > CACHED_COLUMNS;
    }
    for (int i = 0; i < length; i++) {
        const double angle_rad = -2 * M_PI * i / length;
        plan->roots[i] = (struct phasor){(float)cos(angle_rad), (float)sin(angle_rad)};
        /* A frequency's place has its digits in reverse. */
        int place = 0;
        for (int stage = 0, rest = i; stage < plan->stage_count; rest /= plan->stages[stage++].radix)
            place = place * plan->stages[stage].radix + rest % plan->stages[stage].radix;
        plan->gains[place] = spectrum[i];
    }
    return plan;
}

INLINE struct phasor plus(struct phasor a, struct phasor b)
{
    return (struct phasor){a.real + b.real, a.imaginary + b.imaginary};
}

INLINE struct phasor minus(struct phasor a, struct phasor b)
{
    return (struct phasor){a.real - b.real, a.imaginary - b.imaginary};
}

INLINE struct phasor scaled(struct phasor a, float factor)
{
    return (struct phasor){a.real * factor, a.imaginary * factor};
}

INLINE struct phasor times(struct phasor a, struct phasor b)
{
    return (struct phasor){a.real * b.real - a.imaginary * b.imaginary,
                           a.real * b.imaginary + a.imaginary * b.real};
}

/* Sets *first to even - i odd, and *second to even + i odd. */
INLINE void set_opposites(struct phasor even, struct phasor odd, struct phasor *first, struct phasor *second)
{
    *first = (struct phasor){even.real + odd.imaginary, even.imaginary - odd.real};
    *second = (struct phasor){even.real - odd.imaginary, even.imaginary + odd.real};
}

/* The transform of `radix` points. */
INLINE void butterfly(int radix, struct phasor *x)
{
    const struct phasor zeroth = x[0], sum = plus(x[1], x[radix - 1]), difference = minus(x[1], x[radix - 1]);
    if (radix == 2) {
        x[0] = plus(zeroth, x[1]);
        x[1] = minus(zeroth, x[1]);
    } else if (radix == 3) {
        x[0] = plus(zeroth, sum);
        set_opposites(plus(zeroth, scaled(sum, -0.5f)), scaled(difference, 0.86602540378f), &x[1], &x[2]);
    } else if (radix == 4) {
        set_opposites(minus(zeroth, x[2]), difference, &x[1], &x[3]);
        x[0] = plus(plus(zeroth, x[2]), sum);
        x[2] = minus(plus(zeroth, x[2]), sum);
    } else {
        const float cos_72 = 0.30901699437f, cos_144 = -0.80901699437f;
        const float sin_72 = 0.95105651630f, sin_144 = 0.58778525229f;
        const struct phasor inner_sum = plus(x[2], x[3]), inner_difference = minus(x[2], x[3]);
        x[0] = plus(zeroth, plus(sum, inner_sum));
        set_opposites(plus(zeroth, plus(scaled(sum, cos_72), scaled(inner_sum, cos_144))),
                      plus(scaled(difference, sin_72), scaled(inner_difference, sin_144)), &x[1], &x[4]);
        set_opposites(plus(zeroth, plus(scaled(sum, cos_144), scaled(inner_sum, cos_72))),
                      minus(scaled(difference, sin_144), scaled(inner_difference, sin_72)), &x[2], &x[3]);
    }
}

/* With its real and imaginary parts exchanged, a forward transform is an inverse one. */
INLINE void run_butterflies(const struct convolution *plan, int radix, int length, bool is_inverse,
                            struct batch_column *columns, int count)
{
    const ptrdiff_t stride = length / radix, root_step = plan->length / length;
    for (struct batch_column *piece = columns; piece < columns + count; piece += length)
        for (ptrdiff_t i = 0; i < stride; i++) {
            struct phasor roots[MOST_RADIX];
            for (int k = 1; k < radix; k++)
                roots[k] = plan->roots[k * i * root_step];
            INDEPENDENT
            for (int row = 0; row < BATCH_ROWS; row++) {
                struct phasor x[MOST_RADIX];
                for (int k = 0; k < radix; k++) {
                    const struct batch_column *column = &piece[i + k * stride];
                    x[k] = (struct phasor){column->parts[is_inverse][row], column->parts[!is_inverse][row]};
                    if (is_inverse && k > 0)
                        x[k] = times(x[k], roots[k]);
                }
                butterfly(radix, x);
                for (int k = 0; k < radix; k++) {
                    if (!is_inverse && k > 0)
                        x[k] = times(x[k], roots[k]);
                    piece[i + k * stride].parts[is_inverse][row] = x[k].real;
                    piece[i + k * stride].parts[!is_inverse][row] = x[k].imaginary;
                }
            }
        }
}

/* Stages `first` to `end` - 1, or their inverses from the last to the first. */
INLINE void run_stages(const struct convolution *plan, int first, int end, bool is_inverse,
                       struct batch_column *columns, int count)
{
    for (int i = first; i < end; i++) {
        const struct stage stage = plan->stages[is_inverse ? first + end - 1 - i : i];
        if (stage.radix == 4)
            run_butterflies(plan, 4, stage.length, is_inverse, columns, count);
        else if (stage.radix == 2)
            run_butterflies(plan, 2, stage.length, is_inverse, columns, count);
        else if (stage.radix == 3)
            run_butterflies(plan, 3, stage.length, is_inverse, columns, count);
        else
            run_butterflies(plan, 5, stage.length, is_inverse, columns, count);
    }
}

INLINE void run(const struct convolution *plan, struct batch_column *columns)
{
    const int cached = plan->first_cached_stage, count = plan->stages[cached].length;
    run_stages(plan, 0, cached, false, columns, plan->length);
    for (int first = 0; first < plan->length; first += count) {
        run_stages(plan, cached, plan->stage_count, false, columns + first, count);
        for (int i = first; i < first + count; i++) {
            const float gain = plan->gains[i];
            for (int part = 0; part < 2; part++)
                for (int row = 0; row < BATCH_ROWS; row++)
                    columns[i].parts[part][row] *= gain;
        }
        run_stages(plan, cached, plan->stage_count, true, columns + first, count);
    }
    run_stages(plan, 0, cached, true, columns, plan->length);
}

FOR_AVX512 static void run_avx512(const struct convolution *plan, struct batch_column *columns)
{
    run(plan, columns);
}

FOR_AVX2 static void run_avx2(const struct convolution *plan, struct batch_column *columns)
{
    run(plan, columns);
}

void convolution_run(const struct convolution *convolution, enum instruction_set instructions,
                     struct batch_column *columns)
{
    if (instructions == INSTRUCTIONS_AVX512)
        run_avx512(convolution, columns);
    else if (instructions == INSTRUCTIONS_AVX2)
        run_avx2(convolution, columns);
    else
        run(convolution, columns);
}
