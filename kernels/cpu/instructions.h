/* The sets of instructions that the CPU's kernels are built for, and the choice among them at run time. */
#ifndef FDK_KERNELS_CPU_INSTRUCTIONS_H
#define FDK_KERNELS_CPU_INSTRUCTIONS_H

#include "core/error.h"

enum instruction_set { INSTRUCTIONS_PLAIN, INSTRUCTIONS_AVX2, INSTRUCTIONS_AVX512, INSTRUCTION_SETS };

/* The environment variable that overrules the choice, with one of the keywords. */
#define INSTRUCTIONS_VARIABLE "FDKRECON_CPU"

const char *instructions_keyword(enum instruction_set set);
const char *instructions_title(enum instruction_set set);
bool instructions_are_available(enum instruction_set set);
bool instructions_choose(enum instruction_set *set, struct error *error);

/* A function with one of these attributes is compiled for that instruction set, with all that it inlines. The
 * build forbids reordering and fusing arithmetic, so each version of the same source gives the same bits. */
#ifdef FDK_HAVE_X86
#define FOR_AVX2 __attribute__((flatten, target("avx2,fma")))
#define FOR_AVX512 __attribute__((flatten, target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")))
#else
#define FOR_AVX2
#define FOR_AVX512
#endif
#define INLINE static inline __attribute__((always_inline))

/* Tells the compiler that the next loop's iterations touch separate memory, so that it may vectorise it. */
#ifdef __clang__
/* It is a permission, so a loop that stays scalar, as under a sanitiser, needs no warning. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#endif
