/* Reads grey portable float maps: "Pf", the width, the height and a scale, then the rows from the bottom up.
 * The scale's sign gives the byte order; its size is ignored, so that the stored values are delivered. */
#include "io/image/page.h"
#include "io/image/pixel_array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WHITE_SPACE " \t\r\n"

struct pfm_header {
    bool is_colour;
    uint32_t size[2];
    double scale;
    size_t bytes;
};

/* Comments are not in the format, but some writers carry them over from PGM. */
static const char *skip_space(const char *text)
{
    for (text += strspn(text, WHITE_SPACE); *text == '#'; text += strspn(text, WHITE_SPACE))
        text += strcspn(text, "\n");
    return text;
}

static bool is_space(char c)
{
    return c && strchr(WHITE_SPACE, c);
}

static bool parse_header(const char *text, struct pfm_header *header)
{
    if (text[0] != 'P' || (text[1] != 'f' && text[1] != 'F') || !is_space(text[2]))
        return false;
    header->is_colour = text[1] == 'F';
    const char *at = text + 2;
    char *end = NULL;
    for (int axis = 0; axis < 2; axis++, at = end) {
        at = skip_space(at);
        header->size[axis] = (uint32_t)size_min(strtoull(at, &end, 10), UINT32_MAX);
        if (*at < '0' || *at > '9' || !is_space(*end))
            return false;
    }
    at = skip_space(at);
    header->scale = strtod(at, &end);
    /* One byte of white space ends the header. Blanks before a line break, as in "\r\n", belong to it too;
     * otherwise every float would be shifted. */
    const size_t padding = strspn(end, " \t\r");
    header->bytes = (size_t)(end - text) + (end[padding] == '\n' ? padding : 0) + 1;
    return end != at && is_space(*end) && isfinite(header->scale) && header->scale != 0;
}

/* The whole header is parsed, since "Pf" alone would match the first pixels of some raw files. */
static bool recognises(const struct file_start *start)
{
    struct pfm_header header;
    return parse_header(start->text, &header);
}

static bool index_file(const struct input_file *file, struct page_list *list, struct error *error)
{
    struct file_start start;
    struct pfm_header header;
    if (!file_start_read(file, &start, error))
        return false;
    if (!parse_header(start.text, &header))
        return REFUSE(error, "%s " CHANGED_ADVICE, file->path);
    if (header.is_colour)
        return REFUSE(error, "%s is a colour image; " GREY_ADVICE, file->path);
    if (!image_check_size(file->path, header.size[0], header.size[1], error))
        return false;
    const struct pixel_array array = {.columns = (int)header.size[0],
                                      .rows = (int)header.size[1],
                                      .pages = 1,
                                      .type = {NUMBER_FLOAT, 32},
                                      .offset = header.bytes,
                                      .is_big_endian = header.scale > 0,
                                      .is_bottom_up = true};
    return pixel_array_index(file->path, file, &array, list, error);
}

const struct image_reader pfm_reader = {
    .name = "PFM",
    .endings = {".pfm"},
    .recognises = recognises,
    .index = index_file,
    .read_rows = pixel_array_read_rows,
};
