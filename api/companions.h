/* Saves the companion files of a finished volume, next to it: NAME.config.json and NAME.report.html. */
#ifndef FDK_API_COMPANIONS_H
#define FDK_API_COMPANIONS_H

#include "api/session.h"
#include "report/report.h"

/* Refuses a run that would replace a file written or edited by the user, unless --overwrite is given. It
 * reads no projections, so it can be called first. */
bool companions_check(const struct config *config, const struct session *session, struct error *error);

/* Failure to save either file is only a warning. The config that is being run is never replaced, unless
 * fdkrecon saved it and overwriting is allowed. `fingerprint` may be NULL. In `facts`, set `stages` and
 * `prepare_seconds`, and optionally `run` and `opening`; the rest is filled in here. */
void companions_save(const struct config *given, const struct job *job, const cJSON *fingerprint,
                     struct report *report, struct report_facts facts, struct session *session);

#endif
