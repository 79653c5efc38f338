/* Reads a zlib or gzip stream in a file: forwards with an inflater, or from anywhere and from any number of
 * threads with an index. Private to this layer. */
#ifndef FDK_IO_FILE_ZLIB_INDEX_H
#define FDK_IO_FILE_ZLIB_INDEX_H

#include "core/observer.h"
#include "io/file/file.h"

/* Deflate cannot shrink anything by more than this factor. */
enum { DEFLATE_BEST_RATIO = 1032 };

/* The most that one read allocates. */
enum { ZLIB_READ_BYTES = 192 << 10 };

struct inflater;

/* For the stream at `file_offset`; a bare one has no header and no checksum. NULL if memory is out. */
struct inflater *inflater_start(uint64_t file_offset, bool is_bare);
/* Takes NULL. */
void inflater_destroy(struct inflater *inflater);
/* `offset` and `count` are of the inflated bytes, and a read may not go back. With `is_last`, the stream must
 * end after them, with the right checksum. */
bool inflater_read(struct inflater *inflater, const struct input_file *file, uint64_t offset, void *bytes,
                   size_t count, bool is_last, struct error *error);

struct zlib_index;

/* For the stream at `offset`, which must hold exactly `pages` times `page_bytes`. The first pass over it,
 * which builds the index and ends by checking the length and the checksum, advances as far as the reads ask.
 * So reading the pages in their order inflates the stream only once. */
bool zlib_index_create(const struct input_file *file, uint64_t offset, uint64_t page_bytes, int pages,
                       struct zlib_index **index, struct error *error);

/* Makes the whole first pass at once, before any read. The observer may be NULL. */
bool zlib_index_check(struct zlib_index *index, const struct input_file *file,
                      const struct observer *observer, struct error *error);

/* How far the first pass has come. */
uint64_t zlib_index_checked_bytes(const struct zlib_index *index);

void zlib_index_destroy(struct zlib_index *index);

/* The most memory that the index will hold between reads. */
uint64_t zlib_index_bytes(const struct zlib_index *index);

/* `offset` and `count` are of the inflated bytes, and lie within a page. Reads are cheapest from its start.
 */
bool zlib_index_read(struct zlib_index *index, const struct input_file *file, uint64_t offset, void *bytes,
                     size_t count, struct error *error);

#endif
