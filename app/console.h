/* All terminal output: notes, warnings and progress on stderr, results on stdout. Also catches the signals
 * that stop a run. */
#ifndef FDK_APP_CONSOLE_H
#define FDK_APP_CONSOLE_H

#include "api/session.h"
#include "app/options.h"

struct console {
    struct session session;   /* keeps the warnings, and passes notes and progress on to be printed */
    struct observer observer; /* the session's */
    const struct options *options;
    const char *label; /* in a batch, the scan's name, which prefixes each line; else NULL */
    cJSON *result;     /* in a batch, the scan's JSON result, kept for the batch's table */

    struct mutex lock;
    bool is_terminal, shows_bar, has_printed_json, is_finished;
    bool is_first_rank; /* by the launcher; only that rank prints an error as JSON */
    const char *activity;
    double activity_start_seconds, last_shown_seconds, last_shown_fraction;
};

/* Also catches SIGINT, SIGTERM and SIGHUP, after which the observer asks the run to stop. */
void console_open(struct console *console, const struct options *options);

/* Opens a console for one scan of a batch. Other scans' consoles may print at the same time. */
void console_open_for_scan(struct console *console, const struct console *batch, const char *label);
void console_close(struct console *console);

/* The signal that asked to stop, or 0. */
int console_stop_signal(void);

/* Prints a status line on stderr, unless --quiet is given. */
void console_tell(struct console *console, const char *format, ...) PRINTF_LIKE(2);

/* Prints a line of the command's result on stdout, unless --json is given. */
void console_print(struct console *console, const char *format, ...) PRINTF_LIKE(2);

/* Takes ownership of `result`, and with --json prints it with the warnings added. A NULL `result` counts as
 * out of memory. A later error goes only to stderr, so that stdout holds exactly one object. */
bool console_print_json(struct console *console, cJSON *result, struct error *error);

/* With --json, prints a result that has its warnings already. NULL counts as out of memory. */
bool console_print_json_text(struct console *console, const char *text, struct error *error);

/* Ends a command's output, and reports its error if `reports_errors`. Returns false if the command failed, or
 * if its output could not be written. Only the first call prints. */
bool console_finish(struct console *console, bool ok, bool reports_errors, struct error *error);

void console_report_error(struct console *console, const struct error *error);

#endif
