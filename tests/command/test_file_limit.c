/* A limit on the size of files: status 1, and nothing left of the run. */
#include "core/size.h"
#include "tests/command/workspace.h"

#include <sys/resource.h>

/* Less than a view, and so less than a slice. */
static void limit_files(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){2048, 2048});
}

static void assert_fails_cleanly(const char *arguments, const char *words)
{
    const uint64_t before = fingerprint(".");
    assert_one_error(
        program_finish(program_start((struct launch_options){.in_child = limit_files}, arguments)),
        STATUS_FAILED, words);
    assert_int_equal(fingerprint("."), before);
}

static void test_a_limit_on_the_size_of_files(void **state)
{
    (void)state;
    simulate_ball();
    const char *const runs[][2] = {{"scan.json --overwrite", "volume.tif"},
                                   {"scan.json --overwrite --set output.path=slices/", "slices"}};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        assert_fails_cleanly(runs[i][0], runs[i][1]);
        program_succeed("%s --set filter.window=hann", runs[i][0]);
        assert_fails_cleanly(runs[i][0], runs[i][1]);
    }
    assert_fails_cleanly("simulate scan.json --set projections.files=raw/new_*.tif --set "
                         "projections.flats=60000 --set projections.darks=0",
                         "raw/new_");
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(test_a_limit_on_the_size_of_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
