#include "os/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

static const off_t FIRST_BYTE = (off_t)1 << 62, MOST_RANKS = (off_t)1 << 31;

static struct flock rank_bytes(int type, off_t first, off_t count)
{
    return (struct flock){
        .l_type = (short)type, .l_whence = SEEK_SET, .l_start = FIRST_BYTE + first, .l_len = count};
}

static bool set_lock(int descriptor, struct flock range)
{
    return fcntl(descriptor, F_OFD_SETLK, &range) == 0;
}

enum lock_outcome whole_lock_take(int descriptor, bool is_exclusive)
{
    if (flock(descriptor, (is_exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
        return LOCK_HELD;
    return errno == EWOULDBLOCK ? LOCK_BUSY : LOCK_UNSUPPORTED;
}

enum lock_outcome run_lock_take(int descriptor, int rank)
{
    if (set_lock(descriptor, rank_bytes(F_WRLCK, rank, rank == 0 ? MOST_RANKS : 1))) {
        if (rank == 0)
            set_lock(descriptor, rank_bytes(F_UNLCK, 1, MOST_RANKS - 1));
        return LOCK_HELD;
    }
    if (errno == EAGAIN || errno == EACCES)
        return LOCK_BUSY;
    /* Some systems have only locks on whole files, which ranks cannot share. */
    return rank > 0 ? LOCK_UNSUPPORTED : whole_lock_take(descriptor, true);
}

void run_lock_refresh(int descriptor)
{
    set_lock(descriptor, rank_bytes(F_WRLCK, 0, 1));
}

bool run_lock_is_held(int descriptor)
{
    struct flock range = rank_bytes(F_RDLCK, 0, MOST_RANKS);
    if (fcntl(descriptor, F_OFD_GETLK, &range) == 0)
        return range.l_type != F_UNLCK;
    if (flock(descriptor, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(descriptor, LOCK_UN);
    return false;
}
