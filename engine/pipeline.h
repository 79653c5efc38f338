/* Runs a prepared job:
 *
 *     readers -> upload ring -> [ weigh, ramp, backproject ] -> download ring -> writers
 *                               one worker a device, one slab at a time
 *
 * Readers and writers are tasks on the job's pool. The calling thread downloads finished slabs. */
#ifndef FDK_ENGINE_PIPELINE_H
#define FDK_ENGINE_PIPELINE_H

#include "job/job.h"

/* Takes finished slices, in the config's output encoding, in any order, from any thread, and may get some
 * twice. */
struct slice_sink {
    bool (*write)(void *context, struct span slices, const void *voxels, struct error *error);
    void *context;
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

bool pipeline_run(const struct job *job, const struct slice_sink *sink, struct pipeline_report *report,
                  struct error *error);

/* Called with the sink's context when a slab's writes have been started, with its counters; or without, if
 * its device failed and all of it will come again. */
typedef void (*slab_listener)(void *context, const struct slab *slab, const struct slab_counters *counters);

/* For a part of a volume. It leaves the counts to the caller, who has the other parts' too. */
bool pipeline_run_part(const struct job *job, const struct slice_sink *sink, slab_listener end_slab,
                       struct pipeline_report *report, struct error *error);

/* Warns of bad pixels and clipped voxels. `raw_rows` are those of the whole volume's plan. */
void pipeline_tell_of_counts(const struct job *job, struct span raw_rows,
                             const struct slab_counters *counters);

/* As pipeline_run(), into the config's output but with no journal, for jobs that cannot be resumed: a
 * validation's, and a growing scan's. On failure nothing of this run is left. A `watcher`, unless NULL, sees
 * each slice once it is written. */
bool pipeline_write_volume(const struct job *job, const struct slice_sink *watcher,
                           struct pipeline_report *report, struct error *error);

#endif
