/* One call's link to its caller: the options that no config holds, and an observer that passes notes on and
 * keeps them for the report and the JSON result. */
#ifndef FDK_API_SESSION_H
#define FDK_API_SESSION_H

#include "config/config.h"
#include "config/json_value.h"
#include "core/observer.h"
#include "os/thread.h"

/* What the command line, or a caller of the library, asks for. */
struct session_options {
    struct config_request config;
    bool overwrites, resumes, watches, is_verbose;
    bool tunes_malloc;         /* see FDK_TUNE_MALLOC */
    bool wants_truth;          /* see FDK_GROUND_TRUTH */
    bool wants_line_integrals; /* see FDK_LINE_INTEGRALS */
};

struct session {
    struct observer observer; /* give this to the job */
    struct observer caller;   /* it is called by one thread at a time */
    struct session_options options;
    double start_seconds;

    struct mutex lock;
    struct text_list warnings, notices;
    bool has_lost_note; /* an allocation failed, so the two lists are incomplete */
};

/* The session must stay in place until it is closed. */
void session_open(struct session *session, struct observer caller, struct session_options options);
void session_close(struct session *session);

/* Reads the options' config, and with `watches` waits for a scanner's images. Free the config whether or not
 * this succeeds. */
bool session_read_config(struct session *session, struct config *config, struct error *error);

/* Tells the caller a line of the result. */
#define SESSION_PRINT(session, ...) observer_note(&(session)->observer, NOTE_RESULT, __VA_ARGS__)

double session_seconds(const struct session *session);

/* The warnings so far, as a JSON array; NULL if out of memory. */
cJSON *session_warnings_json(const struct session *session);

/* The findings so far, as a JSON array, followed by the one that `refusal` is, if that is not NULL. NULL if
 * out of memory. */
cJSON *session_findings_json(const struct session *session, const char *refusal);

/* Takes a JSON object, adds the warnings, and gives it as new text in valid UTF-8. NULL if out of memory. */
char *session_result_text(const struct session *session, cJSON *result);

/* A position in the lists of warnings and notices. A run that starts over drops those after it. */
struct session_mark {
    int warning_count, notice_count;
};

struct session_mark session_mark(const struct session *session);
void session_forget_since(struct session *session, struct session_mark mark);

#endif
