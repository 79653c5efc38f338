/* The fuzz targets without libFuzzer, in every build. */
#include "core/text.h"
#include "tests/fuzz/target.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

/* A seed must be accepted, or the fuzzer would never get past the parser's first checks. Its truncations must
 * do no harm. */
static void try_seed(const struct fuzz_target *target, int index)
{
    enum { CUTS = 16 };
    struct path path = {""};
    text_append(path.text, sizeof path.text, ".seeds/seed-%d", index);
    size_t bytes = 0;
    char *input = read_whole(path.text, &bytes);
    struct error error;
    require(input && target_try(target, input, bytes, &error), "%s, seed %d: %s", target->name, index,
            input ? error.message : "it is missing");
    for (size_t cut = 0; cut < CUTS; cut++)
        (void)target_try(target, input, bytes * cut / CUTS, &error);
    free(input);
}

/* findings/NAME/ holds the inputs that once broke that target. */
static void try_findings(const struct fuzz_target *target)
{
    struct path pattern = {""};
    text_append(pattern.text, sizeof pattern.text, "%s/tests/fuzz/findings/%s/*", FDK_SOURCE_DIR,
                target->name);
    glob_t findings = {0};
    glob(pattern.text, 0, NULL, &findings);
    for (size_t i = 0; i < findings.gl_pathc; i++) {
        size_t bytes = 0;
        char *input = read_whole(findings.gl_pathv[i], &bytes);
        struct error error;
        print_message("%s\n", findings.gl_pathv[i]);
        (void)target_try(target, input, bytes, &error);
        free(input);
    }
    globfree(&findings);
}

static void seeds_are_accepted_and_findings_do_no_harm(void **state)
{
    (void)state;
    const struct fuzz_target *target = NULL;
    for (int i = 0; (target = target_at(i)); i++) {
        void *scratch = NULL;
        require(enter_scratch_folder(&scratch) == 0 && mkdir(".seeds", 0777) == 0, "no scratch folder");
        const int count = target_write_seeds(target, ".seeds");
        require(count > 0, "%s has no seeds", target->name);
        for (int seed = 0; seed < count; seed++)
            try_seed(target, seed);
        try_findings(target);
        assert_int_equal(leave_scratch_folder(&scratch), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(seeds_are_accepted_and_findings_do_no_harm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
