#include "scan/view_store.h"

#include "os/memory.h"
#include "os/thread.h"
#include "scan/row_packing.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Thin strips are joined into about this many blocks, which keeps the tables small. It is also about the
 * number of bands in which the alignment samples a projection. */
enum { BLOCKS_PER_VIEW = 32 };

/* In a scratch file, a block of n rows is a record: n + 1 offsets from the record's start, and then the
 * packed rows between those offsets. So any band can be read by itself. */
struct block {
    struct span rows; /* that are held; empty if none are */
    uint64_t file_offset;
};

struct view_store {
    struct view_layout layout;
    struct pages memory; /* whole images, of which only the rows that are held are valid */
    struct scratch_file *file;
    _Atomic struct span wanted_rows;
    struct block *blocks; /* block_count() for each view */
    /* One for each view. It is held while decoding, so that another thread waits rather than decodes too. */
    struct mutex *locks;
};

struct view_layout view_layout_of(const struct source *projections, const struct image_transform *transform,
                                  int every)
{
    struct view_layout layout = {transform_unbinned(transform), projections->type,
                                 divide_up(projections->count, every), .every = every};
    const int rows = layout.transform.rows, strip_rows = int_max(projections->cost.decoded_rows, 1);
    if (transform->is_transposed || strip_rows >= projections->rows) {
        layout.block_rows = rows;
        layout.decoded_rows = transform->is_transposed || projections->cost.decoded_rows ? rows : 0;
        return layout;
    }
    layout.decoded_rows = projections->cost.decoded_rows;
    layout.block_rows = round_up(divide_up(rows, BLOCKS_PER_VIEW), strip_rows);
    const int row_in_block = transform_to_file(transform, 0, transform->top).row % layout.block_rows;
    layout.lead_rows = transform->row_step.row > 0 ? row_in_block : layout.block_rows - 1 - row_in_block;
    return layout;
}

bool view_layout_is_coarse(const struct view_layout *layout)
{
    return layout->decoded_rows > divide_up(layout->transform.rows, BLOCKS_PER_VIEW);
}

static int block_of(const struct view_layout *layout, int row)
{
    return (row + layout->lead_rows) / layout->block_rows;
}

static int block_count(const struct view_layout *layout)
{
    return block_of(layout, layout->transform.rows - 1) + 1;
}

/* All rows of the blocks that hold some of these. */
static struct span whole_blocks(const struct view_layout *layout, struct span rows)
{
    const int first = block_of(layout, rows.first) * layout->block_rows - layout->lead_rows,
              end = (block_of(layout, span_end(rows) - 1) + 1) * layout->block_rows - layout->lead_rows;
    return span_between(int_max(first, 0), int_min(end, layout->transform.rows));
}

static uint64_t bytes_of_rows(const struct view_layout *layout, int count)
{
    return (uint64_t)layout->transform.columns * sample_bytes(layout->type) * (uint64_t)count;
}

/* Rows are packed in place. They are decoded this far into a buffer, so that a record at its start never
 * reaches the rows that are still to be packed. */
static uint64_t headroom_bytes(const struct view_layout *layout, int row_count)
{
    const uint64_t row_bytes = bytes_of_rows(layout, 1), offset_bytes = sizeof(uint64_t),
                   growth_bytes = row_packed_bound(layout->transform.columns, layout->type) - row_bytes;
    const uint64_t row_words = row_bytes / offset_bytes + 1, growth_words = growth_bytes / offset_bytes + 1;
    return (row_words + 1 + (growth_words + 1) * (uint64_t)row_count) * offset_bytes;
}

uint64_t view_store_table_bytes(const struct view_layout *layout)
{
    return (uint64_t)layout->view_count *
           (sizeof(struct mutex) + (uint64_t)block_count(layout) * sizeof(struct block));
}

uint64_t view_store_pixel_bytes(const struct view_layout *layout)
{
    return size_times(bytes_of_rows(layout, layout->transform.rows), (uint64_t)layout->view_count);
}

uint64_t view_store_read_bytes(const struct view_layout *layout, const struct source *projections,
                               int row_count)
{
    const int rows = layout->transform.rows,
              filled = 2 * layout->block_rows >= rows ? rows : row_count + 2 * layout->block_rows;
    return headroom_bytes(layout, filled) + bytes_of_rows(layout, filled) +
           transform_scratch_bytes(&layout->transform, projections, filled);
}

struct view_store *view_store_create(const struct view_layout *layout, struct scratch_file *file)
{
    struct view_store *store = malloc(sizeof *store);
    if (!store)
        return NULL;
    const size_t views = (size_t)layout->view_count;
    *store = (struct view_store){
        *layout, file ? (struct pages){0} : pages_allocate(view_store_pixel_bytes(layout)), file,
        .blocks = calloc(views * (size_t)block_count(layout), sizeof *store->blocks),
        .locks = calloc(views, sizeof *store->locks)};
    view_store_restrict(store, (struct span){0, layout->transform.rows});
    if (store->blocks && store->locks && (file || store->memory.memory))
        return store;
    view_store_destroy(store);
    return NULL;
}

void view_store_destroy(struct view_store *store)
{
    if (!store)
        return;
    pages_free(&store->memory);
    free(store->blocks);
    free(store->locks);
    free(store);
}

bool view_store_is_in_memory(const struct view_store *store)
{
    return !store->file;
}

bool view_store_has_room(const struct view_store *store)
{
    return !store->file || scratch_file_has_room(store->file);
}

void view_store_restrict(struct view_store *store, struct span rows)
{
    atomic_store(&store->wanted_rows, rows);
}

/* One read of one view, under its lock. */
struct access {
    struct view_store *store;
    const struct source *projections;
    int image;
    struct span rows;
    char *samples; /* for `rows`; NULL only to fill the store */
};

static struct block *block_at(const struct access *access, int row)
{
    const struct view_layout *layout = &access->store->layout;
    return access->store->blocks + (size_t)(access->image / layout->every) * (size_t)block_count(layout) +
           block_of(layout, row);
}

static char *row_in_memory(const struct access *access, int row)
{
    const struct view_layout *layout = &access->store->layout;
    return access->store->memory.memory +
           bytes_of_rows(layout, layout->transform.rows) * (uint64_t)(access->image / layout->every) +
           bytes_of_rows(layout, row);
}

static char *row_in_result(const struct access *access, int row)
{
    return access->samples + bytes_of_rows(&access->store->layout, row - access->rows.first);
}

static bool decode(const struct access *access, struct span rows, void *samples, struct error *error)
{
    return transform_read_rows(&access->store->layout.transform, access->projections, access->image, rows,
                               samples, error);
}

static bool write_record(const struct view_store *store, const char *samples, int row_count, uint64_t *record,
                         uint64_t *file_offset)
{
    const struct view_layout *layout = &store->layout;
    record[0] = ((uint64_t)row_count + 1) * sizeof *record;
    for (int i = 0; i < row_count; i++)
        record[i + 1] = record[i] + row_pack(samples + bytes_of_rows(layout, i), layout->transform.columns,
                                             layout->type, (unsigned char *)record + record[i]);
    return scratch_file_append(store->file, record, record[row_count], file_offset);
}

static bool read_record(const struct access *access, const struct block *block, struct span rows)
{
    const struct view_layout *layout = &access->store->layout;
    struct scratch_file *file = access->store->file;
    const size_t table_bytes = ((size_t)rows.count + 1) * sizeof(uint64_t),
                 most_bytes = (size_t)rows.count * row_packed_bound(layout->transform.columns, layout->type);
    uint64_t *offsets = malloc(table_bytes + most_bytes);
    if (!offsets)
        return false;
    unsigned char *packed = (unsigned char *)offsets + table_bytes;
    bool ok =
        scratch_file_read(file,
                          block->file_offset + (uint64_t)(rows.first - block->rows.first) * sizeof *offsets,
                          offsets, table_bytes) &&
        offsets[rows.count] - offsets[0] <= most_bytes &&
        scratch_file_read(file, block->file_offset + offsets[0], packed, offsets[rows.count] - offsets[0]);
    for (int i = 0; ok && i < rows.count; i++)
        ok = offsets[i] <= offsets[i + 1] && offsets[i + 1] <= offsets[rows.count] &&
             row_unpack(packed + (offsets[i] - offsets[0]), offsets[i + 1] - offsets[i],
                        layout->transform.columns, layout->type, row_in_result(access, rows.first + i));
    free(offsets);
    return ok;
}

static bool deliver_held(const struct access *access, struct span rows)
{
    if (access->store->file)
        return read_record(access, block_at(access, rows.first), rows);
    memcpy(row_in_result(access, rows.first), row_in_memory(access, rows.first),
           bytes_of_rows(&access->store->layout, rows.count));
    return true;
}

/* Delivers rows of blocks that are all empty, and fills those blocks from the same read of the file. */
static bool deliver_and_fill(const struct access *access, struct span rows, struct span wanted_rows,
                             struct error *error)
{
    const struct view_store *store = access->store;
    const struct view_layout *layout = &store->layout;
    const struct span filled = span_overlap(whole_blocks(layout, rows), span_hull(wanted_rows, rows));
    const uint64_t headroom = headroom_bytes(layout, filled.count);
    uint64_t *record = store->file ? malloc(headroom + bytes_of_rows(layout, filled.count)) : NULL;
    if (store->file && !record)
        return OUT_OF_MEMORY(error, access->projections->name(access->projections, access->image));
    char *decoded = record ? (char *)record + headroom : row_in_memory(access, filled.first);
    const bool ok = decode(access, filled, decoded, error);
    if (ok && access->samples)
        memcpy(row_in_result(access, rows.first), decoded + bytes_of_rows(layout, rows.first - filled.first),
               bytes_of_rows(layout, rows.count));
    for (struct span part = {filled.first, 0}; ok && span_end(part) < span_end(filled);) {
        part = span_overlap(filled, whole_blocks(layout, (struct span){span_end(part), 1}));
        struct block *block = block_at(access, part.first);
        if (!record || write_record(store, decoded + bytes_of_rows(layout, part.first - filled.first),
                                    part.count, record, &block->file_offset))
            block->rows = part;
    }
    free(record);
    return ok;
}

/* The rows from `first` on that can be had in one go: those of one block that is held, or of a run of empty
 * blocks. */
static struct span next_part(const struct access *access, int first)
{
    const int end = span_end(access->rows);
    const bool is_empty = block_at(access, first)->rows.count == 0;
    int row = first;
    do
        row = span_end(whole_blocks(&access->store->layout, (struct span){row, 1}));
    while (is_empty && row < end && block_at(access, row)->rows.count == 0);
    return span_between(first, int_min(row, end));
}

static bool run_access(const struct access *access, struct error *error)
{
    const struct view_store *store = access->store;
    const struct span wanted_rows = atomic_load(&store->wanted_rows);
    bool ok = true;
    for (struct span part = {access->rows.first, 0}; ok && span_end(part) < span_end(access->rows);) {
        part = next_part(access, span_end(part));
        const struct span held = block_at(access, part.first)->rows;
        if (held.count == 0 && wanted_rows.count > 0 && view_store_has_room(store))
            ok = deliver_and_fill(access, part, wanted_rows, error);
        else if (access->samples &&
                 !(span_overlap(held, part).count == part.count && deliver_held(access, part)))
            ok = decode(access, part, row_in_result(access, part.first), error);
    }
    return ok;
}

bool view_store_read(struct view_store *store, const struct source *projections, int image, struct span rows,
                     void *samples, struct error *error)
{
    struct mutex *lock = &store->locks[image / store->layout.every];
    mutex_lock(lock);
    const bool ok = run_access(&(struct access){store, projections, image, rows, samples}, error);
    mutex_unlock(lock);
    return ok;
}

bool view_store_fill(struct view_store *store, const struct source *projections, int image,
                     struct error *error)
{
    struct mutex *lock = &store->locks[image / store->layout.every];
    if (!mutex_try_lock(lock))
        return true;
    const bool ok = run_access(
        &(struct access){store, projections, image, .rows = atomic_load(&store->wanted_rows)}, error);
    mutex_unlock(lock);
    return ok;
}
