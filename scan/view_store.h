/* Holds the rows of projections that are costly to read, so that each is decoded once for the calibration,
 * the alignment and all slabs together. It holds them rotated, flipped and cropped, but not binned, either in
 * memory or packed in a scratch file. Rows that it does not hold are read from the projections' files. */
#ifndef FDK_SCAN_VIEW_STORE_H
#define FDK_SCAN_VIEW_STORE_H

#include "io/file/scratch_file.h"
#include "scan/transform.h"

/* What a store holds, and the blocks in which it is filled. A block is made of whole strips or tiles of the
 * file, or is the whole image. Row r is in block (r + lead_rows) / block_rows. */
struct view_layout {
    struct image_transform transform; /* without binning */
    enum sample_type type;
    int view_count, every;
    int block_rows, lead_rows;
    int decoded_rows; /* that reading a single row from a file costs; 0 if the rows are simply copied */
};

struct view_layout view_layout_of(const struct source *projections, const struct image_transform *transform,
                                  int every);

/* Whether strips or tiles are so tall that reading a few rows at a time decodes each of them many times. */
bool view_layout_is_coarse(const struct view_layout *layout);

/* The memory of a store's tables, and of its pixels if it keeps them in memory. */
uint64_t view_store_table_bytes(const struct view_layout *layout);
uint64_t view_store_pixel_bytes(const struct view_layout *layout);

/* The most memory that reading so many rows through a store allocates. It is linear in `row_count`. */
uint64_t view_store_read_bytes(const struct view_layout *layout, const struct source *projections,
                               int row_count);

struct view_store;

/* Keeps the rows in `file`, which must outlive it, or in memory if that is NULL. Returns NULL if memory is
 * out. */
struct view_store *view_store_create(const struct view_layout *layout, struct scratch_file *file);
void view_store_destroy(struct view_store *store);

bool view_store_is_in_memory(const struct view_store *store);

/* Whether it can still add rows, which a full disk prevents. */
bool view_store_has_room(const struct view_store *store);

/* From now on, it adds only these rows and those that a read asks for; or none at all, if `rows` is empty. */
void view_store_restrict(struct view_store *store, struct span rows);

/* Any thread may call these. `image` counts among the projections, and must be a multiple of `every`. */
bool view_store_read(struct view_store *store, const struct source *projections, int image, struct span rows,
                     void *samples, struct error *error);

/* Adds what is missing of an image, unless another thread is at it. */
bool view_store_fill(struct view_store *store, const struct source *projections, int image,
                     struct error *error);

#endif
