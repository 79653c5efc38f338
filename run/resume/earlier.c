#include "run/resume/earlier.h"

#include "config/json_value.h"
#include "config/resolved.h"
#include "io/file/file.h"
#include "io/result/companion.h"
#include "io/text/text_file.h"
#include "run/resume/fingerprint.h"
#include "run/resume/intact.h"
#include "run/resume/manifest.h"
#include "run/watch/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* More work than this is never thrown away unasked. */
static const double PRECIOUS_SECONDS = 600;

struct progress {
    int slices;
    double seconds;
};

static struct progress progress_of(const struct journal_contents *contents)
{
    struct progress progress = {0};
    for (int i = 0; i < contents->entry_count; i++) {
        for (int k = 0; k < JOURNAL_SPANS; k++)
            progress.slices += contents->entries[i].slices[k].count;
        progress.seconds += contents->entries[i].seconds;
    }
    return progress;
}

/* Leaves NULL if there is no result, or nothing beside it that can be understood. A config that was edited
 * may have been run since, and kept as an input with the fingerprint of the result before. */
static bool read_saved_config(const char *output_path, cJSON **saved, struct error *error)
{
    char *path = result_companion_path(output_path, ".config.json"), *text = NULL;
    bool exists = false;
    enum companion_state state = COMPANION_ABSENT;
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) && volume_exists(output_path, &exists, error) &&
                    (!exists || result_companion_examine(path, &state, error)) &&
                    (!exists || state == COMPANION_EDITED ||
                     (text_file_read(path, &text, error) && json_parse(text, saved, error)));
    free(text);
    free(path);
    return ok || error->kind == ERROR_REFUSED;
}

/* The digests of two configs can differ though they ask for one result: one may be the other's saved config,
 * or another release may have taken the digest. */
static bool is_result_of_job(const struct run *run, bool *is_same, struct error *error)
{
    const cJSON *saved = run->saved_config;
    const char *inputs = resolved_config_inputs(saved), *changed_key = NULL;
    *is_same = json_is_word(json_find(saved, "_fingerprint"), fingerprint_digest(run->fingerprint).text);
    if (*is_same || !inputs || strcmp(inputs, fingerprint_inputs(run->fingerprint)) != 0)
        return true;
    char *path = result_companion_path(run->given->output.path, ".config.json");
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) &&
                    resolved_config_compare(run->given, path, &changed_key, error);
    *is_same = ok && !changed_key;
    free(path);
    return ok;
}

/* The saved config is written after the result has its name, and before the journal goes. */
static bool consider_result(struct run *run, struct error *error)
{
    const struct config *config = run->given;
    if (!read_saved_config(config->output.path, &run->saved_config, error))
        return false;
    const cJSON *digest = cJSON_GetObjectItemCaseSensitive(run->saved_config, "_fingerprint");
    bool is_same = false;
    if (!is_result_of_job(run, &is_same, error) ||
        (is_same && !result_check_intact(config->output.path, run->saved_config, &run->is_done, error)))
        return false;
    const cJSON *slices = cJSON_GetArrayItem(json_find(run->saved_config, "volume.size"), 2);
    run->earlier_slices = run->is_done && slices ? slices->valueint : 0;
    return run->is_done || !digest || config->output.overwrite ||
           REFUSE(error, "%s exists already, and %s; use --overwrite to replace it, or choose another path",
                  config->output.path,
                  is_same ? "has lost some of its slices" : "was made from other inputs or settings");
}

void earlier_abandon(struct run *run)
{
    const struct progress progress = progress_of(&run->earlier);
    observer_note(
        run->log_collector.user, NOTE_WARNING,
        "another version of fdkrecon began %s, and this one computes other voxels for the same job; "
        "computing all afresh, in place of its %d slices (%s of work)",
        run->job.config.output.path, progress.slices, text_duration(progress.seconds).text);
    run->goes_on = false;
    /* What has the result's name already is the earlier run's own. */
    run->job.config.output.overwrite |= run->is_earlier_published;
    free(run->manifest_text);
    run->manifest_text = NULL;
}

bool earlier_consider(struct run *run, bool resumes, struct error *error)
{
    struct job *job = &run->job;
    const char *path = job->config.output.path;
    struct journal_contents *earlier = &run->earlier;
    if (!journal_peek(path, earlier, error))
        return false;
    errno = 0;
    run->manifest = manifest_read(earlier->description);
    if (!run->manifest && errno == ENOMEM)
        return OUT_OF_MEMORY(error, "the journal");
    enum volume_remains remains = REMAINS_NONE;
    if (run->manifest &&
        !volume_find_remains(path, earlier->is_committed ? &earlier->commit : NULL, &remains, error))
        return false;
    /* A completed volume that is not to be found may have been published, with a saved config that lags. */
    if (remains == REMAINS_NONE)
        return !resumes || earlier->is_committed || consider_result(run, error);

    run->is_earlier_published = remains == REMAINS_PUBLISHED;
    const bool is_current = manifest_is_current(run->manifest);
    cJSON *before = manifest_fingerprint(run->manifest);
    if (!is_current && !fingerprint_upgrade(before, run->fingerprint, error))
        return false;
    char change[1024];
    const bool is_other = fingerprint_differs(before, run->fingerprint, change, sizeof change);
    /* Another release may have drawn other settings from the same scanner's file. */
    if (is_other && resumes && !is_current && job->config.import &&
        strcmp(fingerprint_inputs(before), fingerprint_inputs(run->fingerprint)) == 0) {
        manifest_apply_choices(run->manifest, &job->config);
        earlier_abandon(run);
        return true;
    }
    const struct progress progress = progress_of(earlier);
    const bool is_precious = progress.seconds > PRECIOUS_SECONDS;
    if (is_other && resumes)
        return REFUSE(error, "cannot resume %s, since %s; undo that, or leave out --resume to start over",
                      path, change);
    if (is_other && is_precious && !job->config.output.overwrite)
        return REFUSE(error,
                      "an unfinished %s holds %s of work on another job: %s; undo that to go on, or use "
                      "--overwrite to start over",
                      path, text_duration(progress.seconds).text, change);
    run->goes_on = !is_other && (resumes || is_precious);
    if (!run->goes_on) {
        if (progress.slices)
            observer_note(
                run->log_collector.user, is_precious ? NOTE_WARNING : NOTE_NOTICE,
                "starting over, and dropping the %d slices (%s of work) that an earlier run left; %s",
                progress.slices, text_duration(progress.seconds).text,
                is_other ? change : "--resume keeps such slices");
        return true;
    }
    /* After another release the views are examined again, and the parameter sets then show whether both
     * agree. */
    (is_current ? manifest_apply : manifest_apply_choices)(run->manifest, &job->config);
    job->skips_output_check = earlier->is_committed;
    run->manifest_text = strdup(earlier->description);
    return run->manifest_text || OUT_OF_MEMORY(error, "the journal");
}

bool earlier_may_be_dropped(const char *output_path, const struct observer *observer, struct error *error)
{
    struct journal_contents earlier;
    const bool ok = journal_peek(output_path, &earlier, error);
    const struct progress progress = progress_of(&earlier);
    journal_contents_free(&earlier);
    enum volume_remains remains = REMAINS_NONE;
    if (ok && progress.slices && !volume_find_remains(output_path, NULL, &remains, error))
        return false;
    if (remains == REMAINS_NONE)
        return ok;
    if (progress.seconds > PRECIOUS_SECONDS)
        return REFUSE(error,
                      "an unfinished %s holds %s of work; finish it with --resume, delete its .partial, or "
                      "choose another path",
                      output_path, text_duration(progress.seconds).text);
    observer_note(observer, NOTE_WARNING,
                  "dropping the %d slices (%s of work) that an earlier run left of %s", progress.slices,
                  text_duration(progress.seconds).text, output_path);
    return true;
}

static bool is_same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* The journal was first read without the lock. */
static bool lock_journal(struct run *run, struct error *error)
{
    const char *path = run->job.config.output.path;
    struct journal_contents now = {0};
    const bool ok =
        journal_open(path, 0, &run->journal, error) && journal_read(run->journal, &now, error) &&
        ((is_same_text(now.description, run->earlier.description) &&
          now.is_committed == run->earlier.is_committed) ||
         REFUSE(error, "another run has been at %s while this one prepared; start it again", path));
    if (!ok) {
        journal_close(run->journal);
        run->journal = NULL;
    }
    journal_contents_free(&run->earlier);
    run->earlier = now;
    return ok;
}

static bool check_entry(const struct run *run, const struct journal_entry *entry, bool *is_there,
                        struct error *error)
{
    *is_there = true;
    for (int i = 0; *is_there && !run->earlier.is_committed && i < JOURNAL_SPANS; i++)
        if (!volume_holds(run->writer, entry->slices[i], entry->file_bytes, is_there, error))
            return false;
    return true;
}

/* Files may have been deleted or cut since, as when a scratch disk is purged. */
static bool adopt_entries(struct run *run, struct error *error)
{
    int lost_count = 0;
    for (int i = 0; i < run->earlier.entry_count; i++) {
        const struct journal_entry *entry = &run->earlier.entries[i];
        bool is_there = false;
        if (!check_entry(run, entry, &is_there, error) ||
            (!is_there && !journal_erase(run->journal, entry, error)))
            return false;
        lost_count += !is_there;
        for (int k = 0; is_there && k < JOURNAL_SPANS; k++) {
            memset(run->is_unfinished + entry->slices[k].first, false, (size_t)entry->slices[k].count);
            run->earlier_slices += entry->slices[k].count;
        }
    }
    if (lost_count)
        observer_note(run->log_collector.user, NOTE_WARNING,
                      "%d finished slab%s of %s went missing since the last run, and will be done again",
                      lost_count, lost_count > 1 ? "s" : "", run->job.config.output.path);
    return journal_sync(run->journal, error);
}

/* A run that ends just after publishing leaves the config and the report of the result before, which would
 * pass for this one's. */
static void drop_lagging_companions(const char *output_path, const struct journal_contents *journal)
{
    static const char *const endings[] = {".config.json", ".report.html"};
    enum volume_remains remains = REMAINS_NONE;
    struct error ignored;
    if (!journal->is_committed || !volume_find_remains(output_path, &journal->commit, &remains, &ignored) ||
        remains != REMAINS_PUBLISHED)
        return;
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (result_companion_remove(output_path, endings[i], false, &ignored))
            parent_sync(output_path, &ignored);
}

static bool start_over(struct run *run, const struct volume_target *target, struct error *error)
{
    drop_lagging_companions(target->path, &run->earlier);
    volume_leave(run->writer);
    run->writer = NULL;
    run->goes_on = run->earlier.is_committed = false;
    run->earlier_slices = 0;
    memset(run->is_unfinished, true, (size_t)target->grid.size[2]);
    return journal_begin(run->journal, run->manifest_text, target->grid.size[2], error) &&
           volume_open(target, VOLUME_FRESH, 0, &run->writer, error) &&
           (run->cluster->size == 1 || journal_sync(run->journal, error));
}

bool earlier_take_over(struct run *run, struct error *error)
{
    const struct volume_target target = job_volume_target(&run->job);
    const struct journal_contents *earlier = &run->earlier;
    if (!lock_journal(run, error))
        return false;
    if (!run->goes_on || earlier->slice_count != target.grid.size[2])
        return start_over(run, &target, error);
    memset(run->is_unfinished, true, (size_t)target.grid.size[2]);
    if (!(earlier->is_committed ? volume_open_committed(&target, &earlier->commit, &run->writer, error)
                                : volume_open(&target, VOLUME_CONTINUED, 0, &run->writer, error)) ||
        !adopt_entries(run, error))
        return false;
    /* With no entry, not even the clearing of an older partial is known to have reached the disk. */
    const bool is_whole = run->earlier_slices == target.grid.size[2];
    bool takes_slices = false;
    if (!is_whole && !earlier->is_committed && !volume_takes_slices(run->writer, &takes_slices, error))
        return false;
    if (run->earlier_slices == 0 || (!is_whole && !takes_slices))
        return start_over(run, &target, error);
    observer_note(run->log_collector.user, NOTE_NOTICE,
                  "going on from an earlier run, which finished %d of %d slices", run->earlier_slices,
                  target.grid.size[2]);
    return true;
}

void earlier_leave_behind(struct run *run, struct error *error)
{
    struct journal_contents contents = {0};
    struct error ignored;
    const bool is_read = run->journal && journal_read(run->journal, &contents, &ignored);
    const struct progress progress = progress_of(&contents);
    const int slice_count = contents.slice_count;
    drop_lagging_companions(run->given->output.path, &contents);
    journal_contents_free(&contents);
    /* Slices are of no use once their input has changed, as input that is refused will. After a change that
     * keeps the sizes and times, --resume might even take the new scan for theirs. */
    const bool is_worthless =
        progress.slices == 0 || watch_is_stale(run->watch) || scan_files_hide_change(run->job.scan.files) ||
        (error->kind == ERROR_REFUSED && !run->goes_on && progress.seconds <= PRECIOUS_SECONDS);
    if (is_read && is_worthless) {
        volume_discard(run->writer);
        journal_remove(run->journal);
        run->writer = NULL;
        run->journal = NULL;
        if (error->kind == ERROR_STOPPED)
            text_append(
                error->message, sizeof error->message,
                "; no slab was finished, so nothing was kept, and --resume will start from the beginning");
    } else if (is_read) {
        text_append(error->message, sizeof error->message,
                    "; %d of %d slices are kept: run the same command with --resume to go on",
                    progress.slices, slice_count);
    } else if (error->kind == ERROR_STOPPED) {
        text_append(error->message, sizeof error->message,
                    "; this run has changed nothing: run the same command with --resume to go on");
    }
}
