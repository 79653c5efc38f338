/* The memory and CPU limits of a container or a batch job, read from mock /proc and /sys trees. */
#include "core/size.h"
#include "io/file/file.h"
#include "os/host.h"
#include "tests/support/support.h"

#include <sched.h>
#include <unistd.h>

#define GROUPS "sys/fs/cgroup/"

static void put(const char *path, const char *text)
{
    struct error error;
    assert_ok(path_create_parents(path, &error), &error);
    write_text(path, text);
}

static void put_machine(const char *cgroups)
{
    put("proc/meminfo",
        "MemTotal:       16777216 kB\nMemFree:          524288 kB\nMemAvailable:    8388608 kB\n");
    put("proc/self/cgroup", cgroups);
}

static int cores_in_mask(void)
{
    cpu_set_t mask;
    assert_int_equal(sched_getaffinity(0, sizeof mask, &mask), 0);
    return CPU_COUNT(&mask);
}

static void test_without_limits_the_machine_counts(void **state)
{
    (void)state;
    assert_int_equal(host_available_bytes("."), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    put_machine("4:memory:/job\n3:cpu,cpuacct:/job\n0::/job\n");
    put(GROUPS "job/memory.max", "max\n");
    put(GROUPS "job/cpu.max", "max 100000\n");
    put(GROUPS "memory/job/memory.limit_in_bytes", "9223372036854771712\n");
    put(GROUPS "cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
    put(GROUPS "cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    assert_int_equal(host_available_bytes("."), 8192 * MIB);
    assert_int_equal(host_cores("."), cores_in_mask());
}

static void test_version_2_memory_is_the_tightest_on_the_way_up(void **state)
{
    (void)state;
    put_machine("0::/slurm/job/step\n");
    put(GROUPS "slurm/job/step/memory.max", "4000000\n");
    put(GROUPS "slurm/job/step/memory.current", "100000\n");
    put(GROUPS "slurm/other/memory.max", "1000\n");
    assert_int_equal(host_available_bytes("."), 3900000);

    put(GROUPS "slurm/memory.max", "5000000\n");
    put(GROUPS "slurm/memory.current", "4500000\n");
    put(GROUPS "slurm/memory.stat",
        "anon 1\nfile 900000\nshmem 200000\ninactive_file 400000\nactive_file 300000\n");
    assert_int_equal(host_available_bytes("."), 1200000);

    put(GROUPS "slurm/memory.current", "6000000\n");
    assert_int_equal(host_available_bytes("."), 0);
}

static void test_version_1_memory_counts_the_whole_subtree(void **state)
{
    (void)state;
    put_machine("5:cpuset:/other\n4:memory:/job\n1:name=systemd:/other\n");
    put(GROUPS "memory/other/memory.limit_in_bytes", "1000\n");
    put(GROUPS "memory/job/memory.limit_in_bytes", "6000000000\n");
    put(GROUPS "memory/job/memory.usage_in_bytes", "1000000000\n");
    put(GROUPS "memory/job/memory.stat",
        "inactive_file 1\nactive_file 2\ntotal_inactive_file 30000\ntotal_active_file 4000\n");
    assert_int_equal(host_available_bytes("."), 5000034000);
}

/* The path is the host's, but only the container's own group is mounted, at the top. */
static void test_a_container_without_a_cgroup_namespace(void **state)
{
    (void)state;
    put_machine("4:memory:/docker/0123abcd\n");
    put(GROUPS "memory/memory.limit_in_bytes", "2000000\n");
    assert_int_equal(host_available_bytes("."), 2000000);
}

static void test_version_2_quota_is_rounded_up_to_whole_cores(void **state)
{
    (void)state;
    put_machine("0::/\n");
    put(GROUPS "cpu.max", "20000 100000\n");
    assert_int_equal(host_cores("."), 1);
    put(GROUPS "cpu.max", "55000 50000\n");
    assert_int_equal(host_cores("."), int_min(2, cores_in_mask()));
    put(GROUPS "cpu.max", "900000000 100000\n");
    assert_int_equal(host_cores("."), cores_in_mask());
}

static void test_version_1_quota(void **state)
{
    (void)state;
    put_machine("5:cpuset:/job\n3:cpu,cpuacct:/job\n");
    put(GROUPS "cpuset/job/cpu.max", "1 100000\n");
    assert_int_equal(host_cores("."), cores_in_mask());
    put(GROUPS "cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n");
    put(GROUPS "cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    assert_int_equal(host_cores("."), 1);
}

static void test_the_affinity_mask_bounds_the_cores(void **state)
{
    (void)state;
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    for (int core = 0; CPU_COUNT(&one) == 0; core++)
        if (CPU_ISSET(core, &all))
            CPU_SET(core, &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    const int cores = host_cores(".");
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_int_equal(cores, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_without_limits_the_machine_counts),
        scratch_test(test_version_2_memory_is_the_tightest_on_the_way_up),
        scratch_test(test_version_1_memory_counts_the_whole_subtree),
        scratch_test(test_a_container_without_a_cgroup_namespace),
        scratch_test(test_version_2_quota_is_rounded_up_to_whole_cores),
        scratch_test(test_version_1_quota),
        scratch_test(test_the_affinity_mask_bounds_the_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
