/* The state of one run, which run.c and recovery.c share. */
#ifndef FDK_RUN_RESUME_RUN_STATE_H
#define FDK_RUN_RESUME_RUN_STATE_H

#include "run/resume/checkpoint.h"
#include "run/resume/log_collector.h"
#include "run/watch/watch.h"

struct rank_report {
    struct pipeline_report run;
    char host[64];
    int threads, worker_count;
    struct {
        int ordinal;
        char name[64];
    } workers[MOST_WORKERS];
};

struct run {
    const struct config *given;
    struct job job; /* its plan covers this rank's share, and may have no slabs */
    struct cluster *cluster;
    struct watch *watch; /* or NULL */
    cJSON *fingerprint;

    /* This job's result already exists. Only the scan is then open, and there is nothing to write. */
    bool is_done;
    int resumed_slices;  /* the slices that earlier runs finished */
    cJSON *saved_config; /* of an existing result, on rank 0 */

    /* Set by run_write() on rank 0. The report's counters cover the whole volume, and everything else only
     * this run. */
    struct pipeline_report report;
    struct rank_report *ranks;
    bool has_all_previews;
    struct error preview_error; /* why some preview samples are missing */

    /* Set by run_write() on all ranks: the estimated "auto" range did not fit the volume, so nothing was
     * published or kept. The caller must run again, with rank 0's `revised_range`. */
    bool must_repeat;
    double revised_range[2];

    /* The rest is private. */
    struct log_collector log_collector;
    char *manifest_text;
    cJSON *manifest;
    struct journal_contents previous;
    bool is_resuming;   /* from the journal above */
    bool was_published; /* that run had renamed the result into place, at least in part */
    struct journal *journal;
    struct volume_writer *writer;
    bool *is_unfinished, *is_own;
    struct span whole_raw_rows;
    bool is_scan_growing, is_published;
};

#endif
