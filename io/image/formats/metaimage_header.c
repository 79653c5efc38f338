#include "io/image/formats/metaimage_header.h"

#include "core/text.h"
#include "io/file/file.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* ITK copies a source's tags into the header, which can make it long. */
enum { USUAL_HEADER_BYTES = 4 << 10, LONGEST_HEADER_BYTES = 1 << 20, MOST_DIMENSIONS = 10 };

enum key {
    KEY_OBJECT,
    KEY_DIMENSIONS,
    KEY_SIZE,
    KEY_TYPE,
    KEY_CHANNELS,
    KEY_BINARY,
    KEY_ELEMENT_ORDER,
    KEY_DATA_ORDER,
    KEY_COMPRESSED,
    KEY_COMPRESSED_BYTES,
    KEY_SKIPPED_BYTES,
    KEY_ELEMENT_SIZE,
    KEY_SPACING,
    KEY_ORIGIN,
    KEY_DIRECTION,
    KEY_DATA_FILE,
    KEY_UNUSED,
    KEY_COUNT
};

/* A key's first spelling is the one that messages use. */
static const struct spelling {
    const char *name;
    enum key key;
} spellings[] = {
    {"ObjectType", KEY_OBJECT},
    {"NDims", KEY_DIMENSIONS},
    {"DimSize", KEY_SIZE},
    {"ElementType", KEY_TYPE},
    {"ElementNumberOfChannels", KEY_CHANNELS},
    {"BinaryData", KEY_BINARY},
    {"ElementByteOrderMSB", KEY_ELEMENT_ORDER},
    {"BinaryDataByteOrderMSB", KEY_DATA_ORDER},
    {"CompressedData", KEY_COMPRESSED},
    {"CompressedDataSize", KEY_COMPRESSED_BYTES},
    {"HeaderSize", KEY_SKIPPED_BYTES},
    {"ElementSize", KEY_ELEMENT_SIZE},
    {"ElementSpacing", KEY_SPACING},
    {"Offset", KEY_ORIGIN},
    {"Origin", KEY_ORIGIN},
    {"Position", KEY_ORIGIN},
    {"TransformMatrix", KEY_DIRECTION},
    {"Orientation", KEY_DIRECTION},
    {"Rotation", KEY_DIRECTION},
    {"ElementDataFile", KEY_DATA_FILE},
    {"Comment", KEY_UNUSED},
    {"Name", KEY_UNUSED},
    {"Modality", KEY_UNUSED},
};

struct fields {
    const char *path;
    const char *values[KEY_COUNT]; /* NULL where the key is absent */
    int dimensions;
};

static const char *key_name(enum key key)
{
    const struct spelling *spelling = spellings;
    while (spelling->key != key)
        spelling++;
    return spelling->name;
}

/* The length of "KEY = " at the start of a line, or 0 if it has no known key. */
static size_t read_key(const char *line, enum key *key)
{
    const char *name = line + strspn(line, BLANKS);
    const size_t length = strcspn(name, BLANKS "=:\n");
    const char *sign = name + length + strspn(name + length, BLANKS);
    for (int i = 0; (*sign == '=' || *sign == ':') && i < COUNT_OF(spellings); i++)
        if (strlen(spellings[i].name) == length && strncmp(name, spellings[i].name, length) == 0) {
            *key = spellings[i].key;
            return (size_t)(sign + 1 - line) + strspn(sign + 1, BLANKS);
        }
    return 0;
}

static size_t mark_length(const char *text)
{
    return strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;
}

bool metaimage_starts_header(const char *text)
{
    enum key key;
    text += mark_length(text);
    return read_key(text + strspn(text, BLANKS "\n"), &key) > 0;
}

/* Cuts `text` into values, up to the key that ends a header. Gives the header's length, or 0 if it has no
 * end. */
static size_t split_fields(char *text, bool is_whole_file, struct fields *fields)
{
    for (char *line = text + mark_length(text); *line;) {
        char *end = line + strcspn(line, "\n");
        if (!*end && !is_whole_file)
            break;
        char *next = *end ? end + 1 : end;
        while (end > line && strchr(BLANKS, end[-1]))
            end--;
        *end = '\0';
        enum key key = KEY_UNUSED;
        const size_t length = read_key(line, &key);
        fields->values[key] = line + length;
        if (key == KEY_DATA_FILE)
            return (size_t)(next - text);
        line = next;
    }
    return 0;
}

static bool refuse_value(const struct fields *fields, enum key key, const char *wanted, struct error *error)
{
    return REFUSE(error, "%s has %s = %.60s; it must be %s", fields->path, key_name(key), fields->values[key],
                  wanted);
}

/* Leaves `numbers` alone if the key is absent. Like ITK, passes over any beyond `count`. */
static bool read_numbers(const struct fields *fields, enum key key, int count, double *numbers,
                         struct error *error)
{
    const char *text = fields->values[key];
    for (int i = 0; text && i < count; i++) {
        char *end = NULL;
        numbers[i] = strtod(text, &end);
        if (end == text || !isfinite(numbers[i]) || (*end && !strchr(BLANKS, *end))) {
            char wanted[32];
            snprintf(wanted, sizeof wanted, "%d number%s", count, count > 1 ? "s" : "");
            return refuse_value(fields, key, wanted, error);
        }
        text = end;
    }
    return true;
}

static bool read_whole_numbers(const struct fields *fields, enum key key, int count, double low, double high,
                               double *numbers, struct error *error)
{
    if (!read_numbers(fields, key, count, numbers, error))
        return false;
    for (int i = 0; fields->values[key] && i < count; i++)
        if (numbers[i] != floor(numbers[i]) || numbers[i] < low || numbers[i] > high) {
            char wanted[64];
            snprintf(wanted, sizeof wanted, "whole, and from %.0f to %.0f", low, high);
            return refuse_value(fields, key, wanted, error);
        }
    return true;
}

static bool read_flag(const struct fields *fields, enum key key, bool *flag, struct error *error)
{
    const char *text = fields->values[key];
    if (!text)
        return true;
    *flag = text[0] && strchr("Tt1", text[0]);
    return *flag || (text[0] && strchr("Ff0", text[0])) || refuse_value(fields, key, "True or False", error);
}

static bool read_size(struct fields *fields, struct metaimage_header *header, struct error *error)
{
    double dimensions = 0, size[MOST_DIMENSIONS] = {1, 1, 1}, channels = 1;
    if (!read_whole_numbers(fields, KEY_DIMENSIONS, 1, 2, MOST_DIMENSIONS, &dimensions, error) ||
        !read_whole_numbers(fields, KEY_SIZE, (int)dimensions, 1, INT_MAX, size, error) ||
        !read_whole_numbers(fields, KEY_CHANNELS, 1, 1, INT_MAX, &channels, error))
        return false;
    fields->dimensions = (int)dimensions;
    header->channels = (int)channels;
    for (int axis = 0; axis < 3; axis++)
        header->size[axis] = (uint32_t)size[axis];
    for (int axis = 3; axis < fields->dimensions; axis++)
        if (size[axis] != 1)
            return refuse_value(fields, KEY_SIZE, "that of one image or one stack of images", error);
    return true;
}

static bool read_storage(const struct fields *fields, struct metaimage_header *header, struct error *error)
{
    const double most_bytes = 0x1p53;
    double compressed_bytes = 0, skipped_bytes = 0;
    bool is_binary = true;
    if (!read_flag(fields, KEY_BINARY, &is_binary, error) ||
        !read_flag(fields, KEY_ELEMENT_ORDER, &header->is_big_endian, error) ||
        !read_flag(fields, KEY_DATA_ORDER, &header->is_big_endian, error) ||
        !read_flag(fields, KEY_COMPRESSED, &header->is_compressed, error) ||
        !read_whole_numbers(fields, KEY_COMPRESSED_BYTES, 1, 0, most_bytes, &compressed_bytes, error) ||
        !read_whole_numbers(fields, KEY_SKIPPED_BYTES, 1, -1, most_bytes, &skipped_bytes, error))
        return false;
    header->is_text = !is_binary;
    header->compressed_bytes = (uint64_t)compressed_bytes;
    header->skipped_bytes = (int64_t)skipped_bytes;
    snprintf(header->element_type, sizeof header->element_type, "%s", fields->values[KEY_TYPE]);

    const char *name = fields->values[KEY_DATA_FILE];
    if (!name[0] || strlen(name) >= sizeof header->data_name)
        return refuse_value(fields, KEY_DATA_FILE, "LOCAL or a file's name", error);
    snprintf(header->data_name, sizeof header->data_name, "%s", strcasecmp(name, "LOCAL") == 0 ? "" : name);
    return true;
}

static bool read_placement(const struct fields *fields, struct image_placement *placement,
                           struct error *error)
{
    const int dimensions = fields->dimensions;
    double spacing[MOST_DIMENSIONS] = {1, 1, 1}, origin[MOST_DIMENSIONS] = {0};
    double matrix[MOST_DIMENSIONS * MOST_DIMENSIONS] = {0};
    const enum key spacing_key = fields->values[KEY_SPACING] ? KEY_SPACING : KEY_ELEMENT_SIZE;
    if (!read_numbers(fields, spacing_key, dimensions, spacing, error) ||
        !read_numbers(fields, KEY_ORIGIN, dimensions, origin, error) ||
        !read_numbers(fields, KEY_DIRECTION, dimensions * dimensions, matrix, error))
        return false;
    for (int axis = 0; axis < 3; axis++) {
        placement->spacing_mm[axis] = spacing[axis];
        placement->origin_mm[axis] = origin[axis];
        for (int i = 0; i < 3; i++) {
            const bool is_stated = fields->values[KEY_DIRECTION] && axis < dimensions && i < dimensions;
            placement->direction[axis][i] = is_stated ? matrix[axis * dimensions + i] : axis == i;
        }
    }
    return true;
}

static bool read_fields(struct fields *fields, struct metaimage_header *header, struct error *error)
{
    static const enum key required[] = {KEY_DIMENSIONS, KEY_SIZE, KEY_TYPE, KEY_DATA_FILE};
    if (fields->values[KEY_OBJECT] && strcasecmp(fields->values[KEY_OBJECT], "Image") != 0)
        return refuse_value(fields, KEY_OBJECT, "Image", error);
    for (int i = 0; i < COUNT_OF(required); i++)
        if (!fields->values[required[i]])
            return REFUSE(error,
                          "%s is not a complete MetaImage (its header lacks %s); copy or export it again",
                          fields->path, key_name(required[i]));
    return read_size(fields, header, error) && read_storage(fields, header, error) &&
           read_placement(fields, &header->placement, error);
}

bool metaimage_read_header(const char *path, struct metaimage_header *header, struct error *error)
{
    *header = (struct metaimage_header){0};
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    static const size_t lengths[] = {USUAL_HEADER_BYTES, LONGEST_HEADER_BYTES};
    struct fields fields;
    char *text = NULL;
    bool ok = true, is_all_text = false;
    for (int i = 0; ok && header->bytes == 0 && i < COUNT_OF(lengths); i++) {
        const size_t length = size_min(lengths[i], file.bytes);
        free(text);
        text = calloc(length + 1, 1);
        fields = (struct fields){.path = path};
        ok = (text || OUT_OF_MEMORY(error, path)) && input_read(&file, 0, text, length, error);
        is_all_text = ok && strlen(text) == length;
        header->bytes = ok ? split_fields(text, length == file.bytes, &fields) : 0;
    }
    if (ok && header->bytes == 0 && is_all_text && file.bytes > LONGEST_HEADER_BYTES)
        ok = REFUSE(error, "%s has a header longer than the limit of %s; remove its comments and tags", path,
                    text_bytes(LONGEST_HEADER_BYTES).text);
    ok = ok && read_fields(&fields, header, error);
    free(text);
    input_close(&file);
    return ok;
}

char *metaimage_data_path(const char *path, const struct metaimage_header *header)
{
    const char *name = header->data_name[0] ? header->data_name : path_name(path);
    return text_format("%.*s%s", name[0] == '/' ? 0 : (int)(path_name(path) - path), path, name);
}

bool image_read_placement(const char *path, struct image_placement *placement, struct error *error)
{
    struct metaimage_header header;
    if (!metaimage_read_header(path, &header, error))
        return false;
    *placement = header.placement;
    return true;
}
