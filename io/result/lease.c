#include "io/result/lease.h"

#include "core/text.h"
#include "io/file/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A lease is named lease-PID-START-NANOSECONDS@HOST-NAMESPACE. The last time keeps it apart from every
 * earlier one. */
#define LEASE_PREFIX "lease-"

enum { RENEWAL_SECONDS = 2 };

struct run_lease {
    char *folder, *path;
    int descriptor;
    pthread_t thread;
    bool has_thread, is_ending;
    pthread_mutex_t lock;
    pthread_cond_t ending;
};

/* Where a process's number has a meaning: containers on one host number theirs apart. */
struct host {
    char text[96];
};

static struct host this_host(void)
{
    char name[65] = "";
    struct stat numbering = {0};
    gethostname(name, sizeof name - 1);
    stat("/proc/self/ns/pid", &numbering);
    struct host host = {""};
    text_append(host.text, sizeof host.text, "@%s-%llu", name, (unsigned long long)numbering.st_ino);
    return host;
}

/* When a process started, in ticks since the boot, which tells it from a later one with its number. It is 0
 * if the process has ended or is hidden. */
static unsigned long long start_of_process(pid_t process)
{
    enum { STATE_FIELD = 3, START_FIELD = 22 };
    char text[1024] = "";
    const int descriptor = open(text_short("/proc/%d/stat", (int)process).text, O_RDONLY | O_CLOEXEC);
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

static char *folder_of(const char *name)
{
    return text_format("%s.running", name);
}

struct survey {
    const char *name, *folder;
    const char *own_lease; /* with one, lapsed leases are removed; else NULL */
    time_t now;
    struct host host;
};

static bool has_lapsed(const struct survey *survey, const char *lease, const struct stat *status)
{
    const char *host = strchr(lease, '@');
    if (host && strcmp(host, survey->host.text) == 0) {
        char *rest = NULL;
        const pid_t process = (pid_t)strtol(lease + strlen(LEASE_PREFIX), &rest, 10);
        const unsigned long long start = start_of_process(process);
        if (start)
            return start != strtoull(rest + 1, NULL, 10);
        if (kill(process, 0) != 0 && errno == ESRCH)
            return true;
    }
    return survey->now - status->st_mtime > RUN_LEASE_SECONDS;
}

static bool survey_lease(void *context, const char *lease, bool is_plain, struct error *error)
{
    (void)is_plain;
    const struct survey *survey = context;
    if (strncmp(lease, LEASE_PREFIX, strlen(LEASE_PREFIX)) != 0 ||
        (survey->own_lease && strcmp(lease, survey->own_lease) == 0))
        return true;
    char *path = path_within(survey->folder, lease);
    if (!path)
        return OUT_OF_MEMORY(error, "a path");
    /* Opening a file makes NFS ask the server for its time. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    bool ok = true;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        ok = errno == ENOENT || FILE_ERROR(error, errno, "examine", path);
    else if (!has_lapsed(survey, lease, &status))
        ok =
            REFUSE(error,
                   "another run is writing %s.partial; wait for it, or choose another path (if it was killed "
                   "on another host, its lease in %s lapses after %d s)",
                   survey->name, survey->folder, RUN_LEASE_SECONDS);
    else if (survey->own_lease)
        ok = unlink(path) == 0 || errno == ENOENT || FILE_ERROR(error, errno, "remove", path);
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    return ok;
}

bool run_lease_check_free(const char *name, struct error *error)
{
    char *folder = folder_of(name);
    struct path_facts facts;
    const bool ok = (folder || OUT_OF_MEMORY(error, "a path")) && path_examine(folder, &facts, error) &&
                    (!facts.is_folder ||
                     folder_visit(folder, survey_lease,
                                  &(struct survey){name, folder, NULL, time(NULL), this_host()}, error));
    free(folder);
    return ok;
}

/* Leases are compared with the time of one's own, since a file server's clock need not be this host's. */
static bool displace_others(const struct run_lease *lease, const char *name, struct error *error)
{
    struct stat own;
    return (fstat(lease->descriptor, &own) == 0 || FILE_ERROR(error, errno, "examine", lease->path)) &&
           folder_visit(
               lease->folder, survey_lease,
               &(struct survey){name, lease->folder, path_name(lease->path), own.st_mtime, this_host()},
               error);
}

/* A renewal that fails lets the lease lapse, which run_lease_confirm() notices if it comes to matter. */
static void *renew(void *argument)
{
    struct run_lease *lease = argument;
    pthread_mutex_lock(&lease->lock);
    while (!lease->is_ending) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += RENEWAL_SECONDS;
        if (pthread_cond_timedwait(&lease->ending, &lease->lock, &until) == ETIMEDOUT)
            futimens(lease->descriptor, NULL);
    }
    pthread_mutex_unlock(&lease->lock);
    return NULL;
}

static bool create_lease(struct run_lease *lease, const char *name, struct error *error)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    lease->folder = folder_of(name);
    lease->path = lease->folder ? text_format("%s/" LEASE_PREFIX "%d-%llu-%lld%09ld%s", lease->folder,
                                              (int)getpid(), start_of_process(getpid()),
                                              (long long)now.tv_sec, now.tv_nsec, this_host().text)
                                : NULL;
    if (!lease->path)
        return OUT_OF_MEMORY(error, "a path");
    if (!path_create_parents(lease->path, error))
        return false;
    lease->descriptor = open(lease->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (lease->descriptor < 0)
        return FILE_ERROR(error, errno, "create", lease->path);
    const int code = pthread_create(&lease->thread, NULL, renew, lease);
    lease->has_thread = code == 0;
    return lease->has_thread || FAIL(error, "cannot start a thread: %s", strerror(code));
}

bool run_lease_take(const char *name, int seat, struct run_lease **lease, struct error *error)
{
    struct run_lease *made = malloc(sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, "a lease");
    *made = (struct run_lease){.descriptor = -1};
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->ending, NULL);
    if (!create_lease(made, name, error) || (seat == 0 && !displace_others(made, name, error))) {
        run_lease_end(made);
        return false;
    }
    *lease = made;
    return true;
}

bool run_lease_confirm(const struct run_lease *lease, struct error *error)
{
    if (!lease)
        return true;
    const int descriptor = open(lease->path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        close(descriptor);
        return true;
    }
    if (errno != ENOENT && errno != ESTALE)
        return FILE_ERROR(error, errno, "open", lease->path);
    return FAIL(error,
                "another run has taken the output over while this one stood still: its lease in %s is gone",
                lease->folder);
}

void run_lease_end(struct run_lease *lease)
{
    if (!lease)
        return;
    if (lease->has_thread) {
        pthread_mutex_lock(&lease->lock);
        lease->is_ending = true;
        pthread_cond_signal(&lease->ending);
        pthread_mutex_unlock(&lease->lock);
        pthread_join(lease->thread, NULL);
    }
    if (lease->path && lease->descriptor >= 0) {
        close(lease->descriptor);
        unlink(lease->path);
        rmdir(lease->folder); /* it stays while it holds another's */
    }
    pthread_cond_destroy(&lease->ending);
    pthread_mutex_destroy(&lease->lock);
    free(lease->path);
    free(lease->folder);
    free(lease);
}
