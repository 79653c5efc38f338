/* A job's fingerprint decides whether two runs compute the same result. It covers the input files and every
 * config key that affects the result. It does not cover devices, memory limits, threads, ranks, or the folder
 * that the input files are in. */
#ifndef FDK_RUN_RESUME_FINGERPRINT_H
#define FDK_RUN_RESUME_FINGERPRINT_H

#include "config/json_value.h"
#include "job/job.h"

/* Creates a JSON object with one string per key, from the config as the user gave it. Keys at their defaults
 * are omitted, so that a key added by a later release does not change the fingerprint. */
bool fingerprint_take(const struct config *given, const struct scan_files *files, cJSON **fingerprint,
                      struct error *error);

/* Rewrites a fingerprint from a journal of format 1 so that it can be compared with `now`. */
bool fingerprint_upgrade(cJSON *old, const cJSON *now, struct error *error);

/* Returns whether they differ, and if so describes the first difference: "filter.window was the default, and
 * is now "hann"". */
bool fingerprint_differs(const cJSON *before, const cJSON *now, char *text, size_t capacity);

/* A short checksum of the whole fingerprint. */
struct short_text fingerprint_digest(const cJSON *fingerprint);

/* The checksum of the input files alone. It is the part of that digest after the dash. */
const char *fingerprint_inputs(const cJSON *fingerprint);

/* A checksum of the parameters derived for a job: calibration, filter and geometry. Runs and ranks whose
 * checksums agree may contribute slices to the same volume. */
struct short_text fingerprint_parameters(const struct job *job);

#endif
