#include "recon/watch/arrival.h"

#include "core/clock.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* Longer than a tick of the clock that stamps files, so that a later write cannot get the same stamp. */
static const double QUIET_SECONDS = 0.02;

enum { BAND_BYTES = 128 << 10, STRAY_BLANK_PIXELS = 16 };

struct arrival *arrival_create(const char *path, double now_seconds)
{
    struct arrival *arrival = malloc(sizeof *arrival);
    char *copy = strdup(path);
    if (arrival && copy) {
        *arrival = (struct arrival){copy, now_seconds, .changed_seconds = now_seconds};
        return arrival;
    }
    free(arrival);
    free(copy);
    return NULL;
}

void arrival_destroy(struct arrival *arrival)
{
    page_list_free(&arrival->list);
    free(arrival->sightings);
    free(arrival->obstacle);
    free(arrival->path);
    free(arrival);
}

static void set_obstacle(struct arrival *arrival, char *text)
{
    free(arrival->obstacle);
    arrival->obstacle = text;
}

static struct file_stamp stamp_of(const struct arrival *arrival)
{
    const struct file_stamp own = file_stamp_of(arrival->path),
                            data =
                                file_stamp_of(arrival->list.count ? arrival->list.pages[0].data_path : NULL);
    return (struct file_stamp){.bytes = own.bytes + data.bytes,
                               .inode = own.inode + data.inode,
                               .written_ns = own.written_ns + data.written_ns,
                               .changed_ns = own.changed_ns + data.changed_ns};
}

static bool is_touched(struct file_stamp a, struct file_stamp b)
{
    return file_stamp_is_rewritten(a, b) || a.changed_ns != b.changed_ns;
}

static void withdraw(struct arrival *arrival)
{
    arrival->edition += arrival->whole_count > 0;
    arrival->whole_count = 0;
    for (int i = 0; i < arrival->list.count; i++)
        arrival->sightings[i].is_seen = false;
}

static bool keeps_whole_pages(const struct arrival *arrival, const struct page_list *list)
{
    bool keeps = list->count >= arrival->whole_count;
    for (int i = 0; keeps && i < arrival->whole_count; i++) {
        const struct image_page *old = &arrival->list.pages[i], *page = &list->pages[i];
        keeps = old->locator == page->locator && old->plain_offset == page->plain_offset &&
                image_formats_agree(&old->format, &page->format);
    }
    return keeps;
}

/* A file that cannot be indexed keeps its earlier pages, since it may just be getting one more. */
static bool index_afresh(struct arrival *arrival, const struct arrival_rules *rules, struct error *error)
{
    struct page_list list = {0};
    struct error cause;
    arrival->is_indexed = image_index_or_raw(arrival->path, rules->raw, &list, &cause);
    if (!arrival->is_indexed) {
        set_obstacle(arrival, strdup(cause.message));
        page_list_free(&list);
        return true;
    }
    page_list_allow_changes(&list);
    if (!keeps_whole_pages(arrival, &list))
        withdraw(arrival);
    struct sighting *sightings = calloc((size_t)list.count, sizeof *sightings);
    if (!sightings) {
        arrival->is_indexed = false;
        page_list_free(&list);
        return OUT_OF_MEMORY(error, "a list of images");
    }
    for (int i = 0; i < int_min(list.count, arrival->list.count); i++)
        sightings[i] = arrival->sightings[i];
    free(arrival->sightings);
    arrival->sightings = sightings;

    /* Pages that were handed out still point to the old list's stores. */
    arrival->list.count = 0;
    const bool ok = page_list_take(&list, &arrival->list, error);
    arrival->list = list;
    return ok;
}

static size_t trailing_zeros(const unsigned char *bytes, size_t count)
{
    size_t end = count;
    while (end > 0 && bytes[end - 1] == 0)
        end--;
    return count - end;
}

/* From the last row up, so that a file that is yet to be filled in is given up on after one band. */
static bool read_pixels(const struct image_page *page, int64_t most_blank_pixels, struct sighting *sighting,
                        struct error *error)
{
    const size_t row_bytes = image_row_bytes(&page->format);
    const int rows = page->format.rows,
              band = page->is_plain ? size_count(BAND_BYTES, row_bytes, 1, rows) : rows;
    unsigned char *samples = malloc(row_bytes * (size_t)band);
    bool ok = samples || OUT_OF_MEMORY(error, page->path), is_in_tail = true;
    for (int end = rows; ok && end > 0 && sighting->blank_pixels <= most_blank_pixels; end -= band) {
        const struct span span = span_between(int_max(end - band, 0), end);
        ok = image_read_rows(page, span, samples, error);
        for (int row = span.count - 1; ok && row >= 0; row--) {
            const size_t zeros = trailing_zeros(samples + row_bytes * (size_t)row, row_bytes);
            if (is_in_tail || zeros == row_bytes)
                sighting->blank_pixels += (int64_t)(zeros / sample_bytes(page->format.type));
            is_in_tail &= zeros == row_bytes;
        }
        if (ok)
            sighting->checksum =
                (uint32_t)crc32_z(sighting->checksum, samples, row_bytes * (size_t)span.count);
    }
    free(samples);
    return ok;
}

/* With more, an image is taken to be unfinished however long it stays so. A mistake about any other
 * image comes to light before the scan ends, but the last gets no benefit of the doubt. */
static int64_t most_blank_pixels(const struct arrival *arrival, int index, const struct arrival_rules *rules)
{
    const struct image_page *page = &arrival->list.pages[index];
    const bool is_last = rules->ends_scan && index == arrival->list.count - 1;
    const int64_t pixels = (int64_t)page->format.columns * page->format.rows;
    const int64_t most = pixels - !rules->may_be_all_zero;
    const int64_t like_the_others = 2 * rules->usual_blank_pixels + STRAY_BLANK_PIXELS +
                                    (rules->has_true_zeros && !is_last ? pixels / 4 : 0);
    return rules->usual_blank_pixels < 0 || like_the_others > most ? most : like_the_others;
}

enum verdict { VERDICT_UNFINISHED, VERDICT_YOUNG, VERDICT_WHOLE };

static bool is_doubtful(const struct sighting *sighting, const struct arrival_rules *rules)
{
    return sighting->blank_pixels > 0 && sighting->blank_pixels > rules->usual_blank_pixels;
}

static bool has_waited(const struct sighting *sighting, const struct arrival_rules *rules, double now_seconds)
{
    return now_seconds - sighting->since_seconds >=
           (is_doubtful(sighting, rules) ? rules->settle_seconds : QUIET_SECONDS);
}

/* `start_seconds` is from before the file's stamp was taken. */
static enum verdict judge_page(struct arrival *arrival, int index, const struct arrival_rules *rules,
                               bool reads_again, double start_seconds)
{
    const struct image_page *page = &arrival->list.pages[index];
    struct sighting *last = &arrival->sightings[index];
    const int64_t most_blank = most_blank_pixels(arrival, index, rules);
    const bool is_unfilled = last->blank_pixels > most_blank;
    if (!last->is_seen || is_touched(last->stamp, arrival->stamp) || (is_unfilled && reads_again) ||
        (!is_unfilled && is_doubtful(last, rules) && has_waited(last, rules, start_seconds))) {
        struct sighting next = {true, .stamp = arrival->stamp};
        struct error cause;
        if (!read_pixels(page, most_blank, &next, &cause)) {
            set_obstacle(arrival, strdup(cause.message));
            last->is_seen = false;
            return VERDICT_UNFINISHED;
        }
        const bool is_same = last->is_seen && last->checksum == next.checksum &&
                             (arrival->list.count > 1 || !file_stamp_is_rewritten(last->stamp, next.stamp));
        next.since_seconds = is_same ? last->since_seconds : clock_seconds();
        if (!is_same && next.blank_pixels <= most_blank)
            arrival->changed_seconds = next.since_seconds;
        *last = next;
    }
    if (last->blank_pixels <= most_blank)
        return has_waited(last, rules, start_seconds) ? VERDICT_WHOLE : VERDICT_YOUNG;
    set_obstacle(arrival,
                 text_format("image %d in it has zeros where its pixels are yet to be filled in; if it "
                             "is meant to be so, run without --watch",
                             index + 1));
    return VERDICT_UNFINISHED;
}

/* A stack is written to all the time, and a new owner or link stamps any file, so there the pixels decide. */
static bool check_whole_pages(struct arrival *arrival, const struct arrival_rules *rules, struct error *error)
{
    for (int i = 0; i < arrival->whole_count; i++) {
        struct sighting *last = &arrival->sightings[i], next = {0};
        struct error ignored;
        if (!is_touched(last->stamp, arrival->stamp))
            continue;
        if (!observer_may_continue(rules->observer, error))
            return false;
        if (read_pixels(&arrival->list.pages[i], INT64_MAX, &next, &ignored) &&
            next.checksum == last->checksum)
            last->stamp = arrival->stamp;
        else
            withdraw(arrival);
    }
    return true;
}

bool arrival_look(struct arrival *arrival, const struct arrival_rules *rules, enum scrutiny scrutiny,
                  struct error *error)
{
    const double start_seconds = clock_seconds();
    const struct file_stamp stamp = stamp_of(arrival);
    const bool has_changed = is_touched(stamp, arrival->stamp), reads_again = scrutiny != SCRUTINY_CHANGES;
    arrival->stamp = stamp;
    if (has_changed)
        arrival->changed_seconds = start_seconds;
    if ((has_changed || (!arrival->is_indexed && reads_again)) && !index_afresh(arrival, rules, error))
        return false;
    if (!arrival->is_indexed) {
        if (scrutiny == SCRUTINY_FINAL)
            withdraw(arrival);
        return true;
    }
    /* Written anew, even with the same pixels, it may have been read while it was not whole. */
    const struct file_stamp *used = &arrival->sightings[0].stamp;
    if (arrival->list.count == 1 && arrival->whole_count && file_stamp_is_rewritten(*used, stamp) &&
        stamp.bytes <= used->bytes)
        withdraw(arrival);
    if (scrutiny == SCRUTINY_FINAL && !check_whole_pages(arrival, rules, error))
        return false;

    set_obstacle(arrival, NULL);
    enum verdict verdict = VERDICT_WHOLE;
    for (int i = arrival->whole_count; i < arrival->list.count && verdict != VERDICT_UNFINISHED; i++) {
        if (!observer_may_continue(rules->observer, error))
            return false;
        verdict = judge_page(arrival, i, rules, reads_again, start_seconds);
        arrival->whole_count += verdict == VERDICT_WHOLE && i == arrival->whole_count;
    }
    return true;
}
