#include "tests/command/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 48, HANG_SECONDS = 240, STATUS_NOT_STARTED = 127 };

/* The reading end, then the writing end. */
static void open_log(int terminal_columns, int ends[2])
{
    if (terminal_columns == 0) {
        require(pipe2(ends, O_CLOEXEC) == 0, "cannot make a pipe");
        return;
    }
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        skip();
    require(grantpt(ends[0]) == 0 && unlockpt(ends[0]) == 0, "cannot unlock a terminal");
    ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY | O_CLOEXEC);
    const struct winsize size = {.ws_row = 24, .ws_col = (unsigned short)terminal_columns};
    require(ends[1] >= 0 && ioctl(ends[1], TIOCSWINSZ, &size) == 0, "cannot open a terminal");
}

static _Noreturn void become_program(char *path, struct process *process, int log_descriptor,
                                     struct launch_options launch_options)
{
    char *words[MOST_ARGUMENTS + 1] = {path}, *rest = NULL;
    words[1] = strtok_r(process->arguments, " ", &rest);
    for (int i = 2; i < MOST_ARGUMENTS && words[i - 1]; i++)
        words[i] = strtok_r(NULL, " ", &rest);
    dup2(process->output_descriptor, STDOUT_FILENO);
    dup2(log_descriptor, STDERR_FILENO);
    setenv("TERM", "xterm", 1);
    /* A shell ignores SIGINT in background jobs, and children inherit that. */
    signal(SIGINT, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    alarm(HANG_SECONDS);
    if (launch_options.in_child)
        launch_options.in_child();
    execv(path, words);
    perror(path);
    _exit(STATUS_NOT_STARTED);
}

struct process *program_start(struct launch_options launch_options, const char *arguments)
{
    static struct process process;
    /* A copy, since the child changes the environment. */
    struct path path = {""};
    const char *program = getenv("FDK_PROGRAM");
    require(program, "set FDK_PROGRAM to the absolute path of fdkrecon");
    snprintf(path.text, sizeof path.text, "%s", program);
    memset(&process, 0, sizeof process);
    snprintf(process.arguments, sizeof process.arguments, "%s", arguments);
    int log[2];
    open_log(launch_options.terminal_columns, log);
    process.log_descriptor = log[0];
    process.output_descriptor = memfd_create("stdout", MFD_CLOEXEC);
    require(process.output_descriptor >= 0, "cannot make a file in memory");
    process.id = fork();
    require(process.id >= 0, "cannot fork");
    if (process.id == 0)
        become_program(path.text, &process, log[1], launch_options);
    close(log[1]);
    return &process;
}

static bool read_log(struct process *process)
{
    const size_t used = strlen(process->log);
    return read(process->log_descriptor, process->log + used, sizeof process->log - 1 - used) > 0;
}

void program_await(struct process *process, const char *words)
{
    while (!strstr(process->log, words))
        require(read_log(process), "fdkrecon %s never said \"%s\":\n%s", process->arguments, words,
                process->log);
}

struct process *program_finish(struct process *process)
{
    while (read_log(process))
        continue;
    int status = 0;
    struct rusage usage;
    require(wait4(process->id, &status, 0, &usage) == process->id, "cannot wait for the program");
    require(pread(process->output_descriptor, process->output, sizeof process->output - 1, 0) >= 0,
            "cannot read stdout");
    close(process->output_descriptor);
    close(process->log_descriptor);
    require(WIFEXITED(status), "fdkrecon %s died of signal %d:\n%s", process->arguments, WTERMSIG(status),
            process->log);
    process->status = WEXITSTATUS(status);
    process->peak_resident_bytes = (uint64_t)usage.ru_maxrss * 1024;
    return process;
}

__attribute__((format(printf, 1, 0))) static struct process *run_formatted(const char *format, va_list values)
{
    char arguments[1024];
    vsnprintf(arguments, sizeof arguments, format, values);
    return program_finish(program_start((struct launch_options){0}, arguments));
}

struct process *program_run(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    struct process *process = run_formatted(format, values);
    va_end(values);
    return process;
}

struct process *program_succeed(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    struct process *process = run_formatted(format, values);
    va_end(values);
    require(process->status == STATUS_DONE, "fdkrecon %s ended with %d:\n%s", process->arguments,
            process->status, process->log);
    return process;
}

void assert_one_error(const struct process *process, int status, const char *words)
{
    const char *error = strstr(process->log, "error: "), *end = error ? strchr(error, '\n') : NULL;
    require(process->status == status && end && !end[1] && strstr(error, words),
            "fdkrecon %s should end with %d and one error with \"%s\", but gave %d:\n%s", process->arguments,
            status, words, process->status, process->log);
}

cJSON *program_json(const struct process *process)
{
    cJSON *result = cJSON_ParseWithOpts(process->output, NULL, true);
    require(cJSON_IsObject(result), "fdkrecon %s printed other than one JSON object:\n%s", process->arguments,
            process->output);
    return result;
}

const cJSON *json_at(const cJSON *root, const char *path)
{
    char names[256], *rest = NULL;
    snprintf(names, sizeof names, "%s", path);
    for (char *name = strtok_r(names, ".", &rest); root && name; name = strtok_r(NULL, ".", &rest))
        root = cJSON_IsArray(root) ? cJSON_GetArrayItem(root, (int)strtol(name, NULL, 10))
                                   : cJSON_GetObjectItemCaseSensitive(root, name);
    require(root, "the JSON has no %s", path);
    return root;
}

double json_number_at(const cJSON *root, const char *path)
{
    const cJSON *member = json_at(root, path);
    require(cJSON_IsNumber(member), "%s is no number", path);
    return member->valuedouble;
}

const char *json_text_at(const cJSON *root, const char *path)
{
    const cJSON *member = json_at(root, path);
    require(cJSON_IsString(member), "%s is no string", path);
    return member->valuestring;
}
