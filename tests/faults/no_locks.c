/* Wraps the locking calls in a copy of the program, and fails them as a file system without locks does.
 * FDK_LOCK_ERRNO gives the error number. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

int failing_flock(int descriptor, int operation) __asm__("__wrap_flock");
int failing_fcntl(int descriptor, int command, void *argument) __asm__("__wrap_fcntl64");

static int fail(void)
{
    const char *code = getenv("FDK_LOCK_ERRNO");
    errno = code ? (int)strtol(code, NULL, 10) : ENOLCK;
    return -1;
}

int failing_flock(int descriptor, int operation)
{
    (void)descriptor, (void)operation;
    return fail();
}

int real_fcntl(int descriptor, int command, void *argument) __asm__("__real_fcntl64");

int failing_fcntl(int descriptor, int command, void *argument)
{
    return command == F_OFD_SETLK || command == F_OFD_GETLK ? fail()
                                                            : real_fcntl(descriptor, command, argument);
}
