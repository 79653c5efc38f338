#include "run/watch/file_queue.h"

#include "core/array.h"
#include "os/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Of the unfinished files, the first so many are read again at each look. */
enum { AWAITED_FILES = 16 };

/* Fewer names than this show no pattern, so the first ones' places are not believed at once. */
enum { LEAST_REGULAR_FILES = 3 };

static bool insert(struct pending_file_list *list, int place, struct pending_file *pending_file,
                   struct error *error)
{
    struct pending_file **items =
        array_with_room(list->items, list->count, &list->capacity, sizeof(struct pending_file *));
    if (!items)
        return OUT_OF_MEMORY(error, "a list of files");
    list->items = items;
    memmove(list->items + place + 1, list->items + place,
            (size_t)(list->count++ - place) * sizeof(struct pending_file *));
    list->items[place] = pending_file;
    return true;
}

bool whole_pages_add(struct whole_pages *pages, struct whole_page page, struct error *error)
{
    struct whole_page *items = array_with_room(pages->items, pages->count, &pages->capacity, sizeof *items);
    if (!items)
        return OUT_OF_MEMORY(error, "a list of images");
    pages->items = items;
    pages->items[pages->count++] = page;
    return true;
}

/* NULL if the file is new. `place` is where it stands, or would. */
static struct pending_file *find(const struct pending_file_list *known, const char *path, int *place)
{
    int low = 0, high = known->count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (strcmp(known->items[middle]->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *place = low;
    return low < known->count && strcmp(known->items[low]->path, path) == 0 ? known->items[low] : NULL;
}

bool file_queue_list(struct file_queue *file_queue, struct error *error)
{
    text_list_free(&file_queue->names);
    file_queue->doubt[0] = '\0';
    file_queue->has_more = false;
    bool ok = true;
    for (int i = 0; ok && !file_queue->has_more && file_queue->set && i < file_queue->set->count; i++) {
        const struct file_set entry = {file_queue->set->base_folder, file_queue->set->entries + i,
                                       .count = 1};
        struct text_list matches = {0};
        struct error cause;
        file_queue->has_more =
            !(file_queue->rules.raw ? file_set_list_with_raw : file_set_list)(&entry, &matches, &cause);
        if (file_queue->has_more)
            text_append(file_queue->doubt, sizeof file_queue->doubt, "%s", cause.message);
        else
            ok = file_set_append(&file_queue->names, &matches, error);
        text_list_free(&matches);
    }
    return ok;
}

/* Telling files apart however they are spelled is slow, so it is done once for each. */
static bool admit_new_files(struct file_queue *file_queue, const struct file_queue *others, int other_count,
                            struct error *error)
{
    const double now_seconds = clock_seconds();
    struct text_list fresh = {0};
    bool ok = true;
    int place = 0;
    for (int i = 0; ok && i < file_queue->names.count; i++) {
        if (find(&file_queue->known, file_queue->names.items[i], &place))
            continue;
        struct pending_file *pending_file = pending_file_create(file_queue->names.items[i], now_seconds);
        ok = (pending_file || OUT_OF_MEMORY(error, "a list of files")) &&
             insert(&file_queue->known, place, pending_file, error);
        if (ok)
            pending_file->is_field = true;
        else if (pending_file)
            pending_file_destroy(pending_file);
        ok = ok && text_list_take(&fresh, strdup(file_queue->names.items[i]), error);
    }
    for (int i = 0; ok && fresh.count && i < other_count; i++)
        ok = file_set_exclude(&fresh, &others[i].names, error);
    for (int i = 0; ok && i < fresh.count; i++) {
        find(&file_queue->known, fresh.items[i], &place);
        file_queue->known.items[place]->is_field = false;
        file_queue->changed_seconds = now_seconds;
    }
    text_list_free(&fresh);
    return ok;
}

/* Whether the names alone show that no file is late, and that none is a stray such as a temporary one. */
static bool is_regular(struct file_queue *file_queue, const struct text_list *paths)
{
    if (!file_queue->is_numbered || file_queue->set->count > 1 || paths->count == 1)
        return true;
    char gap[sizeof file_queue->doubt];
    struct error cause;
    const bool has_stray = !numbering_check_series(paths, gap, sizeof gap, &cause);
    text_append(file_queue->doubt, sizeof file_queue->doubt, "%s", has_stray ? cause.message : gap);
    return !has_stray &&
           (paths->count >= file_queue->expected_count || (!gap[0] && paths->count >= LEAST_REGULAR_FILES));
}

/* In an irregular series a file's place is believed once it has kept it for a while, unless that is
 * among files that have theirs already. */
static bool place_files(struct file_queue *file_queue, struct error *error)
{
    struct pending_file_list *listed = &file_queue->listed;
    struct text_list borrowed = {.items = calloc((size_t)file_queue->names.count + 1, sizeof(char *))};
    bool ok = borrowed.items || OUT_OF_MEMORY(error, "a list of files");
    listed->count = 0;
    for (int i = 0, place; ok && i < file_queue->names.count; i++) {
        struct pending_file *pending_file = find(&file_queue->known, file_queue->names.items[i], &place);
        if (!pending_file || pending_file->is_field)
            continue;
        /* A temporary name comes and goes, and is a new file each time. */
        if (pending_file->listing != file_queue->listing_count) {
            pending_file->listed_seconds = clock_seconds();
            pending_file->is_placed = false;
        }
        pending_file->listing = file_queue->listing_count + 1;
        borrowed.items[borrowed.count++] = pending_file->path;
        ok = insert(listed, listed->count, pending_file, error);
    }
    file_queue->listing_count++;
    const bool trusts_all = ok && listed->count > 0 && is_regular(file_queue, &borrowed);
    free(borrowed.items);

    const double old_seconds = clock_seconds() - file_queue->rules.settle_seconds;
    int end = 0, kept = 0;
    for (int i = 0; i < listed->count; i++)
        end = listed->items[i]->is_placed ? i + 1 : end;
    for (int i = 0; i < listed->count; i++) {
        struct pending_file *pending_file = listed->items[i];
        pending_file->is_placed |= trusts_all || (i >= end && pending_file->listed_seconds <= old_seconds);
        if (pending_file->is_placed)
            listed->items[kept++] = pending_file;
        else if (i >= end)
            break;
    }
    file_queue->has_more |= kept < listed->count;
    listed->count = kept;
    return ok;
}

struct looks {
    const struct pending_file_rules *rules;
    struct pending_file_list files;
    int awaited_end; /* in `files` */
    const struct pending_file *last_view;
    bool is_final;
};

static bool look_at_file(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct looks *looks = context;
    const enum scrutiny usual = index < looks->awaited_end ? SCRUTINY_AWAITED : SCRUTINY_CHANGES;
    struct pending_file_rules rules = *looks->rules;
    rules.ends_scan = looks->files.items[index] == looks->last_view;
    return pending_file_look(looks->files.items[index], &rules, looks->is_final ? SCRUTINY_FINAL : usual,
                             error);
}

static bool look_at_files(const struct file_queue *file_queue, enum sweep sweep, struct pool *pool,
                          struct error *error)
{
    const double recent_seconds = clock_seconds() - file_queue->rules.settle_seconds;
    struct looks looks = {&file_queue->rules, .is_final = sweep == SWEEP_FINAL};
    if (file_queue->is_numbered && file_queue->listed.count)
        looks.last_view = file_queue->listed.items[file_queue->listed.count - 1];
    bool ok = true;
    for (int i = 0, unfinished = 0; ok && i < file_queue->listed.count; i++) {
        struct pending_file *pending_file = file_queue->listed.items[i];
        const bool is_whole = pending_file_is_whole(pending_file);
        /* The last whole file may be a stack that is still growing. */
        const bool is_last =
            i + 1 == file_queue->listed.count || !pending_file_is_whole(file_queue->listed.items[i + 1]);
        if (sweep != SWEEP_RECENT || !is_whole || is_last || pending_file->changed_seconds > recent_seconds)
            ok = insert(&looks.files, looks.files.count, pending_file, error);
        if (!is_whole && unfinished++ < AWAITED_FILES)
            looks.awaited_end = looks.files.count;
    }
    ok = ok && pool_run(pool, look_at_file, &looks, looks.files.count, error);
    free(looks.files.items);
    return ok;
}

static bool gather_pages(struct file_queue *file_queue, struct error *error)
{
    file_queue->whole.count = 0;
    bool ok = true, is_unbroken = true;
    for (int i = 0; i < file_queue->listed.count; i++) {
        const struct pending_file *pending_file = file_queue->listed.items[i];
        file_queue->changed_seconds = fmax(file_queue->changed_seconds, pending_file->changed_seconds);
        file_queue->latest_written_ns =
            size_max(file_queue->latest_written_ns, pending_file->stamp.written_ns);
        for (int page = 0; ok && is_unbroken && page < pending_file->whole_count; page++) {
            ok = whole_pages_add(&file_queue->whole,
                                 (struct whole_page){pending_file, page, pending_file->edition}, error);
            file_queue->rules.usual_blank_pixels = pending_file->observations[page].blank_pixels;
        }
        is_unbroken &= pending_file_is_whole(pending_file);
    }
    return ok;
}

bool file_queue_look(struct file_queue *file_queue, const struct file_queue *others, int other_count,
                     enum sweep sweep, struct pool *pool, struct error *error)
{
    return !file_queue->set ||
           (admit_new_files(file_queue, others, other_count, error) && place_files(file_queue, error) &&
            look_at_files(file_queue, sweep, pool, error) && gather_pages(file_queue, error));
}

static const struct pending_file *first_unfinished(const struct file_queue *file_queue)
{
    for (int i = 0; i < file_queue->listed.count; i++)
        if (!pending_file_is_whole(file_queue->listed.items[i]))
            return file_queue->listed.items[i];
    return NULL;
}

bool file_queue_is_tidy(const struct file_queue *file_queue)
{
    return file_queue->whole.count > 0 && !file_queue->has_more && !first_unfinished(file_queue);
}

bool file_queue_is_about_to_be_whole(const struct file_queue *file_queue)
{
    int page_count = 0;
    for (int i = 0; i < file_queue->listed.count; i++) {
        const struct pending_file *pending_file = file_queue->listed.items[i];
        if (!pending_file->is_indexed || pending_file->obstacle)
            return false;
        page_count += pending_file->list.count;
    }
    return file_queue->whole.count < file_queue->expected_count && page_count >= file_queue->expected_count;
}

void file_queue_describe_wait(const struct file_queue *file_queue, char *text, size_t capacity)
{
    const struct pending_file *unfinished = first_unfinished(file_queue);
    text_append(text, capacity, "%s has %d", file_queue->key, file_queue->whole.count);
    if (file_queue->expected_count)
        text_append(text, capacity, " of %d", file_queue->expected_count);
    text_append(text, capacity, " whole images; ");
    if (unfinished)
        text_append(text, capacity, "%s is unfinished: %s", unfinished->path,
                    unfinished->obstacle ? unfinished->obstacle : "it has only just been written");
    else if (file_queue->doubt[0])
        text_append(text, capacity, "%s", file_queue->doubt);
    else if (file_queue->listed.count)
        text_append(text, capacity, "nothing follows %s",
                    file_queue->listed.items[file_queue->listed.count - 1]->path);
    else
        text_append(text, capacity, "no file is there yet");
}

void file_queue_free(struct file_queue *file_queue)
{
    for (int i = 0; i < file_queue->known.count; i++)
        pending_file_destroy(file_queue->known.items[i]);
    free(file_queue->known.items);
    free(file_queue->listed.items);
    free(file_queue->whole.items);
    text_list_free(&file_queue->names);
}
