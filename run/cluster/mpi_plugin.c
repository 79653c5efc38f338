/* The only file that calls MPI. It is built as the plug-in fdkrecon-mpi.so. */
#include "run/cluster/transport.h"

#include "os/clock.h"

#include <mpi.h>

enum { FAILURE_TAG = 1, BUSY_POLLS = 200, SLEEP_NANOSECONDS = 500000 };

static bool was_started(void)
{
    int was = 0;
    MPI_Initialized(&was);
    return was;
}

static bool start(int *rank, int *size)
{
    int granted = MPI_THREAD_SINGLE;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &granted);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    return granted >= MPI_THREAD_SERIALIZED;
}

static void finish(void)
{
    MPI_Finalize();
}

static void abort_all(void)
{
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Polls until the request is complete, sleeping between polls after the first few. MPI_Wait() alone would
 * spin on a core. The request is left for MPI_Wait() to free. */
static void sleep_until_done(MPI_Request request)
{
    for (int is_done = 0, polls = 0; !is_done;) {
        if (polls < BUSY_POLLS)
            polls++;
        else
            sleep_seconds(1e-9 * SLEEP_NANOSECONDS);
        MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
    }
}

static void broadcast(void *bytes, int count, int root)
{
    MPI_Request request;
    MPI_Ibcast(bytes, count, MPI_BYTE, root, MPI_COMM_WORLD, &request);
    sleep_until_done(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void gather_to_all(const void *mine, int count, void *all)
{
    MPI_Request request;
    MPI_Iallgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, MPI_COMM_WORLD, &request);
    sleep_until_done(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send_failure(int rank)
{
    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_BYTE, rank, FAILURE_TAG, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
} // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): a request that is freed needs no wait

static bool has_failure(void)
{
    int is_pending = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, FAILURE_TAG, MPI_COMM_WORLD, &is_pending, MPI_STATUS_IGNORE);
    return is_pending;
}

static void receive_failure(int rank)
{
    MPI_Recv(NULL, 0, MPI_BYTE, rank, FAILURE_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

const struct transport fdkrecon_transport = {TRANSPORT_VERSION, was_started,    start,         finish,
                                             abort_all,         broadcast,      gather_to_all, send_failure,
                                             has_failure,       receive_failure};
