#include "run/watch/pending_file.h"

#include "core/text.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* Longer than a tick of the clock that stamps files, so that a later write cannot get the same stamp. */
static const double QUIET_SECONDS = 0.02;

enum { BAND_BYTES = 128 << 10, STRAY_BLANK_PIXELS = 16 };

struct pending_file *pending_file_create(const char *path, double now_seconds)
{
    struct pending_file *pending_file = malloc(sizeof *pending_file);
    char *copy = strdup(path);
    if (pending_file && copy) {
        *pending_file = (struct pending_file){copy, now_seconds, .changed_seconds = now_seconds};
        return pending_file;
    }
    free(pending_file);
    free(copy);
    return NULL;
}

void pending_file_destroy(struct pending_file *pending_file)
{
    page_list_free(&pending_file->list);
    free(pending_file->observations);
    free(pending_file->obstacle);
    free(pending_file->path);
    free(pending_file);
}

static void set_obstacle(struct pending_file *pending_file, char *text)
{
    free(pending_file->obstacle);
    pending_file->obstacle = text;
}

static struct file_stamp stamp_of(const struct pending_file *pending_file)
{
    const struct file_stamp own = file_stamp_of(pending_file->path),
                            data = file_stamp_of(
                                pending_file->list.count ? pending_file->list.pages[0].data_path : NULL);
    return (struct file_stamp){.bytes = own.bytes + data.bytes,
                               .inode = own.inode + data.inode,
                               .written_ns = own.written_ns + data.written_ns,
                               .changed_ns = own.changed_ns + data.changed_ns};
}

static bool is_touched(struct file_stamp a, struct file_stamp b)
{
    return file_stamp_is_rewritten(a, b) || a.changed_ns != b.changed_ns;
}

static void withdraw(struct pending_file *pending_file)
{
    pending_file->edition += pending_file->whole_count > 0;
    pending_file->whole_count = 0;
    for (int i = 0; i < pending_file->list.count; i++)
        pending_file->observations[i].is_seen = false;
}

static bool keeps_whole_pages(const struct pending_file *pending_file, const struct page_list *list)
{
    bool keeps = list->count >= pending_file->whole_count;
    for (int i = 0; keeps && i < pending_file->whole_count; i++) {
        const struct image_page *old = &pending_file->list.pages[i], *page = &list->pages[i];
        keeps = old->locator == page->locator && old->plain_offset == page->plain_offset &&
                image_formats_agree(&old->format, &page->format);
    }
    return keeps;
}

/* A file that cannot be indexed keeps its earlier pages, since it may just be getting one more. */
static bool index_afresh(struct pending_file *pending_file, const struct pending_file_rules *rules,
                         struct error *error)
{
    struct page_list list = {0};
    struct error cause;
    pending_file->is_indexed = image_index_or_raw(pending_file->path, rules->raw, &list, &cause);
    if (!pending_file->is_indexed) {
        set_obstacle(pending_file, strdup(cause.message));
        page_list_free(&list);
        return true;
    }
    page_list_allow_changes(&list);
    if (!keeps_whole_pages(pending_file, &list))
        withdraw(pending_file);
    struct observation *observations = calloc((size_t)list.count, sizeof *observations);
    if (!observations) {
        pending_file->is_indexed = false;
        page_list_free(&list);
        return OUT_OF_MEMORY(error, "a list of images");
    }
    for (int i = 0; i < int_min(list.count, pending_file->list.count); i++)
        observations[i] = pending_file->observations[i];
    free(pending_file->observations);
    pending_file->observations = observations;

    /* Pages that were handed out still point to the old list's stores. */
    pending_file->list.count = 0;
    const bool ok = page_list_take(&list, &pending_file->list, error);
    pending_file->list = list;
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
static bool read_pixels(const struct image_page *page, int64_t most_blank_pixels,
                        struct observation *observation, struct error *error)
{
    const size_t row_bytes = image_row_bytes(&page->format);
    const int rows = page->format.rows,
              band = page->is_plain ? size_count(BAND_BYTES, row_bytes, 1, rows) : rows;
    unsigned char *samples = malloc(row_bytes * (size_t)band);
    bool ok = samples || OUT_OF_MEMORY(error, page->path), is_in_tail = true;
    for (int end = rows; ok && end > 0 && observation->blank_pixels <= most_blank_pixels; end -= band) {
        const struct span span = span_between(int_max(end - band, 0), end);
        ok = image_read_rows(page, span, samples, error);
        for (int row = span.count - 1; ok && row >= 0; row--) {
            const size_t zeros = trailing_zeros(samples + row_bytes * (size_t)row, row_bytes);
            if (is_in_tail || zeros == row_bytes)
                observation->blank_pixels += (int64_t)(zeros / sample_bytes(page->format.type));
            is_in_tail &= zeros == row_bytes;
        }
        if (ok)
            observation->checksum =
                (uint32_t)crc32_z(observation->checksum, samples, row_bytes * (size_t)span.count);
    }
    free(samples);
    return ok;
}

/* With more, an image is taken to be unfinished however long it stays so. A mistake about any other
 * image comes to light before the scan ends, but the last gets no benefit of the doubt. */
static int64_t most_blank_pixels(const struct pending_file *pending_file, int index,
                                 const struct pending_file_rules *rules)
{
    const struct image_page *page = &pending_file->list.pages[index];
    const bool is_last = rules->ends_scan && index == pending_file->list.count - 1;
    const int64_t pixels = (int64_t)page->format.columns * page->format.rows;
    const int64_t most = pixels - !rules->may_be_all_zero;
    const int64_t like_the_others = 2 * rules->usual_blank_pixels + STRAY_BLANK_PIXELS +
                                    (rules->has_true_zeros && !is_last ? pixels / 4 : 0);
    return rules->usual_blank_pixels < 0 || like_the_others > most ? most : like_the_others;
}

enum verdict { VERDICT_UNFINISHED, VERDICT_YOUNG, VERDICT_WHOLE };

static bool is_doubtful(const struct observation *observation, const struct pending_file_rules *rules)
{
    return observation->blank_pixels > 0 && observation->blank_pixels > rules->usual_blank_pixels;
}

static bool has_waited(const struct observation *observation, const struct pending_file_rules *rules,
                       double now_seconds)
{
    return now_seconds - observation->since_seconds >=
           (is_doubtful(observation, rules) ? rules->settle_seconds : QUIET_SECONDS);
}

/* `start_seconds` is from before the file's stamp was taken. */
static enum verdict judge_page(struct pending_file *pending_file, int index,
                               const struct pending_file_rules *rules, bool reads_again, double start_seconds)
{
    const struct image_page *page = &pending_file->list.pages[index];
    struct observation *last = &pending_file->observations[index];
    const int64_t most_blank = most_blank_pixels(pending_file, index, rules);
    const bool is_unfilled = last->blank_pixels > most_blank;
    if (!last->is_seen || is_touched(last->stamp, pending_file->stamp) || (is_unfilled && reads_again) ||
        (!is_unfilled && is_doubtful(last, rules) && has_waited(last, rules, start_seconds))) {
        struct observation next = {true, .stamp = pending_file->stamp};
        struct error cause;
        if (!read_pixels(page, most_blank, &next, &cause)) {
            set_obstacle(pending_file, strdup(cause.message));
            last->is_seen = false;
            return VERDICT_UNFINISHED;
        }
        const bool is_same =
            last->is_seen && last->checksum == next.checksum &&
            (pending_file->list.count > 1 || !file_stamp_is_rewritten(last->stamp, next.stamp));
        next.since_seconds = is_same ? last->since_seconds : clock_seconds();
        if (!is_same && next.blank_pixels <= most_blank)
            pending_file->changed_seconds = next.since_seconds;
        *last = next;
    }
    if (last->blank_pixels <= most_blank)
        return has_waited(last, rules, start_seconds) ? VERDICT_WHOLE : VERDICT_YOUNG;
    set_obstacle(pending_file,
                 text_format("image %d in it has zeros where its pixels are yet to be filled in; if it "
                             "is meant to be so, run without --watch",
                             index + 1));
    return VERDICT_UNFINISHED;
}

/* A stack is written to all the time, and a new owner or link stamps any file, so there the pixels decide. */
static bool check_whole_pages(struct pending_file *pending_file, const struct pending_file_rules *rules,
                              struct error *error)
{
    for (int i = 0; i < pending_file->whole_count; i++) {
        struct observation *last = &pending_file->observations[i], next = {0};
        struct error ignored;
        if (!is_touched(last->stamp, pending_file->stamp))
            continue;
        if (!observer_may_continue(rules->observer, error))
            return false;
        if (read_pixels(&pending_file->list.pages[i], INT64_MAX, &next, &ignored) &&
            next.checksum == last->checksum)
            last->stamp = pending_file->stamp;
        else
            withdraw(pending_file);
    }
    return true;
}

bool pending_file_look(struct pending_file *pending_file, const struct pending_file_rules *rules,
                       enum scrutiny scrutiny, struct error *error)
{
    const double start_seconds = clock_seconds();
    const struct file_stamp stamp = stamp_of(pending_file);
    const bool has_changed = is_touched(stamp, pending_file->stamp),
               reads_again = scrutiny != SCRUTINY_CHANGES;
    pending_file->stamp = stamp;
    if (has_changed)
        pending_file->changed_seconds = start_seconds;
    if ((has_changed || (!pending_file->is_indexed && reads_again)) &&
        !index_afresh(pending_file, rules, error))
        return false;
    if (!pending_file->is_indexed) {
        if (scrutiny == SCRUTINY_FINAL)
            withdraw(pending_file);
        return true;
    }
    /* Written anew, even with the same pixels, it may have been read while it was not whole. */
    const struct file_stamp *used = &pending_file->observations[0].stamp;
    if (pending_file->list.count == 1 && pending_file->whole_count && file_stamp_is_rewritten(*used, stamp) &&
        stamp.bytes <= used->bytes)
        withdraw(pending_file);
    if (scrutiny == SCRUTINY_FINAL && !check_whole_pages(pending_file, rules, error))
        return false;

    set_obstacle(pending_file, NULL);
    enum verdict verdict = VERDICT_WHOLE;
    for (int i = pending_file->whole_count; i < pending_file->list.count && verdict != VERDICT_UNFINISHED;
         i++) {
        if (!observer_may_continue(rules->observer, error))
            return false;
        verdict = judge_page(pending_file, i, rules, reads_again, start_seconds);
        pending_file->whole_count += verdict == VERDICT_WHOLE && i == pending_file->whole_count;
    }
    return true;
}
