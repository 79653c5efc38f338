#include "run/cluster/cluster.h"

#include "io/file/file.h"
#include "os/clock.h"
#include "os/library.h"
#include "os/process.h"
#include "run/cluster/launcher.h"
#include "run/cluster/node.h"
#include "run/cluster/transport.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PLUGIN_NAME "fdkrecon-mpi.so"
#define WAY_OUT "; or set " LAUNCHER_SWITCH "=off if each process has a job of its own"

static const double POLL_SECONDS = 0.01;

/* A new string. The plug-in lies beside the program where that was built, and among its libraries once it is
 * installed. */
static char *plugin_path(void)
{
    char *program = process_program_path(), *folder = program ? path_parent(program) : NULL;
    char *path = folder ? text_format("%s/" PLUGIN_NAME, folder) : NULL;
    if (path && !path_exists(path)) {
        free(path);
        path = text_format("%s/" FDK_BIN_TO_LIB "/" PLUGIN_NAME, folder);
    }
    free(folder);
    free(program);
    return path;
}

/* It is never unloaded: MPI leaves handlers behind that run at exit. */
static bool load_transport(const struct launcher *launcher, const struct transport **transport,
                           struct error *error)
{
    if (!launcher->serves_mpi)
        return REFUSE(error, "srun started %d tasks without MPI; use srun --mpi=pmix, or -n 1" WAY_OUT,
                      launcher->size);
    char *path = plugin_path();
    if (!path)
        return FAIL(error, "cannot find the program's own folder, which leads to " PLUGIN_NAME);
    /* Open MPI's own plug-ins look for its symbols among the global ones. */
    void *library = library_open(path, LIBRARY_GLOBAL);
    free(path);
    const struct transport *found = NULL;
    if (library && library_find(library, TRANSPORT_SYMBOL, &found) && found->version == TRANSPORT_VERSION) {
        *transport = found;
        return true;
    }
    return REFUSE(error,
                  "%d ranks were started (%s), but the MPI plug-in is of no use (%s); build fdkrecon with "
                  "this machine's MPI, or start one process" WAY_OUT,
                  launcher->size, launcher->variable,
                  found ? "it belongs to another version" : library_failure());
}

/* A rank that has its node to itself need not wait for the driver. */
static bool deal_gpus(struct cluster *cluster, const struct seat *seats, struct error *error)
{
    const struct visible_gpus mine =
        cluster->node.others ? visible_gpus_of_process() : (struct visible_gpus){0};
    void *all = NULL;
    const bool ok =
        cluster_gather(cluster, &mine, sizeof mine, &all, error) &&
        cluster_agree(cluster,
                      node_deal_gpus(seats, all, cluster->size, cluster->rank, &cluster->node, error), error);
    free(all);
    return ok;
}

static bool survey_nodes(struct cluster *cluster, const struct observer *observer, struct error *error)
{
    const struct seat mine = seat_of_process();
    void *seats = NULL;
    if (!cluster_gather(cluster, &mine, sizeof mine, &seats, error))
        return false;
    text_append(cluster->host, sizeof cluster->host, "%s", mine.host);
    cluster->node = node_share_of(seats, cluster->size, cluster->rank);
    if (cluster->rank == 0)
        node_warn_of_pinning(seats, cluster->size, observer);
    const bool ok = deal_gpus(cluster, seats, error);
    free(seats);
    return ok;
}

bool cluster_join(const struct observer *observer, struct cluster *cluster, struct error *error)
{
    const struct launcher launcher = launcher_detect();
    *cluster = (struct cluster){.rank = launcher.rank, .size = launcher.size};
    if (launcher.size == 1)
        return true;
    if (!load_transport(&launcher, &cluster->transport, error))
        return false;
    mutex_init(&cluster->lock);
    int rank = 0, size = 0;
    if (!cluster->transport->start(&rank, &size))
        return REFUSE(error, "this MPI lacks MPI_THREAD_SERIALIZED; build fdkrecon with another");
    if (size != launcher.size)
        return REFUSE(error,
                      "%d ranks were started (%s), but MPI sees %d; use the launcher of the MPI that "
                      "fdkrecon was built with" WAY_OUT,
                      launcher.size, launcher.variable, size);
    cluster->rank = rank;
    cluster->verdicts = calloc((size_t)size, sizeof *cluster->verdicts);
    if (!cluster->verdicts) {
        cluster->transport->abort(); /* there is no other way to tell the others */
        return OUT_OF_MEMORY(error, "the ranks");
    }
    return survey_nodes(cluster, observer, error);
}

void cluster_leave(struct cluster *cluster)
{
    if (!cluster->transport)
        return;
    /* A launcher ends all ranks when one exits with an error, so none leaves before all have spoken. */
    if (cluster->verdicts)
        cluster->transport->gather_to_all(&cluster->rank, sizeof cluster->rank, cluster->verdicts);
    cluster->transport->finish();
    mutex_destroy(&cluster->lock);
    free(cluster->verdicts);
    cluster->transport = NULL;
}

/* Rises with how much an error tells. A rank that stopped for another's alarm tells the least. */
enum verdict { VERDICT_OK, VERDICT_ALARMED, VERDICT_STOPPED, VERDICT_FAILED };

bool cluster_agree(struct cluster *cluster, bool ok, struct error *error)
{
    const struct transport *transport = cluster->transport;
    if (!transport)
        return ok;
    mutex_lock(&cluster->lock);
    const int verdict = ok                             ? VERDICT_OK
                        : error->kind != ERROR_STOPPED ? VERDICT_FAILED
                        : cluster->is_alarmed          ? VERDICT_ALARMED
                                                       : VERDICT_STOPPED;
    for (int rank = 0; verdict > VERDICT_ALARMED && rank < cluster->size; rank++)
        if (rank != cluster->rank)
            transport->send_alarm(rank);
    int *verdicts = cluster->verdicts, worst = 0, alike = 0;
    transport->gather_to_all(&verdict, sizeof verdict, verdicts);
    for (int rank = 0; rank < cluster->size; rank++) {
        if (verdicts[rank] > VERDICT_ALARMED && rank != cluster->rank)
            transport->take_alarm(rank);
        worst = verdicts[rank] > verdicts[worst] ? rank : worst;
        alike += verdicts[rank] == verdicts[0];
    }
    cluster->is_alarmed = false;
    ok = verdicts[worst] == VERDICT_OK;
    if (!ok && worst == cluster->rank && worst > 0 && alike < cluster->size && verdict == VERDICT_FAILED)
        error_prefix(error, "rank %d on %s", worst, cluster->host);
    if (!ok)
        transport->broadcast(error, sizeof *error, worst);
    mutex_unlock(&cluster->lock);
    return ok;
}

bool cluster_is_alarmed(struct cluster *cluster)
{
    /* Whoever holds the lock is looking already, or is in a collective. */
    if (!cluster->transport || !mutex_try_lock(&cluster->lock))
        return false;
    const double now_seconds = clock_seconds();
    if (!cluster->is_alarmed && now_seconds - cluster->last_poll_seconds >= POLL_SECONDS) {
        cluster->last_poll_seconds = now_seconds;
        /* The first call may only fetch what the second finds. */
        for (int i = 0; i < 2 && !cluster->is_alarmed; i++)
            cluster->is_alarmed = cluster->transport->has_alarm();
    }
    const bool is_alarmed = cluster->is_alarmed;
    mutex_unlock(&cluster->lock);
    return is_alarmed;
}

void cluster_broadcast(struct cluster *cluster, int root, void *bytes, size_t count)
{
    if (!cluster->transport)
        return;
    mutex_lock(&cluster->lock);
    for (size_t done = 0; done < count; done += INT_MAX)
        cluster->transport->broadcast((char *)bytes + done, (int)size_min(count - done, INT_MAX), root);
    mutex_unlock(&cluster->lock);
}

bool cluster_broadcast_text(struct cluster *cluster, int root, char **text, struct error *error)
{
    uint64_t bytes = cluster->rank == root && *text ? strlen(*text) + 1 : 1;
    cluster_broadcast(cluster, root, &bytes, sizeof bytes);
    if (cluster->rank != root)
        *text = malloc(bytes);
    if (!cluster_agree(cluster, *text || OUT_OF_MEMORY(error, "a message to the ranks"), error))
        return false;
    cluster_broadcast(cluster, root, *text, bytes);
    return true;
}

bool cluster_gather(struct cluster *cluster, const void *mine, size_t count, void **all, struct error *error)
{
    void *gathered = count <= INT_MAX ? calloc((size_t)cluster->size, size_max(count, 1)) : NULL;
    if (!cluster_agree(cluster, gathered || OUT_OF_MEMORY(error, "the ranks' messages"), error) ||
        !gathered) {
        free(gathered);
        return false;
    }
    if (cluster->transport) {
        mutex_lock(&cluster->lock);
        cluster->transport->gather_to_all(mine, (int)count, gathered);
        mutex_unlock(&cluster->lock);
    } else {
        memcpy(gathered, mine, count);
    }
    *all = gathered;
    return true;
}

bool cluster_gather_texts(struct cluster *cluster, const char *mine, struct text_list *all,
                          struct error *error)
{
    *all = (struct text_list){0};
    uint64_t longest = mine ? strlen(mine) + 1 : 1;
    void *lengths = NULL, *texts = NULL;
    if (!cluster_gather(cluster, &longest, sizeof longest, &lengths, error))
        return false;
    for (int rank = 0; rank < cluster->size; rank++)
        longest = size_max(longest, ((const uint64_t *)lengths)[rank]);
    char *padded = mine ? calloc(longest, 1) : NULL;
    if (padded)
        text_append(padded, longest, "%s", mine);
    bool ok = cluster_agree(cluster, padded || OUT_OF_MEMORY(error, "a message to the ranks"), error) &&
              padded && cluster_gather(cluster, padded, longest, &texts, error);
    if (ok) {
        for (int rank = 0; ok && rank < cluster->size; rank++)
            ok = text_list_take(all, strdup((const char *)texts + longest * (uint64_t)rank), error);
        ok = cluster_agree(cluster, ok, error);
    }
    free(texts);
    free(padded);
    free(lengths);
    return ok;
}
