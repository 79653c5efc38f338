/* A job of the public interface, and the start and the end of each call that is made for it. */
#ifndef FDK_API_CALL_H
#define FDK_API_CALL_H

#include "api/session.h"
#include "include/fdkrecon.h"
#include "os/locale.h"
#include "run/cluster/cluster.h"

enum { INPUT_ROLES = FDK_DARKS + 1, ROLES = FDK_VOLUME + 1 };

struct fdk_job {
    char *path, *json, *folder;
    struct text_list settings;
    fdk_array arrays[ROLES];
    bool has_array[ROLES];
    unsigned options;
    fdk_callbacks callbacks;
    struct error setup_error; /* the latest, which every call then reports */

    bool has_tried_joining, has_joined;
    struct cluster cluster;

    _Atomic bool is_set_cancelled;

    /* Of the last call. */
    const char *_Atomic stage;
    _Atomic double fraction_done;
    bool is_cancelled;
    struct error error;
    char *result;
};

/* One call of the library on behalf of a job. It must stay in place. */
struct call {
    fdk_job *job;
    struct os_locale callers_locale;
    struct session session;
};

/* What the job asks for, if it is to be reconstructed. */
struct session_options call_options(const fdk_job *job);

/* Between these two, the thread is in the "C" locale, and the session reaches the job's callbacks. Unless
 * `ok`, the job's error must be set. */
void call_begin(fdk_job *job, struct session_options options, struct call *call);
fdk_status call_end(struct call *call, bool ok);

#endif
