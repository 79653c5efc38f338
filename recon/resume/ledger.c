#include "recon/resume/ledger.h"

#include "core/clock.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)SLAB_PARTS == (int)JOURNAL_SPANS && PIXEL_FATES + 2 == JOURNAL_COUNTS,
               "a journal's entry holds a slab and its tally");

struct ledger {
    const struct job *job;
    struct volume_writer *writer;
    struct journal *journal;
    const struct slice_keeper *keeper;
    uint64_t *keepsake_offsets; /* for each slice, and the end */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool *is_written;
    /* Computed slabs: those that the thread has taken come first, and only it touches them. */
    struct journal_entry *entries;
    int entry_count, taken_count;
    double last_entry_seconds;
    bool is_ending;
    struct error failure;
};

static void lay_out_keepsakes(struct ledger *ledger)
{
    const struct slice_keeper *keeper = ledger->keeper;
    for (int slice = 0; keeper && slice < ledger->job->recipe.grid.size[2]; slice++) {
        const size_t bytes = keeper->move(keeper->watcher.context, slice, KEEPSAKE_MEASURE, NULL);
        ledger->keepsake_offsets[slice + 1] =
            ledger->keepsake_offsets[slice] + (bytes ? JOURNAL_ATTACHMENT_HEAD_BYTES + bytes : 0);
    }
}

bool ledger_open(const struct job *job, struct volume_writer *writer, struct journal *journal,
                 const struct slice_keeper *keeper, struct ledger **ledger, struct error *error)
{
    const size_t slices = (size_t)job->recipe.grid.size[2];
    struct ledger *made = malloc(sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, "a list of slices");
    *made = (struct ledger){job,
                            writer,
                            journal,
                            keeper,
                            calloc(slices + 1, sizeof *made->keepsake_offsets),
                            .is_written = calloc(slices, sizeof *made->is_written),
                            .entries = calloc((size_t)job->plan.slab_count + 1, sizeof *made->entries)};
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->changed, NULL);
    if (!made->keepsake_offsets || !made->is_written || !made->entries) {
        ledger_close(made);
        return OUT_OF_MEMORY(error, "a list of slices");
    }
    lay_out_keepsakes(made);
    *ledger = made;
    return true;
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    pthread_cond_destroy(&ledger->changed);
    pthread_mutex_destroy(&ledger->lock);
    free(ledger->keepsake_offsets);
    free(ledger->is_written);
    free(ledger->entries);
    free(ledger);
}

static bool move_keepsake(const struct ledger *ledger, int slice, enum keepsake_move move,
                          struct error *error)
{
    const struct slice_keeper *keeper = ledger->keeper;
    const uint64_t offset = ledger->keepsake_offsets[slice],
                   bytes = ledger->keepsake_offsets[slice + 1] - offset;
    if (!keeper || bytes == 0)
        return true;
    char *block = malloc(bytes);
    bool ok = block || OUT_OF_MEMORY(error, "the report's samples");
    if (ok && move == KEEPSAKE_RESTORE)
        ok = journal_find_attachment(ledger->journal, offset, keeper->layout, block, bytes, error);
    if (ok)
        keeper->move(keeper->watcher.context, slice, move, block + JOURNAL_ATTACHMENT_HEAD_BYTES);
    if (ok && move == KEEPSAKE_SAVE)
        ok = journal_attach(ledger->journal, offset, keeper->layout, block, bytes, error);
    free(block);
    return ok;
}

bool ledger_restore_keepsakes(struct ledger *ledger, struct error *error)
{
    for (int slice = 0; slice < ledger->job->recipe.grid.size[2]; slice++)
        if (!ledger->is_written[slice] && !move_keepsake(ledger, slice, KEEPSAKE_RESTORE, error))
            return false;
    return true;
}

static void mark(struct ledger *ledger, struct span slices, bool is_written)
{
    memset(ledger->is_written + slices.first, is_written, (size_t)slices.count);
}

static bool write_slices(void *context, struct span slices, const void *voxels, struct error *error)
{
    struct ledger *ledger = context;
    const struct slice_sink *watcher = ledger->keeper ? &ledger->keeper->watcher : NULL;
    bool ok = journal_confirm(ledger->journal, error) &&
              volume_write(ledger->writer, slices, voxels, error) &&
              (!watcher || watcher->write(watcher->context, slices, voxels, error));
    for (int slice = slices.first; ok && slice < span_end(slices); slice++)
        ok = move_keepsake(ledger, slice, KEEPSAKE_SAVE, error);
    pthread_mutex_lock(&ledger->lock);
    mark(ledger, slices, ok);
    if (ok && ledger->failure.kind != ERROR_NONE) {
        *error = ledger->failure;
        ok = false;
    }
    pthread_cond_signal(&ledger->changed);
    pthread_mutex_unlock(&ledger->lock);
    return ok;
}

struct slab_tally ledger_tally_of(const struct journal_entry *entry)
{
    struct slab_tally tally = {.clipped = {entry->counts[PIXEL_FATES], entry->counts[PIXEL_FATES + 1]},
                               .extremes = entry->extremes};
    for (int fate = 0; fate < PIXEL_FATES; fate++)
        tally.counts[fate] = entry->counts[fate];
    return tally;
}

static struct journal_entry entry_of(const struct slab *slab, const struct slab_tally *tally)
{
    struct journal_entry entry = {.counts = {[PIXEL_FATES] = tally->clipped[0], tally->clipped[1]},
                                  .extremes = tally->extremes};
    for (int fate = 0; fate < PIXEL_FATES; fate++)
        entry.counts[fate] = tally->counts[fate];
    for (int part = 0, count = 0; part < SLAB_PARTS; part++)
        if (slab->parts[part].slices.count)
            entry.slices[count++] = slab->parts[part].slices;
    return entry;
}

static void end_slab(void *context, const struct slab *slab, const struct slab_tally *tally)
{
    struct ledger *ledger = context;
    pthread_mutex_lock(&ledger->lock);
    if (tally) {
        const double now_seconds = clock_seconds();
        struct journal_entry *entry = &ledger->entries[ledger->entry_count++];
        *entry = entry_of(slab, tally);
        entry->seconds = now_seconds - ledger->last_entry_seconds;
        ledger->last_entry_seconds = now_seconds;
    }
    for (int part = 0; !tally && part < SLAB_PARTS; part++)
        if (slab->parts[part].slices.count)
            mark(ledger, slab->parts[part].slices, false);
    pthread_cond_signal(&ledger->changed);
    pthread_mutex_unlock(&ledger->lock);
}

static bool is_whole(const struct ledger *ledger, const struct journal_entry *entry)
{
    for (int i = 0; i < JOURNAL_SPANS; i++)
        if (memchr(ledger->is_written + entry->slices[i].first, false, (size_t)entry->slices[i].count))
            return false;
    return true;
}

/* Waits for slabs that are written whole. Gives none at the end. */
static struct span take_whole_slabs(struct ledger *ledger)
{
    pthread_mutex_lock(&ledger->lock);
    const int first = ledger->taken_count;
    for (;;) {
        for (int i = ledger->taken_count; i < ledger->entry_count; i++) {
            const struct journal_entry entry = ledger->entries[i];
            if (!is_whole(ledger, &entry))
                continue;
            ledger->entries[i] = ledger->entries[ledger->taken_count];
            ledger->entries[ledger->taken_count++] = entry;
        }
        if (ledger->taken_count > first || ledger->is_ending)
            break;
        pthread_cond_wait(&ledger->changed, &ledger->lock);
    }
    const struct span taken = span_between(first, ledger->taken_count);
    pthread_mutex_unlock(&ledger->lock);
    return taken;
}

/* Voxels, keepsakes and names are on the disk before an entry can be. */
static bool enter(struct ledger *ledger, struct span slabs, struct error *error)
{
    uint64_t file_bytes = 0;
    bool ok = volume_sync(ledger->writer, &file_bytes, error) && journal_sync(ledger->journal, error);
    for (int i = slabs.first; ok && i < span_end(slabs); i++) {
        ledger->entries[i].file_bytes = file_bytes;
        ok = journal_add(ledger->journal, &ledger->entries[i], error);
    }
    return ok && journal_sync(ledger->journal, error);
}

static void *keep_books(void *argument)
{
    struct ledger *ledger = argument;
    struct error error;
    for (struct span slabs; (slabs = take_whole_slabs(ledger)).count > 0;)
        if (!enter(ledger, slabs, &error)) {
            pthread_mutex_lock(&ledger->lock);
            ledger->failure = error;
            ledger->failure.kind = ERROR_FAILED;
            pthread_mutex_unlock(&ledger->lock);
            break;
        }
    return NULL;
}

bool ledger_run(struct ledger *ledger, struct run_report *report, struct error *error)
{
    ledger->last_entry_seconds = clock_seconds();
    pthread_t thread;
    const int code = pthread_create(&thread, NULL, keep_books, ledger);
    if (code)
        return FAIL(error, "cannot start a thread: %s", strerror(code));
    const bool ok =
        pipeline_run_part(ledger->job, &(struct slice_sink){write_slices, ledger}, end_slab, report, error);
    pthread_mutex_lock(&ledger->lock);
    ledger->is_ending = true;
    pthread_cond_signal(&ledger->changed);
    pthread_mutex_unlock(&ledger->lock);
    pthread_join(thread, NULL);
    if (ok && ledger->failure.kind != ERROR_NONE)
        *error = ledger->failure;
    return ok && ledger->failure.kind == ERROR_NONE;
}
