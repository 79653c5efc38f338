/* The only file that knows MPI. It is built as fdkrecon-mpi.so. */
#include "run/cluster/transport.h"

#include "os/clock.h"

#include <mpi.h>

enum { ALARM_TAG = 1, EAGER_POLLS = 200, NAP_NANOSECONDS = 500000 };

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

/* It leaves the request for MPI_Wait() to free. */
static void doze(MPI_Request request)
{
    for (int is_done = 0, polls = 0; !is_done;) {
        if (polls < EAGER_POLLS)
            polls++;
        else
            sleep_seconds(1e-9 * NAP_NANOSECONDS);
        MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
    }
}

static void broadcast(void *bytes, int count, int root)
{
    MPI_Request request;
    MPI_Ibcast(bytes, count, MPI_BYTE, root, MPI_COMM_WORLD, &request);
    doze(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void gather_to_all(const void *mine, int count, void *all)
{
    MPI_Request request;
    MPI_Iallgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, MPI_COMM_WORLD, &request);
    doze(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send_alarm(int rank)
{
    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_BYTE, rank, ALARM_TAG, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
} // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): a request that is freed needs no wait

static bool has_alarm(void)
{
    int is_there = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, ALARM_TAG, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
    return is_there;
}

static void take_alarm(int rank)
{
    MPI_Recv(NULL, 0, MPI_BYTE, rank, ALARM_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

const struct transport fdkrecon_transport = {TRANSPORT_VERSION, start,      finish,    abort_all, broadcast,
                                             gather_to_all,     send_alarm, has_alarm, take_alarm};
