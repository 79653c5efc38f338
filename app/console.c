#include "app/console.h"

#include "core/size.h"
#include "os/clock.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* On a terminal the progress bar is redrawn often. A log file gets a line for every 10% of progress, but at
 * most one a second and at least one a minute. */
static const double REDRAW_SECONDS = 0.1, LOG_LEAST_SECONDS = 1, LOG_MOST_SECONDS = 60;

/* The signal that asked to stop. It is global because a signal handler takes no context. */
static _Atomic int stop_signal;

static void note_signal(int number)
{
    stop_signal = number;
}

int console_stop_signal(void)
{
    return stop_signal;
}

static const char *stop_signal_name(void)
{
    const int number = stop_signal;
    return number == SIGINT ? "SIGINT" : number == SIGHUP ? "SIGHUP" : "SIGTERM";
}

static bool wants_stop(void *context)
{
    (void)context;
    return stop_signal != 0;
}

static void erase_bar(struct console *console)
{
    if (console->shows_bar)
        fputs("\r\033[K", stderr);
    console->shows_bar = false;
}

/* Control characters become '?', so that a file name cannot send escape codes or fake a line in a log. */
static void write_line(struct console *console, FILE *stream, const char *prefix, const char *text)
{
    char line[4096];
    const size_t length = console->label ? strlen(console->label) : 0;
    const bool needs_label = length && !(strncmp(text, console->label, length) == 0 && text[length] == ':');
    snprintf(line, sizeof line, "%s%s%s%s", prefix, needs_label ? console->label : "",
             needs_label ? ": " : "", text);
    for (char *byte = line; *byte; byte++)
        if ((unsigned char)*byte < ' ' || *byte == 0x7F)
            *byte = '?';
    mutex_lock(&console->lock);
    /* In a batch, another scan's console may have drawn a bar, so always erase the line. */
    console->shows_bar |= console->label && console->is_terminal;
    erase_bar(console);
    fprintf(stream, "%s\n", line);
    mutex_unlock(&console->lock);
}

static void show_note(void *context, enum note_level level, const char *text)
{
    static const char *const prefixes[] = {[NOTE_DETAIL] = "detail: ",
                                           [NOTE_NOTICE] = "note: ",
                                           [NOTE_WARNING] = "warning: ",
                                           [NOTE_STATUS] = ""};
    struct console *console = context;
    if (level == NOTE_RESULT)
        console_print(console, "%s", text);
    else if (level == NOTE_WARNING || level == NOTE_DETAIL || !console->options->quiet)
        write_line(console, stderr, prefixes[level], text);
}

static void draw_bar(struct console *console, double fraction, const char *status)
{
    enum { WIDEST_BAR = 40 };
    struct winsize window;
    const int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    const int width = int_clamp(columns - (int)strlen(console->activity) - 32, 0, WIDEST_BAR);
    char bar[WIDEST_BAR + 1] = "", line[256];
    for (int i = 0; i < width; i++)
        bar[i] = i < (int)(fraction * width) ? '#' : '-';
    snprintf(line, sizeof line, "%s [%s] %s", console->activity, bar, status);
    fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    console->shows_bar = true;
}

static bool is_due(const struct console *console, double fraction, double waited_seconds)
{
    if (console->is_terminal)
        return waited_seconds >= REDRAW_SECONDS;
    return waited_seconds >= LOG_MOST_SECONDS ||
           (waited_seconds >= LOG_LEAST_SECONDS && fraction >= console->last_shown_fraction + 0.1);
}

static void show_progress(void *context, double fraction)
{
    struct console *console = context;
    mutex_lock(&console->lock);
    const double now_seconds = clock_seconds();
    if (console->activity && !console->options->quiet && fraction > 0 &&
        is_due(console, fraction, now_seconds - console->last_shown_seconds)) {
        fraction = fmin(fraction, 1);
        const double left_seconds =
            (now_seconds - console->activity_start_seconds) * (1 - fraction) / fraction;
        char status[96];
        snprintf(status, sizeof status, "%3d%%, %s left", (int)(100 * fraction),
                 text_duration(left_seconds).text);
        if (console->is_terminal)
            draw_bar(console, fraction, status);
        else
            fprintf(stderr, "%s %s\n", console->activity, status);
        console->last_shown_seconds = now_seconds;
        console->last_shown_fraction = fraction;
    }
    mutex_unlock(&console->lock);
}

static void show_stage(void *context, const char *activity)
{
    struct console *console = context;
    mutex_lock(&console->lock);
    erase_bar(console);
    console->activity = activity;
    console->activity_start_seconds = console->last_shown_seconds = clock_seconds();
    console->last_shown_fraction = 0;
    mutex_unlock(&console->lock);
}

static void open_session(struct console *console, const char *config_path)
{
    const struct options *options = console->options;
    mutex_init(&console->lock);
    session_open(&console->session,
                 (struct observer){show_note, show_progress, wants_stop, console, show_stage},
                 (struct session_options){.config = {.path = config_path,
                                                     .settings = options->settings,
                                                     .setting_count = options->setting_count},
                                          .overwrites = options->overwrite,
                                          .resumes = options->resume,
                                          .watches = options->watch,
                                          .is_verbose = options->verbose,
                                          .tunes_malloc = true});
    console->observer = console->session.observer;
}

void console_open(struct console *console, const struct options *options)
{
    const char *terminal = getenv("TERM");
    *console = (struct console){.options = options,
                                .is_terminal =
                                    isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0)};
    open_session(console, options->config_path);

    /* A second Ctrl-C ends the process at once. SIGTERM stays caught, since schedulers send it more than
     * once. */
    sigaction(SIGINT,
              &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART | (int)SA_RESETHAND},
              NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART}, NULL);
    /* A lost terminal stops the run cleanly, unless SIGHUP is ignored, as under nohup. */
    struct sigaction inherited;
    if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART}, NULL);
    /* Make a file-size limit or a closed pipe an ordinary write error, so that the run can clean up. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
}

void console_open_for_scan(struct console *console, const struct console *batch, const char *label)
{
    *console = (struct console){.options = batch->options, .label = label, .is_terminal = batch->is_terminal};
    open_session(console, label);
}

void console_close(struct console *console)
{
    cJSON_Delete(console->result);
    erase_bar(console);
    session_close(&console->session);
    mutex_destroy(&console->lock);
}

void console_tell(struct console *console, const char *format, ...)
{
    char text[4096];
    FORMAT_ARGUMENTS(text, sizeof text, format);
    if (!console->options->quiet)
        write_line(console, stderr, "", text);
}

void console_print(struct console *console, const char *format, ...)
{
    char text[4096];
    FORMAT_ARGUMENTS(text, sizeof text, format);
    if (!console->options->json)
        write_line(console, stdout, "", text);
}

bool console_print_json_text(struct console *console, const char *text, struct error *error)
{
    if (!console->options->json)
        return true;
    if (!text)
        return OUT_OF_MEMORY(error, "the JSON result");
    puts(text);
    console->has_printed_json = true;
    return true;
}

bool console_print_json(struct console *console, cJSON *result, struct error *error)
{
    if (!console->options->json || console->has_printed_json) {
        cJSON_Delete(result);
        return true;
    }
    if (console->label) {
        console->result = result;
        console->has_printed_json = true;
        return result || OUT_OF_MEMORY(error, "the JSON result");
    }
    char *text = session_result_text(&console->session, result);
    const bool ok = console_print_json_text(console, text, error);
    free(text);
    return ok;
}

void console_report_error(struct console *console, const struct error *error)
{
    char message[sizeof error->message];
    /* The message of a stopped run says, after a semicolon, what was kept. Put the signal's name before that.
     */
    const char *kept = strchr(error->message, ';');
    if (error->kind == ERROR_STOPPED)
        snprintf(message, sizeof message, "stopped by %s%.1400s", stop_signal_name(),
                 kept ? kept : "; nothing of this run was kept");
    else
        memcpy(message, error->message, sizeof message);
    write_line(console, stderr, "error: ", message);
    struct error ignored;
    if (!console->label && console->is_first_rank)
        console_print_json(console, json_with(cJSON_CreateObject(), "error", cJSON_CreateString(message)),
                           &ignored);
}

bool console_finish(struct console *console, bool ok, bool reports_errors, struct error *error)
{
    if (console->is_finished)
        return ok;
    console->is_finished = true;
    ok = ok && ((fflush(stdout) == 0 && !ferror(stdout)) ||
                FAIL(error, "cannot write to stdout: %s", strerror(errno)));
    if (!ok && reports_errors)
        console_report_error(console, error);
    fflush(stdout);
    return ok;
}
