#include "os/host.h"

#include <ctype.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Reads the `skip`-th number after `label` at the start of a line; "max" and -1 are no numbers. */
static bool read_number(const char *folder, const char *name, const char *label, int skip, uint64_t *number)
{
    char path[PATH_MAX + 64], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    bool is_found = false;
    while (file && !is_found && fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        char *rest = line + strlen(label);
        for (int i = 0; i <= skip; i++) {
            rest += strspn(rest, " \t");
            is_found = isdigit((unsigned char)*rest);
            *number = strtoull(rest, &rest, 10);
        }
    }
    if (file)
        fclose(file);
    return is_found;
}

/* The bound that one cgroup's folder sets, or UINT64_MAX. */
typedef uint64_t (*cgroup_bound)(const char *folder);

static bool lists_controller(const char *controllers, const char *wanted)
{
    char padded[256], pattern[32];
    snprintf(padded, sizeof padded, ",%s,", controllers);
    snprintf(pattern, sizeof pattern, ",%s,", wanted);
    return strstr(padded, pattern);
}

/* The tightest bound of this process's cgroup and all above it, in either version of the hierarchy. */
static uint64_t tightest(const char *root, const char *controller, cgroup_bound bound)
{
    char folder[PATH_MAX], line[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    FILE *file = fopen(folder, "re");
    uint64_t least = UINT64_MAX;
    while (file && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group || (controllers[0] && !lists_controller(controllers, controller)))
            continue;
        const int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root,
                                 controllers[0] ? "/" : "", controllers);
        if (top < 0 || top >= (int)sizeof folder)
            continue;
        snprintf(folder + top, sizeof folder - (size_t)top, "%s", group);
        for (char *slash = folder + strlen(folder); slash; slash = strrchr(folder + top, '/')) {
            *slash = '\0';
            least = lesser(least, bound(folder));
        }
    }
    if (file)
        fclose(file);
    return least;
}

static uint64_t memory_left(const char *folder)
{
    uint64_t limit = 0, used = 0, inactive = 0, active = 0;
    if (read_number(folder, "memory.max", "", 0, &limit)) {
        read_number(folder, "memory.current", "", 0, &used);
        read_number(folder, "memory.stat", "inactive_file ", 0, &inactive);
        read_number(folder, "memory.stat", "active_file ", 0, &active);
    } else if (read_number(folder, "memory.limit_in_bytes", "", 0, &limit)) {
        read_number(folder, "memory.usage_in_bytes", "", 0, &used);
        read_number(folder, "memory.stat", "total_inactive_file ", 0, &inactive);
        read_number(folder, "memory.stat", "total_active_file ", 0, &active);
    } else {
        return UINT64_MAX;
    }
    used -= lesser(used, inactive + active);
    return limit - lesser(limit, used);
}

static uint64_t quota_cores(const char *folder)
{
    uint64_t quota = 0, period = 0;
    const bool is_limited =
        (read_number(folder, "cpu.max", "", 0, &quota) && read_number(folder, "cpu.max", "", 1, &period)) ||
        (read_number(folder, "cpu.cfs_quota_us", "", 0, &quota) &&
         read_number(folder, "cpu.cfs_period_us", "", 0, &period));
    return is_limited && period ? (quota + period - 1) / period : UINT64_MAX;
}

int host_cores(const char *root)
{
    cpu_set_t mask;
    const long cores =
        sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
    const uint64_t usable = lesser(tightest(root, "cpu", quota_cores), cores > 0 ? (uint64_t)cores : 1);
    return usable ? (int)usable : 1;
}

uint64_t host_available_bytes(const char *root)
{
    uint64_t available_kib = 0;
    const uint64_t machine_bytes = read_number(root, "proc/meminfo", "MemAvailable:", 0, &available_kib)
                                       ? lesser(available_kib, UINT64_MAX / 1024) * 1024
                                       : (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return lesser(machine_bytes, tightest(root, "memory", memory_left));
}

uint64_t host_unwritten_bytes(const char *root)
{
    uint64_t dirty_kib = 0;
    return read_number(root, "proc/meminfo", "Dirty:", 0, &dirty_kib)
               ? lesser(dirty_kib, UINT64_MAX / 1024) * 1024
               : 0;
}

void host_name(char *name, size_t capacity)
{
    memset(name, 0, capacity);
    gethostname(name, capacity - 1);
}
