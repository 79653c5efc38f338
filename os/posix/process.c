#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

int process_id(void)
{
    return (int)getpid();
}

uint64_t process_most_file_bytes(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur
                                                                                   : UINT64_MAX;
}

char *process_program_path(void)
{
    return realpath("/proc/self/exe", NULL);
}

uint64_t process_id_namespace(void)
{
    struct stat status = {0};
    stat("/proc/self/ns/pid", &status);
    return status.st_ino;
}

uint64_t process_start_time(int id)
{
    /* Field numbers of proc(5). The second field is the program's name in brackets, and may hold spaces. */
    enum { STATE_FIELD = 3, START_FIELD = 22 };
    char path[32], text[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", id);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    const char *at = read(descriptor, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(descriptor);
    if (!at || strncmp(at, ") Z", 3) == 0)
        return 0;
    for (int field = STATE_FIELD; at && field <= START_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

bool process_is_gone(int id)
{
    return kill(id, 0) != 0 && errno == ESRCH;
}

bool process_reads_terminal(int id)
{
    if (id == getpid())
        return isatty(STDIN_FILENO);
    static const char terminals[] = "/dev/pts/";
    char path[32], target[sizeof terminals] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/0", id);
    return readlink(path, target, strlen(terminals)) > 0 && strcmp(target, terminals) == 0;
}

static cpu_set_t affinity(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        memset(&cpus, 0xFF, sizeof cpus);
    return cpus;
}

struct cpu_mask process_cpus(void)
{
    _Static_assert(sizeof(cpu_set_t) == sizeof(struct cpu_mask), "struct cpu_mask must match cpu_set_t");
    const cpu_set_t cpus = affinity();
    struct cpu_mask mask;
    memcpy(&mask, &cpus, sizeof mask);
    return mask;
}

struct cpu_list {
    char text[48];
};

/* Hyperthreads of one core have the same list. Where the system does not tell, each counts as a core. */
static struct cpu_list siblings_of(int cpu)
{
    char path[96];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    struct cpu_list list = {""};
    FILE *file = fopen(path, "re");
    if (!file || !fgets(list.text, sizeof list.text, file))
        snprintf(list.text, sizeof list.text, "%d", cpu);
    if (file)
        fclose(file);
    return list;
}

bool process_is_pinned(void)
{
    const cpu_set_t cpus = affinity();
    if (CPU_COUNT(&cpus) >= sysconf(_SC_NPROCESSORS_ONLN))
        return false;
    struct cpu_list first = {""};
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &cpus))
            continue;
        if (!first.text[0])
            first = siblings_of(cpu);
        else if (strcmp(first.text, siblings_of(cpu).text) != 0)
            return false;
    }
    return true;
}
