/* Parses the command line into a command, its operands and its options. */
#ifndef FDK_APP_OPTIONS_H
#define FDK_APP_OPTIONS_H

#include "core/error.h"

enum command {
    COMMAND_RECONSTRUCT,
    COMMAND_CHECK,
    COMMAND_ALIGN,
    COMMAND_CALIBRATE,
    COMMAND_SIMULATE,
    COMMAND_VALIDATE,
    COMMAND_INIT,
    COMMAND_INFO,
    COMMAND_COMPARE,
    COMMAND_DEVICES,
    COMMAND_BATCH
};

struct options {
    char **arguments; /* as main() got them */
    enum command command;
    const char *config_path; /* or the path for init or info, or with --help a topic; may be NULL */
    const char *second_path, *tolerance; /* for compare; the first volume is config_path */
    const char **settings, **words;      /* each --set; the operands of `batch` */
    int setting_count, word_count;
    bool overwrite, resume, watch, json, quiet, verbose, help, version, bandwidth, sweep;
    const char *sweep_range;   /* what follows "--sweep=", or NULL */
    const char *ball_distance; /* for calibrate, or NULL */
};

/* Flags such as --json are set even if parsing fails, so that the error is reported in the right form. Free
 * the options in any case. */
bool options_parse(int count, char **arguments, struct options *options, struct error *error);
void options_free(struct options *options);

/* The command as typed: "" for a reconstruction, and NULL past the last command. */
const char *options_command_name(enum command command);

/* The options that a command accepts, each followed by a space. */
struct option_names {
    char text[512];
};

struct option_names options_of_command(enum command command);

#endif
