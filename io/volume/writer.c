/* Writes a volume's slices, completes it, and publishes it under its name. */
#include "io/file/file.h"
#include "io/result/place.h"
#include "io/volume/destination.h"
#include "io/volume/display_range.h"
#include "io/volume/slice_slots.h"
#include "io/volume/volume.h"
#include "os/host.h"
#include "os/lock.h"
#include "os/thread.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

struct volume_writer {
    struct destination destination;
    struct volume_draft draft;
    struct display_samples samples;
    struct journal *own_journal; /* from volume_create(); else the caller holds one */
    atomic_int writing_threads, most_writing_threads;
    bool has_adopted;

    struct mutex sync_lock;
    struct error sync_failure;

    atomic_bool is_written[]; /* for each slice */
};

/* On SMB a lock on a whole file bars writes through any other opening of it, so the locked one is used. */
static void attach(struct shared_output *output, const struct result_place *place)
{
    output->path = place->partial;
    output->descriptor = place->descriptor;
}

/* One sync of a file system costs less than a sync of each of its files and folders, but it also waits for
 * what other programs have written. So it is used only if little of that is pending, as the run starts. */
static bool can_sync_in_bulk(const struct shared_output *folder)
{
    const uint64_t most_pending_bytes = 1024 * MIB;
    return os_can_sync_file_system(folder->descriptor) &&
           (path_is_in_memory(folder->path) || host_unwritten_bytes("") <= most_pending_bytes);
}

/* The writer owns the destination if this succeeds. */
static bool make_writer(struct destination *destination, struct volume_writer **writer, struct error *error)
{
    struct volume_writer *made =
        calloc(1, sizeof *made + (size_t)destination->target.grid.size[2] * sizeof(atomic_bool));
    if (!made)
        return OUT_OF_MEMORY(error, "a list of slices");
    made->destination = *destination;
    made->draft.format = destination->format;
    made->draft.target = destination->target;
    made->draft.samples = &made->samples;
    attach(&made->draft.header, &destination->places[0]);
    attach(&made->draft.output, data_place(destination));
    made->draft.syncs_in_bulk = destination->format->owns_entry && can_sync_in_bulk(&made->draft.output);
    mutex_init(&made->sync_lock);
    *writer = made;
    return true;
}

static void release_places(struct destination *destination)
{
    for (int i = 0; i < destination->place_count; i++)
        result_place_release(&destination->places[i]);
}

bool volume_open(const struct volume_target *target, enum volume_access access, int rank,
                 struct volume_writer **writer, struct error *error)
{
    struct destination destination;
    bool ok =
        destination_find(target, &destination, error) && (rank > 0 || destination_check(&destination, error));
    for (int i = 0; ok && i < destination.place_count; i++)
        ok = access == VOLUME_FRESH ? result_place_claim(&destination.places[i], error)
                                    : result_place_rejoin(&destination.places[i], rank, error);
    if (ok && make_writer(&destination, writer, error))
        return true;
    if (access != VOLUME_FRESH)
        release_places(&destination);
    destination_free(&destination);
    return false;
}

bool volume_create(const struct volume_target *target, struct volume_writer **writer, struct error *error)
{
    struct destination destination;
    const bool ok = destination_find(target, &destination, error) && destination_check(&destination, error);
    destination_free(&destination);
    /* An earlier run's journal must be emptied first, since it lists slices that are about to be removed. */
    struct journal *journal = NULL;
    if (!ok || !journal_open_empty(target->path, &journal, error))
        return false;
    if (!volume_open(target, VOLUME_FRESH, 0, writer, error)) {
        journal_remove(journal);
        return false;
    }
    (*writer)->own_journal = journal;
    return true;
}

static bool find_remains_at(const struct result_place *place, const uint64_t *inode,
                            enum volume_remains *remains, struct error *error)
{
    struct file_status named, partial;
    const bool has_name = os_link_status(place->name, &named);
    if (!has_name && !file_blames_path(errno, "examine", place->name, error))
        return false;
    const bool has_partial = os_link_status(place->partial, &partial);
    if (!has_partial && !file_blames_path(errno, "examine", place->partial, error))
        return false;
    /* On file systems whose inode numbers change, a folder of the partial's name may be the old result, after
     * an exchange. */
    if (inode && has_name && named.inode == *inode)
        *remains = REMAINS_PUBLISHED;
    else if (!has_partial || (inode && place->owns_entry && partial.inode != *inode && has_name))
        *remains = REMAINS_NONE;
    return true;
}

bool volume_find_remains(const char *path, const struct commit_record *commit, enum volume_remains *remains,
                         struct error *error)
{
    struct destination destination;
    const bool is_found = destination_find(&(struct volume_target){.path = path}, &destination, error);
    bool ok = is_found || error->kind == ERROR_REFUSED;
    *remains = is_found ? REMAINS_PARTIAL : REMAINS_NONE;
    for (int i = 0; ok && *remains != REMAINS_NONE && i < destination.place_count; i++)
        ok = find_remains_at(&destination.places[i], commit ? &commit->inodes[i] : NULL, remains, error);
    destination_free(&destination);
    return ok;
}

bool volume_open_committed(const struct volume_target *target, const struct commit_record *commit,
                           struct volume_writer **writer, struct error *error)
{
    struct destination destination;
    bool ok = destination_find(target, &destination, error);
    for (int i = 0; ok && i < destination.place_count; i++)
        ok = result_place_is_published(&destination.places[i], commit->inodes[i]) ||
             result_place_rejoin(&destination.places[i], 0, error);
    if (ok && make_writer(&destination, writer, error))
        return true;
    release_places(&destination);
    destination_free(&destination);
    return false;
}

static bool sync_files(const struct volume_writer *writer, struct error *error)
{
    const struct destination *destination = &writer->destination;
    const struct shared_output *output = &writer->draft.output;
    if (writer->draft.syncs_in_bulk)
        return os_sync_file_system(output->descriptor) || FILE_ERROR(error, errno, "sync", output->path);
    bool ok = !destination->format->sync || destination->format->sync(&writer->draft, error);
    for (int i = 0; ok && i < destination->place_count; i++)
        ok = output_sync(destination->places[i].descriptor, destination->places[i].partial, error);
    return ok;
}

static bool measure_length(const struct volume_writer *writer, uint64_t *file_bytes, struct error *error)
{
    struct file_status status;
    if (!os_descriptor_status(writer->draft.output.descriptor, &status))
        return FILE_ERROR(error, errno, "examine", writer->draft.output.path);
    *file_bytes = status.type == FILE_REGULAR ? status.bytes : 0;
    return true;
}

bool volume_sync(struct volume_writer *writer, uint64_t *file_bytes, struct error *error)
{
    mutex_lock(&writer->sync_lock);
    const bool ok = writer->sync_failure.kind == ERROR_NONE &&
                    (!file_bytes || measure_length(writer, file_bytes, &writer->sync_failure)) &&
                    sync_files(writer, &writer->sync_failure);
    if (!ok)
        *error = writer->sync_failure;
    mutex_unlock(&writer->sync_lock);
    return ok;
}

static void count_thread(struct volume_writer *writer)
{
    const int threads = ++writer->writing_threads;
    int most = writer->most_writing_threads;
    while (most < threads && !atomic_compare_exchange_weak(&writer->most_writing_threads, &most, threads))
        continue;
}

bool volume_write(struct volume_writer *writer, struct span slices, const void *voxels, struct error *error)
{
    const struct volume_target *target = &writer->draft.target;
    const int slice_count = target->grid.size[2];
    if (slices.first < 0 || slices.count < 0 || slices.count > slice_count - slices.first)
        return FAIL(error, "%s has %d slices, but %d from slice %d were given", target->path, slice_count,
                    slices.count, slices.first);
    count_thread(writer);
    const bool ok = journal_confirm(writer->own_journal, error) &&
                    writer->destination.format->write(&writer->draft, slices, voxels, error);
    /* The disk starts on the slices now, so that it is never idle and a sync finds little left to do. */
    if (!writer->destination.format->owns_entry)
        os_start_writeback(writer->draft.output.descriptor, 0, 0);
    display_range_sample(&writer->draft, slices, voxels);
    writer->writing_threads--;
    /* A failed write may have spoilt what an earlier one stored. */
    for (int slice = slices.first; slice < span_end(slices); slice++)
        atomic_store(&writer->is_written[slice], ok);
    if (!ok)
        error->kind = ERROR_FAILED;
    return ok;
}

bool volume_holds(struct volume_writer *writer, struct span slices, uint64_t file_bytes, bool *holds,
                  struct error *error)
{
    const struct volume_format *format = writer->destination.format;
    uint64_t found_bytes = 0;
    bool ok = measure_length(writer, &found_bytes, error);
    *holds = found_bytes >= file_bytes;
    for (int slice = slices.first; ok && *holds && format->holds && slice < span_end(slices); slice++)
        ok = format->holds(&writer->draft, slice, holds, error);
    return ok;
}

bool volume_takes_slices(const struct volume_writer *writer, bool *takes, struct error *error)
{
    const bool has_slots = writer->draft.target.compress && !writer->destination.format->owns_entry;
    bool are_compacting = false;
    const bool ok = !has_slots || slots_are_compacting(&writer->draft, &are_compacting, error);
    *takes = !are_compacting;
    return ok;
}

void volume_adopt(struct volume_writer *writer, struct span slices)
{
    for (int slice = slices.first; slice < span_end(slices); slice++)
        writer->has_adopted |= !atomic_exchange(&writer->is_written[slice], true);
}

static bool check_whole(struct volume_writer *writer, struct error *error)
{
    for (int slice = 0; slice < writer->draft.target.grid.size[2]; slice++)
        if (!atomic_load(&writer->is_written[slice]))
            return FAIL(error, "slice %d of %s was never written", slice, writer->draft.target.path);
    return true;
}

static bool make_commit_record(const struct volume_writer *writer, struct commit_record *commit,
                               struct error *error)
{
    const struct destination *destination = &writer->destination;
    *commit = (struct commit_record){.final_bytes = {writer->draft.final_header_bytes}};
    commit->final_bytes[destination->place_count - 1] = writer->draft.final_output_bytes;
    for (int i = 0; i < destination->place_count; i++) {
        struct file_status status;
        if (!os_descriptor_status(destination->places[i].descriptor, &status))
            return FILE_ERROR(error, errno, "examine", destination->places[i].partial);
        commit->inodes[i] = status.inode;
    }
    return true;
}

/* A refusal means that nothing was done, so after the work any error is a failure. */
static bool turn_into_failure(struct error *error)
{
    if (error->kind == ERROR_REFUSED)
        error->kind = ERROR_FAILED;
    return false;
}

bool volume_complete(struct volume_writer *writer, struct pool *pool, int threads,
                     const struct observer *observer, struct commit_record *commit, struct error *error)
{
    const struct destination *destination = &writer->destination;
    struct volume_draft *draft = &writer->draft;
    draft->pool = pool;
    draft->threads =
        pool ? int_clamp(int_max(threads, writer->most_writing_threads), 1, pool_threads(pool)) : 1;
    draft->observer = observer;
    for (int i = 0; writer->has_adopted && !destination->format->owns_entry && i < destination->place_count;
         i++)
        run_lock_refresh(destination->places[i].descriptor);
    const bool ok = check_whole(writer, error) &&
                    (!destination->format->complete || destination->format->complete(draft, error));
    shared_output_unmap(&draft->output);
    return (ok && volume_sync(writer, NULL, error) && make_commit_record(writer, commit, error)) ||
           turn_into_failure(error);
}

static bool cut(const struct result_place *place, uint64_t bytes, struct error *error)
{
    return place->descriptor < 0 || bytes == 0 || os_set_length(place->descriptor, bytes) ||
           FILE_ERROR(error, errno, "shorten", place->partial);
}

static bool publish_pair(struct destination *destination, struct error *error)
{
    char *data_path = destination->format->data_path(destination->target.path);
    const bool ok = (data_path || OUT_OF_MEMORY(error, "a path")) &&
                    result_pair_publish(&destination->places[0], data_place(destination), data_path, error);
    free(data_path);
    return ok;
}

bool volume_publish(struct volume_writer *writer, const struct commit_record *commit, struct error *error)
{
    struct result_place *places = writer->destination.places;
    bool ok = true;
    for (int i = 0; ok && i < writer->destination.place_count; i++)
        ok = cut(&places[i], commit->final_bytes[i], error);
    if (writer->destination.place_count > 1)
        ok = ok && publish_pair(&writer->destination, error);
    else if (places[0].descriptor < 0)
        ok = ok && result_place_tidy(&places[0], commit->inodes[0], error) &&
             parent_sync(places[0].name, error);
    else
        ok = ok && result_place_publish(places, error);
    return ok || turn_into_failure(error);
}

bool volume_finish(struct volume_writer *writer, struct pool *pool, struct error *error)
{
    struct commit_record commit;
    const bool ok = volume_complete(writer, pool, 0, &(struct observer){0}, &commit, error) &&
                    journal_confirm(writer->own_journal, error) && volume_publish(writer, &commit, error);
    volume_discard(writer);
    return ok;
}

void volume_leave(struct volume_writer *writer)
{
    if (!writer)
        return;
    shared_output_unmap(&writer->draft.output);
    release_places(&writer->destination);
    volume_discard(writer);
}

void volume_discard(struct volume_writer *writer)
{
    if (!writer)
        return;
    shared_output_unmap(&writer->draft.output);
    /* After a takeover, the partial is the other run's. */
    struct error ignored;
    if (!journal_confirm(writer->own_journal, &ignored))
        release_places(&writer->destination);
    destination_free(&writer->destination);
    journal_remove(writer->own_journal);
    mutex_destroy(&writer->sync_lock);
    free(writer);
}
