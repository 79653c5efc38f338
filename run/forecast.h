/* How long a prepared job should take, from rates that are measured briefly on this machine. */
#ifndef FDK_RUN_FORECAST_H
#define FDK_RUN_FORECAST_H

#include "job/job.h"

struct forecast {
    /* What each resource would take if it had nothing to wait for. */
    double compute_seconds; /* filter and backprojection, on all workers together */
    double link_seconds;    /* copies both ways */
    double read_seconds, write_seconds;

    double start_seconds; /* before the first slab, and after the last */
    double total_seconds;
    const char *bottleneck; /* "computing", "copying", "reading" or "writing" */
};

/* `prepare_seconds` is what job_prepare() took. Trial writes go to nameless files, which leave no trace. */
bool forecast_job(const struct job *job, double prepare_seconds, struct forecast *forecast,
                  struct error *error);

#endif
