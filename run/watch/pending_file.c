#include "run/watch/pending_file.h"

#include "core/text.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* How long an image must stay unchanged. It is longer than a tick of the clock that stamps files, so that a
 * later write cannot get the same stamp. */
static const double QUIET_SECONDS = 0.02;

enum { BAND_BYTES = 128 << 10, STRAY_BLANK_PIXELS = 16 };

struct pending_file *pending_file_create(const char *path, double now_seconds)
{
    struct pending_file *file = malloc(sizeof *file);
    char *copy = strdup(path);
    if (file && copy) {
        *file = (struct pending_file){copy, now_seconds, .changed_seconds = now_seconds};
        return file;
    }
    free(file);
    free(copy);
    return NULL;
}

void pending_file_destroy(struct pending_file *file)
{
    page_list_free(&file->list);
    free(file->observations);
    free(file->wait_reason);
    free(file->path);
    free(file);
}

static void set_wait_reason(struct pending_file *file, char *text)
{
    free(file->wait_reason);
    file->wait_reason = text;
}

static struct file_stamp stamp_of(const struct pending_file *file)
{
    const struct file_stamp own = file_stamp_of(file->path),
                            data = file_stamp_of(file->list.count ? file->list.pages[0].data_path : NULL);
    return (struct file_stamp){.bytes = own.bytes + data.bytes,
                               .inode = own.inode + data.inode,
                               .written_ns = own.written_ns + data.written_ns,
                               .changed_ns = own.changed_ns + data.changed_ns};
}

static bool is_touched(struct file_stamp a, struct file_stamp b)
{
    return file_stamp_is_rewritten(a, b) || a.changed_ns != b.changed_ns;
}

static void invalidate_pages(struct pending_file *file)
{
    file->generation += file->complete_count > 0;
    file->complete_count = 0;
    for (int i = 0; i < file->list.count; i++)
        file->observations[i].is_seen = false;
}

static bool keeps_complete_pages(const struct pending_file *file, const struct page_list *list)
{
    bool keeps = list->count >= file->complete_count;
    for (int i = 0; keeps && i < file->complete_count; i++) {
        const struct image_page *old = &file->list.pages[i], *page = &list->pages[i];
        keeps = old->locator == page->locator && old->plain_offset == page->plain_offset &&
                image_formats_agree(&old->format, &page->format);
    }
    return keeps;
}

/* Lists the file's pages again. A file that cannot be indexed keeps its earlier pages, since the scanner may
 * be in the middle of appending one. */
static bool reindex(struct pending_file *file, const struct pending_file_rules *rules, struct error *error)
{
    struct page_list list = {0};
    struct error cause;
    file->is_indexed = image_index_or_raw(file->path, rules->raw, &list, &cause);
    if (!file->is_indexed) {
        set_wait_reason(file, strdup(cause.message));
        page_list_free(&list);
        return true;
    }
    page_list_allow_changes(&list);
    if (!keeps_complete_pages(file, &list))
        invalidate_pages(file);
    struct observation *observations = calloc((size_t)list.count, sizeof *observations);
    if (!observations) {
        file->is_indexed = false;
        page_list_free(&list);
        return OUT_OF_MEMORY(error, "a list of images");
    }
    for (int i = 0; i < int_min(list.count, file->list.count); i++)
        observations[i] = file->observations[i];
    free(file->observations);
    file->observations = observations;

    /* Pages already given to the job point into the old list's storage, so the new list takes that over. */
    file->list.count = 0;
    const bool ok = page_list_take(&list, &file->list, error);
    file->list = list;
    return ok;
}

static size_t trailing_zeros(const unsigned char *bytes, size_t count)
{
    size_t end = count;
    while (end > 0 && bytes[end - 1] == 0)
        end--;
    return count - end;
}

/* Computes the page's checksum and counts its blank pixels. It reads from the last row up, so that a
 * preallocated file is recognised after one band. */
static bool read_pixels(const struct image_page *page, int64_t max_blank_pixels,
                        struct observation *observation, struct error *error)
{
    const size_t row_bytes = image_row_bytes(&page->format);
    const int rows = page->format.rows,
              band = page->is_plain ? size_count(BAND_BYTES, row_bytes, 1, rows) : rows;
    unsigned char *samples = malloc(row_bytes * (size_t)band);
    bool ok = samples || OUT_OF_MEMORY(error, page->path), is_in_tail = true;
    for (int end = rows; ok && end > 0 && observation->blank_pixels <= max_blank_pixels; end -= band) {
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

/* An image with more blank pixels than this is incomplete, however long it stays unchanged. Where zero is a
 * valid value the limit is more lenient, because a mistake is noticed when the file changes later. That does
 * not hold for the scan's last image, after which the run ends. */
static int64_t max_blank_pixels(const struct pending_file *file, int index,
                                const struct pending_file_rules *rules)
{
    const struct image_page *page = &file->list.pages[index];
    const bool is_last = rules->ends_scan && index == file->list.count - 1;
    const int64_t pixels = (int64_t)page->format.columns * page->format.rows;
    const int64_t limit = pixels - !rules->may_be_all_zero;
    const int64_t expected = 2 * rules->previous_blank_pixels + STRAY_BLANK_PIXELS +
                             (rules->has_true_zeros && !is_last ? pixels / 4 : 0);
    return rules->previous_blank_pixels < 0 || expected > limit ? limit : expected;
}

enum page_state { PAGE_INCOMPLETE, PAGE_SETTLING, PAGE_COMPLETE };

static bool has_suspicious_zeros(const struct observation *observation,
                                 const struct pending_file_rules *rules)
{
    return observation->blank_pixels > 0 && observation->blank_pixels > rules->previous_blank_pixels;
}

static bool has_waited(const struct observation *observation, const struct pending_file_rules *rules,
                       double now_seconds)
{
    return now_seconds - observation->since_seconds >=
           (has_suspicious_zeros(observation, rules) ? rules->settle_seconds : QUIET_SECONDS);
}

/* `start_seconds` is from before the file's stamp was taken. */
static enum page_state check_page(struct pending_file *file, int index,
                                  const struct pending_file_rules *rules, bool reads_again,
                                  double start_seconds)
{
    const struct image_page *page = &file->list.pages[index];
    struct observation *last = &file->observations[index];
    const int64_t max_blank = max_blank_pixels(file, index, rules);
    const bool is_unfilled = last->blank_pixels > max_blank;
    if (!last->is_seen || is_touched(last->stamp, file->stamp) || (is_unfilled && reads_again) ||
        (!is_unfilled && has_suspicious_zeros(last, rules) && has_waited(last, rules, start_seconds))) {
        struct observation next = {true, .stamp = file->stamp};
        struct error cause;
        if (!read_pixels(page, max_blank, &next, &cause)) {
            set_wait_reason(file, strdup(cause.message));
            last->is_seen = false;
            return PAGE_INCOMPLETE;
        }
        const bool is_same = last->is_seen && last->checksum == next.checksum &&
                             (file->list.count > 1 || !file_stamp_is_rewritten(last->stamp, next.stamp));
        next.since_seconds = is_same ? last->since_seconds : clock_seconds();
        if (!is_same && next.blank_pixels <= max_blank)
            file->changed_seconds = next.since_seconds;
        *last = next;
    }
    if (last->blank_pixels <= max_blank)
        return has_waited(last, rules, start_seconds) ? PAGE_COMPLETE : PAGE_SETTLING;
    set_wait_reason(file, text_format("image %d in it has zeros where its pixels are yet to be filled in; if "
                                      "the image really looks like that, run without --watch",
                                      index + 1));
    return PAGE_INCOMPLETE;
}

/* Verifies the complete pages of a file whose stamp has changed. A growing stack is written to all the time,
 * and chown or a new link also changes a stamp, so the pixels' checksum decides. */
static bool check_complete_pages(struct pending_file *file, const struct pending_file_rules *rules,
                                 struct error *error)
{
    for (int i = 0; i < file->complete_count; i++) {
        struct observation *last = &file->observations[i], next = {0};
        struct error ignored;
        if (!is_touched(last->stamp, file->stamp))
            continue;
        if (!observer_may_continue(rules->observer, error))
            return false;
        if (read_pixels(&file->list.pages[i], INT64_MAX, &next, &ignored) && next.checksum == last->checksum)
            last->stamp = file->stamp;
        else
            invalidate_pages(file);
    }
    return true;
}

bool pending_file_check(struct pending_file *file, const struct pending_file_rules *rules,
                        enum check_level level, struct error *error)
{
    const double start_seconds = clock_seconds();
    const struct file_stamp stamp = stamp_of(file);
    const bool has_changed = is_touched(stamp, file->stamp), reads_again = level != CHECK_CHANGES;
    file->stamp = stamp;
    if (has_changed)
        file->changed_seconds = start_seconds;
    if ((has_changed || (!file->is_indexed && reads_again)) && !reindex(file, rules, error))
        return false;
    if (!file->is_indexed) {
        if (level == CHECK_EVERYTHING)
            invalidate_pages(file);
        return true;
    }
    /* A single image that was rewritten is invalid even if its pixels are the same, because the job may have
     * read it in between. */
    const struct file_stamp *used = &file->observations[0].stamp;
    if (file->list.count == 1 && file->complete_count && file_stamp_is_rewritten(*used, stamp) &&
        stamp.bytes <= used->bytes)
        invalidate_pages(file);
    if (level == CHECK_EVERYTHING && !check_complete_pages(file, rules, error))
        return false;

    set_wait_reason(file, NULL);
    enum page_state state = PAGE_COMPLETE;
    for (int i = file->complete_count; i < file->list.count && state != PAGE_INCOMPLETE; i++) {
        if (!observer_may_continue(rules->observer, error))
            return false;
        state = check_page(file, i, rules, reads_again, start_seconds);
        file->complete_count += state == PAGE_COMPLETE && i == file->complete_count;
    }
    return true;
}
