#include "io/result/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

static const off_t FIRST_SEAT = (off_t)1 << 62, SEAT_COUNT = (off_t)1 << 31;

static struct flock seats(int type, off_t first, off_t count)
{
    return (struct flock){
        .l_type = (short)type, .l_whence = SEEK_SET, .l_start = FIRST_SEAT + first, .l_len = count};
}

static bool set_seats(int descriptor, struct flock range)
{
    return fcntl(descriptor, F_OFD_SETLK, &range) == 0;
}

enum lock_outcome run_lock_take(int descriptor, int seat)
{
    if (set_seats(descriptor, seats(F_WRLCK, seat, seat == 0 ? SEAT_COUNT : 1))) {
        if (seat == 0)
            set_seats(descriptor, seats(F_UNLCK, 1, SEAT_COUNT - 1));
        return LOCK_HELD;
    }
    if (errno == EAGAIN || errno == EACCES)
        return LOCK_BUSY;
    /* Some systems have only locks on whole files, which ranks cannot share. */
    if (seat > 0)
        return LOCK_UNSUPPORTED;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        return LOCK_HELD;
    return errno == EWOULDBLOCK ? LOCK_BUSY : LOCK_UNSUPPORTED;
}

void run_lock_refresh(int descriptor)
{
    set_seats(descriptor, seats(F_WRLCK, 0, 1));
}

bool run_lock_is_held(int descriptor)
{
    struct flock range = seats(F_RDLCK, 0, SEAT_COUNT);
    if (fcntl(descriptor, F_OFD_GETLK, &range) == 0)
        return range.l_type != F_UNLCK;
    if (flock(descriptor, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(descriptor, LOCK_UN);
    return false;
}
