/* Runs a prepared job:
 *
 *     readers -> upload ring -> [ weigh, ramp, backproject ] -> download ring -> writers
 *                               one worker a device, one slab at a time
 *
 * Readers and writers are tasks on the job's pool. The calling thread downloads finished slabs. */
#ifndef FDK_RECON_PIPELINE_H
#define FDK_RECON_PIPELINE_H

#include "recon/job.h"

/* Takes finished slices, in the config's output encoding, in any order, from any thread, and may get some
 * twice. */
struct slice_sink {
    bool (*write)(void *context, struct span slices, const void *voxels, struct error *error);
    void *context;
};

/* Stages overlap, so their times add up to more than the whole. */
struct run_report {
    double read_seconds, write_seconds;         /* the threads' busy time, divided by their number */
    double filter_seconds, backproject_seconds; /* of the device that spent the longest on each */
    double longest_launch_seconds;
    double updates; /* computed voxels times views */
    uint64_t bytes_read;
    struct slab_tally tally;
    int worker_slices[MOST_WORKERS];
};

bool pipeline_run(const struct job *job, const struct slice_sink *sink, struct run_report *report,
                  struct error *error);

/* The same, into the config's output. On failure nothing of this run is left. A `watcher`, unless NULL, sees
 * each slice once it is written. */
bool pipeline_write_volume(const struct job *job, const struct slice_sink *watcher, struct run_report *report,
                           struct error *error);

#endif
