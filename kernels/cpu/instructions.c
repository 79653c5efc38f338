#include "kernels/cpu/instructions.h"

#include <stdlib.h>
#include <string.h>

const char *instructions_keyword(enum instruction_set set)
{
    static const char *const keywords[INSTRUCTION_SETS] = {"plain", "avx2", "avx512"};
    return keywords[set];
}

const char *instructions_title(enum instruction_set set)
{
    static const char *const titles[INSTRUCTION_SETS] = {"plain C", "AVX2", "AVX-512"};
    return titles[set];
}

bool instructions_are_available(enum instruction_set set)
{
#ifdef FDK_HAVE_X86
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (set == INSTRUCTIONS_AVX2)
        return has_avx2;
    if (set == INSTRUCTIONS_AVX512)
        return has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
    return set == INSTRUCTIONS_PLAIN;
}

bool instructions_choose(enum instruction_set *set, struct error *error)
{
    enum instruction_set best = INSTRUCTIONS_AVX512;
    while (!instructions_are_available(best))
        best--;
    *set = best;
    const char *wanted = getenv(INSTRUCTIONS_VARIABLE);
    if (!wanted || !*wanted)
        return true;
    for (*set = INSTRUCTIONS_PLAIN; *set < INSTRUCTION_SETS; ++*set)
        if (strcmp(wanted, instructions_keyword(*set)) == 0)
            return *set <= best ||
                   REFUSE(error, INSTRUCTIONS_VARIABLE " asks for %s, but this processor goes only up to %s",
                          wanted, instructions_keyword(best));
    return REFUSE(error, INSTRUCTIONS_VARIABLE " is \"%s\"; use plain, avx2 or avx512, or leave it unset",
                  wanted);
}
