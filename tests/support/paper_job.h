/* A job that exists only on paper: a real parameters, made without any files. Its users link fdk_recon. */
#ifndef FDK_TESTS_SUPPORT_PAPER_JOB_H
#define FDK_TESTS_SUPPORT_PAPER_JOB_H

#include "engine/engine.h"
#include "methods/methods.h"

struct paper_scan {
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

struct paper_job {
    struct pose *poses;
    struct orbit orbit;
    struct parameters parameters;
    struct footprint footprint;
};

/* Fails the test if the scan is refused. */
struct paper_job paper_job_create(const struct paper_scan *scan);
void paper_job_free(struct paper_job *job);

#endif
