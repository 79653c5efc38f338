#include "kernels/cpu/instructions.h"
#include "tests/support/support.h"

#include <stdlib.h>

static void refuses_an_unknown_instruction_set(void **state)
{
    (void)state;
    enum instruction_set set;
    struct error error;
    setenv(INSTRUCTIONS_VARIABLE, "avx", true);
    assert_error(instructions_choose(&set, &error), &error, ERROR_REFUSED, "use plain, avx2 or avx512");
    unsetenv(INSTRUCTIONS_VARIABLE);
    assert_ok(instructions_choose(&set, &error), &error);
    assert_true(instructions_are_available(set));
    assert_true(set == INSTRUCTIONS_AVX512 || !instructions_are_available(set + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(refuses_an_unknown_instruction_set)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
