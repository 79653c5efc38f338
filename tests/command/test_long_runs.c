/* What happens while a run is under way: progress, signals, and a second run. */
#include "core/size.h"
#include "core/text.h"
#include "tests/command/workspace.h"

#include <regex.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void await_file(const char *path)
{
    for (int waited_ms = 0; !file_exists(path); waited_ms++) {
        require(waited_ms < 60000, "%s never appeared", path);
        usleep(1000);
    }
}

static void stop(struct process *process, int signal_number, const char *name)
{
    assert_int_equal(kill(process->id, signal_number), 0);
    assert_one_error(program_finish(process), STATUS_SIGNAL_BASE + signal_number, name);
}

static void assert_matches(const char *text, const char *pattern)
{
    regex_t expression;
    assert_int_equal(regcomp(&expression, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);
    const bool matches = regexec(&expression, text, 0, NULL, 0) == 0;
    regfree(&expression);
    require(matches, "nothing matches %s in:\n%s", pattern, text);
}

static void test_a_signal_leaves_the_old_result(void **state)
{
    (void)state;
    const char *job = simulate_long_job();
    const struct {
        int signal_number;
        const char *name, *output, *sign_of_work;
    } cases[] = {{SIGINT, "SIGINT", "volume.tif", "volume.tif.partial"},
                 {SIGTERM, "SIGTERM", "slices/", "slices.partial/slice_00000.tif"},
                 {SIGHUP, "SIGHUP", "volume.tif", "volume.tif.partial"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char arguments[1024] = "";
        text_append(arguments, sizeof arguments, "%s --json --overwrite --set output.path=%s", job,
                    cases[i].output);
        program_succeed("%s --set volume.size=[8,8,2]", arguments);
        const uint64_t before = fingerprint(cases[i].output);
        struct process *process = program_start((struct launch_options){0}, arguments);
        await_file(cases[i].sign_of_work);
        stop(process, cases[i].signal_number, cases[i].name);
        assert_int_equal(fingerprint(cases[i].output), before);
        assert_contains(process->log, "--resume");
        cJSON *result = program_json(process);
        assert_contains(json_text_at(result, "error"), cases[i].name);
        cJSON_Delete(result);
    }
}

static void ignore_hangups(void)
{
    signal(SIGHUP, SIG_IGN);
}

/* The run is under nohup, so the hangup changes nothing. */
static void test_a_log_gets_plain_lines_also_after_a_hangup(void **state)
{
    (void)state;
    struct process *process =
        program_start((struct launch_options){.in_child = ignore_hangups}, simulate_long_job());
    program_await(process, "plan:");
    assert_int_equal(kill(process->id, SIGHUP), 0);
    program_await(process, " left\n");
    stop(process, SIGTERM, "SIGTERM");
    assert_matches(process->log, "^reconstructing +[0-9]+%, [0-9.]+ (s|min [0-9]+ s) left$");
    assert_null(strpbrk(process->log, "\r\033"));
}

static void test_a_terminal_gets_a_bar_that_fits(void **state)
{
    (void)state;
    enum { COLUMNS = 60 };
    struct process *process = program_start((struct launch_options){COLUMNS, NULL}, simulate_long_job());
    program_await(process, "[#");
    stop(process, SIGINT, "SIGINT");
    assert_matches(process->log, "\rreconstructing \\[#+-+\\] +[0-9]+%, [0-9.]+ (s|min [0-9]+ s) left");
    for (const char *bar = process->log; (bar = strstr(bar, "\rreconstructing")); bar++)
        assert_in_range(strcspn(bar + 1, "\r\n\033"), 1, COLUMNS - 1);
    assert_contains(process->log, "\r\033[Kerror: ");
}

static void test_a_second_run_is_refused_until_the_first_is_dead(void **state)
{
    (void)state;
    struct process *process = program_start((struct launch_options){0}, simulate_long_job());
    program_await(process, "plan:");
    const pid_t first = process->id;
    await_file("volume.tif.partial");
    /* The name appears a moment before the lock. */
    program_await(process, " left\n");
    const char *const second = "scan.json --set volume.size=[8,8,2]";
    program_run("%s --overwrite", second);
    assert_int_equal(kill(first, SIGKILL), 0);
    assert_int_equal(waitpid(first, NULL, 0), first);
    assert_one_error(process, STATUS_REFUSED, "another run");
    assert_false(file_exists("volume.tif"));

    program_succeed("%s", second);
    assert_near(middle_voxel("volume.tif", 1), 0.02, 2e-4);
    assert_false(file_exists("volume.tif.partial"));
}

static void test_a_stopped_simulation_leaves_no_views(void **state)
{
    (void)state;
    simulate_ball();
    const uint64_t before = fingerprint(".");
    struct process *process = program_start(
        (struct launch_options){0}, "simulate scan.json --set projections.files=new_*.tif --set "
                                    "projections.flats=60000 --set projections.darks=0 "
                                    "--set projections.count=4000 --set simulation.detector=[256,256] --set "
                                    "simulation.photons=1000 --set compute.threads=1");
    await_file("new_00002.tif");
    stop(process, SIGTERM, "SIGTERM");
    assert_int_equal(fingerprint("."), before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_a_signal_leaves_the_old_result),
        scratch_test(test_a_log_gets_plain_lines_also_after_a_hangup),
        scratch_test(test_a_terminal_gets_a_bar_that_fits),
        scratch_test(test_a_second_run_is_refused_until_the_first_is_dead),
        scratch_test(test_a_stopped_simulation_leaves_no_views),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
