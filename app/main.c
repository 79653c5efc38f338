#include "app/commands.h"
#include "app/job_config.h"
#include "core/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_FAILED = 1, EXIT_REFUSED = 2, EXIT_SIGNAL_BASE = 128 };

static bool show_help(const char *topic, struct error *error)
{
    if (!topic || strcmp(topic, "config") != 0) {
        fputs(options_help(), stdout);
        return true;
    }
    char *keys = config_describe_keys();
    if (!keys)
        return OUT_OF_MEMORY(error, "the list of keys");
    fputs(keys, stdout);
    free(keys);
    return true;
}

static bool run_with_config(const struct options *options, struct console *console, struct error *error)
{
    static const struct {
        enum config_purpose purpose;
        bool (*run)(const struct config *config, struct console *console, struct error *error);
    } commands[] = {[COMMAND_RECONSTRUCT] = {PURPOSE_RECONSTRUCT, command_reconstruct},
                    [COMMAND_CHECK] = {PURPOSE_RECONSTRUCT, command_check},
                    [COMMAND_ALIGN] = {PURPOSE_ALIGN, command_align},
                    [COMMAND_SIMULATE] = {PURPOSE_SIMULATE, command_simulate},
                    [COMMAND_VALIDATE] = {PURPOSE_RECONSTRUCT, command_validate}};
    struct config config;
    bool ok =
        job_config_load(options->config_path, commands[options->command].purpose, console, &config, error);
    if (ok) {
        config_tell(&config, &console->observer);
        ok = commands[options->command].run(&config, console, error);
    }
    config_free(&config);
    return ok;
}

static bool run(const struct options *options, struct console *console, struct error *error)
{
    if (options->help)
        return show_help(options->config_path, error);
    if (options->version) {
        console_print(console, "fdkrecon %s (%s)", FDK_VERSION, FDK_BUILD_KIND);
        return console_print_json(
            console, json_with(cJSON_CreateObject(), "version", cJSON_CreateString(FDK_VERSION)), error);
    }
    switch (options->command) {
    case COMMAND_INIT:
        return command_init(options->config_path, console, error);
    case COMMAND_INFO:
        return command_info(options->config_path, console, error);
    case COMMAND_COMPARE:
        return command_compare(options, console, error);
    case COMMAND_DEVICES:
        return command_devices(console, error);
    default:
        return run_with_config(options, console, error);
    }
}

int main(int count, char **arguments)
{
    const double start_seconds = clock_seconds();
    struct options options;
    struct console console;
    struct error error;
    bool ok = options_parse(count, arguments, &options, &error);
    console_open(&console, &options, start_seconds);
    ok = ok && run(&options, &console, &error) &&
         ((fflush(stdout) == 0 && !ferror(stdout)) ||
          FAIL(&error, "cannot write to stdout: %s", strerror(errno)));
    if (!ok)
        console_report_error(&console, &error);
    console_close(&console);
    options_free(&options);
    if (ok)
        return EXIT_SUCCESS;
    if (error.kind == ERROR_STOPPED)
        return EXIT_SIGNAL_BASE + console_stop_signal();
    return error.kind == ERROR_REFUSED ? EXIT_REFUSED : EXIT_FAILED;
}
