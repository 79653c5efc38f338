/* All terminal output: notes, warnings and progress on stderr, results on stdout. Also catches the signals
 * that stop a run. */
#ifndef FDK_APP_CONSOLE_H
#define FDK_APP_CONSOLE_H

#include "app/options.h"
#include "config/json_value.h"
#include "core/observer.h"
#include "os/thread.h"

struct console {
    struct observer observer; /* passes the library's notes and progress to this console */
    const struct options *options;
    double start_seconds;
    const char *label; /* in a batch, the scan's name, which prefixes each line; else NULL */
    cJSON *result;     /* in a batch, the scan's JSON result, kept for the batch's table */

    struct mutex lock;
    struct text_list warnings, notices;
    bool has_lost_note; /* an allocation failed, so the two lists are incomplete */
    bool is_terminal, shows_bar, has_printed_json;
    const char *activity;
    double activity_start_seconds, last_shown_seconds, last_shown_fraction;
};

/* Also catches SIGINT, SIGTERM and SIGHUP, after which the observer asks the run to stop. */
void console_open(struct console *console, const struct options *options, double start_seconds);

/* Opens a console for one scan of a batch. Other scans' consoles may print at the same time. */
void console_open_for_scan(struct console *console, const struct console *batch, const char *label);
void console_close(struct console *console);

/* The signal that asked to stop, or 0. */
int console_stop_signal(void);

/* Starts a progress display with this label, such as "reconstructing". NULL ends it. */
void console_set_activity(struct console *console, const char *activity);

/* Prints a status line on stderr, unless --quiet is given. */
void console_tell(struct console *console, const char *format, ...) PRINTF_LIKE(2);

/* Prints a line of the command's result on stdout, unless --json is given. */
void console_print(struct console *console, const char *format, ...) PRINTF_LIKE(2);

/* Takes ownership of `result`, and with --json prints it with the warnings added. A NULL `result` counts as
 * out of memory. A later error goes only to stderr, so that stdout holds exactly one object. */
bool console_print_json(struct console *console, cJSON *result, struct error *error);

/* The warnings so far, as a JSON array; NULL if out of memory. */
cJSON *console_warnings_json(const struct console *console);

/* A position in the lists of warnings and notices. A run that starts over drops those after it. */
struct console_mark {
    int warning_count, notice_count;
};

struct console_mark console_mark(const struct console *console);
void console_forget_since(struct console *console, struct console_mark mark);

void console_report_error(struct console *console, const struct error *error);

#endif
