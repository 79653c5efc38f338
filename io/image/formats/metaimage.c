/* Reads ITK's MetaImage: one image or a stack, after the header (.mha) or in a file of its own (.mhd). Rows
 * come in the order stored, whatever the header says of their place in space. */
#include "core/text.h"
#include "io/image/formats/metaimage_header.h"
#include "io/image/page.h"
#include "io/image/pixel_array.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

static bool recognises(const struct file_start *start)
{
    return metaimage_starts_header(start->text);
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
    if (!metaimage_read_header(path, &header, error) || !describe_array(path, &header, &array, error))
        return false;
    char *data_path = metaimage_data_path(path, &header);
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
    if (!metaimage_read_header(path, &header, error))
        return false;
    memcpy(spacing_mm, header.placement.spacing_mm, sizeof header.placement.spacing_mm);
    return true;
}

static bool find_data_file(const char *path, char **data_path, struct error *error)
{
    struct metaimage_header header = {0};
    if (text_ends_with(path, ".mhd") && !metaimage_read_header(path, &header, error))
        return false;
    *data_path = header.data_name[0] ? metaimage_data_path(path, &header) : NULL;
    return *data_path || !header.data_name[0] || OUT_OF_MEMORY(error, "a path");
}

const struct image_reader metaimage_reader = {
    .name = "MetaImage",
    .endings = {".mha", ".mhd"},
    .recognises = recognises,
    .trusts_ending = true, /* the header may start with a key of its writer's own */
    .index = index_file,
    .read_rows = pixel_array_read_rows,
    .read_spacing = read_spacing,
    .find_data_file = find_data_file,
};
