#include "recon/resume/attempt.h"

#include "recon/batch/kit.h"
#include "recon/cluster/launcher.h"
#include "recon/range.h"
#include "recon/resume/charter.h"
#include "recon/resume/earlier.h"
#include "recon/resume/fingerprint.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_leader(const struct attempt *attempt)
{
    return attempt->cluster->rank == 0;
}

static int slice_count_of(const struct attempt *attempt)
{
    return attempt->job.recipe.grid.size[2];
}

static bool agree(const struct attempt *attempt, bool ok, struct error *error)
{
    return cluster_agree(attempt->cluster, ok, error) && ok;
}

static bool make_flags(struct attempt *attempt, struct error *error)
{
    attempt->is_unfinished = calloc((size_t)slice_count_of(attempt), sizeof(bool));
    attempt->is_own = calloc((size_t)slice_count_of(attempt), sizeof(bool));
    return (attempt->is_unfinished && attempt->is_own) || OUT_OF_MEMORY(error, "a list of slices");
}

static bool draw_up_charter(struct attempt *attempt, struct error *error)
{
    cJSON_Delete(attempt->charter);
    attempt->charter_text =
        charter_write(&attempt->job, attempt->fingerprint, relay_to_json(&attempt->relay));
    attempt->charter = charter_read(attempt->charter_text);
    return attempt->charter || OUT_OF_MEMORY(error, "the journal");
}

static bool hold_to_charter(struct attempt *attempt, struct error *error)
{
    struct job *job = &attempt->job;
    if (!charter_has_recipe_of(attempt->charter, job))
        return REFUSE(
            error,
            "cannot resume %s: the calibration or the geometry comes out differently now, so an input's "
            "content or the program has changed; delete its .partial to start over",
            job->config.output.path);
    relay_repeat(&attempt->relay, charter_notes(attempt->charter), "from the first run: ");
    if (job->skips_output_check) {
        struct volume_target target = job_volume_target(job);
        struct error ignored;
        target.overwrite = true;
        volume_check(&target, &job->disk, &ignored); /* for its size */
    }
    return true;
}

static bool lead(struct attempt *attempt, bool resumes, struct error *error)
{
    struct job *job = &attempt->job;
    if (!earlier_consider(attempt, resumes, error))
        return false;
    if (attempt->is_done)
        return true;
    if (!job_prepare_opened(job, error) || !job_resolve_range(job, error) || !make_flags(attempt, error))
        return false;
    if (attempt->goes_on && !charter_is_current(attempt->charter) &&
        !charter_has_recipe_of(attempt->charter, job)) {
        earlier_abandon(attempt);
        const struct volume_target target = job_volume_target(job);
        if (!volume_check(&target, &job->disk, error))
            return false;
    }
    return attempt->goes_on ? hold_to_charter(attempt, error) : draw_up_charter(attempt, error);
}

/* Each rank calibrates for itself while rank 0 aligns. The charter then proves that all found the same. */
static bool get_ready(struct attempt *attempt, struct job_supplies supplies, bool resumes,
                      struct error *error)
{
    struct job *job = &attempt->job;
    if (!job_open_scan(attempt->given, supplies, &attempt->relay.observer, job, error))
        return false;
    attempt->is_fleeting = job->scan.is_growing;
    return fingerprint_take(attempt->given, attempt->is_fleeting ? &(struct scan){0} : &job->scan,
                            &attempt->fingerprint, error) &&
           (is_leader(attempt) ? lead(attempt, resumes, error) : job_calibrate(job, error));
}

static bool follow_charter(struct attempt *attempt, struct error *error)
{
    struct job *job = &attempt->job;
    attempt->charter = charter_read(attempt->charter_text);
    if (!attempt->charter)
        return OUT_OF_MEMORY(error, "the journal");
    charter_apply(attempt->charter, &job->config);
    return job_recalibrate(job, error) && job_formulate(job, error) && make_flags(attempt, error) &&
           (charter_has_recipe_of(attempt->charter, job) ||
            REFUSE(error,
                   "the calibration or the geometry comes out differently than on rank 0; give all ranks "
                   "the same files and the same build of fdkrecon"));
}

/* A script that gives each task a scan of its own must not have them taken for shares of one. */
static bool check_same_job(struct attempt *attempt, struct error *error)
{
    if (attempt->cluster->size == 1)
        return true;
    cJSON *mine = json_with(cJSON_Duplicate(attempt->fingerprint, true), "output.path",
                            cJSON_CreateString(attempt->given->output.path));
    char *text = mine && is_leader(attempt) ? cJSON_PrintUnformatted(mine) : NULL, change[1024];
    bool ok = cluster_broadcast_text(attempt->cluster, 0, &text, error);
    cJSON *leaders = ok ? cJSON_Parse(text) : NULL;
    ok =
        ok &&
        agree(attempt,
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

static bool join_output(struct attempt *attempt, struct error *error)
{
    const struct volume_target target = job_volume_target(&attempt->job);
    const int rank = attempt->cluster->rank;
    return journal_open(target.path, rank, &attempt->journal, error) &&
           journal_read(attempt->journal, &attempt->earlier, error) &&
           ((attempt->earlier.description &&
             strcmp(attempt->earlier.description, attempt->charter_text) == 0) ||
            REFUSE(error,
                   "%s is another file here than on rank 0; put output.path on a file system that all "
                   "ranks share",
                   target.path)) &&
           volume_open(&target, VOLUME_CONTINUED, rank, &attempt->writer, error);
}

static bool plan_share(struct attempt *attempt, struct error *error)
{
    struct job *job = &attempt->job;
    const struct cluster *cluster = attempt->cluster;
    attempt->whole_raw_rows = job->plan.raw_rows;
    slabs_share(&job->recipe, attempt->is_unfinished, cluster->rank, cluster->size, attempt->is_own);
    if (!memchr(attempt->is_own, true, (size_t)slice_count_of(attempt))) {
        job->plan.slab_count = 0;
        return device_set_finish(&job->devices, job->observer, error);
    }
    if (cluster->size > 1 || attempt->earlier_slices > 0) {
        job->wanted_slices = attempt->is_own;
        if (!job_plan(job, error) || (!is_leader(attempt) && !join_output(attempt, error)))
            return false;
        charter_compare_devices(attempt->charter, job);
    }
    return true;
}

static bool prepare(struct attempt *attempt, struct job_supplies supplies, bool resumes, struct error *error)
{
    struct cluster *cluster = attempt->cluster;
    const bool leads = is_leader(attempt);
    if (!agree(attempt, get_ready(attempt, supplies, resumes, error), error) ||
        !check_same_job(attempt, error))
        return false;
    cluster_broadcast(cluster, 0, &attempt->is_done, sizeof attempt->is_done);
    if (attempt->is_done || attempt->is_fleeting)
        return true;
    cluster_broadcast(cluster, 0, &attempt->job.disk, sizeof attempt->job.disk);
    if (!cluster_broadcast_text(cluster, 0, &attempt->charter_text, error) ||
        !agree(attempt, leads || follow_charter(attempt, error), error) ||
        !agree(attempt, !leads || earlier_take_over(attempt, error), error))
        return false;
    cluster_broadcast(cluster, 0, attempt->is_unfinished, (size_t)slice_count_of(attempt));
    return agree(attempt, plan_share(attempt, error), error) && relay_gather(&attempt->relay, error);
}

static bool give_up(struct attempt *attempt, struct error *error)
{
    struct error ignored;
    if (error->kind == ERROR_STOPPED && observer_may_continue(attempt->relay.user, &ignored))
        error_set(error, ERROR_FAILED, "another rank was stopped by a signal");
    if (is_leader(attempt))
        earlier_leave_behind(attempt, error);
    return false;
}

bool attempt_prepare(const struct config *given, struct job_supplies supplies, bool resumes,
                     struct cluster *cluster, const struct observer *observer, struct attempt *attempt,
                     struct error *error)
{
    memset(attempt, 0, sizeof *attempt);
    attempt->given = given;
    attempt->cluster = cluster;
    relay_open(&attempt->relay, observer, cluster);
    return prepare(attempt, supplies, resumes, error) || give_up(attempt, error);
}

static bool gather_reports(struct attempt *attempt, struct error *error)
{
    const struct job *job = &attempt->job;
    struct rank_report mine = {attempt->report, .slab_count = job->plan.slab_count,
                               .worker_count = job->devices.count};
    mine.threads = pool_threads(job->pool);
    gethostname(mine.host, sizeof mine.host - 1);
    for (int i = 0; i < job->devices.count; i++) {
        mine.workers[i].ordinal = job->devices.entries[i].ordinal;
        text_append(mine.workers[i].name, sizeof mine.workers[i].name, "%s",
                    job->devices.entries[i].info.name);
    }
    void *all = NULL;
    if (!cluster_gather(attempt->cluster, &mine, sizeof mine, &all, error))
        return false;
    attempt->ranks = all;
    attempt->slab_count = job->plan.slab_count;
    struct run_report *total = &attempt->report;
    for (int rank = 1; rank < attempt->cluster->size; rank++) {
        const struct run_report *run = &attempt->ranks[rank].run;
        total->read_seconds = fmax(total->read_seconds, run->read_seconds);
        total->write_seconds = fmax(total->write_seconds, run->write_seconds);
        total->filter_seconds = fmax(total->filter_seconds, run->filter_seconds);
        total->backproject_seconds = fmax(total->backproject_seconds, run->backproject_seconds);
        total->longest_launch_seconds = fmax(total->longest_launch_seconds, run->longest_launch_seconds);
        attempt->slab_count += attempt->ranks[rank].slab_count;
        total->updates += run->updates;
        total->bytes_read += run->bytes_read;
    }
    return true;
}

/* The journal tells of other ranks' slabs as it does of earlier runs'. */
static bool take_stock(struct attempt *attempt, struct error *error)
{
    struct journal_contents contents;
    const bool ok = journal_read(attempt->journal, &contents, error);
    attempt->report.tally = (struct slab_tally){0};
    for (int i = 0; ok && i < contents.entry_count; i++) {
        const struct slab_tally tally = ledger_tally_of(&contents.entries[i]);
        tally_add(&attempt->report.tally, &tally);
        for (int k = 0; k < JOURNAL_SPANS; k++)
            volume_adopt(attempt->writer, contents.entries[i].slices[k]);
    }
    journal_contents_free(&contents);
    return ok;
}

static bool finish(struct attempt *attempt, struct ledger *ledger, struct error *error)
{
    const struct job *job = &attempt->job;
    struct volume_seal seal = attempt->earlier.seal;
    const int threads = job->wanted_slices || job->plan.slab_count == 0 ? job->plan.download.buffers : 0;
    if (!take_stock(attempt, error))
        return false;
    attempt->must_repeat =
        !attempt->earlier.is_sealed &&
        job_revise_range(job, attempt->given, &attempt->report.tally, attempt->revised_range);
    if (attempt->must_repeat) {
        volume_discard(attempt->writer);
        journal_remove(attempt->journal);
        attempt->writer = NULL;
        attempt->journal = NULL;
        return true;
    }
    kit_end_loan(job->supplies.loan);
    if (!attempt->earlier.is_sealed &&
        !(volume_complete(attempt->writer, job->pool, threads, job->observer, &seal, error) &&
          journal_seal(attempt->journal, &seal, error) && journal_sync(attempt->journal, error)))
        return false;
    attempt->is_published = volume_publish(attempt->writer, &seal, error);
    if (attempt->is_published) {
        attempt->has_all_keepsakes = ledger_restore_keepsakes(ledger, &attempt->keepsake_error);
        pipeline_tell_of_counts(job, attempt->whole_raw_rows, &attempt->report.tally);
    }
    return attempt->is_published;
}

static void close_output(struct attempt *attempt)
{
    volume_leave(attempt->writer);
    if (attempt->is_published)
        journal_remove(attempt->journal);
    else
        journal_close(attempt->journal);
    attempt->writer = NULL;
    attempt->journal = NULL;
}

static bool write_without_journal(struct attempt *attempt, const struct slice_keeper *keeper,
                                  struct error *error)
{
    if (!pipeline_write_volume(&attempt->job, keeper ? &keeper->watcher : NULL, &attempt->report, error))
        return false;
    attempt->has_all_keepsakes = true;
    cJSON_Delete(attempt->fingerprint);
    struct error ignored;
    if (!fingerprint_take(attempt->given, &attempt->job.scan, &attempt->fingerprint, &ignored)) {
        cJSON_Delete(attempt->fingerprint);
        attempt->fingerprint = NULL;
    }
    return gather_reports(attempt, error);
}

bool attempt_write(struct attempt *attempt, const struct slice_keeper *keeper, struct error *error)
{
    if (attempt->is_fleeting)
        return write_without_journal(attempt, keeper, error);
    struct ledger *ledger = NULL;
    bool ok = ledger_open(&attempt->job, attempt->writer, attempt->journal, keeper, &ledger, error) &&
              (attempt->job.plan.slab_count == 0 || ledger_run(ledger, &attempt->report, error));
    /* Some file systems do not rename a file that is open elsewhere. */
    if (!is_leader(attempt))
        close_output(attempt);
    ok = agree(attempt, ok, error) && gather_reports(attempt, error) &&
         relay_gather(&attempt->relay, error) &&
         agree(attempt, !is_leader(attempt) || finish(attempt, ledger, error), error);
    ledger_close(ledger);
    if (ok)
        cluster_broadcast(attempt->cluster, 0, &attempt->must_repeat, sizeof attempt->must_repeat);
    return ok || give_up(attempt, error);
}

void attempt_close(struct attempt *attempt)
{
    close_output(attempt);
    job_free(&attempt->job);
    relay_close(&attempt->relay);
    journal_contents_free(&attempt->earlier);
    cJSON_Delete(attempt->fingerprint);
    cJSON_Delete(attempt->saved_config);
    cJSON_Delete(attempt->charter);
    free(attempt->charter_text);
    free(attempt->is_unfinished);
    free(attempt->is_own);
    free(attempt->ranks);
}
