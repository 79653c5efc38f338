/* Writes OME-Zarr's chunks. Each is one slice deep, so that a slice can be stored alone and at once. The
 * coarser levels are made at the end, each from the files of the one before. */
#include "io/volume/formats/zarr.h"
#include "core/text.h"
#include "io/file/deflate.h"
#include "io/file/file.h"
#include "io/volume/display_range.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A viewer renders the coarsest level whole. */
enum { LONGEST_CHUNK_SIDE = 1024, LONGEST_COARSEST_SIDE = 256 };

/* A chunk is LEVEL/Z/Y/X. */
enum { CHUNK_DEPTH = 4 };

static int halved(int size, int times)
{
    return ((size - 1) >> times) + 1;
}

int zarr_level_count(const struct volume_target *target)
{
    const int *size = target->grid.size, longest = int_max(int_max(size[0], size[1]), size[2]);
    int count = 2;
    while (halved(longest, count - 1) > LONGEST_COARSEST_SIDE)
        count++;
    return count;
}

/* The chunks divide a slice evenly, to waste little on padding. Their sides are even and the same on all
 * levels that are large enough, so that each is made from whole chunks of the level before. */
struct zarr_array zarr_level(const struct volume_target *target, int level)
{
    struct zarr_array array = {.voxel_bytes = voxel_type_bytes(target->encoding.type)};
    for (int axis = 0; axis < 3; axis++) {
        const int full = target->grid.size[axis], chunks = (full - 1) / LONGEST_CHUNK_SIDE + 1;
        array.size[axis] = halved(full, level);
        array.chunk[axis] = axis == 2 ? 1 : int_min(round_up((full - 1) / chunks + 1, 2), array.size[axis]);
    }
    return array;
}

static bool owns_entry(const char *name, bool is_folder)
{
    if (strcmp(name, ".zattrs") == 0 || strcmp(name, ".zgroup") == 0)
        return !is_folder;
    for (int depth = 1;; depth++, name++) {
        const size_t digits = strspn(name, "0123456789");
        name += digits;
        if (digits && depth == 1 && strcmp(name, "/.zarray") == 0)
            return !is_folder;
        if (!digits || *name != '/')
            return digits && !*name && (is_folder ? depth < CHUNK_DEPTH : depth == CHUNK_DEPTH);
    }
}

static bool has_entry(char *owned_path, bool *exists, struct error *error)
{
    struct path_facts facts = {0};
    const bool ok = (owned_path || OUT_OF_MEMORY(error, "a path")) && path_examine(owned_path, &facts, error);
    *exists = facts.exists;
    free(owned_path);
    return ok;
}

/* Another program's chunks have names like ours, and must not be taken for an earlier result. */
static bool check(const struct volume_target *target, struct error *error)
{
    static const char *const marks[] = {".zattrs", ".zgroup", ".zarray", "zarr.json"};
    bool is_zarr = false, is_ours = false;
    for (int i = 0; !is_zarr && i < COUNT_OF(marks); i++)
        if (!has_entry(path_within(target->path, marks[i]), &is_zarr, error))
            return false;
    if (is_zarr && !zarr_is_ours(target->path, &is_ours, error))
        return false;
    return !is_zarr || is_ours ||
           REFUSE(error,
                  "%s is a Zarr that fdkrecon did not write; remove it yourself, or choose another path",
                  target->path);
}

static uint64_t needed_bytes(const struct volume_target *target)
{
    const uint64_t entry_bytes = in_disk_blocks(1);
    uint64_t bytes = 3 * entry_bytes;
    for (int level = 0; level < zarr_level_count(target); level++) {
        const struct zarr_array array = zarr_level(target, level);
        const uint64_t chunk_bytes = in_disk_blocks(deflate_most_bytes(zarr_chunk_bytes(&array)));
        const uint64_t row_bytes = entry_bytes + chunk_bytes * (uint64_t)zarr_chunk_count(&array, 0);
        const uint64_t slice_bytes =
            size_add(entry_bytes, size_times(row_bytes, zarr_chunk_count(&array, 1)));
        bytes = size_add(bytes, size_add(2 * entry_bytes, size_times(slice_bytes, (uint64_t)array.size[2])));
    }
    return bytes;
}

static uint64_t sums_bytes(const struct zarr_array *array)
{
    return zarr_chunk_bytes(array) / array->voxel_bytes * sizeof(float);
}

static uint64_t thread_bytes(const struct volume_target *target)
{
    const struct zarr_array finest = zarr_level(target, 0), next = zarr_level(target, 1);
    return zarr_read_bytes(&finest) + sums_bytes(&next) + (target->compress ? 0 : DEFLATE_MEMORY_BYTES);
}

static char *chunk_path(const struct volume_draft *draft, int level, const int index[3])
{
    return text_format("%s/%d/%d/%d/%d", draft->output.path, level, index[2], index[1], index[0]);
}

static bool save_chunk(const struct volume_draft *draft, int level, const int index[3], const void *chunk,
                       uint64_t bytes, struct error *error)
{
    char *path = chunk_path(draft, level, index);
    int descriptor = -1;
    bool ok = (path || OUT_OF_MEMORY(error, "a path")) &&
              (index[0] > 0 || path_create_parents(path, error)) && output_create(path, &descriptor, error);
    if (ok) {
        struct shared_output output = {.path = path, .descriptor = descriptor};
        struct deflated deflated;
        ok = deflate_to_file(&output, 0, draft->target.compress ? DEFLATE_ZLIB : DEFLATE_ZLIB_STORED, chunk,
                             bytes, &deflated, error);
        ok = draft_close_file(draft, descriptor, path, ok, error);
    }
    free(path);
    return ok;
}

/* Frees `path`. */
static bool sync_folder(const struct volume_draft *draft, char *path, struct error *error)
{
    const bool ok =
        (path || OUT_OF_MEMORY(error, "a path")) && (draft->syncs_in_bulk || folder_sync(path, error));
    free(path);
    return ok;
}

typedef bool (*chunk_filler)(const void *context, const int index[3], void *chunk, struct error *error);

/* `chunk` is scratch memory. */
static bool save_slice(const struct volume_draft *draft, int level, int slice, chunk_filler fill,
                       const void *context, void *chunk, struct error *error)
{
    const struct zarr_array array = zarr_level(&draft->target, level);
    bool ok = true;
    for (int y = 0; ok && y < zarr_chunk_count(&array, 1); y++) {
        for (int x = 0; ok && x < zarr_chunk_count(&array, 0); x++) {
            const int index[3] = {x, y, slice};
            ok = fill(context, index, chunk, error) &&
                 save_chunk(draft, level, index, chunk, zarr_chunk_bytes(&array), error);
        }
        ok = ok && sync_folder(draft, text_format("%s/%d/%d/%d", draft->output.path, level, slice, y), error);
    }
    return ok && sync_folder(draft, text_format("%s/%d/%d", draft->output.path, level, slice), error);
}

struct slice_source {
    struct zarr_array array;
    const char *slice;
};

static bool cut_chunk(const void *context, const int index[3], void *chunk, struct error *error)
{
    (void)error;
    const struct slice_source *source = context;
    const struct zarr_array *array = &source->array;
    const struct span columns = zarr_chunk_span(array, 0, index[0]),
                      rows = zarr_chunk_span(array, 1, index[1]);
    if (columns.count < array->chunk[0] || rows.count < array->chunk[1])
        memset(chunk, 0, zarr_chunk_bytes(array));
    for (size_t row = 0; row < (size_t)rows.count; row++)
        memcpy((char *)chunk + row * array->chunk[0] * array->voxel_bytes,
               source->slice + ((rows.first + row) * array->size[0] + columns.first) * array->voxel_bytes,
               columns.count * array->voxel_bytes);
    return true;
}

static bool write_slices(struct volume_draft *draft, struct span slices, const void *voxels,
                         struct error *error)
{
    struct slice_source source = {zarr_level(&draft->target, 0), voxels};
    void *chunk = malloc(zarr_chunk_bytes(&source.array));
    bool ok = chunk || OUT_OF_MEMORY(error, "a chunk");
    for (int slice = slices.first; ok && slice < span_end(slices); slice++) {
        ok = save_slice(draft, 0, slice, cut_chunk, &source, chunk, error);
        source.slice += target_slice_bytes(&draft->target);
    }
    free(chunk);
    return ok;
}

/* One thread's part in making a level. */
struct downsampling {
    const struct volume_draft *draft;
    int level;
    struct zarr_array fine, coarse;
    float *sums; /* of one coarse chunk; eight 16-bit numbers add up exactly */
};

/* The fine voxels, or chunks, that make the coarse one with this index. */
static struct span pair_at(int index, int fine_count)
{
    return (struct span){2 * index, int_min(2, fine_count - 2 * index)};
}

static bool add_fine_chunk(const struct downsampling *step, const int index[3], void *chunk,
                           struct error *error)
{
    const struct zarr_array *fine = &step->fine, *coarse = &step->coarse;
    char *path = chunk_path(step->draft, step->level - 1, index);
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) &&
                    zarr_read_chunk(path, chunk, zarr_chunk_bytes(fine), error);
    free(path);
    const enum voxel_type type = step->draft->target.encoding.type;
    const struct span columns = zarr_chunk_span(fine, 0, index[0]), rows = zarr_chunk_span(fine, 1, index[1]);
    for (int row = 0; ok && row < rows.count; row++) {
        float *sums = step->sums + (size_t)((rows.first + row) / 2 % coarse->chunk[1]) * coarse->chunk[0] +
                      columns.first / 2 % coarse->chunk[0];
        for (int column = 0; column < columns.count; column++)
            sums[column / 2] += voxel_number_at(chunk, type, (size_t)row * fine->chunk[0] + column);
    }
    return ok;
}

static void store_means(const struct downsampling *step, const int index[3], void *chunk)
{
    const struct zarr_array *fine = &step->fine, *coarse = &step->coarse;
    const struct span columns = zarr_chunk_span(coarse, 0, index[0]),
                      rows = zarr_chunk_span(coarse, 1, index[1]);
    const enum voxel_type type = step->draft->target.encoding.type;
    memset(chunk, 0, zarr_chunk_bytes(coarse));
    for (int row = 0; row < rows.count; row++) {
        const int lines =
            pair_at(rows.first + row, fine->size[1]).count * pair_at(index[2], fine->size[2]).count;
        for (int column = 0; column < columns.count; column++) {
            const size_t at = (size_t)row * coarse->chunk[0] + column;
            const float mean =
                step->sums[at] / (float)(lines * pair_at(columns.first + column, fine->size[0]).count);
            /* Ties go to the even number, so that the levels do not grow brighter. */
            voxel_store(chunk, type, at, type == VOXEL_FLOAT32 ? mean : rintf(mean));
        }
    }
}

static bool average_chunk(const void *context, const int index[3], void *chunk, struct error *error)
{
    const struct downsampling *step = context;
    struct span pairs[3];
    for (int axis = 0; axis < 3; axis++)
        pairs[axis] = pair_at(index[axis], zarr_chunk_count(&step->fine, axis));
    memset(step->sums, 0, sums_bytes(&step->coarse));
    for (int z = pairs[2].first; z < span_end(pairs[2]); z++)
        for (int y = pairs[1].first; y < span_end(pairs[1]); y++)
            for (int x = pairs[0].first; x < span_end(pairs[0]); x++)
                if (!add_fine_chunk(step, (int[]){x, y, z}, chunk, error))
                    return false;
    store_means(step, index, chunk);
    return true;
}

static bool downsample_slices(void *context, int share, int thread, struct error *error)
{
    (void)thread;
    struct downsampling step = *(const struct downsampling *)context;
    /* NOLINTBEGIN(clang-analyzer-optin.portability.UnixAPI): no chunk is empty */
    void *chunk = malloc(zarr_chunk_bytes(&step.fine));
    step.sums = malloc(sums_bytes(&step.coarse));
    /* NOLINTEND(clang-analyzer-optin.portability.UnixAPI) */
    bool ok = (chunk && step.sums) || OUT_OF_MEMORY(error, "a chunk");
    for (int slice = share; ok && slice < step.coarse.size[2]; slice += step.draft->threads)
        ok = observer_may_continue(step.draft->observer, error) &&
             save_slice(step.draft, step.level, slice, average_chunk, &step, chunk, error);
    free(step.sums);
    free(chunk);
    return ok;
}

static bool sample_slice(const struct volume_draft *draft, const void *context, struct slice_samples *samples,
                         struct error *error)
{
    (void)context;
    const struct zarr_array array = zarr_level(&draft->target, 0);
    bool ok = true;
    for (int y = 0; ok && y < zarr_chunk_count(&array, 1); y++)
        for (int x = 0; ok && x < zarr_chunk_count(&array, 0); x++) {
            const struct voxel_block block = {.storage = STORAGE_ZLIB,
                                              .columns = zarr_chunk_span(&array, 0, x),
                                              .rows = zarr_chunk_span(&array, 1, y),
                                              .row_voxels = array.chunk[0]};
            char *path = chunk_path(draft, 0, (int[]){x, y, samples->slice});
            ok = (path || OUT_OF_MEMORY(error, "a path")) &&
                 slice_samples_read_file(samples, path, block, error);
            free(path);
        }
    return ok;
}

static bool complete(struct volume_draft *draft, struct error *error)
{
    const struct volume_target *target = &draft->target;
    bool ok = true;
    for (int level = 1; ok && level < zarr_level_count(target); level++) {
        struct downsampling step = {draft, level, zarr_level(target, level - 1), zarr_level(target, level),
                                    NULL};
        ok = draft->pool ? pool_run(draft->pool, downsample_slices, &step, draft->threads, error)
                         : downsample_slices(&step, 0, 0, error);
    }
    ok = ok && display_range_measure(draft, sample_slice, NULL, error) && zarr_write_metadata(draft, error);
    for (int level = 0; ok && level < zarr_level_count(target); level++)
        ok = sync_folder(draft, text_format("%s/%d", draft->output.path, level), error);
    return ok;
}

static bool holds_slice(const struct volume_draft *draft, int slice, bool *is_there, struct error *error)
{
    const struct zarr_array array = zarr_level(&draft->target, 0);
    *is_there = true;
    for (int y = 0; *is_there && y < zarr_chunk_count(&array, 1); y++)
        for (int x = 0; *is_there && x < zarr_chunk_count(&array, 0); x++)
            if (!has_entry(chunk_path(draft, 0, (int[]){x, y, slice}), is_there, error))
                return false;
    return true;
}

static bool sync_finest(const struct volume_draft *draft, struct error *error)
{
    return sync_folder(draft, text_format("%s/0", draft->output.path), error);
}

const struct volume_format zarr_format = {
    .name = "OME-Zarr",
    .endings = {".ome.zarr", ".ome.zarr/"},
    .owns_entry = owns_entry,
    .check = check,
    .needed_bytes = needed_bytes,
    .thread_bytes = thread_bytes,
    .write = write_slices,
    .complete = complete,
    .holds = holds_slice,
    .sync = sync_finest,
    .index = zarr_index,
};
