/* Inflating can resume only from a saved state of the inflater. Checkpoints are such states, copied at even
 * distances during the first pass; they bound the cost of any jump. Cursors are the inflaters that recent
 * reads left behind, so that reading page after page never goes back to a checkpoint. */
#include "io/file/zlib_index.h"

#include "core/size.h"
#include "io/file/file_stamp.h"
#include "os/thread.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

/* With checkpoints this far apart, they take a hundredth of the memory that the pixels would. */
static const uint64_t LEAST_CHECKPOINT_DISTANCE_BYTES = 4 * MIB;

enum { MOST_CHECKPOINTS = 2048, MOST_CURSORS = 64, PAGES_PER_CURSOR = 8 };
enum { INFLATER_BYTES = 41 << 10, LEAST_INPUT_BYTES = 1 << 10, BUFFER_BYTES = 64 << 10 };
enum { ZLIB_OR_GZIP = MAX_WBITS + 32 };

/* zlib keeps a pointer to `stream`, so this must stay in place. */
struct inflater {
    z_stream stream;
    uint64_t file_offset, offset; /* of the next byte in, and the next byte out */
    bool has_ended;
};

struct zlib_index {
    uint64_t file_offset, total_bytes, checkpoint_distance_bytes;
    struct mutex front_lock;
    struct inflater *front;                 /* makes the first pass; NULL once that has ended */
    _Atomic uint64_t checked_bytes;         /* how far it has come */
    int passed_count;                       /* the checkpoints that it has set */
    struct mutex lock;                      /* for the cursors */
    struct inflater *cursors[MOST_CURSORS]; /* the longest unused first */
    int cursor_count, cursor_capacity, checkpoint_count;
    struct inflater *checkpoints[]; /* checkpoints[i] stands at i + 1 distances */
};

void inflater_destroy(struct inflater *inflater)
{
    if (inflater)
        inflateEnd(&inflater->stream);
    free(inflater);
}

/* A copy of `original`, or without one a new inflater. NULL if memory is out. */
static struct inflater *inflater_create(struct inflater *original, uint64_t file_offset, int window_bits)
{
    struct inflater *inflater = malloc(sizeof *inflater);
    if (!inflater)
        return NULL;
    *inflater = original ? *original : (struct inflater){.file_offset = file_offset};
    if ((original ? inflateCopy(&inflater->stream, &original->stream)
                  : inflateInit2(&inflater->stream, window_bits)) == Z_OK)
        return inflater;
    free(inflater);
    return NULL;
}

struct inflater *inflater_start(uint64_t file_offset, bool is_bare)
{
    return inflater_create(NULL, file_offset, is_bare ? -MAX_WBITS : ZLIB_OR_GZIP);
}

static bool feed(struct inflater *inflater, const struct input_file *file, uint64_t wanted_bytes,
                 unsigned char *input, struct error *error)
{
    const uint64_t count = size_min(size_min(size_max(wanted_bytes, LEAST_INPUT_BYTES), BUFFER_BYTES),
                                    size_less(file->bytes, inflater->file_offset));
    inflater->stream.next_in = input;
    inflater->stream.avail_in = (uInt)count;
    inflater->file_offset += count;
    return count == 0 || input_read(file, inflater->file_offset - count, input, count, error);
}

/* Inflates `count` bytes, or fewer if the stream ends. Without `bytes` they are passed over. */
static bool advance(struct inflater *inflater, const struct input_file *file, unsigned char *bytes,
                    uint64_t count, struct error *error)
{
    z_stream *stream = &inflater->stream;
    unsigned char *input = malloc(2 * (size_t)BUFFER_BYTES);
    bool ok = input || OUT_OF_MEMORY(error, file->path);
    for (uint64_t done = 0; ok && done < count && !inflater->has_ended;) {
        if (stream->avail_in == 0 && !feed(inflater, file, count - done, input, error)) {
            ok = false;
            break;
        }
        const uInt room = (uInt)size_min(count - done, bytes ? INT32_MAX : BUFFER_BYTES);
        stream->next_out = bytes ? bytes + done : input + BUFFER_BYTES;
        stream->avail_out = room;
        const int status = inflate(stream, Z_NO_FLUSH);
        done += room - stream->avail_out;
        inflater->offset += room - stream->avail_out;
        inflater->has_ended = status == Z_STREAM_END;
        if (status == Z_BUF_ERROR)
            ok = input_holds(file, file->bytes, 1, error);
        else if (status == Z_MEM_ERROR)
            ok = OUT_OF_MEMORY(error, file->path);
        else if (status != Z_OK && status != Z_STREAM_END)
            ok = REFUSE(error, "%s is damaged (%s); copy or export it again", file->path,
                        stream->msg ? stream->msg : "its pixels cannot be inflated");
    }
    inflater->file_offset -= stream->avail_in;
    stream->avail_in = 0;
    stream->next_in = stream->next_out = NULL;
    free(input);
    return ok;
}

static bool advance_to(struct inflater *inflater, const struct input_file *file, uint64_t offset,
                       struct error *error)
{
    return offset <= inflater->offset || advance(inflater, file, NULL, offset - inflater->offset, error);
}

bool inflater_read(struct inflater *inflater, const struct input_file *file, uint64_t offset, void *bytes,
                   size_t count, bool is_last, struct error *error)
{
    /* Asking for one byte too many makes zlib reach the checksum. */
    return advance_to(inflater, file, offset, error) && advance(inflater, file, bytes, count, error) &&
           (!is_last || advance(inflater, file, NULL, 1, error)) &&
           (inflater->offset == offset + count || REFUSE(error, "%s " CHANGED_ADVICE, file->path));
}

static bool refuse_length(const struct zlib_index *index, const struct input_file *file, struct error *error)
{
    return REFUSE(error,
                  "%s inflates to %s than the %" PRIu64
                  " bytes that its size and type call for; correct the header, or export it again",
                  file->path, index->front->offset < index->total_bytes ? "fewer" : "more",
                  index->total_bytes);
}

/* Takes the first pass up to `offset` and then over `count` more bytes, which must lie within a page. Without
 * `bytes` they are passed over. At the stream's end, it checks the length and the checksum. */
static bool advance_front(struct zlib_index *index, const struct input_file *file, uint64_t offset,
                          void *bytes, uint64_t count, struct error *error)
{
    struct inflater *front = index->front;
    if (front->offset != index->checked_bytes)
        return FAIL(error, "%s cannot be read any further after an earlier failure", file->path);
    for (; (uint64_t)index->passed_count < offset / index->checkpoint_distance_bytes; index->passed_count++) {
        if (!advance_to(front, file, (uint64_t)(index->passed_count + 1) * index->checkpoint_distance_bytes,
                        error))
            return false;
        index->checkpoints[index->passed_count] = inflater_create(front, 0, 0);
        if (!index->checkpoints[index->passed_count])
            return OUT_OF_MEMORY(error, file->path);
    }
    const bool is_last = offset + count == index->total_bytes;
    /* Asking for one byte too many makes zlib reach the checksum. */
    if (!advance_to(front, file, offset, error) || !advance(front, file, bytes, count, error) ||
        (is_last && !advance(front, file, NULL, 1, error)))
        return false;
    if (front->offset != offset + count)
        return refuse_length(index, file, error);
    index->checked_bytes = offset + count;
    if (is_last) {
        inflater_destroy(front);
        index->front = NULL;
    }
    return true;
}

bool zlib_index_create(const struct input_file *file, uint64_t offset, uint64_t page_bytes, int pages,
                       struct zlib_index **index, struct error *error)
{
    const int pages_per_checkpoint =
        int_max(size_count(LEAST_CHECKPOINT_DISTANCE_BYTES + page_bytes - 1, page_bytes, 1, pages),
                divide_up(pages, MOST_CHECKPOINTS));
    const int checkpoint_count = (pages - 1) / pages_per_checkpoint;
    struct zlib_index *made = calloc(1, sizeof *made + (size_t)checkpoint_count * sizeof(struct inflater *));
    if (!made)
        return OUT_OF_MEMORY(error, file->path);
    made->file_offset = offset;
    made->total_bytes = page_bytes * (uint64_t)pages;
    made->checkpoint_distance_bytes = page_bytes * (uint64_t)pages_per_checkpoint;
    made->checkpoint_count = checkpoint_count;
    made->cursor_capacity = pages_per_checkpoint > 1 ? int_min(pages / PAGES_PER_CURSOR, MOST_CURSORS) : 0;
    mutex_init(&made->lock);
    mutex_init(&made->front_lock);
    made->front = inflater_start(offset, false);
    if (!made->front) {
        zlib_index_destroy(made);
        return OUT_OF_MEMORY(error, file->path);
    }
    *index = made;
    return true;
}

bool zlib_index_check(struct zlib_index *index, const struct input_file *file,
                      const struct observer *observer, struct error *error)
{
    bool ok = true;
    while (ok && index->front) {
        const uint64_t offset = index->checked_bytes;
        ok = (!observer || observer_may_continue(observer, error)) &&
             advance_front(index, file, offset, NULL,
                           size_min(index->checkpoint_distance_bytes, index->total_bytes - offset), error);
    }
    return ok;
}

uint64_t zlib_index_checked_bytes(const struct zlib_index *index)
{
    return index->checked_bytes;
}

void zlib_index_destroy(struct zlib_index *index)
{
    if (!index)
        return;
    for (int i = 0; i < index->checkpoint_count; i++)
        inflater_destroy(index->checkpoints[i]);
    for (int i = 0; i < index->cursor_count; i++)
        inflater_destroy(index->cursors[i]);
    inflater_destroy(index->front);
    mutex_destroy(&index->front_lock);
    mutex_destroy(&index->lock);
    free(index);
}

uint64_t zlib_index_bytes(const struct zlib_index *index)
{
    return sizeof *index + (uint64_t)(index->checkpoint_count + index->cursor_capacity) * INFLATER_BYTES;
}

static struct inflater *remove_cursor(struct zlib_index *index, int place)
{
    struct inflater *cursor = index->cursors[place];
    index->cursor_count--;
    for (int i = place; i < index->cursor_count; i++)
        index->cursors[i] = index->cursors[i + 1];
    return cursor;
}

/* Returns the cursor, or a copy of the checkpoint, that is nearest before `offset`. The caller owns it. */
static struct inflater *take_inflater(struct zlib_index *index, uint64_t offset)
{
    const uint64_t checkpoints_passed = offset / index->checkpoint_distance_bytes;
    uint64_t nearest_offset = checkpoints_passed * index->checkpoint_distance_bytes;
    int nearest = -1;
    mutex_lock(&index->lock);
    for (int i = 0; i < index->cursor_count; i++)
        if (index->cursors[i]->offset >= nearest_offset && index->cursors[i]->offset <= offset) {
            nearest_offset = index->cursors[i]->offset;
            nearest = i;
        }
    struct inflater *cursor = nearest >= 0 ? remove_cursor(index, nearest) : NULL;
    mutex_unlock(&index->lock);
    return cursor ? cursor
                  : inflater_create(checkpoints_passed ? index->checkpoints[checkpoints_passed - 1] : NULL,
                                    index->file_offset, ZLIB_OR_GZIP);
}

static void leave_as_cursor(struct zlib_index *index, struct inflater *inflater)
{
    struct inflater *spare = inflater;
    if (index->cursor_capacity > 0) {
        mutex_lock(&index->lock);
        spare = index->cursor_count == index->cursor_capacity ? remove_cursor(index, 0) : NULL;
        index->cursors[index->cursor_count++] = inflater;
        mutex_unlock(&index->lock);
    }
    inflater_destroy(spare);
}

bool zlib_index_read(struct zlib_index *index, const struct input_file *file, uint64_t offset, void *bytes,
                     size_t count, struct error *error)
{
    const uint64_t end = offset + count;
    mutex_lock(&index->front_lock);
    const uint64_t checked_bytes = index->checked_bytes;
    const bool is_new = offset >= checked_bytes;
    const bool is_sound =
        end <= checked_bytes ||
        (is_new ? advance_front(index, file, offset, bytes, count, error)
                : advance_front(index, file, checked_bytes, NULL, end - checked_bytes, error));
    mutex_unlock(&index->front_lock);
    if (is_new || !is_sound)
        return is_sound;

    struct inflater *inflater = take_inflater(index, offset);
    const bool ok = (inflater || OUT_OF_MEMORY(error, file->path)) &&
                    inflater_read(inflater, file, offset, bytes, count, false, error);
    if (ok)
        leave_as_cursor(index, inflater);
    else
        inflater_destroy(inflater);
    return ok;
}
