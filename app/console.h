/* Everything that the user sees: notes and progress on stderr, results on stdout. */
#ifndef FDK_APP_CONSOLE_H
#define FDK_APP_CONSOLE_H

#include "app/options.h"
#include "config/json_value.h"
#include "core/observer.h"

#include <pthread.h>

struct console {
    struct observer observer; /* give this to the library */
    const struct options *options;
    double start_seconds;
    const char *label; /* of a scan in a batch, for each of its lines; else NULL */
    cJSON *result;     /* of that scan, which is kept and not printed */

    pthread_mutex_t lock;
    struct text_list warnings, notices;
    bool has_lost_note; /* for lack of memory, so that those lists must not pass for complete */
    bool is_terminal, shows_bar, has_printed_json;
    const char *activity;
    double activity_start_seconds, last_shown_seconds, last_shown_fraction;
};

/* Also catches SIGINT, SIGTERM and SIGHUP, after which the observer wants to stop. */
void console_open(struct console *console, const struct options *options, double start_seconds);

/* For one scan of a batch. Others may be printing meanwhile. */
void console_open_for_scan(struct console *console, const struct console *batch, const char *label);
void console_close(struct console *console);

/* The signal that asked to stop, or 0. */
int console_stop_signal(void);

/* Names what the coming progress is about, or with NULL ends it. */
void console_set_activity(struct console *console, const char *activity);

/* A line on stderr about the run, unless --quiet. */
void console_tell(struct console *console, const char *format, ...) PRINTF_LIKE(2);

/* A line of the result that the command was asked for: on stdout, unless --json takes its place. */
void console_print(struct console *console, const char *format, ...) PRINTF_LIKE(2);

/* Takes `result`, and with --json prints it with the warnings added. NULL means that memory ran out. An error
 * after it goes to stderr alone, so that stdout keeps to one object. */
bool console_print_json(struct console *console, cJSON *result, struct error *error);

/* NULL if memory is out. */
cJSON *console_warnings_json(const struct console *console);

/* For dropping the warnings and notices that have been collected since. */
struct console_mark {
    int warning_count, notice_count;
};

struct console_mark console_mark(const struct console *console);
void console_forget_since(struct console *console, struct console_mark mark);

void console_report_error(struct console *console, const struct error *error);

#endif
