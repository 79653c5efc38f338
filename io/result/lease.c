#include "io/result/lease.h"

#include "core/text.h"
#include "io/file/file.h"
#include "os/clock.h"
#include "os/host.h"
#include "os/process.h"
#include "os/thread.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A lease is named lease-PID-START-NANOSECONDS@HOST-NAMESPACE. START is the process's start time, and
 * NANOSECONDS, the time of day, makes the name unique. */
#define LEASE_PREFIX "lease-"

enum { RENEWAL_SECONDS = 2 };

struct run_lease {
    char *folder, *path;
    int descriptor;
    struct thread thread;
    bool has_thread, is_ending;
    struct mutex lock;
    struct condition ending;
};

/* The host and PID namespace, within which a process id can be checked. */
struct host {
    char text[96];
};

static struct host this_host(void)
{
    char name[65] = "";
    host_name(name, sizeof name);
    struct host host = {""};
    text_append(host.text, sizeof host.text, "@%s-%llu", name, (unsigned long long)process_id_namespace());
    return host;
}

static char *folder_of(const char *name)
{
    return text_format("%s.running", name);
}

struct lease_search {
    const char *name, *folder;
    const char *own_lease; /* with one, expired leases are removed; else NULL */
    int64_t now_ns;
    struct host host;
};

static bool has_expired(const struct lease_search *search, const char *lease,
                        const struct file_status *status)
{
    const char *host = strchr(lease, '@');
    if (host && strcmp(host, search->host.text) == 0) {
        char *rest = NULL;
        const int process = (int)strtol(lease + strlen(LEASE_PREFIX), &rest, 10);
        const unsigned long long start = process_start_time(process);
        if (start)
            return start != strtoull(rest + 1, NULL, 10);
        if (process_is_gone(process))
            return true;
    }
    return search->now_ns / NS_PER_SECOND - status->written_ns / NS_PER_SECOND > RUN_LEASE_SECONDS;
}

static bool check_lease(void *context, const char *lease, bool is_regular, struct error *error)
{
    (void)is_regular;
    const struct lease_search *search = context;
    if (strncmp(lease, LEASE_PREFIX, strlen(LEASE_PREFIX)) != 0 ||
        (search->own_lease && strcmp(lease, search->own_lease) == 0))
        return true;
    char *path = path_within(search->folder, lease);
    if (!path)
        return OUT_OF_MEMORY(error, "a path");
    /* Opening a file makes NFS ask the server for its time. */
    const int descriptor = os_open(path, OPEN_READ);
    struct file_status status;
    bool ok = true;
    if (descriptor < 0 || !os_descriptor_status(descriptor, &status))
        ok = errno == ENOENT || FILE_ERROR(error, errno, "examine", path);
    else if (!has_expired(search, lease, &status))
        ok =
            REFUSE(error,
                   "another run is writing %s.partial; wait for it, or choose another path (if it was killed "
                   "on another host, its lease in %s expires after %d s)",
                   search->name, search->folder, RUN_LEASE_SECONDS);
    else if (search->own_lease)
        ok = os_remove(path) || errno == ENOENT || FILE_ERROR(error, errno, "remove", path);
    if (descriptor >= 0)
        os_close(descriptor);
    free(path);
    return ok;
}

bool run_lease_check_free(const char *name, struct error *error)
{
    char *folder = folder_of(name);
    struct path_facts facts;
    const bool ok =
        (folder || OUT_OF_MEMORY(error, "a path")) && path_examine(folder, &facts, error) &&
        (!facts.is_folder ||
         folder_visit(folder, check_lease,
                      &(struct lease_search){name, folder, NULL, clock_epoch_ns(), this_host()}, error));
    free(folder);
    return ok;
}

/* Leases are compared with the time of one's own, since a file server's clock need not be this host's. */
static bool remove_expired_leases(const struct run_lease *lease, const char *name, struct error *error)
{
    struct file_status own;
    return (os_descriptor_status(lease->descriptor, &own) ||
            FILE_ERROR(error, errno, "examine", lease->path)) &&
           folder_visit(lease->folder, check_lease,
                        &(struct lease_search){name, lease->folder, path_name(lease->path), own.written_ns,
                                               this_host()},
                        error);
}

/* A renewal that fails lets the lease expire, which run_lease_confirm() notices if it comes to matter. */
static void *renew(void *argument)
{
    struct run_lease *lease = argument;
    mutex_lock(&lease->lock);
    while (!lease->is_ending) {
        if (!condition_wait_for(&lease->ending, &lease->lock, RENEWAL_SECONDS))
            os_touch(lease->descriptor);
    }
    mutex_unlock(&lease->lock);
    return NULL;
}

static bool create_lease(struct run_lease *lease, const char *name, struct error *error)
{
    lease->folder = folder_of(name);
    lease->path = lease->folder
                      ? text_format("%s/" LEASE_PREFIX "%d-%llu-%lld%s", lease->folder, process_id(),
                                    (unsigned long long)process_start_time(process_id()),
                                    (long long)clock_epoch_ns(), this_host().text)
                      : NULL;
    if (!lease->path)
        return OUT_OF_MEMORY(error, "a path");
    if (!path_create_parents(lease->path, error))
        return false;
    lease->descriptor = os_open(lease->path, OPEN_WRITE | OPEN_NEW);
    if (lease->descriptor < 0)
        return FILE_ERROR(error, errno, "create", lease->path);
    const int code = thread_start(&lease->thread, renew, lease);
    lease->has_thread = code == 0;
    return lease->has_thread || FAIL(error, "cannot start a thread: %s", strerror(code));
}

bool run_lease_take(const char *name, int rank, struct run_lease **lease, struct error *error)
{
    struct run_lease *made = malloc(sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, "a lease");
    *made = (struct run_lease){.descriptor = -1};
    mutex_init(&made->lock);
    condition_init(&made->ending);
    if (!create_lease(made, name, error) || (rank == 0 && !remove_expired_leases(made, name, error))) {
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
    const int descriptor = os_open(lease->path, OPEN_READ);
    if (descriptor >= 0) {
        os_close(descriptor);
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
        mutex_lock(&lease->lock);
        lease->is_ending = true;
        condition_signal(&lease->ending);
        mutex_unlock(&lease->lock);
        thread_join(&lease->thread);
    }
    if (lease->path && lease->descriptor >= 0) {
        os_close(lease->descriptor);
        os_remove(lease->path);
        os_remove_folder(lease->folder); /* it stays while it holds another's */
    }
    condition_destroy(&lease->ending);
    mutex_destroy(&lease->lock);
    free(lease->path);
    free(lease->folder);
    free(lease);
}
