#include "run/resume/checkpoint.h"

#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(PIXEL_STATUSES + 2 == JOURNAL_COUNTS, "a journal's entry must hold a slab's counters");

struct checkpoint {
    const struct job *job;
    struct volume_writer *writer;
    struct journal *journal;
    const struct slice_observer *slice_observer;
    uint64_t *preview_offsets; /* in the journal: one for each slice, and the end */

    struct mutex lock;
    struct condition changed;
    bool *is_written;
    /* The computed slabs. The first `taken_count` have been taken by the journal thread, and only it touches
     * them. */
    struct journal_entry *entries;
    int entry_count, taken_count;
    int ended_slices; /* of all entries */
    double last_entry_seconds;
    bool is_ending;
    struct error failure;
    struct error repeat_error; /* set by end_slab(), on another thread than `failure` */
};

static void lay_out_previews(struct checkpoint *checkpoint)
{
    const struct slice_observer *slice_observer = checkpoint->slice_observer;
    for (int slice = 0; slice_observer && slice < checkpoint->job->parameters.grid.size[2]; slice++) {
        const size_t bytes =
            slice_observer->transfer(slice_observer->sink.context, slice, PREVIEW_MEASURE, NULL);
        checkpoint->preview_offsets[slice + 1] =
            checkpoint->preview_offsets[slice] + (bytes ? JOURNAL_ATTACHMENT_HEAD_BYTES + bytes : 0);
    }
}

bool checkpoint_open(const struct job *job, struct volume_writer *writer, struct journal *journal,
                     const struct slice_observer *slice_observer, struct checkpoint **checkpoint,
                     struct error *error)
{
    const size_t slices = (size_t)job->parameters.grid.size[2];
    struct checkpoint *created = malloc(sizeof *created);
    if (!created)
        return OUT_OF_MEMORY(error, "a list of slices");
    *created = (struct checkpoint){job,
                                   writer,
                                   journal,
                                   slice_observer,
                                   calloc(slices + 1, sizeof *created->preview_offsets),
                                   .is_written = calloc(slices, sizeof *created->is_written),
                                   .entries = calloc(slices, sizeof *created->entries)};
    mutex_init(&created->lock);
    condition_init(&created->changed);
    if (!created->preview_offsets || !created->is_written || !created->entries) {
        checkpoint_close(created);
        return OUT_OF_MEMORY(error, "a list of slices");
    }
    lay_out_previews(created);
    *checkpoint = created;
    return true;
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    condition_destroy(&checkpoint->changed);
    mutex_destroy(&checkpoint->lock);
    free(checkpoint->preview_offsets);
    free(checkpoint->is_written);
    free(checkpoint->entries);
    free(checkpoint);
}

static bool transfer_preview(const struct checkpoint *checkpoint, int slice, enum preview_transfer transfer,
                             struct error *error)
{
    const struct slice_observer *slice_observer = checkpoint->slice_observer;
    const uint64_t offset = checkpoint->preview_offsets[slice],
                   bytes = checkpoint->preview_offsets[slice + 1] - offset;
    if (!slice_observer || bytes == 0)
        return true;
    char *block = malloc(bytes);
    bool ok = block || OUT_OF_MEMORY(error, "the report's samples");
    if (ok && transfer == PREVIEW_RESTORE)
        ok =
            journal_find_attachment(checkpoint->journal, offset, slice_observer->layout, block, bytes, error);
    if (ok)
        slice_observer->transfer(slice_observer->sink.context, slice, transfer,
                                 block + JOURNAL_ATTACHMENT_HEAD_BYTES);
    if (ok && transfer == PREVIEW_SAVE)
        ok = journal_attach(checkpoint->journal, offset, slice_observer->layout, block, bytes, error);
    free(block);
    return ok;
}

bool checkpoint_restore_previews(struct checkpoint *checkpoint, struct error *error)
{
    for (int slice = 0; slice < checkpoint->job->parameters.grid.size[2]; slice++)
        if (!checkpoint->is_written[slice] && !transfer_preview(checkpoint, slice, PREVIEW_RESTORE, error))
            return false;
    return true;
}

static void mark(struct checkpoint *checkpoint, struct span slices, bool is_written)
{
    memset(checkpoint->is_written + slices.first, is_written, (size_t)slices.count);
}

static bool write_slices(void *context, struct span slices, const void *voxels, struct error *error)
{
    struct checkpoint *checkpoint = context;
    const struct sink *sink = checkpoint->slice_observer ? &checkpoint->slice_observer->sink : NULL;
    bool ok = journal_confirm(checkpoint->journal, error) &&
              volume_write(checkpoint->writer, slices, voxels, error) &&
              (!sink || sink->write(sink->context, slices, voxels, error));
    for (int slice = slices.first; ok && slice < span_end(slices); slice++)
        ok = transfer_preview(checkpoint, slice, PREVIEW_SAVE, error);
    mutex_lock(&checkpoint->lock);
    mark(checkpoint, slices, ok);
    if (ok && checkpoint->failure.kind != ERROR_NONE) {
        *error = checkpoint->failure;
        ok = false;
    }
    condition_signal(&checkpoint->changed);
    mutex_unlock(&checkpoint->lock);
    return ok;
}

struct slab_counters checkpoint_counters_of(const struct journal_entry *entry)
{
    struct slab_counters counters = {
        .clipped = {entry->counts[PIXEL_STATUSES], entry->counts[PIXEL_STATUSES + 1]},
        .extremes = entry->extremes};
    for (int status = 0; status < PIXEL_STATUSES; status++)
        counters.counts[status] = entry->counts[status];
    return counters;
}

static struct journal_entry entry_of(const struct slab *slab, const struct slab_counters *counters)
{
    struct journal_entry entry = {.slices = {slab->slices},
                                  .counts = {[PIXEL_STATUSES] = counters->clipped[0], counters->clipped[1]},
                                  .extremes = counters->extremes};
    for (int status = 0; status < PIXEL_STATUSES; status++)
        entry.counts[status] = counters->counts[status];
    return entry;
}

/* Called when a slab has been computed or, with `counters` NULL, abandoned. */
static void end_slab(void *context, const struct slab *slab, const struct slab_counters *counters)
{
    struct checkpoint *checkpoint = context;
    const struct job *job = checkpoint->job;
    mutex_lock(&checkpoint->lock);
    if (counters && checkpoint->ended_slices + slab->slices.count >
                        slabs_wanted_slices(&job->parameters, job->wanted_slices)) {
        error_set(&checkpoint->repeat_error, ERROR_FAILED,
                  "the method finished a slab twice, which is a fault in fdkrecon");
    } else if (counters) {
        const double now_seconds = clock_seconds();
        struct journal_entry *entry = &checkpoint->entries[checkpoint->entry_count++];
        checkpoint->ended_slices += slab->slices.count;
        *entry = entry_of(slab, counters);
        entry->seconds = now_seconds - checkpoint->last_entry_seconds;
        checkpoint->last_entry_seconds = now_seconds;
    }
    if (!counters)
        mark(checkpoint, slab->slices, false);
    condition_signal(&checkpoint->changed);
    mutex_unlock(&checkpoint->lock);
}

static bool is_slab_written(const struct checkpoint *checkpoint, const struct journal_entry *entry)
{
    for (int i = 0; i < JOURNAL_SPANS; i++)
        if (memchr(checkpoint->is_written + entry->slices[i].first, false, (size_t)entry->slices[i].count))
            return false;
    return true;
}

/* Waits for slabs whose slices have all been written, and takes them. Returns an empty span once the run has
 * ended and none is left. */
static struct span take_written_slabs(struct checkpoint *checkpoint)
{
    mutex_lock(&checkpoint->lock);
    const int first = checkpoint->taken_count;
    for (;;) {
        for (int i = checkpoint->taken_count; i < checkpoint->entry_count; i++) {
            const struct journal_entry entry = checkpoint->entries[i];
            if (!is_slab_written(checkpoint, &entry))
                continue;
            checkpoint->entries[i] = checkpoint->entries[checkpoint->taken_count];
            checkpoint->entries[checkpoint->taken_count++] = entry;
        }
        if (checkpoint->taken_count > first || checkpoint->is_ending)
            break;
        condition_wait(&checkpoint->changed, &checkpoint->lock);
    }
    const struct span taken = span_between(first, checkpoint->taken_count);
    mutex_unlock(&checkpoint->lock);
    return taken;
}

/* Records slabs in the journal. The voxels, the preview samples and the file names are synced first, so that
 * after a power failure no entry can describe data that was lost. */
static bool record_slabs(struct checkpoint *checkpoint, struct span slabs, struct error *error)
{
    uint64_t file_bytes = 0;
    bool ok = volume_sync(checkpoint->writer, &file_bytes, error) && journal_sync(checkpoint->journal, error);
    for (int i = slabs.first; ok && i < span_end(slabs); i++) {
        checkpoint->entries[i].file_bytes = file_bytes;
        ok = journal_add(checkpoint->journal, &checkpoint->entries[i], error);
    }
    return ok && journal_sync(checkpoint->journal, error);
}

static void *journal_thread(void *argument)
{
    struct checkpoint *checkpoint = argument;
    struct error error;
    for (struct span slabs; (slabs = take_written_slabs(checkpoint)).count > 0;)
        if (!record_slabs(checkpoint, slabs, &error)) {
            mutex_lock(&checkpoint->lock);
            checkpoint->failure = error;
            checkpoint->failure.kind = ERROR_FAILED;
            mutex_unlock(&checkpoint->lock);
            break;
        }
    return NULL;
}

bool checkpoint_run(struct checkpoint *checkpoint, struct pipeline_report *report, struct error *error)
{
    checkpoint->last_entry_seconds = clock_seconds();
    struct thread thread;
    const int code = thread_start(&thread, journal_thread, checkpoint);
    if (code)
        return FAIL(error, "cannot start a thread: %s", strerror(code));
    const bool ok = job_execute(
        checkpoint->job, &(struct sink){write_slices, checkpoint, .end_slab = end_slab}, report, error);
    mutex_lock(&checkpoint->lock);
    checkpoint->is_ending = true;
    condition_signal(&checkpoint->changed);
    mutex_unlock(&checkpoint->lock);
    thread_join(&thread);
    const struct error *failure =
        checkpoint->failure.kind != ERROR_NONE ? &checkpoint->failure : &checkpoint->repeat_error;
    if (ok && failure->kind != ERROR_NONE)
        *error = *failure;
    return ok && failure->kind == ERROR_NONE;
}
