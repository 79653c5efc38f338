/* Reads the finest level of an OME-Zarr that is laid out as ours are. */
#include "io/file/deflate.h"
#include "io/file/zlib_index.h"
#include "io/volume/formats/zarr.h"

#include <cJSON.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t LARGEST_CHUNK_BYTES = 1024 * MIB;

struct zarr_source {
    struct page_store store;
    char *folder, *header_path; /* of the array, and of its .zarray */
    struct zarr_array array;
    struct stored_type type;
    bool is_byte_swapped;
    char separator;
};

bool zarr_read_chunk(const char *path, void *chunk, uint64_t bytes, struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    void *stream = malloc(size_max(file.bytes, 1));
    const bool is_read =
        (stream || OUT_OF_MEMORY(error, path)) && input_read(&file, 0, stream, file.bytes, error);
    input_close(&file);
    const enum inflate_outcome outcome =
        is_read ? inflate_whole(stream, file.bytes, chunk, bytes) : INFLATE_DAMAGED;
    free(stream);
    if (outcome == INFLATE_OUT_OF_MEMORY)
        return OUT_OF_MEMORY(error, path);
    return outcome == INFLATE_DONE ||
           (is_read && REFUSE(error, "the chunk %s is damaged or cut short; copy it again", path));
}

static bool read_json(const char *folder, const char *name, cJSON **json, struct error *error)
{
    char *path = path_within(folder, name), *text = NULL;
    bool ok = (path || OUT_OF_MEMORY(error, "a path")) && header_text_read(path, &text, error);
    errno = 0;
    *json = ok ? cJSON_ParseWithOpts(text, NULL, true) : NULL;
    ok = ok && (*json || errno != ENOMEM || OUT_OF_MEMORY(error, path));
    ok = ok && (*json || REFUSE(error, "%s is not valid JSON; copy or export it again", path));
    free(text);
    free(path);
    return ok;
}

static const cJSON *member(const cJSON *object, const char *name)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;
}

static bool member_is(const cJSON *object, const char *name, const char *word)
{
    const char *text = cJSON_GetStringValue(member(object, name));
    return text && strcmp(text, word) == 0;
}

/* Takes a list of finite numbers, last first. */
static bool read_reversed(const cJSON *list, int count, double *numbers)
{
    bool ok = cJSON_IsArray(list) && cJSON_GetArraySize(list) == count;
    for (int i = 0; ok && i < count; i++) {
        numbers[i] = cJSON_GetNumberValue(cJSON_GetArrayItem(list, count - 1 - i));
        ok = isfinite(numbers[i]);
    }
    return ok;
}

bool zarr_is_ours(const char *path, bool *is_ours, struct error *error)
{
    cJSON *attributes = NULL;
    const bool ok = read_json(path, ".zattrs", &attributes, error) || error->kind == ERROR_REFUSED;
    *is_ours = member(attributes, "fdkrecon");
    cJSON_Delete(attributes);
    return ok;
}

static bool read_type(const cJSON *array, struct zarr_source *source)
{
    static const struct {
        const char *code;
        struct stored_type type;
    } types[] = {{"f4", {NUMBER_FLOAT, 32}},
                 {"u2", {NUMBER_UNSIGNED, 16}},
                 {"u1", {NUMBER_UNSIGNED, 8}},
                 {"i2", {NUMBER_SIGNED, 16}}};
    const char *name = cJSON_GetStringValue(member(array, "dtype"));
    for (int i = 0; name && name[0] && i < COUNT_OF(types); i++)
        if (strcmp(name + 1, types[i].code) == 0) {
            source->type = types[i].type;
            source->array.voxel_bytes = (size_t)source->type.bits / 8;
            source->is_byte_swapped = name[0] == (HOST_IS_BIG_ENDIAN ? '<' : '>') && source->type.bits > 8;
            return true;
        }
    return false;
}

static bool read_array(const cJSON *array, struct zarr_source *source, struct volume_facts *facts,
                       struct error *error)
{
    double size[3], chunk[3];
    bool ok = read_reversed(member(array, "shape"), 3, size) &&
              read_reversed(member(array, "chunks"), 3, chunk) && chunk[2] == 1 && read_type(array, source) &&
              member_is(array, "order", "C") && member_is(member(array, "compressor"), "id", "zlib") &&
              cJSON_GetArraySize(member(array, "filters")) == 0;
    for (int axis = 0; ok && axis < 3; axis++) {
        ok = chunk[axis] >= 1 && chunk[axis] <= IMAGE_LONGEST_SIDE;
        source->array.chunk[axis] = ok ? (int)chunk[axis] : 0;
    }
    if (!ok || zarr_chunk_bytes(&source->array) > LARGEST_CHUNK_BYTES)
        return REFUSE(
            error,
            "%s is a kind of Zarr that cannot be read; it must have three axes and zlib chunks one slice "
            "deep, of float32, int16, uint16 or uint8",
            source->folder);
    source->separator = member_is(array, "dimension_separator", "/") ? '/' : '.';
    if (!facts_set_size(facts, source->folder, size, error))
        return false;
    memcpy(source->array.size, facts->grid.size, sizeof source->array.size);
    facts_set_type(facts, source->type);
    return true;
}

static void read_placement(const cJSON *multiscale, const cJSON *dataset, struct volume_facts *facts)
{
    const cJSON *steps = member(dataset, "coordinateTransformations");
    double scale_mm[3], translation_mm[3];
    for (int axis = 0; axis < 3; axis++)
        if (!member_is(cJSON_GetArrayItem(member(multiscale, "axes"), axis), "unit", "millimeter"))
            return;
    const bool has_scale = read_reversed(member(cJSON_GetArrayItem(steps, 0), "scale"), 3, scale_mm);
    const bool is_moved =
        read_reversed(member(cJSON_GetArrayItem(steps, 1), "translation"), 3, translation_mm);
    facts_set_spacing(facts, has_scale ? scale_mm : NULL, is_moved ? translation_mm : NULL);
}

static bool read_notes(const char *path, const cJSON *notes, struct volume_facts *facts, struct error *error)
{
    double ends[2] = {0};
    const bool has_range = read_reversed(member(notes, "value_range"), 2, ends);
    return !notes || notes_take(path, cJSON_GetNumberValue(member(notes, "version")),
                                cJSON_GetNumberValue(member(notes, "water_per_mm")),
                                has_range ? (double[]){ends[1], ends[0]} : NULL, facts, error);
}

static char *chunk_path(const struct zarr_source *source, const int index[3])
{
    return text_format("%s/%d%c%d%c%d", source->folder, index[2], source->separator, index[1],
                       source->separator, index[0]);
}

static bool check_chunk(const struct zarr_source *source, const int index[3], struct error *error)
{
    char *path = chunk_path(source, index);
    struct input_file file;
    bool ok = (path || OUT_OF_MEMORY(error, "a path")) && input_open(path, &file, error);
    if (ok) {
        ok = input_holds(&file, 0, zarr_chunk_bytes(&source->array) / DEFLATE_BEST_RATIO, error);
        input_close(&file);
    }
    free(path);
    return ok;
}

/* Checks that the chunks exist. The last one exposes a header that claims more or larger chunks than there
 * are, before anything of that size is allocated. In fdkrecon's own volumes all are checked, since a scratch
 * disk's purge may have removed some. */
static bool check_chunks(const struct zarr_source *source, bool is_ours, struct error *error)
{
    const struct zarr_array *array = &source->array;
    for (int slice = array->size[2] - 1; slice >= 0; slice--)
        for (int y = zarr_chunk_count(array, 1) - 1; y >= 0; y--)
            for (int x = zarr_chunk_count(array, 0) - 1; x >= 0; x--) {
                const bool ok = check_chunk(source, (int[]){x, y, slice}, error);
                if (!ok || !is_ours)
                    return ok;
            }
    return true;
}

/* Copies the part of a chunk that lies in `rows`. */
static void deliver_chunk(const struct image_page *page, const int index[3], const char *chunk,
                          struct span rows, char *samples)
{
    const struct zarr_source *source = (const struct zarr_source *)page->store;
    const struct zarr_array *array = &source->array;
    const struct span columns = zarr_chunk_span(array, 0, index[0]),
                      held = zarr_chunk_span(array, 1, index[1]), wanted = span_overlap(held, rows);
    for (int row = wanted.first; row < span_end(wanted); row++) {
        const char *from = chunk + (size_t)(row - held.first) * array->chunk[0] * array->voxel_bytes;
        char *to = samples + ((size_t)(row - rows.first) * array->size[0] + columns.first) *
                                 delivered_sample_bytes(page);
        if (stored_type_needs_conversion(source->type))
            stored_type_convert(source->type, from, 1, (size_t)columns.count, page->wants_doubles, to);
        else
            memcpy(to, from, columns.count * array->voxel_bytes);
    }
}

/* fdkrecon writes every chunk, so a missing one is damage, though Zarr would call it empty. */
static bool read_rows(const struct image_page *page, const struct input_file *header, struct span rows,
                      void *samples, struct error *error)
{
    (void)header;
    const struct zarr_source *source = (const struct zarr_source *)page->store;
    const struct zarr_array *array = &source->array;
    const uint64_t bytes = zarr_chunk_bytes(array);
    char *chunk = malloc(size_max(bytes, 1));
    bool ok = chunk || OUT_OF_MEMORY(error, "a chunk");
    for (int y = rows.first / array->chunk[1]; ok && y * array->chunk[1] < span_end(rows); y++)
        for (int x = 0; ok && x < zarr_chunk_count(array, 0); x++) {
            const int index[3] = {x, y, page->index_in_file};
            char *path = chunk_path(source, index);
            ok = (path || OUT_OF_MEMORY(error, "a path")) && zarr_read_chunk(path, chunk, bytes, error);
            free(path);
            if (ok && source->is_byte_swapped)
                swap_bytes(chunk, array->voxel_bytes, bytes / array->voxel_bytes);
            if (ok)
                deliver_chunk(page, index, chunk, rows, samples);
        }
    free(chunk);
    return ok;
}

static bool add_slices(const struct zarr_source *source, struct page_list *slices, struct error *error)
{
    static const struct image_reader reader = {"OME-Zarr", .read_rows = read_rows};
    struct image_page page = {.path = source->header_path,
                              .reader = &reader,
                              .store = &source->store,
                              .format = {.columns = source->array.size[0], .rows = source->array.size[1]},
                              .rows_per_decode = source->array.chunk[1],
                              .scratch_bytes = zarr_read_bytes(&source->array)};
    stored_type_describe(source->type, &page.format);
    bool ok = true;
    for (; ok && page.index_in_file < source->array.size[2]; page.index_in_file++)
        ok = page_list_add(slices, &page, error);
    return ok;
}

static void destroy(struct page_store *store)
{
    struct zarr_source *source = (struct zarr_source *)store;
    free(source->folder);
    free(source->header_path);
    free(source);
}

static bool open_finest(const char *path, const cJSON *attributes, struct zarr_source *source,
                        struct volume_facts *facts, struct error *error)
{
    const cJSON *multiscale = cJSON_GetArrayItem(member(attributes, "multiscales"), 0);
    const cJSON *dataset = cJSON_GetArrayItem(member(multiscale, "datasets"), 0);
    const char *name = cJSON_GetStringValue(member(dataset, "path"));
    if (!name)
        return REFUSE(error, "%s lists no multiscales with a dataset, so it is no OME-Zarr image", path);
    source->folder = text_format("%s%s%s", path, text_ends_with(path, "/") ? "" : "/", name);
    source->header_path = source->folder ? path_within(source->folder, ".zarray") : NULL;
    cJSON *array = NULL;
    const bool ok = (source->header_path || OUT_OF_MEMORY(error, "a path")) &&
                    read_json(source->folder, ".zarray", &array, error) &&
                    read_array(array, source, facts, error) &&
                    check_chunks(source, member(attributes, "fdkrecon"), error) &&
                    read_notes(path, member(attributes, "fdkrecon"), facts, error);
    if (ok)
        read_placement(multiscale, dataset, facts);
    cJSON_Delete(array);
    return ok;
}

bool zarr_index(const char *path, struct volume_facts *facts, struct page_list *slices, struct error *error)
{
    struct zarr_source *source = malloc(sizeof *source);
    if (!source)
        return OUT_OF_MEMORY(error, path);
    *source = (struct zarr_source){.store = {slices->stores, destroy}};
    slices->stores = &source->store;
    cJSON *attributes = NULL;
    const bool ok = read_json(path, ".zattrs", &attributes, error) &&
                    open_finest(path, attributes, source, facts, error) && add_slices(source, slices, error);
    cJSON_Delete(attributes);
    return ok;
}
