/* A scan: its projections, flat fields and dark fields as sources, and how the config crops and thins them.
 */
#ifndef FDK_SCAN_SCAN_H
#define FDK_SCAN_SCAN_H

#include "scan/adapters.h"
#include "scan/files.h"

/* Images that a caller supplies in place of files. Each may be NULL. */
struct scan_inputs {
    const struct source *projections, *flats, *darks;
};

/* Adjacent columns or rows of the images as they are read, which have failed in some stored projections. */
struct scan_line {
    bool is_row;
    struct span lines, images;
};

/* A copy of a scan can be read like the scan itself. */
struct scan {
    struct source projections, flats, darks; /* before the transform; the last two may be empty */
    struct scan_files *files;                /* behind those that are not the caller's */
    struct negative_adapter *negatives;      /* for those three, or NULL */
    struct sinogram_adapter *sinograms;      /* behind the projections, or NULL */
    struct image_transform transform;
    int every;
    int view_count;            /* after `every` and `leave_out` */
    enum sample_type type;     /* after binning */
    bool decodes_whole_images; /* reading a few rows costs about as much as reading all */
    bool has_files;            /* the projections are those of `files` */
    struct view_layout layout; /* of a store for it */
    struct view_store *store;  /* through which the views are read, or NULL; not owned */

    /* scan_set_repairs() */
    int *images; /* each view's stored projection, in rising order; NULL if none is left out */
    struct scan_line *lines;
    int line_count;
    bool takes_logarithm; /* the samples are not line integrals yet */
};

/* Checks every file's header. The inputs must outlive the scan. Free it whether or not this succeeds. */
bool scan_open(const struct config *config, struct scan_inputs inputs, struct pool *pool,
               const struct observer *observer, struct scan *scan, struct error *error);

/* Likewise, but of its `count` projections only the first has been written. The caller fills in the other
 * pages, and sets the source's growth. */
bool scan_open_growing(const struct config *config, const struct image_page *first, int count,
                       struct pool *pool, struct scan *scan, struct error *error);
/* Checks those projections' files that are one compressed stream, which means decoding them. Call it once the
 * scan has its store, if it is to have one, so that they need not be decoded again. */
bool scan_check_streams(const struct scan *scan, struct pool *pool, uint64_t memory_bytes,
                        const struct observer *observer, struct error *error);

/* Sets the scan's views and its failed lines from the config, as opening it does. No other thread may be
 * reading the scan. */
bool scan_set_repairs(const struct config *config, struct scan *scan, struct error *error);

void scan_free(struct scan *scan);

static inline bool scan_is_growing(const struct scan *scan)
{
    return scan->projections.growth.await != NULL;
}

/* A view's index among the stored projections. */
static inline int scan_image_of(const struct scan *scan, int view)
{
    return scan->images ? scan->images[view] : view * scan->every;
}

/* The images that the scan's files and its store hold. */
static inline const struct source *scan_stored_images(const struct scan *scan)
{
    return scan->sinograms ? &scan->sinograms->sinograms : &scan->projections;
}

/* The file or array that holds a view. */
static inline const char *scan_view_name(const struct scan *scan, int view)
{
    return scan->projections.name(&scan->projections, scan_image_of(scan, view));
}

static inline size_t scan_pixels(const struct scan *scan)
{
    return (size_t)scan->transform.columns * (size_t)scan->transform.rows;
}

static inline uint64_t scan_row_bytes(const struct scan *scan)
{
    return (uint64_t)scan->transform.columns * sample_bytes(scan->type);
}

/* Reads rows of a view, transformed, with any failed lines as they are. `limit` is as in
 * transform_read_limited_rows(). */
bool scan_read_limited_rows(const struct scan *scan, int view, struct span rows,
                            const struct bin_limit *limit, void *samples, struct error *error);

/* The gains that make the samples of neighbouring pixels comparable. */
struct scan_gains {
    const struct pixel_gain *each; /* of the whole image, or NULL */
    struct pixel_gain uniform;
};

/* The same, with the failed lines interpolated from their neighbours. */
bool scan_read_filled_rows(const struct scan *scan, int view, struct span rows, const struct bin_limit *limit,
                           struct scan_gains gains, void *samples, struct error *error);

/* For a reader that has no gains. */
static inline bool scan_read_rows(const struct scan *scan, int view, struct span rows, void *samples,
                                  struct error *error)
{
    return scan_read_filled_rows(scan, view, rows, NULL, (struct scan_gains){.uniform = {0, 1}}, samples,
                                 error);
}

/* The most memory that one such read allocates. */
uint64_t scan_scratch_bytes(const struct scan *scan, int row_count);

/* A copy of a scan for several reads in a row by one thread, which opens a file only once for them. */
struct scan_reader {
    struct scan scan;
    struct series_reader files;
};

/* Returns the copy. */
const struct scan *scan_reader_open(const struct scan *scan, struct scan_reader *reader);
void scan_reader_close(struct scan_reader *reader);

/* All that has been read from its image files. */
uint64_t scan_bytes_read(const struct scan *scan);

/* What scan_read_rows() takes, with the memory that the whole scan holds. */
struct source_cost scan_cost(const struct scan *scan);

#endif
