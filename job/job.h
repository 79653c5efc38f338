/* A job: takes a config and its scan to a problem for the engine, by calibrating, aligning and resolving
 * every "auto". Every refusal that can be foreseen is made on the way. */
#ifndef FDK_JOB_JOB_H
#define FDK_JOB_JOB_H

#include "align/align.h"
#include "engine/engine.h"
#include "io/volume/volume.h"

/* What a job is given beside its config. It must outlast the job. Any member may be NULL. */
struct job_supplies {
    struct resource_lease *lease; /* of threads and buffers that other jobs use too */
    struct scan_inputs inputs;
    const double *revised_range; /* for an "auto" output.range, from a first run; see job/range.h */
};

struct job {
    /* job_start() */
    struct config config; /* a shallow copy of the user's, in which "auto" and the defaults get resolved */
    const struct observer *observer;
    struct job_supplies supplies;
    struct resources resources;

    /* job_open_scan() and job_calibrate() */
    struct scan scan;
    struct calibration calibration;
    bool awaits_rings; /* they are left in the calibration until job_recalibrate() */

    /* job_derive() */
    struct problem problem;
    struct parameters parameters;
    struct footprint footprint;

    /* job_plan() */
    bool skips_output_check; /* the volume is complete, and may have its name already */
    struct disk_space disk;
    const bool
        *wanted_slices; /* a flag for each slice that the plan is to cover, or NULL for all; not owned */
    struct plan plan;
};

/* All steps up to the plan. The job must stay in place, and the config and the observer alive, until
 * job_free(), which is needed whether or not any step succeeds. */
bool job_prepare(const struct config *config, const struct observer *observer, struct job *job,
                 struct error *error);
void job_free(struct job *job);

/* Only the steps that an alignment needs. With `needs_devices`, those open meanwhile. */
bool job_open(const struct config *config, const struct observer *observer, bool needs_devices,
              struct job *job, struct error *error);

/* The three parts of job_prepare(), for callers that supply the scan, or set keys from an earlier run. */
bool job_start(const struct config *config, struct job_supplies supplies, const struct observer *observer,
               struct job *job, struct error *error);
bool job_open_scan(struct job *job, struct error *error);
bool job_prepare_opened(struct job *job, struct error *error);

/* The steps of job_prepare_opened(), in order. The alignment comes between the two calibrations. */

/* Makes those refusals of the output that do not depend on the volume's size, before anything slow. */
bool job_check_output_early(struct job *job, struct error *error);
/* Leaves ring artefacts alone if the scan is still to be aligned. */
bool job_calibrate(struct job *job, struct error *error);
/* Once the config has the axis that was found: calibrates again if rings are still to be removed, or if the
 * defective pixels may change. A resumed run and the saved config know the axis from the start, and must get
 * the same. */
bool job_recalibrate(struct job *job, struct error *error);
/* States the problem, which settles the config's volume, and has its method prepare it. */
bool job_derive(struct job *job, struct error *error);
bool job_check_output(struct job *job, struct error *error);
/* It may be called again, for other wanted slices. */
bool job_plan(struct job *job, struct error *error);

/* The calibration that an alignment reads the views by. Removing rings about a wrong axis would remove a
 * round sample's layers too, and with them the evidence of the true axis. */
bool job_calibrate_without_rings(struct job *job, const struct observer *observer, struct error *error);

/* What job_plan() has the engine plan, if the views come from `source`. */
struct workload job_workload(const struct job *job, const struct source *source);

/* The memory that writing a resolved config's output takes. The config must outlive the result. */
struct sink_cost job_output_cost(const struct config *config);

struct volume_target job_volume_target(const struct job *job);

/* The part of job_check_output_early() that needs no scan. */
bool job_check_output_path(const struct config *config, struct disk_space *disk, struct error *error);

/* What kind of scan this is, and how it will be treated: "full turn, offset detector". */
void job_describe_scan(const struct job *job, char *text, size_t capacity);

#endif
