/* One pass over the projections, by a plan:
 *
 *     readers -> ring buffer -> [ filter, backproject ] -> ring buffer -> writers
 *                               one worker for each device, one slab at a time
 *
 * Readers and writers are tasks on the pool. Each worker has a second thread, which copies its finished slabs
 * to the host. Where the source or the sink is an array in a device's own memory, that device copies from or
 * to it directly. */
#ifndef FDK_ENGINE_PIPELINE_H
#define FDK_ENGINE_PIPELINE_H

#include "engine/setup.h"

/* Stages overlap, so their times add up to more than the whole. */
struct pipeline_report {
    double read_seconds, write_seconds;         /* the threads' busy time, divided by their number */
    double filter_seconds, backproject_seconds; /* of the device that spent the longest on each */
    double longest_launch_seconds;
    double updates; /* computed voxels times views */
    uint64_t bytes_read;
    struct slab_counters counters;
    int slab_count;
    int worker_slices[MOST_WORKERS];
};

static inline double pipeline_report_gups(const struct pipeline_report *report)
{
    return report->backproject_seconds > 0 ? 1e-9 * report->updates / report->backproject_seconds : 0;
}

bool pipeline_run(const struct pipeline_setup *given, struct pipeline_report *report, struct error *error);

#endif
