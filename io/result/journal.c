#include "io/result/journal.h"

#include "core/text.h"
#include "io/file/file.h"
#include "io/image/page.h"
#include "io/result/lease.h"
#include "os/lock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define MARK "fdkrecon resume\n"
enum { JOURNAL_VERSION = 1, PAGE_BYTES = 4096, LONGEST_DESCRIPTION_BYTES = 1 << 20, SLOTS_AT_ONCE = 256 };

/* The description follows. The checksum covers all after it. */
struct head {
    char mark[sizeof MARK - 1];
    uint32_t version, checksum, slice_count, description_bytes;
};

enum slot_kind { SLOT_EMPTY, SLOT_ENTRY, SLOT_COMMIT };

/* There is one for each slice, where an entry that starts with it goes, and a last one for the commit record.
 * None straddles a disk's sectors. */
struct slot {
    uint32_t checksum, kind;
    union {
        struct journal_entry entry;
        struct commit_record commit;
        char bytes[120];
    };
};
_Static_assert(sizeof(struct slot) == 128 && sizeof(struct journal_entry) == 88 &&
                   sizeof(struct commit_record) == 32,
               "these are stored; a change needs a new version, unless it adds a member that may be zeros");

struct journal {
    char *name, *path; /* of the result, and of this file */
    int descriptor;
    struct run_lease *lease; /* where the file system has no locks */
    struct head head;
    bool is_name_synced;
};

/* Free the names with free_names() whether or not this succeeds. */
static bool find_names(const char *output_path, struct journal *journal, struct error *error)
{
    *journal = (struct journal){.name = path_follow_links(output_path), .descriptor = -1};
    journal->path = journal->name ? text_format("%s.resume", journal->name) : NULL;
    return journal->path || OUT_OF_MEMORY(error, "a path");
}

static void free_names(struct journal *journal)
{
    free(journal->name);
    free(journal->path);
}

static uint64_t slot_offset(const struct head *head, int index)
{
    const uint64_t pages = (sizeof *head + head->description_bytes + PAGE_BYTES - 1) / PAGE_BYTES;
    return pages * PAGE_BYTES + (uint64_t)index * sizeof(struct slot);
}

static uint32_t head_checksum(const struct head *head, const char *description)
{
    const uint32_t sizes[] = {head->slice_count, head->description_bytes};
    return crc32_z(crc32_z(0, (const Bytef *)sizes, sizeof sizes), (const Bytef *)description,
                   head->description_bytes);
}

/* The CRC-32 of a block that starts with its checksum. It is seeded with the head's, so that stale blocks of
 * another journal fail it. */
static uint32_t block_checksum(const struct head *head, const void *block, size_t bytes)
{
    return crc32_z(head->checksum, (const Bytef *)block + sizeof(uint32_t), bytes - sizeof(uint32_t));
}

static bool refuse_foreign(const char *path, struct error *error)
{
    return REFUSE(error, "%s is in the way, and is not the state of an unfinished result; move it away",
                  path);
}

static bool refuse_busy(const struct journal *journal, struct error *error)
{
    return REFUSE(error, "another run is writing %s.partial; wait for it, or choose another path",
                  journal->name);
}

/* A power cut may leave a new file empty, or full of zeros. Such a file holds no journal, but may be
 * replaced. */
static bool read_head(const struct input_file *file, struct head *head, char **description,
                      struct error *error)
{
    static const char zeros[sizeof head->mark];
    *head = (struct head){0};
    const size_t mark_bytes = size_min(file->bytes, sizeof head->mark);
    if (!input_read(file, 0, head, size_min(file->bytes, sizeof *head), error))
        return false;
    if (memcmp(head->mark, MARK, mark_bytes) != 0)
        return memcmp(head->mark, zeros, mark_bytes) == 0 || refuse_foreign(file->path, error);
    if (head->version > JOURNAL_VERSION)
        return REFUSE(error,
                      "%s was written by a later version of fdkrecon; go on with that, or delete the file",
                      file->path);
    if (head->description_bytes > LONGEST_DESCRIPTION_BYTES || head->slice_count > IMAGE_MOST_PAGES ||
        sizeof *head + head->description_bytes > file->bytes)
        return true;
    char *text = calloc(head->description_bytes + 1, 1);
    const bool ok = (text || OUT_OF_MEMORY(error, file->path)) &&
                    input_read(file, sizeof *head, text, head->description_bytes, error);
    if (ok && head->checksum == head_checksum(head, text))
        *description = text;
    else
        free(text);
    return ok;
}

/* Marks its slices in `is_taken`, unless it is out of range or overlaps an earlier one. */
static bool admit_entry(const struct journal_entry *entry, int index, int slice_count, bool *is_taken)
{
    const struct span *spans = entry->slices;
    for (int i = 0; i < JOURNAL_SPANS; i++) {
        if (spans[i].first < 0 || spans[i].count < 0 || spans[i].count > slice_count - spans[i].first)
            return false;
        for (int slice = spans[i].first; slice < span_end(spans[i]); slice++)
            if (is_taken[slice] || (i > 0 && span_holds(spans[0], slice)))
                return false;
    }
    if (spans[0].first != index || spans[0].count == 0)
        return false;
    for (int i = 0; i < JOURNAL_SPANS; i++)
        memset(is_taken + spans[i].first, true, (size_t)spans[i].count);
    return true;
}

static void take_slot(const struct head *head, const struct slot *slot, int index, bool *is_taken,
                      struct journal_contents *contents)
{
    if (slot->kind == SLOT_EMPTY || slot->checksum != block_checksum(head, slot, sizeof *slot))
        return;
    if (slot->kind == SLOT_COMMIT && index == contents->slice_count) {
        contents->is_committed = true;
        contents->commit = slot->commit;
    }
    if (slot->kind == SLOT_ENTRY && admit_entry(&slot->entry, index, contents->slice_count, is_taken))
        contents->entries[contents->entry_count++] = slot->entry;
}

static bool read_slots(const struct input_file *file, const struct head *head,
                       struct journal_contents *contents, struct error *error)
{
    contents->slice_count = (int)head->slice_count;
    const int count = size_count(size_less(file->bytes, slot_offset(head, 0)), sizeof(struct slot), 0,
                                 contents->slice_count + 1);
    bool *is_taken = calloc(size_max(head->slice_count, 1), sizeof *is_taken);
    contents->entries = calloc((size_t)count + 1, sizeof *contents->entries);
    bool ok = (is_taken && contents->entries) || OUT_OF_MEMORY(error, "a list of slices");
    for (int first = 0; ok && first < count; first += SLOTS_AT_ONCE) {
        struct slot slots[SLOTS_AT_ONCE];
        const int batch = int_min(count - first, SLOTS_AT_ONCE);
        ok = input_read(file, slot_offset(head, first), slots, (size_t)batch * sizeof *slots, error);
        for (int i = 0; ok && i < batch; i++)
            take_slot(head, &slots[i], first + i, is_taken, contents);
    }
    free(is_taken);
    return ok;
}

static bool read_contents(struct journal *journal, struct journal_contents *contents, struct error *error)
{
    *contents = (struct journal_contents){0};
    struct file_status status;
    if (!os_descriptor_status(journal->descriptor, &status))
        return FILE_ERROR(error, errno, "examine", journal->path);
    const struct input_file file = {journal->path, journal->descriptor, status.bytes};
    return (status.type == FILE_REGULAR || refuse_foreign(journal->path, error)) &&
           read_head(&file, &journal->head, &contents->description, error) &&
           (!contents->description || read_slots(&file, &journal->head, contents, error));
}

bool journal_peek(const char *output_path, struct journal_contents *contents, struct error *error)
{
    *contents = (struct journal_contents){0};
    struct journal journal;
    /* A fault in the path's folders is left for the check of the output itself to report. */
    struct path_facts facts;
    bool ok = find_names(output_path, &journal, error) && path_examine(journal.path, &facts, error);
    if (ok && facts.exists) {
        journal.descriptor = os_open(journal.path, OPEN_READ | OPEN_NO_FOLLOW | OPEN_NO_WAIT);
        if (journal.descriptor < 0) {
            ok = errno == ELOOP ? refuse_foreign(journal.path, error)
                                : errno == ENOENT || FILE_ERROR(error, errno, "open", journal.path);
        } else {
            ok = (!run_lock_is_held(journal.descriptor) || refuse_busy(&journal, error)) &&
                 run_lease_check_free(journal.name, error) && read_contents(&journal, contents, error);
            os_close(journal.descriptor);
        }
    }
    free_names(&journal);
    return ok;
}

void journal_contents_free(struct journal_contents *contents)
{
    free(contents->description);
    free(contents->entries);
    *contents = (struct journal_contents){0};
}

bool journal_exists(const char *output_path, bool *exists, struct error *error)
{
    struct journal journal;
    struct path_facts facts = {0};
    const bool ok = find_names(output_path, &journal, error) && path_examine(journal.path, &facts, error);
    *exists = facts.exists;
    free_names(&journal);
    return ok;
}

static bool open_and_lock(struct journal *journal, int rank, struct error *error)
{
    const char *path = journal->path;
    if (rank == 0 && !path_create_parents(path, error))
        return false;
    journal->descriptor =
        os_open(path, OPEN_READ | OPEN_WRITE | OPEN_NO_FOLLOW | (rank == 0 ? OPEN_CREATE : 0));
    if (journal->descriptor < 0 && rank > 0 && errno == ENOENT)
        return REFUSE(error,
                      "%s, which rank 0 created, is not to be seen here; put output.path on a file "
                      "system that all ranks share",
                      path);
    if (journal->descriptor < 0)
        return FILE_ERROR(error, errno, "create", path);
    /* A run that ended between the opening and the locking has removed what is open here. */
    const enum lock_outcome outcome = run_lock_take(journal->descriptor, rank);
    bool has_name = false;
    return (outcome != LOCK_UNSUPPORTED || run_lease_take(journal->name, rank, &journal->lease, error)) &&
           descriptor_has_name(journal->descriptor, path, &has_name, error) &&
           ((outcome != LOCK_BUSY && has_name) || refuse_busy(journal, error));
}

bool journal_open(const char *output_path, int rank, struct journal **journal, struct error *error)
{
    struct journal *made = malloc(sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, "the journal");
    if (!find_names(output_path, made, error) || !open_and_lock(made, rank, error)) {
        journal_close(made);
        return false;
    }
    *journal = made;
    return true;
}

bool journal_confirm(const struct journal *journal, struct error *error)
{
    return !journal || run_lease_confirm(journal->lease, error);
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    if (journal->descriptor >= 0)
        os_close(journal->descriptor);
    run_lease_end(journal->lease);
    free_names(journal);
    free(journal);
}

void journal_remove(struct journal *journal)
{
    struct error ignored;
    if (journal && journal_confirm(journal, &ignored))
        os_remove(journal->path);
    journal_close(journal);
}

bool journal_read(struct journal *journal, struct journal_contents *contents, struct error *error)
{
    *contents = (struct journal_contents){0};
    run_lock_refresh(journal->descriptor);
    return journal_confirm(journal, error) && read_contents(journal, contents, error);
}

/* Entries of an earlier run must be gone from the disk before the voxels that they describe change. */
static bool empty_durably(struct journal *journal, struct error *error)
{
    struct file_status status;
    return (os_descriptor_status(journal->descriptor, &status) && status.bytes == 0) ||
           ((os_set_length(journal->descriptor, 0) || FILE_ERROR(error, errno, "empty", journal->path)) &&
            output_sync(journal->descriptor, journal->path, error));
}

bool journal_open_empty(const char *output_path, struct journal **journal, struct error *error)
{
    struct journal_contents contents;
    struct journal *made = NULL;
    const bool ok = journal_peek(output_path, &contents, error) &&
                    journal_open(output_path, 0, &made, error) && empty_durably(made, error);
    journal_contents_free(&contents);
    if (ok)
        *journal = made;
    else
        journal_close(made);
    return ok;
}

bool journal_begin(struct journal *journal, const char *description, int slice_count, struct error *error)
{
    struct head *head = &journal->head;
    *head = (struct head){.version = JOURNAL_VERSION,
                          .slice_count = (uint32_t)slice_count,
                          .description_bytes = (uint32_t)strnlen(description, LONGEST_DESCRIPTION_BYTES)};
    memcpy(head->mark, MARK, sizeof head->mark);
    head->checksum = head_checksum(head, description);
    bool ok = empty_durably(journal, error) &&
              output_write(journal->descriptor, journal->path, 0, head, sizeof *head, error) &&
              output_write(journal->descriptor, journal->path, sizeof *head, description,
                           head->description_bytes, error);
    static const struct slot empty[SLOTS_AT_ONCE];
    for (int first = 0; ok && first <= slice_count; first += SLOTS_AT_ONCE)
        ok = output_write(journal->descriptor, journal->path, slot_offset(head, first), empty,
                          (size_t)int_min(slice_count + 1 - first, SLOTS_AT_ONCE) * sizeof *empty, error);
    return ok;
}

static bool put_slot(struct journal *journal, int index, enum slot_kind kind, const void *content,
                     size_t bytes, struct error *error)
{
    struct slot slot = {.kind = kind, .bytes = {0}};
    memcpy(slot.bytes, content, bytes);
    slot.checksum = block_checksum(&journal->head, &slot, sizeof slot);
    return journal_confirm(journal, error) &&
           output_write(journal->descriptor, journal->path, slot_offset(&journal->head, index), &slot,
                        sizeof slot, error);
}

bool journal_add(struct journal *journal, const struct journal_entry *entry, struct error *error)
{
    return put_slot(journal, entry->slices[0].first, SLOT_ENTRY, entry, sizeof *entry, error);
}

bool journal_erase(struct journal *journal, const struct journal_entry *entry, struct error *error)
{
    return put_slot(journal, entry->slices[0].first, SLOT_EMPTY, entry, 0, error);
}

bool journal_commit(struct journal *journal, const struct commit_record *commit, struct error *error)
{
    return put_slot(journal, (int)journal->head.slice_count, SLOT_COMMIT, commit, sizeof *commit, error);
}

/* The first call also syncs the folder, which holds the names of the journal and the unfinished result. */
bool journal_sync(struct journal *journal, struct error *error)
{
    journal->is_name_synced = journal->is_name_synced || parent_sync(journal->path, error);
    return journal->is_name_synced && output_sync(journal->descriptor, journal->path, error);
}

static uint64_t attachment_offset(const struct journal *journal, uint64_t offset)
{
    return slot_offset(&journal->head, (int)journal->head.slice_count + 1) + offset;
}

bool journal_attach(struct journal *journal, uint64_t offset, uint32_t kind, void *block, size_t block_bytes,
                    struct error *error)
{
    uint32_t *words = block;
    words[1] = kind;
    words[0] = block_checksum(&journal->head, block, block_bytes);
    return output_write(journal->descriptor, journal->path, attachment_offset(journal, offset), block,
                        block_bytes, error);
}

bool journal_find_attachment(struct journal *journal, uint64_t offset, uint32_t kind, void *block,
                             size_t block_bytes, struct error *error)
{
    const struct input_file file = {journal->path, journal->descriptor, UINT64_MAX};
    const uint32_t *words = block;
    const bool is_read = input_read(&file, attachment_offset(journal, offset), block, block_bytes, error);
    if (!is_read && error->kind == ERROR_FAILED)
        return false;
    return (is_read && words[1] == kind && words[0] == block_checksum(&journal->head, block, block_bytes)) ||
           REFUSE(error, "an earlier run kept no samples of its slices for one");
}
