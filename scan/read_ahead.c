#include "scan/read_ahead.h"

#include "os/clock.h"
#include "os/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { PROBES = 16 };

/* One band is read from all views before the next, so that the first slab is computed and written while the
 * disk still reads. More or smaller bands would cost too many seeks. */
enum { MOST_BANDS = 4, LEAST_BAND_BYTES = 256 << 10 };

/* Enough requests are pending to fill a disk's queue. With more, the small reads of the calibration and the
 * alignment would wait long behind them. */
enum { LEAST_PENDING = 2, MOST_PENDING = 16, PENDING_BYTES = 8 << 20 };

static const double PAUSE_SECONDS = 0.01;

struct read_ahead {
    const struct scan *scan;
    struct span rows; /* of the transformed images */
    bool runs_upwards;
    uint64_t lead_bytes;
    atomic_bool must_stop;
    struct thread thread;
};

struct request {
    struct image_handle handle;
    uint64_t end_offset;
};

static const struct image_page *page_of(const struct scan *scan, int view)
{
    return &scan->files->projections.list.pages[scan_image_of(scan, view)];
}

static uint64_t offset_of(const struct image_page *page, int row)
{
    return page->plain_offset + (uint64_t)row * image_row_bytes(&page->format);
}

/* Opening a scan reads the start, the middle and perhaps the end of each file, so the probes lie between
 * those. */
static bool is_probe_cached(const struct scan *scan, int probe)
{
    const struct image_page *page =
        page_of(scan, (int)((int64_t)scan->view_count * (2 * probe + 1) / (2 * PROBES)));
    const int row = scan->transform.rows * (probe % 2 ? 1 : 3) / 4;
    struct image_handle handle = {0};
    struct error ignored;
    const bool is_cached =
        image_handle_open(&handle, page, &ignored) &&
        os_is_cached(handle.file.descriptor,
                     offset_of(page, transform_file_rows(&scan->transform, (struct span){row, 1}).first));
    image_handle_close(&handle);
    return is_cached;
}

bool read_ahead_is_useful(const struct scan *scan)
{
    if (!scan->has_files || scan->sinograms || scan_is_growing(scan) || scan->layout.decoded_rows > 0 ||
        scan->projections.cost.is_in_memory)
        return false;
    for (int probe = 0; probe < PROBES; probe++)
        if (!is_probe_cached(scan, probe))
            return true;
    return false;
}

/* The system does not tell when it has read ahead, but reading the last byte waits for that. */
static void await_request(const struct request *request)
{
    char byte;
    if (request->handle.file.path)
        os_read_at(request->handle.file.descriptor, request->end_offset - 1, &byte, 1);
}

/* Returns its size. A file that cannot be opened is left for the job to refuse. */
static uint64_t make_request(const struct image_page *page, struct span file_rows, struct request *request)
{
    const uint64_t offset = offset_of(page, file_rows.first);
    request->end_offset = offset_of(page, span_end(file_rows));
    struct error ignored;
    if (image_handle_open(&request->handle, page, &ignored))
        os_read_ahead(request->handle.file.descriptor, offset, request->end_offset - offset);
    return request->end_offset - offset;
}

static void *read_bands(void *argument)
{
    const struct read_ahead *reader = argument;
    const struct scan *scan = reader->scan;
    const struct span rows = reader->rows;
    const uint64_t view_bytes =
        source_row_bytes(&scan->projections) * (uint64_t)(rows.count * scan->transform.bin);
    const int bands = size_count(view_bytes, LEAST_BAND_BYTES, 1, int_min(MOST_BANDS, rows.count)),
              pending = size_count(PENDING_BYTES, view_bytes / (uint64_t)bands, LEAST_PENDING, MOST_PENDING);
    struct request requests[MOST_PENDING] = {0};
    uint64_t requested_bytes = 0;
    for (int i = 0; i < bands * scan->view_count && !reader->must_stop;) {
        if (requested_bytes > scan->files->projections.bytes_read + reader->lead_bytes) {
            sleep_seconds(PAUSE_SECONDS);
            continue;
        }
        const int band = reader->runs_upwards ? bands - 1 - i / scan->view_count : i / scan->view_count;
        const struct span band_rows = span_between(rows.first + rows.count * band / bands,
                                                   rows.first + rows.count * (band + 1) / bands);
        await_request(&requests[i % pending]);
        requested_bytes +=
            make_request(page_of(scan, i % scan->view_count),
                         transform_file_rows(&scan->transform, band_rows), &requests[i % pending]);
        i++;
    }
    for (int i = 0; i < pending; i++)
        image_handle_close(&requests[i].handle);
    scan->files->projections.bytes_read += os_thread_bytes_read();
    return NULL;
}

struct read_ahead *read_ahead_start(const struct scan *scan, struct span rows, bool runs_upwards,
                                    uint64_t lead_bytes)
{
    struct read_ahead *reader = rows.count > 0 ? malloc(sizeof *reader) : NULL;
    if (!reader)
        return NULL;
    *reader = (struct read_ahead){scan, rows, runs_upwards, .lead_bytes = lead_bytes};
    if (thread_start(&reader->thread, read_bands, reader) == 0)
        return reader;
    free(reader);
    return NULL;
}

void read_ahead_stop(struct read_ahead *reader)
{
    if (!reader)
        return;
    reader->must_stop = true;
    thread_join(&reader->thread);
    free(reader);
}
