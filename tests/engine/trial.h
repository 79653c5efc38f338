/* A test fixture that simulates a small scan in the working directory, and reconstructs it into memory.
 *
 * Settings are written as for --set, separated by spaces. They modify a full turn of 48 projections of 128 x
 * 128 pixels, and a volume of 96 x 96 x 97 voxels. */
#ifndef FDK_TESTS_ENGINE_TRIAL_H
#define FDK_TESTS_ENGINE_TRIAL_H

#include "job/execute.h"
#include "tests/support/support.h"

#include <pthread.h>

struct trial {
    struct config config;
    struct observer observer;
    pthread_mutex_t lock;
    char warnings[8192]; /* and findings; a line each */
    struct job job;

    float *voxels; /* NaN where the run wrote nothing */
    struct pipeline_report report;
    uint64_t prepared_bytes_read; /* of the report's, those that were read before the run */
};

/* Simulates the scan. These settings apply to every trial until the next simulation. */
void trial_simulate(const char *format, ...) PRINTF_LIKE(1);

/* Adds to those settings. */
void trial_keep_settings(const char *settings);

/* With its config loaded, and its job yet to be prepared. */
struct trial *trial_create(const char *settings);

/* A prepared job. Fails the test if it is refused. */
struct trial *trial_prepare(const char *format, ...) PRINTF_LIKE(1);
bool trial_is_accepted(const char *settings, struct error *error);

bool trial_try_run(struct trial *trial, struct error *error);
struct trial *trial_run(struct trial *trial);
void trial_free(struct trial *trial);

/* "compute.devices=[...]", with one entry of JSON repeated. */
struct path workers_setting(const char *device, int count);

/* Also fails if the volume is blank or not finite, since then the comparison would prove nothing. */
void assert_same_bits(const struct trial *trial, const struct trial *wanted, const char *description);

#endif
