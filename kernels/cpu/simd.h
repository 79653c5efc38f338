/* Vectors of floats, 16 wide in a file that is compiled for AVX-512 and 8 wide in one for AVX2, so that one
 * source serves both. A quad is one of a vector's aligned groups of four lanes. */
#ifndef FDK_KERNELS_CPU_SIMD_H
#define FDK_KERNELS_CPU_SIMD_H

#include "kernels/cpu/instructions.h"

#include <immintrin.h>

#ifdef __AVX512F__
enum { LANES = 16 };
typedef __m512 floats;
typedef __m512i ints;
#define SIMD(operation) _mm512_##operation
#else
enum { LANES = 8 };
typedef __m256 floats;
typedef __m256i ints;
#define SIMD(operation) _mm256_##operation
#endif

enum { QUADS = LANES / 4 };

/* Forces a value into a register here. The compiler would otherwise load it again for each use. */
#define KEEP(vector) __asm__ volatile("" : "+v"(vector))

/* Unrolling keeps arrays of vectors in registers at -O2 too. Clang does so by itself. */
#ifdef __clang__
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

INLINE floats all(float value)
{
    return SIMD(set1_ps)(value);
}

INLINE ints whole(int value)
{
    return SIMD(set1_epi32)(value);
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return SIMD(fmadd_ps)(a, b, c);
}

INLINE floats blend(floats from, floats to, floats share)
{
    return multiply_add(share, to - from, from);
}

/* Of a position that is not negative. */
INLINE floats fraction(floats position)
{
#ifdef __AVX512F__
    return _mm512_reduce_ps(position, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
#else
    return position - _mm256_cvtepi32_ps(_mm256_cvttps_epi32(position));
#endif
}

/* Not a number becomes `low`. */
INLINE floats clamped(floats value, float low, float high)
{
    return SIMD(min_ps)(SIMD(max_ps)(value, all(low)), all(high));
}

/* Each quad from an address of its own. */
INLINE floats load_quads(const float *const from[QUADS])
{
#ifdef __AVX512F__
    floats quads = _mm512_castps128_ps512(_mm_loadu_ps(from[0]));
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from[1]), 1);
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from[2]), 2);
    return _mm512_insertf32x4(quads, _mm_loadu_ps(from[3]), 3);
#else
    return _mm256_set_m128(_mm_loadu_ps(from[1]), _mm_loadu_ps(from[0]));
#endif
}

/* Each pair of quads from an address of its own. */
INLINE floats load_pairs(const float *const from[QUADS / 2])
{
#ifdef __AVX512F__
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(from[0])), _mm256_loadu_ps(from[1]), 1);
#else
    return _mm256_loadu_ps(from[0]);
#endif
}

/* Fills each pair of quads with one value: values[0], values[4], and so on. */
INLINE floats spread_over_pairs(const float *values)
{
#ifdef __AVX512F__
    return _mm512_mask_broadcastss_ps(all(values[0]), 0xFF00, _mm_load_ss(values + 4));
#else
    return all(values[0]);
#endif
}

/* The first quad of each pair in a and then in b, and likewise the second. */
INLINE void split_pairs(floats a, floats b, floats *firsts, floats *seconds)
{
#ifdef __AVX512F__
    *firsts = _mm512_shuffle_f32x4(a, b, 0x88);
    *seconds = _mm512_shuffle_f32x4(a, b, 0xDD);
#else
    *firsts = _mm256_permute2f128_ps(a, b, 0x20);
    *seconds = _mm256_permute2f128_ps(a, b, 0x31);
#endif
}

#endif
