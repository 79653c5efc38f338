/* A job, from its config to the point where it can run. Every refusal that can be foreseen is made on the
 * way. */
#ifndef FDK_JOB_JOB_H
#define FDK_JOB_JOB_H

#include "align/align.h"
#include "engine/devices.h"
#include "engine/plan.h"
#include "io/volume/volume.h"

/* What a job is given that outlasts it. Any may be NULL. */
struct job_supplies {
    struct resource_lease *lease; /* of a batch's threads and buffers */
    struct watch *watch;          /* over a scan that is still being written */
    const double *revised_range;  /* for an "auto" output.range, from a first run; see job/range.h */
};

struct job {
    struct config config; /* a shallow copy of the user's, in which "auto" and the defaults get resolved */
    const struct observer *observer;
    struct job_supplies supplies;

    /* job_open() */
    struct pool *pool;
    bool owns_pool;
    uint64_t available_bytes; /* of host memory, at the start */
    struct scan scan;
    struct calibration calibration;
    bool awaits_rings; /* they are left in the calibration until job_recalibrate() */

    /* job_derive() */
    const double *averaged_mm; /* if not NULL, in place of the voxel size for filter.antialias */
    struct orbit orbit;
    struct parameters parameters;
    struct footprint footprint;

    /* job_prepare() */
    bool skips_output_check; /* the volume is complete, and may have its name already */
    struct disk_space disk;
    struct device_set devices;
    /* A flag for each slice that job_plan() is to cover, or NULL for all. It is not owned. */
    const bool *wanted_slices;
    struct plan plan;
};

/* The steps below, in order, with the output checked before anything slow. The job must stay in place, and
 * the config and the observer alive, until job_free(), which is needed whether or not any step succeeds. */
bool job_prepare(const struct config *config, const struct observer *observer, struct job *job,
                 struct error *error);
void job_free(struct job *job);

/* Checks the files and calibrates, for an alignment. With `needs_devices`, they open meanwhile. */
bool job_open(const struct config *config, const struct observer *observer, bool needs_devices,
              struct job *job, struct error *error);

/* The two halves of job_prepare(), between which the job's config may be changed. */
bool job_open_scan(const struct config *config, struct job_supplies supplies, const struct observer *observer,
                   struct job *job, struct error *error);
bool job_prepare_opened(struct job *job, struct error *error);

/* The calibration that an alignment reads the views by. Removing rings about a wrong axis would remove a
 * round sample's layers too, and with them the evidence of the true axis. */
bool job_calibrate_without_rings(struct job *job, const struct observer *observer, struct error *error);

/* Calibrates an open scan for a run, without rings if it is still to be aligned. */
bool job_calibrate(struct job *job, struct error *error);

/* Once the config has the axis that was found: calibrates again if rings are still to be removed, or if
 * the bad pixels may change. A resumed run and the saved config know the axis from the start, and must get
 * the same. */
bool job_recalibrate(struct job *job, struct error *error);

/* Makes the parameters for job->config, and then the plan. Both may be called again after changing it. */
bool job_derive(struct job *job, struct error *error);
bool job_plan(struct job *job, struct error *error);

struct volume_target job_volume_target(const struct job *job);

/* Makes those refusals of the output that do not hang on the volume's size. */
bool job_check_output_path(const struct config *config, struct disk_space *disk, struct error *error);

/* What kind of scan this is, and how it will be treated: "full turn, offset detector". */
void job_describe_scan(const struct job *job, char *text, size_t capacity);

#endif
