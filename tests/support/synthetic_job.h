/* A job's real parameters, derived from a description of a scan without any files or pixels. Tests that use
 * it must link fdk_recon. */
#ifndef FDK_TESTS_SUPPORT_SYNTHETIC_JOB_H
#define FDK_TESTS_SUPPORT_SYNTHETIC_JOB_H

#include "engine/engine.h"
#include "methods/methods.h"

struct synthetic_scan {
    struct scanner scanner;
    int columns, rows, views;
    double start_deg, step_deg;

    enum sample_type type;
    bool is_attenuation;
    struct pixel_gain uniform_gain, *gains;
    bool is_truncated[2];
    double diameter_mm;

    struct grid grid;
    bool is_unmasked, is_antialiased;
    int most_lanes;
    bool is_near; /* compute.symmetry */
};

struct synthetic_job {
    struct pose *poses;
    struct orbit orbit;
    struct parameters parameters;
    struct footprint footprint;
};

/* Fails the test if the scan is refused. */
struct synthetic_job synthetic_job_create(const struct synthetic_scan *scan);
void synthetic_job_free(struct synthetic_job *job);

#endif
