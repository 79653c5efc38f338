/* A disk that is too small, or fills up: status 1, and nothing left of the run but its finished slabs. */
#include "core/size.h"
#include "core/text.h"
#include "tests/command/workspace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

/* A private mount namespace hides the test's mounts from the machine. It needs root. */
static bool enter_own_namespace(void)
{
    return unshare(CLONE_NEWNS) == 0 && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static void mount_small_disk(void)
{
    mkdir("disk", 0777);
    assert_int_equal(mount("tmpfs", "disk", "tmpfs", 0, "size=32m"), 0);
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
    mount_small_disk();
    char arguments[1024] = "";
    text_append(arguments, sizeof arguments, "%s --overwrite --set output.path=disk/slices/",
                simulate_long_job());
    program_succeed("%s --set volume.size=[8,8,8]", arguments);
    const uint64_t old_result = fingerprint("disk/slices");

    struct process *process = program_start((struct launch_options){0}, arguments);
    program_await(process, "plan:");
    fill_disk();
    assert_one_error(program_finish(process), STATUS_FAILED, "disk/slices");
    assert_contains(process->log, "space");
    assert_false(file_exists("disk/slices.partial"));

    assert_one_error(program_run("check %s", arguments), STATUS_FAILED, "free");
    assert_one_error(program_run("%s", arguments), STATUS_FAILED, "free");
    assert_lacks(process->log, "plan:");
    assert_int_equal(fingerprint("disk/slices"), old_result);
}

static void test_a_full_disk_keeps_the_finished_slabs(void **state)
{
    (void)state;
    mount_small_disk();
    char arguments[1024] = "";
    text_append(arguments, sizeof arguments, "%s --set projections.every=4 --set output.path=disk/slices/",
                simulate_long_job());
    program_succeed("%s", arguments);
    const uint64_t wanted = fingerprint("disk/slices");
    mount_small_disk();

    /* The disk is filled after the run has checked that there is enough space. */
    struct process *process = program_start((struct launch_options){0}, arguments);
    program_await(process, "plan:");
    const int filler = open("disk/filler", O_WRONLY | O_CREAT, 0666);
    assert_int_equal(posix_fallocate(filler, 0, 8 * MIB), 0);
    close(filler);
    assert_one_error(program_finish(process), STATUS_FAILED, "the disk is full");
    assert_contains(process->log, "--resume");

    assert_int_equal(unlink("disk/filler"), 0);
    cJSON *result = program_json(program_succeed("%s --resume --json", arguments));
    assert_in_range(json_number_at(result, "earlier_slices"), 128, 188);
    cJSON_Delete(result);
    assert_int_equal(fingerprint("disk/slices"), wanted);
}

int main(void)
{
    if (!enter_own_namespace())
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_disk_that_fills_during_the_run_or_before, enter_scratch_folder,
                                        unmount_and_leave),
        cmocka_unit_test_setup_teardown(test_a_full_disk_keeps_the_finished_slabs, enter_scratch_folder,
                                        unmount_and_leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
