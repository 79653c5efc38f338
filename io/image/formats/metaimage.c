/* Reads ITK's MetaImage: one image or a stack, after the header (.mha) or in a file of its own (.mhd). Rows
 * come in the order stored, whatever the header says of their place in space. */
#include "core/text.h"
#include "io/image/page.h"
#include "io/image/pixel_array.h"
#include "io/text/header.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* ITK copies a source's tags into the header, which can make it long. */
enum { USUAL_HEADER_BYTES = 4 << 10, MOST_DIMENSIONS = 10 };

struct metaimage_header {
    uint32_t size[3]; /* columns, rows, pages */
    int channels;
    char element_type[32];
    bool is_text, is_big_endian, is_compressed;
    uint64_t compressed_bytes; /* 0 if it is not stated */
    int64_t skipped_bytes;     /* at the start of the data's file; -1 if the pixels are its last bytes */
    char data_name[1024];      /* empty if the pixels follow the header */
    uint64_t bytes;            /* of the header itself */
    struct image_placement placement;
};

/* A header's text, up to the line that ends it. */
struct fields {
    const char *path, *text;
};

/* MET_LONG has 32 bits on every platform. */
static const struct {
    const char *name;
    struct stored_type type;
} element_types[] = {
    {"MET_UCHAR", {NUMBER_UNSIGNED, 8}},       {"MET_CHAR", {NUMBER_SIGNED, 8}},
    {"MET_USHORT", {NUMBER_UNSIGNED, 16}},     {"MET_SHORT", {NUMBER_SIGNED, 16}},
    {"MET_UINT", {NUMBER_UNSIGNED, 32}},       {"MET_INT", {NUMBER_SIGNED, 32}},
    {"MET_ULONG", {NUMBER_UNSIGNED, 32}},      {"MET_LONG", {NUMBER_SIGNED, 32}},
    {"MET_ULONG_LONG", {NUMBER_UNSIGNED, 64}}, {"MET_LONG_LONG", {NUMBER_SIGNED, 64}},
    {"MET_FLOAT", {NUMBER_FLOAT, 32}},         {"MET_DOUBLE", {NUMBER_FLOAT, 64}},
};

static const char *after_mark(const char *text)
{
    return text +
           (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0);
}

/* Whether the file starts with one of MetaImage's keys. */
static bool recognises(const struct file_start *start)
{
    static const char keys[] =
        " ObjectType NDims DimSize ElementType ElementNumberOfChannels BinaryData ElementByteOrderMSB "
        "BinaryDataByteOrderMSB CompressedData CompressedDataSize HeaderSize ElementSize ElementSpacing "
        "Offset Origin Position TransformMatrix Orientation Rotation ElementDataFile Comment Name Modality ";
    const char *name = after_mark(start->text);
    name += strspn(name, BLANKS "\n");
    const int length = (int)strcspn(name, BLANKS "=:\n");
    const char sign = name[length + strspn(name + length, BLANKS)];
    return (sign == '=' || sign == ':') && strstr(keys, text_short(" %.*s ", length, name).text);
}

/* The value on the key's last line, or NULL. Case matters, since a source's tags may have any name. */
static const char *value_of(const struct fields *fields, const char *key)
{
    const char *last = NULL;
    for (const char *at = fields->text; (at = header_exact_value(at, key)); at = strchr(at, '\n'))
        last = at;
    return last;
}

/* Of two spellings of a key, the one that stands later in the header. */
static const char *later_key(const struct fields *fields, const char *key, const char *other_key)
{
    const char *value = value_of(fields, key), *other = value_of(fields, other_key);
    return other && (!value || other > value) ? other_key : key;
}

static bool refuse_value(const struct fields *fields, const char *key, const char *wanted,
                         struct error *error)
{
    const char *value = value_of(fields, key);
    return REFUSE(error, "%s has %s = %.*s; it must be %s", fields->path, key,
                  int_min(header_value_length(value), 60), value, wanted);
}

/* Leaves `numbers` alone if the key is absent. Like ITK, passes over any beyond `count`. */
static bool read_numbers(const struct fields *fields, const char *key, int count, double *numbers,
                         struct error *error)
{
    const char *value = value_of(fields, key), *at = value;
    for (int i = 0; value && i < count; i++) {
        char *end = NULL;
        numbers[i] = strtod(at, &end);
        if (end == at || end > value + header_value_length(value) || !isfinite(numbers[i]) ||
            !strchr(BLANKS "\n", *end))
            return refuse_value(fields, key, text_short("%d number%s", count, count > 1 ? "s" : "").text,
                                error);
        at = end;
    }
    return true;
}

static bool read_whole_numbers(const struct fields *fields, const char *key, int count, double low,
                               double high, double *numbers, struct error *error)
{
    if (!read_numbers(fields, key, count, numbers, error))
        return false;
    for (int i = 0; i < count; i++)
        if (numbers[i] != floor(numbers[i]) || numbers[i] < low || numbers[i] > high)
            return refuse_value(fields, key, text_short("whole, and from %.0f to %.0f", low, high).text,
                                error);
    return true;
}

static bool read_flag(const struct fields *fields, const char *key, bool *flag, struct error *error)
{
    const char *value = value_of(fields, key);
    if (!value)
        return true;
    *flag = strspn(value, "Tt1");
    return *flag || strspn(value, "Ff0") || refuse_value(fields, key, "True or False", error);
}

static bool read_size(const struct fields *fields, int dimensions, struct metaimage_header *header,
                      struct error *error)
{
    double size[MOST_DIMENSIONS] = {1, 1, 1}, channels = 1;
    if (!read_whole_numbers(fields, "DimSize", dimensions, 1, INT_MAX, size, error) ||
        !read_whole_numbers(fields, "ElementNumberOfChannels", 1, 1, INT_MAX, &channels, error))
        return false;
    header->channels = (int)channels;
    for (int axis = 0; axis < 3; axis++)
        header->size[axis] = (uint32_t)size[axis];
    for (int axis = 3; axis < dimensions; axis++)
        if (size[axis] != 1)
            return refuse_value(fields, "DimSize", "that of one image or one stack of images", error);
    return true;
}

static bool read_storage(const struct fields *fields, struct metaimage_header *header, struct error *error)
{
    const double most_bytes = 0x1p53;
    double compressed_bytes = 0, skipped_bytes = 0;
    bool is_binary = true;
    if (!read_flag(fields, "BinaryData", &is_binary, error) ||
        !read_flag(fields, "ElementByteOrderMSB", &header->is_big_endian, error) ||
        !read_flag(fields, "BinaryDataByteOrderMSB", &header->is_big_endian, error) ||
        !read_flag(fields, "CompressedData", &header->is_compressed, error) ||
        !read_whole_numbers(fields, "CompressedDataSize", 1, 0, most_bytes, &compressed_bytes, error) ||
        !read_whole_numbers(fields, "HeaderSize", 1, -1, most_bytes, &skipped_bytes, error))
        return false;
    header->is_text = !is_binary;
    header->compressed_bytes = (uint64_t)compressed_bytes;
    header->skipped_bytes = (int64_t)skipped_bytes;
    const char *type = value_of(fields, "ElementType"), *name = value_of(fields, "ElementDataFile");
    snprintf(header->element_type, sizeof header->element_type, "%.*s", header_value_length(type), type);

    const int length =
        snprintf(header->data_name, sizeof header->data_name, "%.*s", header_value_length(name), name);
    if (length == 0 || length >= (int)sizeof header->data_name)
        return refuse_value(fields, "ElementDataFile", "LOCAL or a file's name", error);
    if (strcasecmp(header->data_name, "LOCAL") == 0)
        header->data_name[0] = '\0';
    return true;
}

static bool read_placement(const struct fields *fields, int dimensions, struct image_placement *placement,
                           struct error *error)
{
    double spacing[MOST_DIMENSIONS] = {1, 1, 1}, origin[MOST_DIMENSIONS] = {0};
    double matrix[MOST_DIMENSIONS * MOST_DIMENSIONS] = {0};
    const char *spacing_key = value_of(fields, "ElementSpacing") ? "ElementSpacing" : "ElementSize";
    const char *origin_key = later_key(fields, later_key(fields, "Offset", "Origin"), "Position");
    const char *matrix_key =
        later_key(fields, later_key(fields, "TransformMatrix", "Orientation"), "Rotation");
    if (!read_numbers(fields, spacing_key, dimensions, spacing, error) ||
        !read_numbers(fields, origin_key, dimensions, origin, error) ||
        !read_numbers(fields, matrix_key, dimensions * dimensions, matrix, error))
        return false;
    const int stated_axes = value_of(fields, matrix_key) ? dimensions : 0;
    for (int axis = 0; axis < 3; axis++) {
        placement->spacing_mm[axis] = spacing[axis];
        placement->origin_mm[axis] = origin[axis];
        for (int i = 0; i < 3; i++)
            placement->direction[axis][i] =
                int_max(axis, i) < stated_axes ? matrix[axis * dimensions + i] : axis == i;
    }
    return true;
}

static bool read_fields(const struct fields *fields, struct metaimage_header *header, struct error *error)
{
    static const char *const required[] = {"NDims", "DimSize", "ElementType", "ElementDataFile"};
    const char *object = value_of(fields, "ObjectType");
    if (object && strcasecmp(text_short("%.*s", header_value_length(object), object).text, "Image") != 0)
        return refuse_value(fields, "ObjectType", "Image", error);
    for (int i = 0; i < COUNT_OF(required); i++)
        if (!value_of(fields, required[i]))
            return REFUSE(error,
                          "%s is not a complete MetaImage (its header lacks %s); copy or export it again",
                          fields->path, required[i]);
    double dimensions = 0;
    return read_whole_numbers(fields, "NDims", 1, 2, MOST_DIMENSIONS, &dimensions, error) &&
           read_size(fields, (int)dimensions, header, error) && read_storage(fields, header, error) &&
           read_placement(fields, (int)dimensions, &header->placement, error);
}

/* Ends `text` after the line that ends a header. Gives the header's length, or 0 if it has no such line. */
static size_t cut_header(char *text, bool is_whole_file)
{
    const char *name = header_exact_value(after_mark(text), "ElementDataFile");
    const size_t end = name ? (size_t)(name - text) + strcspn(name, "\n") : 0;
    const size_t bytes = end + (name && text[end]);
    if (name && (text[end] || is_whole_file)) {
        text[end] = '\0';
        return bytes;
    }
    /* The last line may be incomplete, so it is dropped. */
    char *last_line = is_whole_file ? NULL : strrchr(text, '\n');
    if (last_line)
        *last_line = '\0';
    return 0;
}

static bool read_header(const char *path, struct metaimage_header *header, struct error *error)
{
    *header = (struct metaimage_header){0};
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    static const size_t limits[] = {USUAL_HEADER_BYTES, HEADER_TEXT_BYTES};
    char *text = NULL;
    bool ok = true, fills_limit = false;
    for (int i = 0; ok && header->bytes == 0 && i < COUNT_OF(limits); i++) {
        free(text);
        text = input_read_text(&file, limits[i], error);
        ok = text;
        fills_limit = ok && strlen(text) == limits[i];
        header->bytes = ok ? cut_header(text, file.bytes <= limits[i]) : 0;
    }
    if (header->bytes == 0 && fills_limit && file.bytes > HEADER_TEXT_BYTES)
        ok = REFUSE(error, "%s has a header longer than the limit of %s; remove its comments and tags", path,
                    text_bytes(HEADER_TEXT_BYTES).text);
    ok = ok && read_fields(&(struct fields){path, after_mark(text)}, header, error);
    free(text);
    input_close(&file);
    return ok;
}

/* A new string: the path of the file that holds the pixels of the header at `path`. NULL if memory is out. */
static char *data_path_of(const char *path, const struct metaimage_header *header)
{
    const char *name = header->data_name[0] ? header->data_name : path_name(path);
    return text_format("%.*s%s", name[0] == '/' ? 0 : (int)(path_name(path) - path), path, name);
}

bool image_read_placement(const char *path, struct image_placement *placement, struct error *error)
{
    struct metaimage_header header;
    if (!read_header(path, &header, error))
        return false;
    *placement = header.placement;
    return true;
}

static bool find_type(const char *path, const char *name, struct stored_type *type, struct error *error)
{
    for (int i = 0; i < COUNT_OF(element_types); i++)
        if (strcasecmp(name, element_types[i].name) == 0) {
            *type = element_types[i].type;
            return true;
        }
    return REFUSE(error,
                  "%s has ElementType = %s, which cannot be read; export it as MET_USHORT or MET_FLOAT", path,
                  name);
}

static bool describe_array(const char *path, const struct metaimage_header *header, struct pixel_array *array,
                           struct error *error)
{
    if (header->channels > 1)
        return REFUSE(error, "%s has %d channels, as a colour image does; " GREY_ADVICE, path,
                      header->channels);
    if (header->is_text)
        return REFUSE(error, "%s holds its pixels as text (BinaryData = False); export it as binary", path);
    *array = (struct pixel_array){.columns = (int)header->size[0],
                                  .rows = (int)header->size[1],
                                  .pages = header->size[2],
                                  .is_big_endian = header->is_big_endian,
                                  .is_compressed = header->is_compressed};
    return image_check_size(path, header->size[0], header->size[1], error) &&
           find_type(path, header->element_type, &array->type, error);
}

/* HeaderSize counts from the start of the file that holds the pixels, even if that is the header's own. */
static bool locate_pixels(const struct metaimage_header *header, const struct input_file *data,
                          struct pixel_array *array, struct error *error)
{
    const uint64_t bytes = header->is_compressed ? header->compressed_bytes
                                                 : size_times(pixel_array_page_bytes(array), array->pages);
    array->offset = header->data_name[0] ? 0 : header->bytes;
    if (header->skipped_bytes > 0)
        array->offset = size_max(array->offset, (uint64_t)header->skipped_bytes);
    if (!input_holds(data, array->offset, bytes, error))
        return false;
    if (header->skipped_bytes < 0 && bytes > 0)
        array->offset = data->bytes - bytes;
    return true;
}

static bool index_data(const char *path, const char *data_path, const struct metaimage_header *header,
                       struct pixel_array *array, struct page_list *list, struct error *error)
{
    struct input_file data;
    if (!input_open(data_path, &data, error))
        return false;
    const int first = list->count;
    struct file_stamp stamp;
    const bool is_detached = header->data_name[0];
    const bool ok = (!is_detached || file_stamp_take(&data, &stamp, error)) &&
                    locate_pixels(header, &data, array, error) &&
                    pixel_array_index(path, &data, array, list, error);
    if (ok && is_detached)
        page_list_stamp(list, first, &stamp);
    input_close(&data);
    return ok;
}

/* "LIST", or a format for printf with the numbers to put in it. */
static bool names_several_files(const char *name)
{
    return strcmp(name, "LIST") == 0 || strncmp(name, "LIST ", strlen("LIST ")) == 0 || strchr(name, '%');
}

static bool index_file(const struct input_file *file, struct page_list *list, struct error *error)
{
    const char *path = file->path;
    struct metaimage_header header;
    struct pixel_array array;
    if (!read_header(path, &header, error) || !describe_array(path, &header, &array, error))
        return false;
    char *data_path = data_path_of(path, &header);
    bool ok = data_path || OUT_OF_MEMORY(error, "a path");
    if (ok && names_several_files(header.data_name) && !path_exists(data_path))
        ok = REFUSE(error,
                    "%s spreads its pixels over several files (ElementDataFile = %.100s); name those files "
                    "instead, and describe them with projections.raw",
                    path, header.data_name);
    else if (ok && !index_data(path, data_path, &header, &array, list, error))
        ok = header.data_name[0] ? WITHIN(error, "%s", path) : false;
    free(data_path);
    return ok;
}

static bool read_spacing(const char *path, double spacing_mm[3], struct error *error)
{
    struct metaimage_header header;
    if (!read_header(path, &header, error))
        return false;
    memcpy(spacing_mm, header.placement.spacing_mm, sizeof header.placement.spacing_mm);
    return true;
}

static bool find_data_file(const char *path, char **data_path, struct error *error)
{
    struct metaimage_header header = {0};
    if (text_ends_with(path, ".mhd") && !read_header(path, &header, error))
        return false;
    *data_path = header.data_name[0] ? data_path_of(path, &header) : NULL;
    return *data_path || !header.data_name[0] || OUT_OF_MEMORY(error, "a path");
}

const struct image_reader metaimage_reader = {
    .name = "MetaImage",
    .endings = {".mha", ".mhd"},
    .recognises = recognises,
    .trusts_ending = true, /* the header may start with a key of its writer's own */
    .index = index_file,
    .read_rows = pixel_array_read_rows,
    .awaits_check = pixel_array_awaits_check,
    .read_spacing = read_spacing,
    .find_data_file = find_data_file,
};
