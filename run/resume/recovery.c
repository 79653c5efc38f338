#include "run/resume/recovery.h"

#include "config/json_value.h"
#include "config/resolved.h"
#include "io/file/file.h"
#include "io/file/file_set.h"
#include "io/result/companion.h"
#include "io/text/text_file.h"
#include "io/volume/reader.h"
#include "job/repairs.h"
#include "run/resume/fingerprint.h"
#include "run/resume/manifest.h"
#include "run/watch/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* More work than this is never discarded unless the user asks. */
static const double PROTECTED_WORK_SECONDS = 600;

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

/* The path by which to open a result, as a new string. For a folder of slices it is a pattern, because the
 * folder may also hold the user's own images. */
static char *readable_path(const char *output_path)
{
    if (volume_is_named_as_volume(output_path) || !path_is_folder(output_path))
        return strdup(output_path);
    char *folder = pattern_of_literal(output_path, strlen(output_path));
    char *pattern = folder ? path_within(folder, "slice_*[0-9].tif") : NULL;
    free(folder);
    return pattern;
}

bool recovery_check_complete(const char *output_path, const cJSON *saved_config, bool *is_complete,
                             struct error *error)
{
    double size[3];
    for (int axis = 0; axis < 3; axis++)
        size[axis] = cJSON_GetNumberValue(cJSON_GetArrayItem(json_find(saved_config, "volume.size"), axis));
    /* Slices above the readers' size limit cannot be checked, and are assumed to be there. */
    *is_complete = !(size[0] * size[1] <= IMAGE_MOST_PIXELS);
    if (*is_complete)
        return true;
    char *path = readable_path(output_path);
    struct volume_reader *reader = NULL;
    const bool is_open = (path || OUT_OF_MEMORY(error, "a path")) && volume_reader_open(path, &reader, error);
    *is_complete = is_open && volume_reader_facts(reader)->grid.size[2] >= size[2];
    volume_reader_close(reader);
    free(path);
    return is_open || error->kind == ERROR_REFUSED;
}

/* Reads the config saved beside a finished result. Leaves NULL if there is no result, or no usable saved
 * config. One that the user has edited is not usable: it may have been run since, and kept as an input, with
 * the fingerprint of the result before. */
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

/* Whether the finished result is this job's. Two configs can have different digests and still ask for the
 * same result: one may be the other's saved config, or another release may have computed the digest. So if
 * the inputs agree, the settings are compared too. */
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

/* Sets `is_done` if a finished result of this job exists, and refuses one of another job. The saved config
 * proves that a result is finished, because it is written after the result has been renamed into place. */
static bool check_finished_result(struct run *run, struct error *error)
{
    const struct config *config = run->given;
    if (!read_saved_config(config->output.path, &run->saved_config, error))
        return false;
    const cJSON *digest = cJSON_GetObjectItemCaseSensitive(run->saved_config, "_fingerprint");
    bool is_same = false;
    if (!is_result_of_job(run, &is_same, error) ||
        (is_same && !recovery_check_complete(config->output.path, run->saved_config, &run->is_done, error)))
        return false;
    const cJSON *slices = cJSON_GetArrayItem(json_find(run->saved_config, "volume.size"), 2);
    run->resumed_slices = run->is_done && slices ? slices->valueint : 0;
    return run->is_done || !digest || config->output.overwrite ||
           REFUSE(error, "%s exists already, and %s; use --overwrite to replace it, or choose another path",
                  config->output.path,
                  is_same ? "has lost some of its slices" : "was made from other inputs or settings");
}

void recovery_start_over(struct run *run)
{
    const struct progress progress = progress_of(&run->previous);
    observer_note(
        run->log_collector.user, NOTE_WARNING,
        "another version of fdkrecon began %s, and this one computes different voxels for the same job; "
        "starting over, and dropping its %d slices (%s of work)",
        run->job.config.output.path, progress.slices, text_duration(progress.seconds).text);
    run->is_resuming = false;
    /* If a file already has the result's name, the abandoned run put it there, so it may be replaced. */
    run->job.config.output.overwrite |= run->was_published;
    free(run->manifest_text);
    run->manifest_text = NULL;
}

bool recovery_decide(struct run *run, bool resumes, struct error *error)
{
    struct job *job = &run->job;
    const char *path = job->config.output.path;
    struct journal_contents *previous = &run->previous;
    if (!journal_peek(path, previous, error))
        return false;
    errno = 0;
    run->manifest = manifest_read(previous->description);
    if (!run->manifest && errno == ENOMEM)
        return OUT_OF_MEMORY(error, "the journal");
    enum volume_remains remains = REMAINS_NONE;
    if (run->manifest &&
        !volume_find_remains(path, previous->is_committed ? &previous->commit : NULL, &remains, error))
        return false;
    /* No partial volume. If the journal has a commit record, the volume may have been published while the
     * saved config is still the previous result's, so that config proves nothing. */
    if (remains == REMAINS_NONE)
        return !resumes || previous->is_committed || check_finished_result(run, error);

    run->was_published = remains == REMAINS_PUBLISHED;
    const bool is_current = manifest_is_current(run->manifest);
    cJSON *before = manifest_fingerprint(run->manifest);
    if (manifest_has_first_format(run->manifest) && !fingerprint_upgrade(before, run->fingerprint, error))
        return false;
    char change[1024];
    const bool is_other = fingerprint_differs(before, run->fingerprint, change, sizeof change);
    /* Another release may have imported different settings from the same scanner file. */
    if (is_other && resumes && !is_current && job->config.import &&
        strcmp(fingerprint_inputs(before), fingerprint_inputs(run->fingerprint)) == 0) {
        manifest_apply_choices(run->manifest, &job->config);
        recovery_start_over(run);
        return true;
    }
    const struct progress progress = progress_of(previous);
    const bool is_protected = progress.seconds > PROTECTED_WORK_SECONDS;
    if (is_other && resumes)
        return REFUSE(error, "cannot resume %s, since %s; undo that, or leave out --resume to start over",
                      path, change);
    if (is_other && is_protected && !job->config.output.overwrite)
        return REFUSE(error,
                      "an unfinished %s holds %s of work on another job: %s; undo that to continue, or use "
                      "--overwrite to start over",
                      path, text_duration(progress.seconds).text, change);
    run->is_resuming = !is_other && (resumes || is_protected);
    if (!run->is_resuming) {
        if (progress.slices)
            observer_note(
                run->log_collector.user, is_protected ? NOTE_WARNING : NOTE_NOTICE,
                "starting over, and dropping the %d slices (%s of work) that an earlier run left; %s",
                progress.slices, text_duration(progress.seconds).text,
                is_other ? change : "--resume keeps such slices");
        return true;
    }
    /* If another release wrote the manifest, calibration and alignment are repeated, and the digests of the
     * parameters then show whether both releases agree. */
    (is_current ? manifest_apply : manifest_apply_choices)(run->manifest, &job->config);
    if (is_current && !job_adopt_changes(job, manifest_changes(run->manifest), error))
        return false;
    job->skips_output_check = previous->is_committed;
    run->manifest_text = strdup(previous->description);
    return run->manifest_text || OUT_OF_MEMORY(error, "the journal");
}

bool recovery_check_discardable(const char *output_path, const struct observer *observer, struct error *error)
{
    struct journal_contents previous;
    const bool ok = journal_peek(output_path, &previous, error);
    const struct progress progress = progress_of(&previous);
    journal_contents_free(&previous);
    enum volume_remains remains = REMAINS_NONE;
    if (ok && progress.slices && !volume_find_remains(output_path, NULL, &remains, error))
        return false;
    if (remains == REMAINS_NONE)
        return ok;
    if (progress.seconds > PROTECTED_WORK_SECONDS)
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

/* Locks the journal and reads it again, since another run may have changed it after the first, unlocked
 * read. */
static bool lock_journal(struct run *run, struct error *error)
{
    const char *path = run->job.config.output.path;
    struct journal_contents now = {0};
    const bool ok =
        journal_open(path, 0, &run->journal, error) && journal_read(run->journal, &now, error) &&
        ((is_same_text(now.description, run->previous.description) &&
          now.is_committed == run->previous.is_committed) ||
         REFUSE(error, "another run has changed %s while this one was preparing; run the command again",
                path));
    if (!ok) {
        journal_close(run->journal);
        run->journal = NULL;
    }
    journal_contents_free(&run->previous);
    run->previous = now;
    return ok;
}

static bool check_entry(const struct run *run, const struct journal_entry *entry, bool *is_on_disk,
                        struct error *error)
{
    *is_on_disk = true;
    for (int i = 0; *is_on_disk && !run->previous.is_committed && i < JOURNAL_SPANS; i++)
        if (!volume_holds(run->writer, entry->slices[i], entry->file_bytes, is_on_disk, error))
            return false;
    return true;
}

/* Marks the journal's slabs as finished, but only those that are still on the disk. Files may have been
 * deleted or truncated since, for example by the purge of a scratch disk. */
static bool verify_entries(struct run *run, struct error *error)
{
    int lost_count = 0;
    for (int i = 0; i < run->previous.entry_count; i++) {
        const struct journal_entry *entry = &run->previous.entries[i];
        bool is_on_disk = false;
        if (!check_entry(run, entry, &is_on_disk, error) ||
            (!is_on_disk && !journal_erase(run->journal, entry, error)))
            return false;
        lost_count += !is_on_disk;
        for (int k = 0; is_on_disk && k < JOURNAL_SPANS; k++) {
            memset(run->is_unfinished + entry->slices[k].first, false, (size_t)entry->slices[k].count);
            run->resumed_slices += entry->slices[k].count;
        }
    }
    if (lost_count)
        observer_note(run->log_collector.user, NOTE_WARNING,
                      "%d finished slab%s of %s went missing since the last run, and will be done again",
                      lost_count, lost_count > 1 ? "s" : "", run->job.config.output.path);
    return journal_sync(run->journal, error);
}

/* A run that dies just after publishing its volume leaves the saved config and the report of the previous
 * result. Remove them, or they would be taken to describe the new volume. */
static void remove_stale_companions(const char *output_path, const struct journal_contents *journal)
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
    remove_stale_companions(target->path, &run->previous);
    volume_leave(run->writer);
    run->writer = NULL;
    run->is_resuming = run->previous.is_committed = false;
    run->resumed_slices = 0;
    memset(run->is_unfinished, true, (size_t)target->grid.size[2]);
    return journal_begin(run->journal, run->manifest_text, target->grid.size[2], error) &&
           volume_open(target, VOLUME_FRESH, 0, &run->writer, error) &&
           (run->cluster->size == 1 || journal_sync(run->journal, error));
}

bool recovery_open_output(struct run *run, struct error *error)
{
    const struct volume_target target = job_volume_target(&run->job);
    const struct journal_contents *previous = &run->previous;
    if (!lock_journal(run, error))
        return false;
    if (!run->is_resuming || previous->slice_count != target.grid.size[2])
        return start_over(run, &target, error);
    memset(run->is_unfinished, true, (size_t)target.grid.size[2]);
    if (!(previous->is_committed ? volume_open_committed(&target, &previous->commit, &run->writer, error)
                                 : volume_open(&target, VOLUME_CONTINUED, 0, &run->writer, error)) ||
        !verify_entries(run, error))
        return false;
    /* A journal without entries does not even prove that an older partial volume was cleared on the disk, so
     * that case starts over too. */
    const bool is_whole = run->resumed_slices == target.grid.size[2];
    bool takes_slices = false;
    if (!is_whole && !previous->is_committed && !volume_takes_slices(run->writer, &takes_slices, error))
        return false;
    if (run->resumed_slices == 0 || (!is_whole && !takes_slices))
        return start_over(run, &target, error);
    observer_note(run->log_collector.user, NOTE_NOTICE,
                  "resuming an earlier run, which finished %d of %d slices", run->resumed_slices,
                  target.grid.size[2]);
    return true;
}

void recovery_after_failure(struct run *run, struct error *error)
{
    struct journal_contents contents = {0};
    struct error ignored;
    const bool is_read = run->journal && journal_read(run->journal, &contents, &ignored);
    const struct progress progress = progress_of(&contents);
    const int slice_count = contents.slice_count;
    remove_stale_companions(run->given->output.path, &contents);
    journal_contents_free(&contents);
    /* Finished slices are useless once their input has changed, and input that was refused will have to
     * change. If a change kept the files' sizes and times, --resume could even mistake the new scan for the
     * old one. */
    const bool is_useless =
        progress.slices == 0 || watch_is_stale(run->watch) || scan_files_hide_change(run->job.scan.files) ||
        (error->kind == ERROR_REFUSED && !run->is_resuming && progress.seconds <= PROTECTED_WORK_SECONDS);
    if (is_read && is_useless) {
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
                    "; %d of %d slices are kept: run the same command with --resume to continue",
                    progress.slices, slice_count);
    } else if (error->kind == ERROR_STOPPED) {
        text_append(error->message, sizeof error->message,
                    "; this run has changed nothing: run the same command with --resume to continue");
    }
}
