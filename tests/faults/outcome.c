#include "tests/faults/outcome.h"

#include "core/size.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 30 };

static _Noreturn void become_program(const char *arguments, int cue, int output, int log)
{
    char *words[64] = {getenv("FDK_PROGRAM")}, *rest = strdup(arguments);
    for (int count = 1; rest && count < COUNT_OF(words) - 1; count++)
        words[count] = strsep(&rest, " ");
    /* Memory that is fresh or freed is filled with rubbish, so that using it shows. */
    char *environment[] = {"LD_PRELOAD=" FDK_FAULT_SHIM,
                           "GLIBC_TUNABLES=glibc.malloc.perturb=165:glibc.malloc.tcache_count=0", NULL};
    dup2(cue, CUE_DESCRIPTOR);
    dup2(output, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    alarm(HANG_SECONDS);
    if (words[0])
        execve(words[0], words, environment);
    _exit(127);
}

static char *take_text(int file)
{
    const off_t count = lseek(file, 0, SEEK_END);
    char *text = allocate_zeroed((size_t)count + 1, 1);
    require(pread(file, text, (size_t)count, 0) == count, "cannot read what the program printed");
    close(file);
    return text;
}

struct outcome outcome_of(const char *arguments, enum manner manner, struct call victim)
{
    const int cue = memfd_create("cue", MFD_CLOEXEC), output = memfd_create("output", MFD_CLOEXEC),
              log = memfd_create("log", MFD_CLOEXEC);
    require(output >= 0 && log >= 0 && ftruncate(cue, CUE_BYTES) == 0, "cannot create files in memory");
    struct outcome outcome = {.cue = mmap(NULL, CUE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, cue, 0)};
    require(outcome.cue != MAP_FAILED, "cannot map the cue");
    outcome.cue->manner = manner;
    outcome.cue->victim = victim;
    const pid_t id = fork();
    if (id == 0)
        become_program(arguments, cue, output, log);
    int status = 0;
    require(id > 0 && waitpid(id, &status, 0) == id, "cannot run the program");
    close(cue);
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
    munmap(outcome->cue, CUE_BYTES);
    snapshot_free(&outcome->files);
}

void run_unharmed(const char *arguments)
{
    struct outcome outcome = outcome_of(arguments, MANNER_NONE, (struct call){0});
    require(outcome.status == 0, "fdkrecon %s: status %d\n%s", arguments, outcome.status, outcome.log);
    outcome_free(&outcome);
}
