#include "recon/watch/inbox.h"

#include "core/array.h"
#include "core/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Of the unfinished files, the first so many are read again at each look. */
enum { AWAITED_FILES = 16 };

/* Fewer names than this show no pattern, so the first ones' places are not believed at once. */
enum { LEAST_REGULAR_FILES = 3 };

static bool insert(struct arrival_list *list, int place, struct arrival *arrival, struct error *error)
{
    struct arrival **items =
        array_with_room(list->items, list->count, &list->capacity, sizeof(struct arrival *));
    if (!items)
        return OUT_OF_MEMORY(error, "a list of files");
    list->items = items;
    memmove(list->items + place + 1, list->items + place,
            (size_t)(list->count++ - place) * sizeof(struct arrival *));
    list->items[place] = arrival;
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
static struct arrival *find(const struct arrival_list *known, const char *path, int *place)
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

bool inbox_list(struct inbox *inbox, struct error *error)
{
    text_list_free(&inbox->names);
    inbox->doubt[0] = '\0';
    inbox->has_more = false;
    bool ok = true;
    for (int i = 0; ok && !inbox->has_more && inbox->set && i < inbox->set->count; i++) {
        const struct file_set entry = {inbox->set->base_folder, inbox->set->entries + i, .count = 1};
        struct text_list matches = {0};
        struct error cause;
        inbox->has_more =
            !(inbox->rules.raw ? file_set_list_with_raw : file_set_list)(&entry, &matches, &cause);
        if (inbox->has_more)
            text_append(inbox->doubt, sizeof inbox->doubt, "%s", cause.message);
        else
            ok = file_set_append(&inbox->names, &matches, error);
        text_list_free(&matches);
    }
    return ok;
}

/* Telling files apart however they are spelled is slow, so it is done once for each. */
static bool admit_new_files(struct inbox *inbox, const struct inbox *others, int other_count,
                            struct error *error)
{
    const double now_seconds = clock_seconds();
    struct text_list fresh = {0};
    bool ok = true;
    int place = 0;
    for (int i = 0; ok && i < inbox->names.count; i++) {
        if (find(&inbox->known, inbox->names.items[i], &place))
            continue;
        struct arrival *arrival = arrival_create(inbox->names.items[i], now_seconds);
        ok = (arrival || OUT_OF_MEMORY(error, "a list of files")) &&
             insert(&inbox->known, place, arrival, error);
        if (ok)
            arrival->is_field = true;
        else if (arrival)
            arrival_destroy(arrival);
        ok = ok && text_list_take(&fresh, strdup(inbox->names.items[i]), error);
    }
    for (int i = 0; ok && fresh.count && i < other_count; i++)
        ok = file_set_exclude(&fresh, &others[i].names, error);
    for (int i = 0; ok && i < fresh.count; i++) {
        find(&inbox->known, fresh.items[i], &place);
        inbox->known.items[place]->is_field = false;
        inbox->changed_seconds = now_seconds;
    }
    text_list_free(&fresh);
    return ok;
}

/* Whether the names alone show that no file is late, and that none is a stray such as a temporary one. */
static bool is_regular(struct inbox *inbox, const struct text_list *paths)
{
    if (!inbox->is_numbered || inbox->set->count > 1 || paths->count == 1)
        return true;
    char gap[sizeof inbox->doubt];
    struct error cause;
    const bool has_stray = !file_set_check_series(paths, gap, sizeof gap, &cause);
    text_append(inbox->doubt, sizeof inbox->doubt, "%s", has_stray ? cause.message : gap);
    return !has_stray &&
           (paths->count >= inbox->expected_count || (!gap[0] && paths->count >= LEAST_REGULAR_FILES));
}

/* In an irregular series a file's place is believed once it has kept it for a while, unless that is
 * among files that have theirs already. */
static bool place_files(struct inbox *inbox, struct error *error)
{
    struct arrival_list *listed = &inbox->listed;
    struct text_list borrowed = {.items = calloc((size_t)inbox->names.count + 1, sizeof(char *))};
    bool ok = borrowed.items || OUT_OF_MEMORY(error, "a list of files");
    listed->count = 0;
    for (int i = 0, place; ok && i < inbox->names.count; i++) {
        struct arrival *arrival = find(&inbox->known, inbox->names.items[i], &place);
        if (!arrival || arrival->is_field)
            continue;
        /* A temporary name comes and goes, and is a new file each time. */
        if (arrival->listing != inbox->listing_count) {
            arrival->listed_seconds = clock_seconds();
            arrival->is_placed = false;
        }
        arrival->listing = inbox->listing_count + 1;
        borrowed.items[borrowed.count++] = arrival->path;
        ok = insert(listed, listed->count, arrival, error);
    }
    inbox->listing_count++;
    const bool trusts_all = ok && listed->count > 0 && is_regular(inbox, &borrowed);
    free(borrowed.items);

    const double old_seconds = clock_seconds() - inbox->rules.settle_seconds;
    int end = 0, kept = 0;
    for (int i = 0; i < listed->count; i++)
        end = listed->items[i]->is_placed ? i + 1 : end;
    for (int i = 0; i < listed->count; i++) {
        struct arrival *arrival = listed->items[i];
        arrival->is_placed |= trusts_all || (i >= end && arrival->listed_seconds <= old_seconds);
        if (arrival->is_placed)
            listed->items[kept++] = arrival;
        else if (i >= end)
            break;
    }
    inbox->has_more |= kept < listed->count;
    listed->count = kept;
    return ok;
}

struct looks {
    const struct arrival_rules *rules;
    struct arrival_list files;
    int awaited_end; /* in `files` */
    const struct arrival *last_view;
    bool is_final;
};

static bool look_at_file(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct looks *looks = context;
    const enum scrutiny usual = index < looks->awaited_end ? SCRUTINY_AWAITED : SCRUTINY_CHANGES;
    struct arrival_rules rules = *looks->rules;
    rules.ends_scan = looks->files.items[index] == looks->last_view;
    return arrival_look(looks->files.items[index], &rules, looks->is_final ? SCRUTINY_FINAL : usual, error);
}

static bool look_at_files(const struct inbox *inbox, enum sweep sweep, struct pool *pool, struct error *error)
{
    const double recent_seconds = clock_seconds() - inbox->rules.settle_seconds;
    struct looks looks = {&inbox->rules, .is_final = sweep == SWEEP_FINAL};
    if (inbox->is_numbered && inbox->listed.count)
        looks.last_view = inbox->listed.items[inbox->listed.count - 1];
    bool ok = true;
    for (int i = 0, unfinished = 0; ok && i < inbox->listed.count; i++) {
        struct arrival *arrival = inbox->listed.items[i];
        const bool is_whole = arrival_is_whole(arrival);
        /* The last whole file may be a stack that is still growing. */
        const bool is_last = i + 1 == inbox->listed.count || !arrival_is_whole(inbox->listed.items[i + 1]);
        if (sweep != SWEEP_RECENT || !is_whole || is_last || arrival->changed_seconds > recent_seconds)
            ok = insert(&looks.files, looks.files.count, arrival, error);
        if (!is_whole && unfinished++ < AWAITED_FILES)
            looks.awaited_end = looks.files.count;
    }
    ok = ok && pool_run(pool, look_at_file, &looks, looks.files.count, error);
    free(looks.files.items);
    return ok;
}

static bool gather_pages(struct inbox *inbox, struct error *error)
{
    inbox->whole.count = 0;
    bool ok = true, is_unbroken = true;
    for (int i = 0; i < inbox->listed.count; i++) {
        const struct arrival *arrival = inbox->listed.items[i];
        inbox->changed_seconds = fmax(inbox->changed_seconds, arrival->changed_seconds);
        inbox->latest_written_ns = size_max(inbox->latest_written_ns, arrival->stamp.written_ns);
        for (int page = 0; ok && is_unbroken && page < arrival->whole_count; page++) {
            ok = whole_pages_add(&inbox->whole, (struct whole_page){arrival, page, arrival->edition}, error);
            inbox->rules.usual_blank_pixels = arrival->sightings[page].blank_pixels;
        }
        is_unbroken &= arrival_is_whole(arrival);
    }
    return ok;
}

bool inbox_look(struct inbox *inbox, const struct inbox *others, int other_count, enum sweep sweep,
                struct pool *pool, struct error *error)
{
    return !inbox->set || (admit_new_files(inbox, others, other_count, error) && place_files(inbox, error) &&
                           look_at_files(inbox, sweep, pool, error) && gather_pages(inbox, error));
}

static const struct arrival *first_unfinished(const struct inbox *inbox)
{
    for (int i = 0; i < inbox->listed.count; i++)
        if (!arrival_is_whole(inbox->listed.items[i]))
            return inbox->listed.items[i];
    return NULL;
}

bool inbox_is_tidy(const struct inbox *inbox)
{
    return inbox->whole.count > 0 && !inbox->has_more && !first_unfinished(inbox);
}

bool inbox_is_about_to_be_whole(const struct inbox *inbox)
{
    int page_count = 0;
    for (int i = 0; i < inbox->listed.count; i++) {
        const struct arrival *arrival = inbox->listed.items[i];
        if (!arrival->is_indexed || arrival->obstacle)
            return false;
        page_count += arrival->list.count;
    }
    return inbox->whole.count < inbox->expected_count && page_count >= inbox->expected_count;
}

void inbox_describe_wait(const struct inbox *inbox, char *text, size_t capacity)
{
    const struct arrival *unfinished = first_unfinished(inbox);
    text_append(text, capacity, "%s has %d", inbox->key, inbox->whole.count);
    if (inbox->expected_count)
        text_append(text, capacity, " of %d", inbox->expected_count);
    text_append(text, capacity, " whole images; ");
    if (unfinished)
        text_append(text, capacity, "%s is unfinished: %s", unfinished->path,
                    unfinished->obstacle ? unfinished->obstacle : "it has only just been written");
    else if (inbox->doubt[0])
        text_append(text, capacity, "%s", inbox->doubt);
    else if (inbox->listed.count)
        text_append(text, capacity, "nothing follows %s", inbox->listed.items[inbox->listed.count - 1]->path);
    else
        text_append(text, capacity, "no file is there yet");
}

void inbox_free(struct inbox *inbox)
{
    for (int i = 0; i < inbox->known.count; i++)
        arrival_destroy(inbox->known.items[i]);
    free(inbox->known.items);
    free(inbox->listed.items);
    free(inbox->whole.items);
    text_list_free(&inbox->names);
}
