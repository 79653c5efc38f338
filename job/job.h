/* A job takes a config and its scan to a problem for the engine, by calibrating, aligning and resolving every
 * "auto". Every refusal that can be foreseen is made on the way. */
#ifndef FDK_JOB_JOB_H
#define FDK_JOB_JOB_H

#include "align/align.h"
#include "config/changes.h"
#include "engine/engine.h"
#include "fit/fit.h"
#include "io/volume/volume.h"
#include "job/storage.h"

/* What a job is given beside its config. It must outlast the job. All zeros is an ordinary job. */
struct job_supplies {
    struct resource_lease *lease; /* of threads and buffers that other jobs use too */
    struct scan_inputs inputs;
    const double *revised_range; /* for an "auto" output.range, from a first run; see job/range.h */
    uint64_t *bytes_read; /* by earlier attempts at the same volume; job_free() adds to it. May be NULL. */
    bool skips_devices;   /* it will compute no volume */
};

struct job {
    /* job_start() */
    struct config config; /* a shallow copy of the user's, in which "auto" and the defaults get resolved */
    const struct observer *observer;
    struct job_supplies supplies;
    struct resources resources;

    /* job_open_scan() and job_calibrate() */
    struct scan scan;
    struct storage storage;
    struct calibration calibration;
    bool awaits_rings; /* ring artefacts are not removed until job_recalibrate() */

    /* job/repairs.h */
    struct config_changes changes; /* to `config` */
    bool is_settled;               /* it has adopted another job's changes, and must make none of its own */

    /* job_check_fit() */
    struct fit fit;
    char left_out[512]; /* the projections that it left out, and why; for messages */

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

/* The steps of a job, in their order; job/prepare.h runs them. */

/* Starts the threads and the devices. The job must stay in place, and the config and the observer alive,
 * until job_free(), which is needed whether or not any step succeeds. */
bool job_start(const struct config *config, struct job_supplies supplies, const struct observer *observer,
               struct job *job, struct error *error);

/* For a job whose scan is open; job_open_scan() calls it. */
bool job_open_storage(struct job *job, struct error *error);

/* These keep the disk and idle threads busy with the projections. The first is for a job whose
 * scan has just been opened, and that will compute all slices. The second is for one that has planned only
 * some. */
void job_read_ahead(struct job *job);
void job_read_ahead_for_plan(struct job *job);

/* All that has been read from the scan's image files and from the scratch file, in all attempts. */
uint64_t job_bytes_read(const struct job *job);

/* Makes those refusals of the output that do not depend on the volume's size, before anything slow. */
bool job_check_output_early(struct job *job, struct error *error);

/* Refuses angles that lack too many directions, before any pixel is read. job_derive() checks them again, as
 * they are after any repairs, and gives the warnings. */
bool job_check_angles_early(const struct job *job, struct error *error);

/* For a job that is calibrated and aligned: states the problem, which settles the config's volume, and has
 * the method derive the kernels' parameters. */
bool job_derive(struct job *job, struct error *error);
bool job_check_output(struct job *job, struct error *error);

/* It may be called again, for other wanted slices. */
bool job_plan(struct job *job, struct error *error);

void job_free(struct job *job);

/* The least memory with which a scan can be calibrated and then checked. */
uint64_t job_preparation_bytes(const struct scan *scan, const struct calibration *calibration);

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
