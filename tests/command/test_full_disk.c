/* A disk that is too small, or fills up: status 1, and nothing left of the run but its finished slabs. */
#include "core/size.h"
#include "core/text.h"
#include "tests/command/workspace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Less than a view, and so less than a slice. */
static void limit_files(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){2048, 2048});
}

static void assert_fails_cleanly(const char *arguments, const char *words)
{
    const uint64_t before = fingerprint(".");
    assert_one_error(program_finish(program_start((struct surroundings){.in_child = limit_files}, arguments)),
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

/* In a namespace of this process's own, so that the machine never sees the mount. */
static bool mount_small_disk(void)
{
    return unshare(CLONE_NEWNS) == 0 && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mkdir("disk", 0777) == 0 && mount("tmpfs", "disk", "tmpfs", 0, "size=32m") == 0;
}

static int unmount_and_leave(void **state)
{
    while (umount2("disk", MNT_DETACH) == 0)
        continue;
    return leave_scratch_folder(state);
}

static void fill_disk(void)
{
    static const char zeros[1 << 16];
    const int descriptor = open("disk/filler", O_WRONLY | O_CREAT, 0666);
    assert_true(descriptor >= 0);
    while (write(descriptor, zeros, sizeof zeros) > 0)
        continue;
    close(descriptor);
}

static void test_a_disk_that_fills_during_the_run_or_before(void **state)
{
    (void)state;
    if (!mount_small_disk())
        skip();
    char arguments[1024] = "";
    text_append(arguments, sizeof arguments, "%s --overwrite --set output.path=disk/slices/",
                simulate_long_job());
    program_succeed("%s --set volume.size=[8,8,8]", arguments);
    const uint64_t old_result = fingerprint("disk/slices");

    struct process *process = program_start((struct surroundings){0}, arguments);
    program_await(process, "plan:");
    fill_disk();
    assert_one_error(program_finish(process), STATUS_FAILED, "disk/slices");
    assert_holds(process->log, "space");
    assert_false(file_exists("disk/slices.partial"));

    assert_one_error(program_run("check %s", arguments), STATUS_FAILED, "free");
    assert_one_error(program_run("%s", arguments), STATUS_FAILED, "free");
    assert_lacks(process->log, "plan:");
    assert_int_equal(fingerprint("disk/slices"), old_result);
}

static void test_a_full_disk_keeps_the_finished_slabs(void **state)
{
    (void)state;
    if (!mount_small_disk())
        skip();
    char arguments[1024] = "";
    text_append(arguments, sizeof arguments, "%s --set projections.every=4 --set output.path=disk/slices/",
                simulate_long_job());
    program_succeed("%s", arguments);
    const uint64_t wanted = fingerprint("disk/slices");
    assert_int_equal(mount("tmpfs", "disk", "tmpfs", 0, "size=32m"), 0);

    /* The room is taken once the run has seen that there is enough. */
    struct process *process = program_start((struct surroundings){0}, arguments);
    program_await(process, "plan:");
    const int filler = open("disk/filler", O_WRONLY | O_CREAT, 0666);
    assert_int_equal(posix_fallocate(filler, 0, 8 * MIB), 0);
    close(filler);
    assert_one_error(program_finish(process), STATUS_FAILED, "the disk is full");
    assert_holds(process->log, "--resume");

    assert_int_equal(unlink("disk/filler"), 0);
    cJSON *result = program_json(program_succeed("%s --resume --json", arguments));
    assert_in_range(json_number_at(result, "earlier_slices"), 128, 188);
    cJSON_Delete(result);
    assert_int_equal(fingerprint("disk/slices"), wanted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_a_limit_on_the_size_of_files),
        cmocka_unit_test_setup_teardown(test_a_disk_that_fills_during_the_run_or_before, enter_scratch_folder,
                                        unmount_and_leave),
        cmocka_unit_test_setup_teardown(test_a_full_disk_keeps_the_finished_slabs, enter_scratch_folder,
                                        unmount_and_leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
