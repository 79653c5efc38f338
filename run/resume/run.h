/* One run at a job's volume, by one process or by the ranks of a cluster. It goes on from where earlier
 * runs ended, and leaves what it finishes for a later one.
 *
 * Rank 0 settles each "auto", opens the output, and in the end completes it. Every rank plans and computes
 * its own share of the unfinished slices. The calls here are collective. */
#ifndef FDK_RUN_RESUME_RUN_H
#define FDK_RUN_RESUME_RUN_H

#include "run/resume/checkpoint.h"
#include "run/resume/log_collector.h"
#include "run/watch/watch.h"

struct rank_report {
    struct pipeline_report run;
    char host[64];
    int threads, slab_count, worker_count;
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

    /* The result is there already, and is this job's. Only the scan is then open, and there is nothing to
     * write. */
    bool is_done;
    cJSON *saved_config; /* of that result, on rank 0 */

    int earlier_slices; /* that earlier runs finished */

    /* run_write(), on rank 0. The counters is the whole volume's, and all else this run's. */
    struct pipeline_report report;
    struct rank_report *ranks;
    int slab_count;
    bool has_all_previews;
    struct error preview_error; /* why not */

    /* run_write(), on all ranks: the "auto" range did not suit the volume, so nothing was published or
     * kept. Another run must follow, with rank 0's revised range in its supplies. */
    bool must_repeat;
    double revised_range[2];

    /* The rest is private. */
    struct log_collector log_collector;
    char *manifest_text;
    cJSON *manifest;
    struct journal_contents earlier;
    bool goes_on;              /* from that */
    bool is_earlier_published; /* it had given the result its name, at least in part */
    struct journal *journal;
    struct volume_writer *writer;
    bool *is_unfinished, *is_own;
    struct span whole_raw_rows;
    bool is_fleeting, is_published;
};

/* Makes the refusals, locks the output, and plans. The run must stay in place, and all that it is given
 * alive, until run_close(), which is needed whether or not this succeeds.
 *
 * With `resumes`, what an earlier run left must be of the same job. Without, it is started over if that
 * loses little; see earlier.h. A scan that is still growing has no fingerprint yet, and so no journal. */
bool run_prepare(const struct config *given, struct job_supplies supplies, struct watch *watch, bool resumes,
                 struct cluster *cluster, const struct observer *observer, struct run *run,
                 struct error *error);

/* Computes what is unfinished, and publishes the volume. Either all ranks have a slice observer or none. If
 * this fails, the message ends with what is kept and how to go on. */
bool run_write(struct run *run, const struct slice_observer *slice_observer, struct error *error);

/* Not collective. Save the files beside the volume first: until then, a crash can still be made good. */
void run_close(struct run *run);

#endif
