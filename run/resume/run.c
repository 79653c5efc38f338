#include "run/resume/run.h"

#include "job/execute.h"
#include "job/prepare.h"
#include "job/range.h"
#include "job/repairs.h"
#include "os/host.h"
#include "run/cluster/launcher.h"
#include "run/resume/fingerprint.h"
#include "run/resume/manifest.h"
#include "run/resume/recovery.h"

#include <stdlib.h>
#include <string.h>

static bool is_leader(const struct run *run)
{
    return run->cluster->rank == 0;
}

static int slice_count_of(const struct run *run)
{
    return run->job.parameters.grid.size[2];
}

static bool agree(const struct run *run, bool ok, struct error *error)
{
    return cluster_agree(run->cluster, ok, error) && ok;
}

static bool allocate_slice_flags(struct run *run, struct error *error)
{
    run->is_unfinished = calloc((size_t)slice_count_of(run), sizeof(bool));
    run->is_own = calloc((size_t)slice_count_of(run), sizeof(bool));
    return (run->is_unfinished && run->is_own) || OUT_OF_MEMORY(error, "a list of slices");
}

static bool create_manifest(struct run *run, struct error *error)
{
    cJSON_Delete(run->manifest);
    run->manifest_text =
        manifest_write(&run->job, run->fingerprint, log_collector_to_json(&run->log_collector));
    run->manifest = manifest_read(run->manifest_text);
    return run->manifest || OUT_OF_MEMORY(error, "the journal");
}

static bool check_against_manifest(struct run *run, struct error *error)
{
    struct job *job = &run->job;
    if (!manifest_has_parameters_of(run->manifest, job))
        return REFUSE(
            error,
            "cannot resume %s: the calibration or the geometry comes out differently now, so an input's "
            "content or the program has changed; delete its .partial to start over",
            job->config.output.path);
    log_collector_repeat(&run->log_collector, manifest_notes(run->manifest), "from the first run: ");
    manifest_restore_residual(run->manifest, &job->fit);
    if (job->skips_output_check) {
        struct volume_target target = job_volume_target(job);
        struct error ignored;
        target.overwrite = true;
        volume_check(&target, &job->disk, &ignored); /* for its size */
    }
    return true;
}

static bool prepare_leader(struct run *run, bool resumes, struct error *error)
{
    struct job *job = &run->job;
    if (!recovery_decide(run, resumes, error))
        return false;
    if (run->is_done)
        return true;
    if (run->cluster->size == 1 && !run->is_resuming)
        job_read_ahead(job);
    run->log_collector.drops_findings = run->is_resuming && manifest_is_current(run->manifest);
    if (!(run->is_scan_growing ? watch_prepare(run->watch, job, error) : job_prepare_opened(job, error)) ||
        !job_resolve_range(job, error) || !allocate_slice_flags(run, error))
        return false;
    run->log_collector.drops_findings = false;
    if (run->is_resuming && !manifest_is_current(run->manifest) &&
        !manifest_has_parameters_of(run->manifest, job)) {
        recovery_start_over(run);
        const struct volume_target target = job_volume_target(job);
        if (!volume_check(&target, &job->disk, error))
            return false;
    }
    return run->is_resuming ? check_against_manifest(run, error) : create_manifest(run, error);
}

/* The other ranks calibrate for themselves while rank 0 aligns. The manifest later proves that all found the
 * same. */
static bool open_job(struct run *run, struct job_supplies supplies, bool resumes, struct error *error)
{
    struct job *job = &run->job;
    if (!job_start(run->given, supplies, &run->log_collector.observer, job, error) ||
        !(run->watch ? watch_open_scan(run->watch, job, error) : job_open_scan(job, error)))
        return false;
    run->is_scan_growing = scan_is_growing(&job->scan);
    /* Only rank 0 judges the scan, since it may repair what the others would refuse. */
    if (!is_leader(run))
        job->config.accept = FINDINGS_ALL;
    return fingerprint_take(run->given, run->is_scan_growing ? &(struct scan_files){0} : job->scan.files,
                            &run->fingerprint, error) &&
           (is_leader(run) ? prepare_leader(run, resumes, error) : job_calibrate(job, error));
}

static bool prepare_follower(struct run *run, struct error *error)
{
    struct job *job = &run->job;
    run->manifest = manifest_read(run->manifest_text);
    if (!run->manifest)
        return OUT_OF_MEMORY(error, "the journal");
    manifest_apply(run->manifest, &job->config);
    if (manifest_changes(run->manifest)) {
        calibration_free(&job->calibration);
        if (!job_adopt_changes(job, manifest_changes(run->manifest), error) || !job_calibrate(job, error))
            return false;
    }
    return job_recalibrate(job, error) && job_derive(job, error) && allocate_slice_flags(run, error) &&
           (manifest_has_parameters_of(run->manifest, job) ||
            REFUSE(error, "the calibration or the geometry differs from rank 0's; give all ranks "
                          "the same files and the same build of fdkrecon"));
}

/* Refuses ranks whose jobs differ. A script that gives each task its own scan must not have them combined
 * into one volume. */
static bool check_same_job(struct run *run, struct error *error)
{
    if (run->cluster->size == 1)
        return true;
    cJSON *mine = json_with(cJSON_Duplicate(run->fingerprint, true), "output.path",
                            cJSON_CreateString(run->given->output.path));
    char *text = mine && is_leader(run) ? cJSON_PrintUnformatted(mine) : NULL, change[1024];
    bool ok = cluster_broadcast_text(run->cluster, 0, &text, error);
    cJSON *leaders = ok ? cJSON_Parse(text) : NULL;
    ok =
        ok &&
        agree(run,
              ((mine && leaders) || OUT_OF_MEMORY(error, "the job's fingerprint")) &&
                  (!fingerprint_differs(leaders, mine, change, sizeof change) ||
                   REFUSE(
                       error,
                       "this is not the job of rank 0: %s; give all ranks one config, or set " LAUNCHER_SWITCH
                       "=off if each process has a job of its own",
                       change)),
              error);
    cJSON_Delete(leaders);
    cJSON_Delete(mine);
    free(text);
    return ok;
}

static bool join_output(struct run *run, struct error *error)
{
    const struct volume_target target = job_volume_target(&run->job);
    const int rank = run->cluster->rank;
    return journal_open(target.path, rank, &run->journal, error) &&
           journal_read(run->journal, &run->previous, error) &&
           ((run->previous.description && strcmp(run->previous.description, run->manifest_text) == 0) ||
            REFUSE(error,
                   "%s is not the same file here as on rank 0; put output.path on a file system that all "
                   "ranks share",
                   target.path)) &&
           volume_open(&target, VOLUME_CONTINUED, rank, &run->writer, error);
}

static bool plan_share(struct run *run, struct error *error)
{
    struct job *job = &run->job;
    const struct cluster *cluster = run->cluster;
    run->whole_raw_rows = job->plan.raw_rows;
    slabs_share(&job->parameters, run->is_unfinished, cluster->rank, cluster->size, run->is_own);
    if (!memchr(run->is_own, true, (size_t)slice_count_of(run))) {
        job->plan.slab_count = 0;
        return device_set_finish(&job->resources.devices, job->observer, error);
    }
    if (cluster->size > 1 || run->resumed_slices > 0) {
        job->wanted_slices = run->is_own;
        if (!job_plan(job, error) || (!is_leader(run) && !join_output(run, error)))
            return false;
        manifest_compare_devices(run->manifest, job);
    }
    if (cluster->size > 1 || run->is_resuming)
        job_read_ahead_for_plan(job);
    return true;
}

static bool prepare(struct run *run, struct job_supplies supplies, bool resumes, struct error *error)
{
    struct cluster *cluster = run->cluster;
    const bool leads = is_leader(run);
    if (!agree(run, open_job(run, supplies, resumes, error), error) || !check_same_job(run, error))
        return false;
    cluster_broadcast(cluster, 0, &run->is_done, sizeof run->is_done);
    if (run->is_done || run->is_scan_growing)
        return true;
    cluster_broadcast(cluster, 0, &run->job.disk, sizeof run->job.disk);
    if (!cluster_broadcast_text(cluster, 0, &run->manifest_text, error) ||
        !agree(run, leads || prepare_follower(run, error), error) ||
        !agree(run, !leads || recovery_open_output(run, error), error))
        return false;
    cluster_broadcast(cluster, 0, run->is_unfinished, (size_t)slice_count_of(run));
    return agree(run, plan_share(run, error), error) && log_collector_gather(&run->log_collector, error);
}

static bool handle_failure(struct run *run, struct error *error)
{
    struct error ignored;
    if (error->kind == ERROR_STOPPED && observer_may_continue(run->log_collector.user, &ignored))
        error_set(error, ERROR_FAILED, "another rank was stopped by a signal");
    if (is_leader(run))
        recovery_after_failure(run, error);
    return false;
}

bool run_prepare(const struct config *given, struct job_supplies supplies, struct watch *watch, bool resumes,
                 struct cluster *cluster, const struct observer *observer, struct run *run,
                 struct error *error)
{
    memset(run, 0, sizeof *run);
    run->given = given;
    run->cluster = cluster;
    run->watch = watch;
    log_collector_open(&run->log_collector, observer, cluster);
    return prepare(run, supplies, resumes, error) || handle_failure(run, error);
}

static bool gather_reports(struct run *run, struct error *error)
{
    const struct job *job = &run->job;
    struct rank_report mine = {run->report, .worker_count = job->resources.devices.count};
    mine.run.bytes_read = run->report.bytes_read =
        job_bytes_read(job) + (run->watch ? watch_report(run->watch).bytes_read : 0);
    mine.threads = pool_threads(job->resources.pool);
    host_name(mine.host, sizeof mine.host);
    for (int i = 0; i < job->resources.devices.count; i++) {
        mine.workers[i].ordinal = job->resources.devices.entries[i].ordinal;
        text_append(mine.workers[i].name, sizeof mine.workers[i].name, "%s",
                    job->resources.devices.entries[i].info.name);
    }
    void *all = NULL;
    if (!cluster_gather(run->cluster, &mine, sizeof mine, &all, error))
        return false;
    run->ranks = all;
    struct pipeline_report *total = &run->report;
    for (int rank = 1; rank < run->cluster->size; rank++) {
        const struct pipeline_report *part = &run->ranks[rank].run;
        total->read_seconds = fmax(total->read_seconds, part->read_seconds);
        total->write_seconds = fmax(total->write_seconds, part->write_seconds);
        total->filter_seconds = fmax(total->filter_seconds, part->filter_seconds);
        total->backproject_seconds = fmax(total->backproject_seconds, part->backproject_seconds);
        total->longest_launch_seconds = fmax(total->longest_launch_seconds, part->longest_launch_seconds);
        total->slab_count += part->slab_count;
        total->updates += part->updates;
        total->bytes_read += part->bytes_read;
    }
    return true;
}

/* Sums the counters of all slabs, and registers their slices with the volume writer. The journal lists other
 * ranks' slabs just as it does those of earlier runs. */
static bool collect_slabs(struct run *run, struct error *error)
{
    struct journal_contents contents;
    const bool ok = journal_read(run->journal, &contents, error);
    run->report.counters = (struct slab_counters){0};
    for (int i = 0; ok && i < contents.entry_count; i++) {
        const struct slab_counters counters = checkpoint_counters_of(&contents.entries[i]);
        counters_add(&run->report.counters, &counters);
        for (int k = 0; k < JOURNAL_SPANS; k++)
            volume_adopt(run->writer, contents.entries[i].slices[k]);
    }
    journal_contents_free(&contents);
    return ok;
}

static bool finish(struct run *run, struct checkpoint *checkpoint, struct error *error)
{
    const struct job *job = &run->job;
    struct commit_record commit = run->previous.commit;
    const int threads = job->wanted_slices || job->plan.slab_count == 0 ? job->plan.download.entries : 0;
    if (!collect_slabs(run, error))
        return false;
    run->must_repeat = !run->previous.is_committed &&
                       job_revise_range(job, run->given, &run->report.counters, run->revised_range);
    if (run->must_repeat) {
        volume_discard(run->writer);
        journal_remove(run->journal);
        run->writer = NULL;
        run->journal = NULL;
        return true;
    }
    resource_lease_end(job->resources.lease);
    if (!run->previous.is_committed &&
        !(volume_complete(run->writer, job->resources.pool, threads, job->observer, &commit, error) &&
          journal_commit(run->journal, &commit, error) && journal_sync(run->journal, error)))
        return false;
    run->is_published = volume_publish(run->writer, &commit, error);
    if (run->is_published) {
        run->has_all_previews = checkpoint_restore_previews(checkpoint, &run->preview_error);
        job_tell_of_counts(job, run->whole_raw_rows, &run->report.counters);
    }
    return run->is_published;
}

static void close_output(struct run *run)
{
    volume_leave(run->writer);
    if (run->is_published)
        journal_remove(run->journal);
    else
        journal_close(run->journal);
    run->writer = NULL;
    run->journal = NULL;
}

static bool write_without_journal(struct run *run, const struct slice_observer *slice_observer,
                                  struct error *error)
{
    if (!job_write_volume(&run->job, slice_observer ? &slice_observer->sink : NULL, &run->report, error))
        return false;
    run->has_all_previews = true;
    cJSON_Delete(run->fingerprint);
    struct error ignored;
    if (!fingerprint_take(run->given, run->job.scan.files, &run->fingerprint, &ignored)) {
        cJSON_Delete(run->fingerprint);
        run->fingerprint = NULL;
    }
    return gather_reports(run, error);
}

bool run_write(struct run *run, const struct slice_observer *slice_observer, struct error *error)
{
    if (run->is_scan_growing)
        return write_without_journal(run, slice_observer, error);
    struct checkpoint *checkpoint = NULL;
    bool ok = checkpoint_open(&run->job, run->writer, run->journal, slice_observer, &checkpoint, error) &&
              (run->job.plan.slab_count == 0 || checkpoint_run(checkpoint, &run->report, error));
    /* Some file systems do not rename a file that is open elsewhere. */
    if (!is_leader(run))
        close_output(run);
    ok = agree(run, ok, error) && gather_reports(run, error) &&
         log_collector_gather(&run->log_collector, error) &&
         agree(run, !is_leader(run) || finish(run, checkpoint, error), error);
    checkpoint_close(checkpoint);
    if (ok)
        cluster_broadcast(run->cluster, 0, &run->must_repeat, sizeof run->must_repeat);
    return ok || handle_failure(run, error);
}

void run_close(struct run *run)
{
    close_output(run);
    job_free(&run->job);
    log_collector_close(&run->log_collector);
    journal_contents_free(&run->previous);
    cJSON_Delete(run->fingerprint);
    cJSON_Delete(run->saved_config);
    cJSON_Delete(run->manifest);
    free(run->manifest_text);
    free(run->is_unfinished);
    free(run->is_own);
    free(run->ranks);
}
