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
#define DISABLE_MPI_HINT "; or set " LAUNCHER_SWITCH "=off if each process has a job of its own"

static const double POLL_SECONDS = 0.01;

/* The MPI plug-in's path, as a new string. In a build folder it is next to the program and to libfdkrecon.
 * Once installed, it is in a folder of its own below the latter. */
static char *plugin_path(void)
{
    static const char *const places[] = {".", "fdkrecon", FDK_BIN_TO_LIB};
    char *program = library_own_path(), *folder = program ? path_parent(program) : NULL, *path = NULL;
    for (int i = 0; folder && i < COUNT_OF(places) && !(path && path_exists(path)); i++) {
        free(path);
        path = text_format("%s/%s/" PLUGIN_NAME, folder, places[i]);
    }
    free(folder);
    free(program);
    return path;
}

/* Loads the MPI plug-in. It is never unloaded, because MPI registers handlers that run at exit. */
static bool load_transport(const struct launcher *launcher, const struct transport **transport,
                           struct error *error)
{
    if (!launcher->provides_mpi)
        return REFUSE(error,
                      "srun started %d tasks without MPI; use srun --mpi=pmix, or -n 1" DISABLE_MPI_HINT,
                      launcher->size);
    char *path = plugin_path();
    if (!path)
        return FAIL(error, "cannot find the program's own folder, in which to look for " PLUGIN_NAME);
    /* Open MPI's own components look up its symbols in the global scope. */
    void *library = library_open(path, LIBRARY_GLOBAL);
    free(path);
    const struct transport *found = NULL;
    if (library && library_find(library, TRANSPORT_SYMBOL, &found) && found->version == TRANSPORT_VERSION) {
        *transport = found;
        return true;
    }
    return REFUSE(error,
                  "%d ranks were started (%s), but the MPI plug-in cannot be used (%s); build fdkrecon with "
                  "this machine's MPI, or start one process" DISABLE_MPI_HINT,
                  launcher->size, launcher->variable,
                  found ? "it belongs to another version" : library_failure());
}

/* Assigns each node's GPUs to its ranks. A rank that is alone on its node skips the query, and with it the
 * CUDA driver's slow start. */
static bool assign_gpus(struct cluster *cluster, const struct rank_info *infos, struct error *error)
{
    const struct visible_gpus mine =
        cluster->node.others ? visible_gpus_of_process() : (struct visible_gpus){0};
    void *all = NULL;
    const bool ok =
        cluster_gather(cluster, &mine, sizeof mine, &all, error) &&
        cluster_agree(cluster,
                      node_assign_gpus(infos, all, cluster->size, cluster->rank, &cluster->node, error),
                      error);
    free(all);
    return ok;
}

static bool gather_node_info(struct cluster *cluster, const struct observer *observer, struct error *error)
{
    const struct rank_info mine = rank_info_of_process();
    void *infos = NULL;
    if (!cluster_gather(cluster, &mine, sizeof mine, &infos, error))
        return false;
    text_append(cluster->host, sizeof cluster->host, "%s", mine.host);
    cluster->node = node_share_of(infos, cluster->size, cluster->rank);
    if (cluster->rank == 0)
        node_warn_of_pinning(infos, cluster->size, observer);
    const bool ok = assign_gpus(cluster, infos, error);
    free(infos);
    return ok;
}

bool cluster_join(const struct observer *observer, struct cluster *cluster, struct error *error)
{
    const struct launcher launcher = launcher_detect();
    *cluster = (struct cluster){.rank = launcher.rank, .size = launcher.size};
    if (launcher.size == 1)
        return true;
    const struct transport *transport = NULL;
    if (!load_transport(&launcher, &transport, error))
        return false;
    if (transport->was_started())
        return REFUSE(error, "MPI was started in this process before, and cannot start twice; change and "
                             "reuse the first job that had FDK_MPI_RANKS, and do not use MPI beside it");
    cluster->transport = transport;
    mutex_init(&cluster->lock);
    int rank = 0, size = 0;
    if (!cluster->transport->start(&rank, &size))
        return REFUSE(error, "this MPI lacks MPI_THREAD_SERIALIZED; build fdkrecon with another");
    if (size != launcher.size)
        return REFUSE(error,
                      "%d ranks were started (%s), but MPI sees %d; use the launcher of the MPI that "
                      "fdkrecon was built with" DISABLE_MPI_HINT,
                      launcher.size, launcher.variable, size);
    cluster->rank = rank;
    cluster->statuses = calloc((size_t)size, sizeof *cluster->statuses);
    if (!cluster->statuses) {
        cluster->transport->abort(); /* there is no other way to tell the others */
        return OUT_OF_MEMORY(error, "the ranks");
    }
    return gather_node_info(cluster, observer, error);
}

void cluster_leave(struct cluster *cluster)
{
    if (!cluster->transport)
        return;
    /* A barrier. The launcher kills all ranks when one exits with an error, so none may exit before all have
     * printed their messages. */
    if (cluster->statuses)
        cluster->transport->gather_to_all(&cluster->rank, sizeof cluster->rank, cluster->statuses);
    cluster->transport->finish();
    mutex_destroy(&cluster->lock);
    free(cluster->statuses);
    cluster->transport = NULL;
}

/* In rising order of how informative the error is. A rank that stopped only because another failed knows the
 * least. */
enum rank_status { STATUS_OK, STATUS_PEER_FAILED, STATUS_CANCELLED, STATUS_FAILED };

bool cluster_agree(struct cluster *cluster, bool ok, struct error *error)
{
    const struct transport *transport = cluster->transport;
    if (!transport)
        return ok;
    mutex_lock(&cluster->lock);
    const int status = ok                             ? STATUS_OK
                       : error->kind != ERROR_STOPPED ? STATUS_FAILED
                       : cluster->has_failed_peer     ? STATUS_PEER_FAILED
                                                      : STATUS_CANCELLED;
    /* Notify the other ranks, so that they stop their work and come to this collective too. */
    for (int rank = 0; status > STATUS_PEER_FAILED && rank < cluster->size; rank++)
        if (rank != cluster->rank)
            transport->send_failure(rank);
    int *statuses = cluster->statuses, worst = 0, same_count = 0;
    transport->gather_to_all(&status, sizeof status, statuses);
    for (int rank = 0; rank < cluster->size; rank++) {
        if (statuses[rank] > STATUS_PEER_FAILED && rank != cluster->rank)
            transport->receive_failure(rank);
        worst = statuses[rank] > statuses[worst] ? rank : worst;
        same_count += statuses[rank] == statuses[0];
    }
    cluster->has_failed_peer = false;
    ok = statuses[worst] == STATUS_OK;
    if (!ok && worst == cluster->rank && worst > 0 && same_count < cluster->size && status == STATUS_FAILED)
        error_prefix(error, "rank %d on %s", worst, cluster->host);
    if (!ok)
        transport->broadcast(error, sizeof *error, worst);
    mutex_unlock(&cluster->lock);
    return ok;
}

bool cluster_peer_has_failed(struct cluster *cluster)
{
    /* If another thread holds the lock, it is polling already or is inside a collective. */
    if (!cluster->transport || !mutex_try_lock(&cluster->lock))
        return false;
    const double now_seconds = clock_seconds();
    if (!cluster->has_failed_peer && now_seconds - cluster->last_poll_seconds >= POLL_SECONDS) {
        cluster->last_poll_seconds = now_seconds;
        /* MPI_Iprobe may need one call to make progress before a second sees the message. */
        for (int i = 0; i < 2 && !cluster->has_failed_peer; i++)
            cluster->has_failed_peer = cluster->transport->has_failure();
    }
    const bool has_failed_peer = cluster->has_failed_peer;
    mutex_unlock(&cluster->lock);
    return has_failed_peer;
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
