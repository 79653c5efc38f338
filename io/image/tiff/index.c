/* Lists the pages of a TIFF file, and finds those that can be read without libtiff. */
#include "io/image/page.h"
#include "io/image/pixel_array.h"
#include "io/image/tiff/source.h"
#include "io/text/header.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What a codec allocates for its tables and window, beside the blocks. */
#define CODEC_BYTES (1 * MIB)

static bool recognises(const struct file_start *start)
{
    static const char marks[][4] = {
        {'I', 'I', 42, 0}, {'I', 'I', 43, 0}, {'M', 'M', 0, 42}, {'M', 'M', 0, 43}};
    for (int i = 0; i < COUNT_OF(marks); i++)
        if (memcmp(start->text, marks[i], sizeof marks[i]) == 0)
            return true;
    return false;
}

struct block_summary {
    uint32_t count;
    uint64_t largest_bytes;
    bool is_back_to_back;
};

/* A generous bound on a codec's compression ratio. The newer codecs store a blank block in a few bytes. */
static uint64_t best_ratio(int compression)
{
    const bool is_classic = compression == COMPRESSION_LZW || compression == COMPRESSION_PACKBITS ||
                            compression == COMPRESSION_DEFLATE || compression == COMPRESSION_ADOBE_DEFLATE;
    return is_classic ? 1 << 12 : 1 << 20;
}

/* A half-written file opens, and its first blocks read well, so every block is checked against its size. */
static bool check_blocks(const struct tiff_source *source, const struct tiff_layout *layout,
                         struct block_summary *summary, struct error *error)
{
    TIFF *tiff = source->tiff;
    *summary =
        (struct block_summary){.count = layout->is_tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff),
                               .is_back_to_back = true};
    const uint32_t strips_per_plane = (uint32_t)divide_up(layout->format.rows, layout->block_rows);
    uint64_t previous_end = 0;
    for (uint32_t i = 0; i < summary->count; i++) {
        const uint64_t offset = TIFFGetStrileOffset(tiff, i), stated_bytes = TIFFGetStrileByteCount(tiff, i);
        const int first_row = layout->is_tiled ? 0 : (int)(i % strips_per_plane) * layout->block_rows;
        const int rows = layout->is_tiled ? layout->block_rows
                                          : int_min(layout->block_rows, layout->format.rows - first_row);
        const uint64_t decoded_bytes = (uint64_t)rows * layout->block_row_bytes;
        const uint64_t bytes = layout->compression == COMPRESSION_NONE ? decoded_bytes : stated_bytes;
        if (!input_holds(&source->file, offset, bytes, error))
            return false;
        if (offset == 0 || stated_bytes == 0 || stated_bytes < bytes)
            return REFUSE(
                error,
                "%s is damaged or unfinished (some of its pixels are missing); copy or export it again",
                page_name(source->file.path, source->page).text);
        if (!image_check_ratio(source->file.path, &layout->format, decoded_bytes, bytes,
                               best_ratio(layout->compression), error))
            return false;
        summary->largest_bytes = size_max(summary->largest_bytes, bytes);
        summary->is_back_to_back &= i == 0 || offset == previous_end;
        previous_end = offset + bytes;
    }
    return tiff_source_check(source, summary->count > 0, error);
}

/* Whether its strips are whole rows of whole numbers, and nothing else. */
static bool is_uncoded_grey(const struct tiff_layout *layout)
{
    return layout->stored.bits % 8 == 0 && layout->colours == 1 && layout->interleaved == 1 &&
           !layout->is_tiled && layout->compression == COMPRESSION_NONE && !layout->has_palette &&
           !layout->is_mirrored && !layout->is_upside_down && !layout->is_bit_reversed;
}

static bool describe_page(const struct tiff_source *source, struct image_page *page, struct error *error)
{
    struct tiff_layout layout;
    struct block_summary summary;
    if (!tiff_source_layout(source, &layout, error) || !check_blocks(source, &layout, &summary, error))
        return false;
    *page = (struct image_page){
        .path = source->file.path,
        .format = layout.format,
        .index_in_file = source->page,
        .locator = TIFFCurrentDirOffset(source->tiff),
        .is_plain = summary.is_back_to_back && is_uncoded_grey(&layout) &&
                    !stored_type_needs_conversion(layout.stored),
        .is_white_zero = layout.is_white_zero,
        .rows_per_decode = 1,
    };
    if (page->is_plain) {
        page->plain_offset = TIFFGetStrileOffset(source->tiff, 0);
        page->is_byte_swapped = layout.is_byte_swapped;
    } else {
        const uint64_t table_bytes = 2 * sizeof(uint64_t) * summary.count;
        page->rows_per_decode = int_min(layout.block_rows, layout.format.rows);
        page->scratch_bytes =
            size_times3((uint64_t)layout.planes, (uint64_t)layout.block_rows, layout.block_row_bytes) +
            layout.block_row_bytes + summary.largest_bytes + table_bytes + CODEC_BYTES;
    }
    return true;
}

static bool is_thumbnail(TIFF *tiff)
{
    uint32_t kind = 0;
    return TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind) && (kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK));
}

/* libtiff takes a link that is cut off for the end of the chain, which would lose the later pages. */
static bool check_last_link(const struct tiff_source *source, struct error *error)
{
    unsigned char bytes[8];
    if (!input_read(&source->file, 0, bytes, 4, error))
        return false;
    /* libtiff has TIFFIsBigTIFF() only from 4.4 on. */
    const bool is_big_endian = TIFFIsBigEndian(source->tiff);
    const bool is_big = bytes[is_big_endian ? 3 : 2] == TIFF_VERSION_BIG;
    const size_t count_bytes = is_big ? 8 : 2, entry_bytes = is_big ? 20 : 12, link_bytes = is_big ? 8 : 4;
    const uint64_t offset = TIFFCurrentDirOffset(source->tiff);
    if (!input_read(&source->file, offset, bytes, count_bytes, error))
        return false;
    uint64_t entries = 0;
    for (size_t i = 0; i < count_bytes; i++)
        entries = entries << 8 | bytes[is_big_endian ? i : count_bytes - 1 - i];
    return input_holds(&source->file, offset, count_bytes + entries * entry_bytes + link_bytes, error);
}

/* The image's description if it opens with `start`; else an empty text. */
static const char *description_with(TIFF *tiff, const char *start)
{
    const char *text = NULL;
    return TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text) && strncmp(text, start, strlen(start)) == 0
               ? text
               : "";
}

/* ImageJ gives the number of images, and tifffile the shape of its array. */
static uint64_t described_page_count(TIFF *tiff, const struct image_format *format)
{
    static const char shape_key[] = "\"shape\": ";
    const char *json = description_with(tiff, "{"), *shape = strstr(json, shape_key);
    const char *images = header_value(description_with(tiff, "ImageJ"), "images");
    if (!shape || !strstr(json, "\"truncated\": true"))
        return images ? strtoull(images, NULL, 10) : 0;
    uint64_t pixels = 1;
    char *end = NULL;
    for (const char *at = shape + strlen(shape_key); *at == '[' || *at == ','; at = end)
        pixels = size_times(pixels, strtoull(at + 1, &end, 10));
    return pixels / ((uint64_t)format->columns * (uint64_t)format->rows);
}

/* Past 4 GB, ImageJ writes one directory and then every image back to back, with their number in the
 * description; tifffile does so on request. This replaces that directory's page, the list's last, with all of
 * them. */
static bool add_described_pages(const struct tiff_source *source, struct page_list *list, struct error *error)
{
    const struct image_page first = list->pages[list->count - 1];
    const uint64_t count = described_page_count(source->tiff, &first.format);
    const uint64_t offset = TIFFGetStrileOffset(source->tiff, 0), last = TIFFNumberOfStrips(source->tiff) - 1;
    const uint64_t end = TIFFGetStrileOffset(source->tiff, (uint32_t)last) +
                         TIFFGetStrileByteCount(source->tiff, (uint32_t)last);

    /* Tools that split a stack copy its description to each single page. */
    if (count < 2 || TIFFIsTiled(source->tiff) || first.locator > offset || end + 1 >= source->file.bytes)
        return true;
    struct tiff_layout layout;
    struct block_summary summary;
    if (!tiff_source_layout(source, &layout, error) || !check_blocks(source, &layout, &summary, error))
        return false;
    if (!summary.is_back_to_back || !is_uncoded_grey(&layout))
        return REFUSE(error,
                      "%s is an ImageJ stack of a kind that cannot be read; save it as 16-bit or 32-bit grey",
                      first.path);
    const struct pixel_array array = {.columns = first.format.columns,
                                      .rows = first.format.rows,
                                      .pages = count,
                                      .type = layout.stored,
                                      .offset = offset,
                                      .is_big_endian = TIFFIsBigEndian(source->tiff),
                                      .may_have_trailer = true};
    const int place = --list->count;
    if (!pixel_array_index(first.path, &source->file, &array, list, error))
        return false;
    list->pages[place].is_white_zero = first.is_white_zero;
    return true;
}

static bool index_pages(struct tiff_source *source, struct page_list *list, struct error *error)
{
    const bool has_one_directory = TIFFLastDirectory(source->tiff);
    for (;;) {
        /* Some detectors mark their only image as a reduced one. */
        if (has_one_directory || !is_thumbnail(source->tiff)) {
            struct image_page page;
            if (!describe_page(source, &page, error) || !page_list_add(list, &page, error))
                return false;
            source->page++;
        }
        if (TIFFLastDirectory(source->tiff))
            break;
        if (!tiff_source_check(source, TIFFReadDirectory(source->tiff), error))
            return false;
    }
    if (source->page == 0)
        return REFUSE(error, "%s holds only thumbnails; export the full images", source->file.path);
    return check_last_link(source, error) && (!has_one_directory || add_described_pages(source, list, error));
}

static bool index_file(const struct input_file *file, struct page_list *list, struct error *error)
{
    struct tiff_source source;
    if (!tiff_source_attach(file, 0, &source, error))
        return false;
    const bool ok = index_pages(&source, list, error);
    tiff_source_close(&source);
    return ok;
}

static bool read_rows(const struct image_page *page, const struct input_file *file, struct span rows,
                      void *samples, struct error *error)
{
    return (page->store ? pixel_array_read_rows : tiff_decode_rows)(page, file, rows, samples, error);
}

/* Only ImageJ's unit is trusted: most programs fill the resolution tags with 72 or 300 dots an inch. */
static double imagej_unit_mm(const char *description)
{
    static const struct {
        const char *name;
        double mm;
    } units[] = {{"cm", 10}, {"mm", 1}, {"um", 1e-3}, {"micron", 1e-3}, {"\\u00B5m", 1e-3}};
    for (int i = 0; i < COUNT_OF(units); i++)
        if (header_value_is(description, "unit", units[i].name))
            return units[i].mm;
    return 0;
}

static bool read_spacing(const char *path, double spacing_mm[3], struct error *error)
{
    static const uint32_t tags[] = {TIFFTAG_XRESOLUTION, TIFFTAG_YRESOLUTION};
    struct tiff_source source;
    if (!tiff_source_open(path, &source, error))
        return false;
    const char *description = description_with(source.tiff, "ImageJ");
    const double unit_mm = imagej_unit_mm(description);
    /* As in ImageJ, tags in centimetres may stand beside a description in micrometres. */
    uint16_t tag_unit = RESUNIT_NONE;
    TIFFGetField(source.tiff, TIFFTAG_RESOLUTIONUNIT, &tag_unit);
    const double tag_unit_mm = tag_unit == RESUNIT_CENTIMETER && unit_mm == 1e-3 ? 10 : unit_mm;
    for (int axis = 0; axis < COUNT_OF(tags); axis++) {
        float pixels_per_unit = 0;
        if (TIFFGetField(source.tiff, tags[axis], &pixels_per_unit) && pixels_per_unit > 0)
            spacing_mm[axis] = tag_unit_mm / pixels_per_unit;
    }
    double page_units = 0;
    if (header_numbers(description, "spacing", 1, &page_units) && isfinite(unit_mm * page_units))
        spacing_mm[2] = unit_mm * page_units;
    tiff_source_close(&source);
    return true;
}

const struct image_reader tiff_reader = {
    .name = "TIFF",
    .endings = {".tif", ".tiff"},
    .recognises = recognises,
    .index = index_file,
    .read_rows = read_rows,
    .read_spacing = read_spacing,
};
