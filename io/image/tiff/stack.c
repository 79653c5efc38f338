/* The file is laid out as ImageJ does it, which therefore opens it without walking the directories:
 *
 *     head: header, first directory, resolutions, description | every page's pixels | the other directories
 *
 * Everything is in the host's byte order. The head is written last, so an abandoned file is no TIFF. */
#include "io/image/tiff/stack.h"

#include "core/text.h"
#include "io/file/file.h"
#include "io/image/page.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tiff.h>

enum {
    RESOLUTIONS_OFFSET = 368,
    DESCRIPTION_OFFSET = 384,
    HEAD_BYTES = TIFF_STACK_HEAD_BYTES,
    MOST_ENTRIES = 15,
    DIRECTORIES_PER_WRITE = 64,
};

/* Room for one directory, kept even as TIFF demands. */
enum { CLASSIC_DIRECTORY_BYTES = 2 + 12 * MOST_ENTRIES + 4, BIG_DIRECTORY_BYTES = 8 + 20 * MOST_ENTRIES + 8 };
_Static_assert(16 + BIG_DIRECTORY_BYTES <= RESOLUTIONS_OFFSET, "the first directory must fit in the head");
_Static_assert((int)BIG_DIRECTORY_BYTES == (int)TIFF_STACK_DIRECTORY_BYTES, "callers reserve this much");

struct layout {
    bool is_big;
    uint64_t page_bytes, directories_offset, directory_bytes, file_bytes;
};

struct tiff_stack {
    int descriptor;
    const char *path;
    struct tiff_stack_shape shape; /* its texts are used only by describe() */
    struct layout layout;
    const uint64_t *deflated_bytes; /* of each page, or NULL */
    bool has_resolution;
    uint32_t pixels_per_cm[2][2]; /* x and y, each a numerator and a denominator */
    char description[HEAD_BYTES - DESCRIPTION_OFFSET];
};

static struct layout layout_as(const struct tiff_stack_shape *shape, const uint64_t *deflated_bytes,
                               bool is_big)
{
    struct layout layout = {
        .is_big = is_big,
        .page_bytes = size_times3((uint64_t)shape->columns, (uint64_t)shape->rows, sample_bytes(shape->type)),
        .directory_bytes = is_big ? BIG_DIRECTORY_BYTES : CLASSIC_DIRECTORY_BYTES,
    };
    uint64_t pixels_end =
        size_add(HEAD_BYTES, deflated_bytes ? 0 : size_times(layout.page_bytes, (uint64_t)shape->pages));
    for (int page = 0; deflated_bytes && page < shape->pages; page++)
        pixels_end += deflated_bytes[page];
    layout.directories_offset = size_add(pixels_end, shape->pages > 1 ? pixels_end % 2 : 0);
    layout.file_bytes =
        size_add(layout.directories_offset, layout.directory_bytes * (uint64_t)(shape->pages - 1));
    return layout;
}

static struct layout layout_of(const struct tiff_stack_shape *shape, const uint64_t *deflated_bytes)
{
    return layout_as(shape, deflated_bytes, layout_as(shape, deflated_bytes, false).file_bytes > UINT32_MAX);
}

uint64_t tiff_stack_file_bytes(const struct tiff_stack_shape *shape, const uint64_t *deflated_bytes)
{
    return layout_of(shape, deflated_bytes).file_bytes;
}

/* The last convergent of the continued fraction whose terms fit 31 bits; some readers take them as signed. */
static void nearest_fraction(double value, uint32_t fraction[2])
{
    value = fmin(fmax(value, 2.0 / INT32_MAX), INT32_MAX);
    double top[2] = {0, 1}, bottom[2] = {1, 0}; /* the convergent before the last, and the last */
    for (double rest = value;;) {
        const double whole = floor(rest);
        const double next_top = whole * top[1] + top[0], next_bottom = whole * bottom[1] + bottom[0];
        if (next_top > INT32_MAX || next_bottom > INT32_MAX)
            break;
        top[0] = top[1];
        top[1] = next_top;
        bottom[0] = bottom[1];
        bottom[1] = next_bottom;
        if (rest == whole)
            break;
        rest = 1 / (rest - whole);
    }
    fraction[0] = (uint32_t)top[1];
    fraction[1] = (uint32_t)bottom[1];
}

/* Only this pairing suits all readers. ITK takes the resolution tags only in cm or inches, Bio-Formats takes
 * the spacing as micrometres whatever the unit, and ImageJ converts tags in cm to no unit but um. */
static void describe(struct tiff_stack *stack, const struct tiff_stack_shape *shape)
{
    const double mm_per_cm = 10, um_per_mm = 1000;
    char *text = stack->description;
    const size_t capacity = sizeof stack->description;
    text_append(text, capacity, "ImageJ=1.11a\nimages=%d\nslices=%d\nloop=false\n", shape->pages,
                shape->pages);
    stack->has_resolution = shape->voxel_mm[0] > 0 && shape->voxel_mm[1] > 0;
    if (stack->has_resolution) {
        for (int axis = 0; axis < 2; axis++)
            nearest_fraction(mm_per_cm / shape->voxel_mm[axis], stack->pixels_per_cm[axis]);
        text_append(text, capacity, "unit=um\n");
        if (shape->voxel_mm[2] > 0)
            text_append(text, capacity, "spacing=%.12g\n", shape->voxel_mm[2] * um_per_mm);
    }
    if (shape->value_unit)
        text_append(text, capacity, "vunit=%s\n", shape->value_unit);
    if (shape->description_lines)
        text_append(text, capacity, "%s", shape->description_lines);
}

static unsigned char *put_number(unsigned char *at, uint64_t value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        at[HOST_IS_BIG_ENDIAN ? bytes - 1 - i : i] = (unsigned char)(value >> 8 * i);
    return at + bytes;
}

struct directory {
    unsigned char *next_entry;
    size_t offset_bytes; /* 4, or 8 in a BigTIFF */
    int entries;
};

/* Gives the place of the entry's value. */
static unsigned char *add_entry(struct directory *directory, int tag, TIFFDataType type, size_t count)
{
    unsigned char *at = put_number(directory->next_entry, (uint64_t)tag, 2);
    at = put_number(put_number(at, type, 2), count, directory->offset_bytes);
    directory->next_entry = at + directory->offset_bytes;
    directory->entries++;
    return at;
}

static void add_number(struct directory *directory, int tag, TIFFDataType type, uint64_t value)
{
    put_number(add_entry(directory, tag, type, 1), value, type == TIFF_SHORT ? 2 : type == TIFF_LONG ? 4 : 8);
}

static void add_resolution(struct directory *directory, const struct tiff_stack *stack, int tag, int axis)
{
    const size_t bytes = sizeof stack->pixels_per_cm[axis];
    unsigned char *value = add_entry(directory, tag, TIFF_RATIONAL, 1);
    if (stack->layout.is_big) /* a value that fits its entry must stand there */
        memcpy(value, stack->pixels_per_cm[axis], bytes);
    else
        put_number(value, RESOLUTIONS_OFFSET + (size_t)axis * bytes, directory->offset_bytes);
}

static uint64_t stored_page_bytes(const struct tiff_stack *stack, int page)
{
    return stack->deflated_bytes ? stack->deflated_bytes[page] : stack->layout.page_bytes;
}

/* For any page but the first. */
static uint64_t directory_offset(const struct tiff_stack *stack, int page)
{
    return stack->layout.directories_offset + (uint64_t)(page - 1) * stack->layout.directory_bytes;
}

/* Fills zeroed memory. Entries are in the order of their tags. */
static void put_directory(const struct tiff_stack *stack, int page, uint64_t page_offset,
                          unsigned char *start)
{
    const bool is_big = stack->layout.is_big;
    const size_t count_bytes = is_big ? 8 : 2;
    const TIFFDataType offset_type = is_big ? TIFF_LONG8 : TIFF_LONG;
    struct directory directory = {.next_entry = start + count_bytes, .offset_bytes = is_big ? 8 : 4};
    add_number(&directory, TIFFTAG_IMAGEWIDTH, TIFF_LONG, (uint64_t)stack->shape.columns);
    add_number(&directory, TIFFTAG_IMAGELENGTH, TIFF_LONG, (uint64_t)stack->shape.rows);
    add_number(&directory, TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, 8 * sample_bytes(stack->shape.type));
    add_number(&directory, TIFFTAG_COMPRESSION, TIFF_SHORT,
               stack->deflated_bytes ? COMPRESSION_ADOBE_DEFLATE : COMPRESSION_NONE);
    add_number(&directory, TIFFTAG_PHOTOMETRIC, TIFF_SHORT, PHOTOMETRIC_MINISBLACK);
    if (page == 0)
        put_number(
            add_entry(&directory, TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, strlen(stack->description) + 1),
            DESCRIPTION_OFFSET, directory.offset_bytes);
    add_number(&directory, TIFFTAG_STRIPOFFSETS, offset_type, page_offset);
    add_number(&directory, TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, 1);
    add_number(&directory, TIFFTAG_ROWSPERSTRIP, TIFF_LONG, (uint64_t)stack->shape.rows);
    add_number(&directory, TIFFTAG_STRIPBYTECOUNTS, offset_type, stored_page_bytes(stack, page));
    if (stack->has_resolution) {
        add_resolution(&directory, stack, TIFFTAG_XRESOLUTION, 0);
        add_resolution(&directory, stack, TIFFTAG_YRESOLUTION, 1);
    }
    add_number(&directory, TIFFTAG_PLANARCONFIG, TIFF_SHORT, PLANARCONFIG_CONTIG);
    if (stack->has_resolution)
        add_number(&directory, TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, RESUNIT_CENTIMETER);
    add_number(&directory, TIFFTAG_SAMPLEFORMAT, TIFF_SHORT,
               stack->shape.type == SAMPLE_FLOAT32 ? SAMPLEFORMAT_IEEEFP
               : stack->shape.is_signed            ? SAMPLEFORMAT_INT
                                                   : SAMPLEFORMAT_UINT);
    put_number(directory.next_entry, page + 1 < stack->shape.pages ? directory_offset(stack, page + 1) : 0,
               directory.offset_bytes);
    put_number(start, (uint64_t)directory.entries, count_bytes);
}

static bool write_later_directories(const struct tiff_stack *stack, struct error *error)
{
    const size_t directory_bytes = stack->layout.directory_bytes;
    uint64_t page_offset = HEAD_BYTES;
    for (int first = 1, count = 0; first < stack->shape.pages; first += count) {
        unsigned char batch[DIRECTORIES_PER_WRITE * BIG_DIRECTORY_BYTES] = {0};
        count = int_min(DIRECTORIES_PER_WRITE, stack->shape.pages - first);
        for (int i = 0; i < count; i++) {
            page_offset += stored_page_bytes(stack, first + i - 1);
            put_directory(stack, first + i, page_offset, batch + (size_t)i * directory_bytes);
        }
        if (!output_write(stack->descriptor, stack->path, directory_offset(stack, first), batch,
                          (size_t)count * directory_bytes, error))
            return false;
    }
    return true;
}

static bool write_head(const struct tiff_stack *stack, struct error *error)
{
    unsigned char head[HEAD_BYTES] = {0};
    unsigned char *at = put_number(head, HOST_IS_BIG_ENDIAN ? TIFF_BIGENDIAN : TIFF_LITTLEENDIAN, 2);
    if (stack->layout.is_big) {
        at = put_number(put_number(at, TIFF_VERSION_BIG, 2), sizeof(uint64_t), 2);
        at = put_number(at + 2, sizeof(TIFFHeaderBig), sizeof(uint64_t));
    } else {
        at = put_number(put_number(at, TIFF_VERSION_CLASSIC, 2), sizeof(TIFFHeaderClassic), sizeof(uint32_t));
    }
    put_directory(stack, 0, HEAD_BYTES, at);
    memcpy(head + RESOLUTIONS_OFFSET, stack->pixels_per_cm, sizeof stack->pixels_per_cm);
    memcpy(head + DESCRIPTION_OFFSET, stack->description, sizeof stack->description);
    return output_write(stack->descriptor, stack->path, 0, head, sizeof head, error);
}

/* Computes the file's layout, without opening it. */
static bool lay_out(const char *path, const struct tiff_stack_shape *shape, const uint64_t *deflated_bytes,
                    struct tiff_stack *stack, struct error *error)
{
    if (shape->columns <= 0 || shape->rows <= 0 || shape->pages <= 0 ||
        tiff_stack_file_bytes(shape, NULL) > INT64_MAX)
        return REFUSE(error, "%s cannot hold %d pages of %d x %d pixels", path, shape->pages, shape->columns,
                      shape->rows);
    *stack = (struct tiff_stack){.path = path,
                                 .shape = *shape,
                                 .layout = layout_of(shape, deflated_bytes),
                                 .deflated_bytes = deflated_bytes};
    describe(stack, shape);
    return true;
}

bool tiff_stack_frame(int descriptor, const char *path, const struct tiff_stack_shape *shape,
                      const uint64_t *deflated_bytes, struct error *error)
{
    struct tiff_stack stack;
    if (!lay_out(path, shape, deflated_bytes, &stack, error))
        return false;
    stack.descriptor = descriptor;
    return write_later_directories(&stack, error) && write_head(&stack, error);
}

bool tiff_stack_create(const char *path, const struct tiff_stack_shape *shape, struct tiff_stack **stack,
                       struct error *error)
{
    struct tiff_stack *made = malloc(sizeof *made);
    if (!(made || OUT_OF_MEMORY(error, path)) || !lay_out(path, shape, NULL, made, error) ||
        !output_create(path, &made->descriptor, error)) {
        free(made);
        return false;
    }
    *stack = made;
    return true;
}

bool tiff_stack_write(struct tiff_stack *stack, struct span pages, const void *samples, struct error *error)
{
    if (pages.first < 0 || pages.count < 0 || pages.count > stack->shape.pages - pages.first)
        return FAIL(error, "%s has %d pages, but %d from page %d were given", stack->path, stack->shape.pages,
                    pages.count, pages.first);
    return output_write(stack->descriptor, stack->path,
                        HEAD_BYTES + (uint64_t)pages.first * stack->layout.page_bytes, samples,
                        (size_t)pages.count * stack->layout.page_bytes, error);
}

/* Closes the file in any case, and makes a TIFF of it if all was well so far. */
static bool finish(const struct tiff_stack *stack, bool was_ok, struct error *error)
{
    const bool ok = was_ok && write_later_directories(stack, error) && write_head(stack, error);
    return os_close(stack->descriptor) ? ok : ok && FILE_ERROR(error, errno, "write", stack->path);
}

bool tiff_stack_close(struct tiff_stack *stack, struct error *error)
{
    const bool ok = finish(stack, true, error);
    free(stack);
    return ok;
}

bool tiff_stack_save(const char *path, const struct tiff_stack_shape *shape, const void *samples,
                     struct error *error)
{
    struct tiff_stack stack;
    return lay_out(path, shape, NULL, &stack, error) && output_create(path, &stack.descriptor, error) &&
           finish(&stack, tiff_stack_write(&stack, (struct span){0, shape->pages}, samples, error), error);
}
