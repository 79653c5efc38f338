/* Runs a plan:
 *
 *     readers -> upload ring -> [ weigh, ramp, backproject ] -> download ring -> writers
 *                               one worker a device, one slab at a time
 *
 * Readers and writers are tasks on the pool. The calling thread downloads finished slabs. */
#ifndef FDK_ENGINE_PIPELINE_H
#define FDK_ENGINE_PIPELINE_H

#include "engine/plan.h"
#include "engine/resources.h"

struct pipeline_setup {
    const struct parameters *parameters;
    const struct plan *plan;
    const struct source *source;
    const struct sink *sink;
    const struct resources *resources;
    const struct observer *observer;
};

/* Stages overlap, so their times add up to more than the whole. */
struct pipeline_report {
    double read_seconds, write_seconds;         /* the threads' busy time, divided by their number */
    double filter_seconds, backproject_seconds; /* of the device that spent the longest on each */
    double longest_launch_seconds;
    double updates; /* computed voxels times views */
    uint64_t bytes_read;
    struct slab_counters counters;
    int worker_slices[MOST_WORKERS];
};

static inline double pipeline_report_gups(const struct pipeline_report *report)
{
    return report->backproject_seconds > 0 ? 1e-9 * report->updates / report->backproject_seconds : 0;
}

bool pipeline_run(const struct pipeline_setup *setup, struct pipeline_report *report, struct error *error);

#endif
