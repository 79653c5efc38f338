// The circular convolution of one complex row by the threads of a block, for CUDA files only.
//
// It is a Cooley-Tukey FFT by decimation in frequency, the product with the spectrum, and the same passes
// undone in reverse order, so that nothing is reordered. In a pass each thread loads up to 16 elements,
// transforms them in registers, and stores them where they were. The last pass forwards, the product and the
// first pass back share their load and store. kernels/cuda/filter_plan.h has the passes and the tables.
#ifndef FDK_KERNELS_CUDA_CONVOLUTION_H
#define FDK_KERNELS_CUDA_CONVOLUTION_H

#include "kernels/cuda/launch.h"

#define INLINED static __device__ __forceinline__

INLINED float2 operator+(float2 a, float2 b)
{
    return {a.x + b.x, a.y + b.y};
}

INLINED float2 operator-(float2 a, float2 b)
{
    return {a.x - b.x, a.y - b.y};
}

INLINED float2 operator*(float2 a, float factor)
{
    return {a.x * factor, a.y * factor};
}

INLINED float2 operator*(float2 a, float2 b)
{
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

INLINED float2 times_minus_i(float2 a)
{
    return {a.y, -a.x};
}

// With the real and imaginary parts exchanged before and after it, a forward transform is an inverse one.
INLINED float2 exchanged(float2 a)
{
    return {a.y, a.x};
}

// exp(-2 pi i k / Count), from Taylor's series, since cos() and sin() are not constexpr.
template <int Count> struct roots_of_unity {
    float real[Count], imaginary[Count];

    __host__ __device__ constexpr roots_of_unity() : real(), imaginary()
    {
        for (int k = 0; k < Count; k++) {
            double sums[2] = {0, 0}, term = 1;
            for (int power = 0; power < 40; power++) {
                sums[power % 2] += power % 4 < 2 ? term : -term;
                term *= -2 * M_PI * k / Count / (power + 1);
            }
            real[k] = (float)sums[0];
            imaginary[k] = (float)sums[1];
        }
    }
};

// Multiplies by exp(-2 pi i k / Count). `k` must be a constant once loops are unrolled.
template <int Count> INLINED float2 rotated(float2 a, int k)
{
    constexpr roots_of_unity<Count> roots;
    if (k == 0 || 4 * k == Count)
        return k == 0 ? a : times_minus_i(a);
    return 2 * k == Count ? a * -1 : a * float2{roots.real[k], roots.imaginary[k]};
}

// The discrete Fourier transforms of a few points, in place and in the natural order.

INLINED void transform(float2 (&x)[2])
{
    const float2 sum = x[0] + x[1];
    x[1] = x[0] - x[1];
    x[0] = sum;
}

INLINED void transform(float2 (&x)[3])
{
    const float2 sum = x[1] + x[2];
    const float2 even = x[0] - sum * 0.5f, odd = times_minus_i(x[1] - x[2]) * 0.86602540378f;
    x[0] = x[0] + sum;
    x[1] = even + odd;
    x[2] = even - odd;
}

INLINED void transform(float2 (&x)[4])
{
    const float2 sums[2] = {x[0] + x[2], x[1] + x[3]}, even = x[0] - x[2], odd = times_minus_i(x[1] - x[3]);
    x[0] = sums[0] + sums[1];
    x[1] = even + odd;
    x[2] = sums[0] - sums[1];
    x[3] = even - odd;
}

INLINED void transform(float2 (&x)[5])
{
    const float cos_72 = 0.30901699437f, cos_144 = -0.80901699437f;
    const float sin_72 = 0.95105651630f, sin_144 = 0.58778525229f;
    const float2 sums[2] = {x[1] + x[4], x[2] + x[3]};
    const float2 differences[2] = {times_minus_i(x[1] - x[4]), times_minus_i(x[2] - x[3])};
    const float2 evens[2] = {x[0] + sums[0] * cos_72 + sums[1] * cos_144,
                             x[0] + sums[0] * cos_144 + sums[1] * cos_72};
    const float2 odds[2] = {differences[0] * sin_72 + differences[1] * sin_144,
                            differences[0] * sin_144 - differences[1] * sin_72};
    x[0] = x[0] + sums[0] + sums[1];
    x[1] = evens[0] + odds[0];
    x[2] = evens[1] + odds[1];
    x[3] = evens[1] - odds[1];
    x[4] = evens[0] - odds[0];
}

// A larger even count is one Cooley-Tukey step over those above.
template <int Count> INLINED void transform(float2 (&x)[Count])
{
    constexpr int FIRST = Count % 4 == 0 ? 4 : 2, SECOND = Count / FIRST;
    float2 pieces[FIRST][SECOND];
#pragma unroll
    for (int n = 0; n < SECOND; n++) {
        float2 column[FIRST];
#pragma unroll
        for (int k = 0; k < FIRST; k++)
            column[k] = x[k * SECOND + n];
        transform(column);
#pragma unroll
        for (int k = 0; k < FIRST; k++)
            pieces[k][n] = rotated<Count>(column[k], k * n);
    }
#pragma unroll
    for (int k = 0; k < FIRST; k++) {
        transform(pieces[k]);
#pragma unroll
        for (int n = 0; n < SECOND; n++)
            x[n * FIRST + k] = pieces[k][n];
    }
}

struct complex_row {
    float2 *slots; // see slot_of()
    int length;
    const float2 *twiddles;
    const float4 *gains;
};

// Cuts each piece of Radix * stride elements into Radix pieces, or undoes that. The stride is a power of two,
// and at least INNER_RADIX.
template <int Radix, bool IsInverse> INLINED void run_butterflies(const complex_row &row, int stride)
{
    const int slot_stride = slot_of(stride), count = (int)((unsigned)row.length / Radix);
#pragma unroll 1
    for (int butterfly = threadIdx.x; butterfly < count; butterfly += blockDim.x) {
        const int n = butterfly & (stride - 1);
        float2 *slots = row.slots + slot_of((butterfly - n) * Radix + n);
        // A product is cheaper than a load, and the part of the table that is read stays in the cache.
        float2 twiddles[Radix];
#pragma unroll
        for (int k = 1; k < Radix; k++)
            twiddles[k] = k < 4 || k % 4 == 0 ? __ldg(row.twiddles + (unsigned)(k * stride + n))
                                              : twiddles[k % 4] * twiddles[k - k % 4];
        float2 x[Radix];
#pragma unroll
        for (int k = 0; k < Radix; k++) {
            x[k] = IsInverse ? exchanged(slots[k * slot_stride]) : slots[k * slot_stride];
            if (IsInverse && k > 0)
                x[k] = x[k] * twiddles[k];
        }
        transform(x);
#pragma unroll
        for (int k = 0; k < Radix; k++) {
            if (!IsInverse && k > 0)
                x[k] = x[k] * twiddles[k];
            slots[k * slot_stride] = IsInverse ? exchanged(x[k]) : x[k];
        }
    }
}

// `stride` is that of the pass before, in the order in which they run, and is updated for the next.
template <int Radix, bool IsInverse> INLINED void run_pass(const complex_row &row, int &stride)
{
    stride = IsInverse ? stride : (int)((unsigned)stride / Radix);
    run_butterflies<Radix, IsInverse>(row, stride);
    stride = IsInverse ? stride * Radix : stride;
}

template <bool IsInverse> INLINED void run_pass(const complex_row &row, int radix, int &stride)
{
    switch (radix) {
    case 2:
        return run_pass<2, IsInverse>(row, stride);
    case 3:
        return run_pass<3, IsInverse>(row, stride);
    case 4:
        return run_pass<4, IsInverse>(row, stride);
    case 5:
        return run_pass<5, IsInverse>(row, stride);
    case 6:
        return run_pass<6, IsInverse>(row, stride);
    case 8:
        return run_pass<8, IsInverse>(row, stride);
    case 10:
        return run_pass<10, IsInverse>(row, stride);
    case 12:
        return run_pass<12, IsInverse>(row, stride);
    default:
        return run_pass<16, IsInverse>(row, stride);
    }
}

INLINED void run_inner_passes(const complex_row &row)
{
    const int runs = (int)((unsigned)row.length / INNER_RADIX);
#pragma unroll 1
    for (int run = threadIdx.x; run < runs; run += blockDim.x) {
        float4 *pairs = reinterpret_cast<float4 *>(row.slots + slot_of(run * INNER_RADIX));
        float2 x[INNER_RADIX];
#pragma unroll
        for (int k = 0; k < INNER_RADIX; k += 2) {
            const float4 pair = pairs[k / 2];
            x[k] = {pair.x, pair.y};
            x[k + 1] = {pair.z, pair.w};
        }
        transform(x);
#pragma unroll
        for (int k = 0; k < INNER_RADIX; k += 4) {
            const float4 gains = __ldg(row.gains + k / 4 * runs + run);
            x[k] = exchanged(x[k]) * gains.x;
            x[k + 1] = exchanged(x[k + 1]) * gains.y;
            x[k + 2] = exchanged(x[k + 2]) * gains.z;
            x[k + 3] = exchanged(x[k + 3]) * gains.w;
        }
        transform(x);
#pragma unroll
        for (int k = 0; k < INNER_RADIX; k += 2)
            pairs[k / 2] = {x[k].y, x[k].x, x[k + 1].y, x[k + 1].x};
    }
}

// A pass of radix 16 next to the inner ones works within pieces of 256 elements, and the same 16 threads take
// a piece in all of them.
INLINED void synchronize_beside_inner_passes(const complex_row &row)
{
    if (row.length % 256 == 0)
        __syncwarp();
    else
        __syncthreads();
}

// All threads of the block call this, after a barrier. It ends with one.
INLINED void convolve(const complex_row &row, fft_passes passes)
{
    int stride = row.length;
#pragma unroll 1
    for (int pass = 0; pass < passes.count; pass++) {
        if (pass > 0)
            __syncthreads();
        run_pass<false>(row, fft_radix(passes, pass), stride);
    }
    synchronize_beside_inner_passes(row);
    run_inner_passes(row);
    synchronize_beside_inner_passes(row);
#pragma unroll 1
    for (int pass = passes.count; pass > 0; pass--) {
        run_pass<true>(row, fft_radix(passes, pass - 1), stride);
        __syncthreads();
    }
}

#endif
