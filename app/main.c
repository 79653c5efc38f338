/* The fdkrecon command: parses the command line, runs one command, and turns its outcome into the exit
 * status. */
#include "api/operations.h"
#include "app/commands/commands.h"
#include "run/cluster/launcher.h"

#include <stdlib.h>

enum { EXIT_FAILED = 1, EXIT_REFUSED = 2, EXIT_SIGNAL_BASE = 128 };

typedef bool (*config_command)(const struct config *config, struct console *console, struct error *error);

/* Free the config whether or not this succeeds. */
static bool read_config(enum config_purpose purpose, struct console *console, struct config *config,
                        struct error *error)
{
    console->session.options.config.purpose = purpose;
    const bool ok = session_read_config(&console->session, config, error);
    if (ok)
        config_tell(config, &console->observer);
    return ok;
}

static bool run_with_config(config_command command, enum config_purpose purpose, struct console *console,
                            struct error *error)
{
    struct config config;
    const bool ok = read_config(purpose, console, &config, error) && command(&config, console, error);
    config_free(&config);
    return ok;
}

static bool run_operation(operation operate, enum config_purpose purpose, struct console *console,
                          struct error *error)
{
    struct config config;
    cJSON *result = NULL;
    const bool ok = read_config(purpose, console, &config, error) &&
                    operate(&config, &(struct operands){0}, &console->session, &result, error);
    config_free(&config);
    if (!ok && result)
        console_print_json(console, result, &(struct error){0});
    return ok && console_print_json(console, result, error);
}

static bool uses_ranks(const struct options *options)
{
    return (options->command == COMMAND_RECONSTRUCT || options->command == COMMAND_BATCH) && !options->help &&
           !options->version;
}

static bool run(const struct options *options, struct launcher launcher, struct console *console,
                struct error *error)
{
    /* Other commands run on rank 0 only: several copies would repeat the output, or race for the same files.
     */
    if (!uses_ranks(options) && launcher.rank > 0)
        return true;
    if (!uses_ranks(options) && launcher.size > 1)
        observer_note(&console->observer, NOTE_NOTICE,
                      "this command runs only on the first of the %d MPI ranks; set " LAUNCHER_SWITCH
                      "=off to run it on each",
                      launcher.size);
    if (options->help)
        return help_show(options->config_path, error);
    if (options->version) {
        console_print(console, "fdkrecon %s (%s)", FDK_VERSION, FDK_BUILD_KIND);
        return console_print_json(
            console, json_with(cJSON_CreateObject(), "version", cJSON_CreateString(FDK_VERSION)), error);
    }
    switch (options->command) {
    case COMMAND_CHECK:
        return run_operation(operation_check, PURPOSE_RECONSTRUCT, console, error);
    case COMMAND_ALIGN:
        return options->sweep ? run_with_config(command_align_and_sweep, PURPOSE_ALIGN, console, error)
                              : run_operation(operation_align, PURPOSE_ALIGN, console, error);
    case COMMAND_CALIBRATE:
        return run_with_config(command_calibrate, PURPOSE_ALIGN, console, error);
    case COMMAND_SIMULATE:
        return run_operation(operation_simulate, PURPOSE_SIMULATE, console, error);
    case COMMAND_VALIDATE:
        return run_operation(operation_validate, PURPOSE_RECONSTRUCT, console, error);
    case COMMAND_BATCH:
        return command_batch(console, error);
    case COMMAND_INIT:
        return command_init(options->config_path, console, error);
    case COMMAND_INFO:
        return command_info(options->config_path, console, error);
    case COMMAND_COMPARE:
        return command_compare(options, console, error);
    case COMMAND_DEVICES:
        return command_devices(console, error);
    default:
        return command_reconstruct(console, error);
    }
}

/* By default the CUDA driver creates eight compute and eight copy queues per GPU, at about 17 ms of start-up
 * and exit each. A worker needs only one for kernels and two for copies. Call this before any thread starts,
 * since setenv() is not thread-safe. */
static void ask_for_few_gpu_queues(void)
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "2", false);
}

int main(int count, char **arguments)
{
    ask_for_few_gpu_queues();
    struct options options;
    struct console console;
    struct error error;
    bool ok = options_parse(count, arguments, &options, &error);
    console_open(&console, &options);
    const struct launcher launcher = launcher_detect();
    console.is_first_rank = launcher.rank == 0;
    ok = console_finish(&console, ok && run(&options, launcher, &console, &error), true, &error);
    console_close(&console);
    options_free(&options);
    if (ok)
        return EXIT_SUCCESS;
    /* If only another rank received the signal, this one exits as failed. */
    if (error.kind == ERROR_STOPPED && console_stop_signal())
        return EXIT_SIGNAL_BASE + console_stop_signal();
    return error.kind == ERROR_REFUSED ? EXIT_REFUSED : EXIT_FAILED;
}
