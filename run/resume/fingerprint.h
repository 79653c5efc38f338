/* What makes two runs the same job: the input files, and every key that the table of keys does not mark as
 * incidental. Devices, caps, threads and ranks are no part of it, and nor are the folders that the files lie
 * in. */
#ifndef FDK_RUN_RESUME_FINGERPRINT_H
#define FDK_RUN_RESUME_FINGERPRINT_H

#include "config/json_value.h"
#include "job/job.h"

/* A new object with a text for each key, from the config as the user gave it. Keys at their defaults are left
 * out, so that a later version's new keys do not make it another job. */
bool fingerprint_take(const struct config *given, const struct scan_files *files, cJSON **fingerprint,
                      struct error *error);

/* Rewrites a fingerprint from a journal of format 1 so that it can be compared with `now`. */
bool fingerprint_upgrade(cJSON *old, const cJSON *now, struct error *error);

/* Returns whether they differ, and then says how: "filter.window was the default, and is now "hann"". */
bool fingerprint_differs(const cJSON *before, const cJSON *now, char *text, size_t capacity);

/* A few hex digits that stand for the whole. */
struct short_text fingerprint_digest(const cJSON *fingerprint);

/* The checksum of the input files alone. It is the part of that digest after the dash. */
const char *fingerprint_inputs(const cJSON *fingerprint);

/* A digest of all that a derived job has derived: calibration, filter and geometry. */
struct short_text fingerprint_parameters(const struct job *job);

#endif
