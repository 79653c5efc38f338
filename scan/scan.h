/* A scan's files: found, their headers checked, and ready to be read by any thread. */
#ifndef FDK_SCAN_SCAN_H
#define FDK_SCAN_SCAN_H

#include "core/observer.h"
#include "io/image/series.h"
#include "scan/window.h"

struct scan {
    struct series projections, flats, darks; /* the last two may be empty */
    struct window window;
    int every;
    int view_count; /* after `every` */
    enum sample_type type;
    bool decodes_whole_images; /* reading a few rows costs about as much as reading all */
    bool is_in_memory;         /* the files lie in host memory already, and reading them is a plain copy */
    bool is_growing;           /* views are still to come, and their pages cannot be read until they have */
    uint64_t reader_scratch_bytes;
    bool is_table_stamped; /* the file of angles or poses must still match `table_stamp` */
    struct file_stamp table_stamp;
};

/* Free the scan whether or not this succeeds. */
bool scan_open(const struct config *config, struct pool *pool, const struct observer *observer,
               struct scan *scan, struct error *error);

/* Likewise, but of its `count` views only the first is there. The caller fills in the other pages. */
bool scan_open_growing(const struct config *config, const struct image_page *first, int count,
                       struct pool *pool, struct scan *scan, struct error *error);
void scan_free(struct scan *scan);

/* Reads refuse a file that has changed since the scan was opened. This is for a caller that looks for changes
 * itself. */
void scan_allow_changes(struct scan *scan);

/* Refuses a file of angles or poses that has changed since the scan was opened. Call it after reading that.
 */
bool scan_check_table(const struct scan *scan, const struct geometry_config *geometry, struct error *error);

/* Whether a view's file has changed although its size and modification time have not, so that a later run
 * could take it for the same. */
bool scan_hides_change(const struct scan *scan);

static inline const struct image_page *scan_page(const struct scan *scan, int view)
{
    return &scan->projections.list.pages[(size_t)view * (size_t)scan->every];
}

static inline uint64_t scan_row_bytes(const struct scan *scan)
{
    return (uint64_t)scan->window.columns * sample_bytes(scan->type);
}

static inline bool scan_read_rows(const struct scan *scan, int view, struct span rows, void *samples,
                                  struct error *error)
{
    return window_read_rows(&scan->window, scan_page(scan, view), rows, samples, error);
}

/* What the readers hold for as long as the scan is open, beside the lists of pages. */
static inline uint64_t scan_held_bytes(const struct scan *scan)
{
    return scan->projections.list.held_bytes + scan->flats.list.held_bytes + scan->darks.list.held_bytes;
}

/* The most memory that one read of rows allocates. */
uint64_t scan_scratch_bytes(const struct scan *scan, int row_count);

/* Refuses an output that would replace one of the scan's own files. */
bool scan_check_output(const struct scan *scan, const char *output_path, struct error *error);

#endif
