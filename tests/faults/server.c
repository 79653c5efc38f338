#include "tests/faults/server.h"

#include "tests/faults/fault_spec.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 30 };

static void take_descriptor(pid_t test, int theirs, int ours)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", test, theirs);
    const int descriptor = open(path, O_RDWR);
    if (descriptor < 0 || dup2(descriptor, ours) < 0)
        abort();
    close(descriptor);
}

static int begin_run(pid_t test, struct request *request, char *words[MOST_WORDS])
{
    char folder[64];
    snprintf(folder, sizeof folder, "/proc/%d/cwd", test);
    if (chdir(folder) != 0)
        abort();
    close(SERVER_DESCRIPTOR);
    take_descriptor(test, request->spec, SPEC_DESCRIPTOR);
    take_descriptor(test, request->output, STDOUT_FILENO);
    take_descriptor(test, request->log, STDERR_FILENO);
    int count = 1;
    for (char *rest = request->arguments; rest && count < MOST_WORDS - 1; count++)
        words[count] = strsep(&rest, " ");
    words[count] = NULL;
    alarm(HANG_SECONDS);
    return count;
}

int serve(char *words[MOST_WORDS])
{
    static struct request request;
    const pid_t test = getppid();
    while (recv(SERVER_DESCRIPTOR, &request, sizeof request, 0) == sizeof request) {
        const pid_t run = fork();
        if (run == 0)
            return begin_run(test, &request, words);
        int status = 0;
        if (run < 0 || waitpid(run, &status, 0) != run ||
            send(SERVER_DESCRIPTOR, &status, sizeof status, 0) != sizeof status)
            abort();
    }
    _exit(0);
}
