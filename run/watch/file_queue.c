#include "run/watch/file_queue.h"

#include "core/array.h"
#include "os/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* This many incomplete files are read again at each poll, even if their stamps have not changed. */
enum { AWAITED_FILES = 16 };

/* Fewer names than this show no numbering pattern, so their positions are not accepted at once. */
enum { MIN_REGULAR_FILES = 3 };

static bool insert(struct pending_file_list *list, int position, struct pending_file *file,
                   struct error *error)
{
    struct pending_file **items =
        array_with_room(list->items, list->count, &list->capacity, sizeof(struct pending_file *));
    if (!items)
        return OUT_OF_MEMORY(error, "a list of files");
    list->items = items;
    memmove(list->items + position + 1, list->items + position,
            (size_t)(list->count++ - position) * sizeof(struct pending_file *));
    list->items[position] = file;
    return true;
}

bool complete_pages_add(struct complete_pages *pages, struct complete_page page, struct error *error)
{
    struct complete_page *items =
        array_with_room(pages->items, pages->count, &pages->capacity, sizeof *items);
    if (!items)
        return OUT_OF_MEMORY(error, "a list of images");
    pages->items = items;
    pages->items[pages->count++] = page;
    return true;
}

/* Binary search. Returns NULL if the file is new. `position` is its index, or where to insert it. */
static struct pending_file *find(const struct pending_file_list *known, const char *path, int *position)
{
    int low = 0, high = known->count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (strcmp(known->items[middle]->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *position = low;
    return low < known->count && strcmp(known->items[low]->path, path) == 0 ? known->items[low] : NULL;
}

bool file_queue_list(struct file_queue *queue, struct error *error)
{
    text_list_free(&queue->names);
    queue->problem[0] = '\0';
    queue->has_more = false;
    bool ok = true;
    for (int i = 0; ok && !queue->has_more && queue->set && i < queue->set->count; i++) {
        const struct file_set entry = {queue->set->base_folder, queue->set->entries + i, .count = 1};
        struct text_list matches = {0};
        struct error cause;
        queue->has_more =
            !(queue->rules.raw ? file_set_list_with_raw : file_set_list)(&entry, &matches, &cause);
        if (queue->has_more)
            text_append(queue->problem, sizeof queue->problem, "%s", cause.message);
        else
            ok = file_set_append(&queue->names, &matches, error);
        text_list_free(&matches);
    }
    return ok;
}

/* Adds new paths to `known`, and flags those that belong to another series. Comparing files by identity
 * rather than by name is slow, so it is done only once for each. */
static bool add_new_files(struct file_queue *queue, const struct file_queue *others, int other_count,
                          struct error *error)
{
    const double now_seconds = clock_seconds();
    struct text_list new_paths = {0};
    bool ok = true;
    int position = 0;
    for (int i = 0; ok && i < queue->names.count; i++) {
        if (find(&queue->known, queue->names.items[i], &position))
            continue;
        struct pending_file *file = pending_file_create(queue->names.items[i], now_seconds);
        ok =
            (file || OUT_OF_MEMORY(error, "a list of files")) && insert(&queue->known, position, file, error);
        if (ok)
            file->is_field = true;
        else if (file)
            pending_file_destroy(file);
        ok = ok && text_list_take(&new_paths, strdup(queue->names.items[i]), error);
    }
    for (int i = 0; ok && new_paths.count && i < other_count; i++)
        ok = file_set_exclude(&new_paths, &others[i].names, error);
    for (int i = 0; ok && i < new_paths.count; i++) {
        find(&queue->known, new_paths.items[i], &position);
        queue->known.items[position]->is_field = false;
        queue->changed_seconds = now_seconds;
    }
    text_list_free(&new_paths);
    return ok;
}

/* Whether the names alone show that no file is missing, and that none is a stray such as a temporary file. */
static bool is_regular(struct file_queue *queue, const struct text_list *paths)
{
    if (!queue->is_numbered || queue->set->count > 1 || paths->count == 1)
        return true;
    char gap[sizeof queue->problem];
    struct error cause;
    const bool has_stray = !numbering_check_series(paths, gap, sizeof gap, &cause);
    text_append(queue->problem, sizeof queue->problem, "%s", has_stray ? cause.message : gap);
    return !has_stray &&
           (paths->count >= queue->expected_count || (!gap[0] && paths->count >= MIN_REGULAR_FILES));
}

/* Builds `listed`. In an irregular series a file's position is accepted once the file has been there for
 * watch.settle_s, unless it sorts among files that have been accepted already. */
static bool order_files(struct file_queue *queue, struct error *error)
{
    struct pending_file_list *listed = &queue->listed;
    struct text_list borrowed = {.items = calloc((size_t)queue->names.count + 1, sizeof(char *))};
    bool ok = borrowed.items || OUT_OF_MEMORY(error, "a list of files");
    listed->count = 0;
    for (int i = 0, position; ok && i < queue->names.count; i++) {
        struct pending_file *file = find(&queue->known, queue->names.items[i], &position);
        if (!file || file->is_field)
            continue;
        /* A temporary name may disappear and return, and is then a new file. */
        if (file->listing != queue->listing_count) {
            file->listed_seconds = clock_seconds();
            file->is_accepted = false;
        }
        file->listing = queue->listing_count + 1;
        borrowed.items[borrowed.count++] = file->path;
        ok = insert(listed, listed->count, file, error);
    }
    queue->listing_count++;
    const bool trusts_all = ok && listed->count > 0 && is_regular(queue, &borrowed);
    free(borrowed.items);

    const double old_seconds = clock_seconds() - queue->rules.settle_seconds;
    int end = 0, kept = 0;
    for (int i = 0; i < listed->count; i++)
        end = listed->items[i]->is_accepted ? i + 1 : end;
    for (int i = 0; i < listed->count; i++) {
        struct pending_file *file = listed->items[i];
        file->is_accepted |= trusts_all || (i >= end && file->listed_seconds <= old_seconds);
        if (file->is_accepted)
            listed->items[kept++] = file;
        else if (i >= end)
            break;
    }
    queue->has_more |= kept < listed->count;
    listed->count = kept;
    return ok;
}

struct checks {
    const struct pending_file_rules *rules;
    struct pending_file_list files;
    int awaited_end; /* in `files` */
    const struct pending_file *last_view;
    bool is_final;
    _Atomic uint64_t bytes_read;
};

static bool check_file(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct checks *checks = context;
    const enum check_level level = index < checks->awaited_end ? CHECK_INCOMPLETE : CHECK_CHANGES;
    struct pending_file_rules rules = *checks->rules;
    rules.ends_scan = checks->files.items[index] == checks->last_view;
    const uint64_t bytes_before = os_thread_bytes_read();
    const bool ok = pending_file_check(checks->files.items[index], &rules,
                                       checks->is_final ? CHECK_EVERYTHING : level, error);
    checks->bytes_read += os_thread_bytes_read() - bytes_before;
    return ok;
}

static bool check_files(struct file_queue *queue, enum poll_scope scope, struct pool *pool,
                        struct error *error)
{
    const double recent_seconds = clock_seconds() - queue->rules.settle_seconds;
    struct checks checks = {&queue->rules, .is_final = scope == POLL_VERIFY};
    if (queue->is_numbered && queue->listed.count)
        checks.last_view = queue->listed.items[queue->listed.count - 1];
    bool ok = true;
    for (int i = 0, incomplete = 0; ok && i < queue->listed.count; i++) {
        struct pending_file *file = queue->listed.items[i];
        const bool is_complete = pending_file_is_complete(file);
        /* The last complete file may be a stack that is still growing. */
        const bool is_last =
            i + 1 == queue->listed.count || !pending_file_is_complete(queue->listed.items[i + 1]);
        if (scope != POLL_RECENT || !is_complete || is_last || file->changed_seconds > recent_seconds)
            ok = insert(&checks.files, checks.files.count, file, error);
        if (!is_complete && incomplete++ < AWAITED_FILES)
            checks.awaited_end = checks.files.count;
    }
    ok = ok && pool_run(pool, check_file, &checks, checks.files.count, error);
    queue->bytes_read += checks.bytes_read;
    free(checks.files.items);
    return ok;
}

static bool gather_pages(struct file_queue *queue, struct error *error)
{
    queue->complete.count = 0;
    bool ok = true, is_unbroken = true;
    for (int i = 0; i < queue->listed.count; i++) {
        const struct pending_file *file = queue->listed.items[i];
        queue->changed_seconds = fmax(queue->changed_seconds, file->changed_seconds);
        queue->latest_written_ns = size_max(queue->latest_written_ns, file->stamp.written_ns);
        for (int page = 0; ok && is_unbroken && page < file->complete_count; page++) {
            ok = complete_pages_add(&queue->complete, (struct complete_page){file, page, file->generation},
                                    error);
            queue->rules.previous_blank_pixels = file->observations[page].blank_pixels;
        }
        is_unbroken &= pending_file_is_complete(file);
    }
    return ok;
}

bool file_queue_check(struct file_queue *queue, const struct file_queue *others, int other_count,
                      enum poll_scope scope, struct pool *pool, struct error *error)
{
    return !queue->set || (add_new_files(queue, others, other_count, error) && order_files(queue, error) &&
                           check_files(queue, scope, pool, error) && gather_pages(queue, error));
}

static const struct pending_file *first_incomplete(const struct file_queue *queue)
{
    for (int i = 0; i < queue->listed.count; i++)
        if (!pending_file_is_complete(queue->listed.items[i]))
            return queue->listed.items[i];
    return NULL;
}

bool file_queue_is_complete(const struct file_queue *queue)
{
    return queue->complete.count > 0 && !queue->has_more && !first_incomplete(queue);
}

bool file_queue_is_nearly_complete(const struct file_queue *queue)
{
    int page_count = 0;
    for (int i = 0; i < queue->listed.count; i++) {
        const struct pending_file *file = queue->listed.items[i];
        if (!file->is_indexed || file->wait_reason)
            return false;
        page_count += file->list.count;
    }
    return queue->complete.count < queue->expected_count && page_count >= queue->expected_count;
}

void file_queue_describe_wait(const struct file_queue *queue, char *text, size_t capacity)
{
    const struct pending_file *incomplete = first_incomplete(queue);
    text_append(text, capacity, "%s has %d", queue->key, queue->complete.count);
    if (queue->expected_count)
        text_append(text, capacity, " of %d", queue->expected_count);
    text_append(text, capacity, " complete images; ");
    if (incomplete)
        text_append(text, capacity, "%s is incomplete: %s", incomplete->path,
                    incomplete->wait_reason ? incomplete->wait_reason : "it has only just been written");
    else if (queue->problem[0])
        text_append(text, capacity, "%s", queue->problem);
    else if (queue->listed.count)
        text_append(text, capacity, "nothing follows %s", queue->listed.items[queue->listed.count - 1]->path);
    else
        text_append(text, capacity, "no file is there yet");
}

void file_queue_free(struct file_queue *queue)
{
    for (int i = 0; i < queue->known.count; i++)
        pending_file_destroy(queue->known.items[i]);
    free(queue->known.items);
    free(queue->listed.items);
    free(queue->complete.items);
    text_list_free(&queue->names);
}
