#include "tests/faults/outcome.h"

#include "tests/faults/server.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_server(int socket)
{
    char *words[] = {getenv("FDK_PROGRAM"), NULL};
    /* LD_PRELOAD cannot contain a space, hence LD_LIBRARY_PATH. New and freed memory is filled with a
     * pattern, so that reading it changes the result. */
    char *environment[] = {"LD_LIBRARY_PATH=" FDK_SHIM_FOLDER, "LD_PRELOAD=" FDK_SHIM_NAME, "LD_BIND_NOW=1",
                           "GLIBC_TUNABLES=glibc.malloc.perturb=165:glibc.malloc.tcache_count=0", NULL};
    dup2(socket, SERVER_DESCRIPTOR);
    if (words[0])
        execve(words[0], words, environment);
    _exit(127);
}

/* The server ends with this process, when the socket closes. */
static int start_server(void)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "cannot create a socket");
    const pid_t id = fork();
    if (id == 0)
        become_server(ends[1]);
    require(id > 0, "cannot start the program");
    close(ends[1]);
    return ends[0];
}

static int status_of(const struct request *request)
{
    static int server = -1;
    if (server < 0)
        server = start_server();
    int status = 0;
    require(send(server, request, sizeof *request, MSG_NOSIGNAL) == sizeof *request &&
                recv(server, &status, sizeof status, 0) == sizeof status,
            "cannot run the program");
    return status;
}

static char *take_text(int file)
{
    const off_t count = lseek(file, 0, SEEK_END);
    char *text = allocate_zeroed((size_t)count + 1, 1);
    require(pread(file, text, (size_t)count, 0) == count, "cannot read what the program printed");
    close(file);
    return text;
}

struct outcome outcome_of(const char *arguments, enum fault_mode mode, struct call target)
{
    const int spec = memfd_create("spec", MFD_CLOEXEC), output = memfd_create("output", MFD_CLOEXEC),
              log = memfd_create("log", MFD_CLOEXEC);
    require(output >= 0 && log >= 0 && ftruncate(spec, SPEC_BYTES) == 0, "cannot create files in memory");
    struct outcome outcome = {.spec = mmap(NULL, SPEC_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, spec, 0)};
    require(outcome.spec != MAP_FAILED, "cannot map the shared memory");
    outcome.spec->mode = mode;
    outcome.spec->target = target;
    struct request request = {spec, output, log, ""};
    require(strlen(arguments) < sizeof request.arguments, "the arguments are too long");
    memcpy(request.arguments, arguments, strlen(arguments) + 1);
    const int status = status_of(&request);
    close(spec);
    outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    outcome.output = take_text(output);
    outcome.log = take_text(log);
    outcome.files = snapshot_take();
    return outcome;
}

void outcome_free(struct outcome *outcome)
{
    free(outcome->output);
    free(outcome->log);
    munmap(outcome->spec, SPEC_BYTES);
    snapshot_free(&outcome->files);
}

void run_without_faults(const char *arguments)
{
    struct outcome outcome = outcome_of(arguments, FAULT_NONE, (struct call){0});
    require(outcome.status == 0, "fdkrecon %s: status %d\n%s", arguments, outcome.status, outcome.log);
    outcome_free(&outcome);
}
