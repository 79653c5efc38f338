/* Reads the TIFF pages that are not plain: decodes their strips or tiles and converts the samples. */
#include "io/image/page.h"
#include "io/image/tiff/source.h"

#include <stdlib.h>
#include <string.h>

/* Samples of 9 to 15 bits follow each other from the high bit down, whatever the file's byte order. */
static uint16_t packed_sample(const unsigned char *row, size_t index, int bits)
{
    const size_t first_bit = index * (size_t)bits, end_bit = first_bit + (size_t)bits;
    uint32_t window = 0;
    for (size_t byte = first_bit / 8; byte * 8 < end_bit; byte++)
        window = window << 8 | row[byte];
    return (uint16_t)(window >> (8 - end_bit % 8) % 8 & ((1U << bits) - 1));
}

/* Delivers the first channel of `count` pixels. Blocks come from the heap and their rows are whole samples
 * long, so `row` is aligned for its type. */
static void convert_row(const struct tiff_layout *layout, const unsigned char *row, size_t count,
                        bool wants_doubles, void *samples)
{
    const size_t stride = (size_t)layout->interleaved, bytes = sample_bytes(layout->format.type);
    if (stored_type_needs_conversion(layout->stored)) {
        stored_type_convert(layout->stored, row, stride, count, wants_doubles, samples);
    } else if (layout->stored.bits % 8) {
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)samples)[i] = packed_sample(row, i * stride, layout->stored.bits);
    } else if (layout->has_palette) {
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)samples)[i] = layout->palette[row[i * stride]];
    } else if (stride == 1) {
        memcpy(samples, row, count * bytes);
    } else {
        for (size_t i = 0; i < count; i++)
            memcpy((char *)samples + i * bytes, row + i * stride * bytes, bytes);
    }
}

/* `plane_bytes` leads from a row to the same row of the next colour, where they are stored apart. */
static bool is_grey_row(const struct tiff_layout *layout, const unsigned char *row, size_t plane_bytes,
                        size_t count)
{
    const size_t stride = (size_t)layout->interleaved, bytes = (size_t)layout->stored.bits / 8;
    for (size_t colour = 1; colour < (size_t)layout->colours; colour++) {
        const unsigned char *other_row = layout->planes > 1 ? row + colour * plane_bytes : row;
        const size_t shift = layout->planes > 1 ? 0 : colour;
        for (size_t at = 0; at < count * stride; at += stride)
            if (layout->stored.bits % 8
                    ? packed_sample(row, at, layout->stored.bits) !=
                          packed_sample(other_row, at + shift, layout->stored.bits)
                    : memcmp(row + at * bytes, other_row + (at + shift) * bytes, bytes) != 0)
                return false;
    }
    return true;
}

static void mirror_row(unsigned char *row, size_t columns, size_t bytes)
{
    for (unsigned char *left = row, *right = row + (columns - 1) * bytes; left < right;
         left += bytes, right -= bytes) {
        unsigned char sample[sizeof(double)];
        memcpy(sample, left, bytes);
        memcpy(left, right, bytes);
        memcpy(right, sample, bytes);
    }
}

struct band {
    const struct image_page *page;
    struct tiff_source source;
    struct tiff_layout layout;
    struct span stored_rows; /* as the file counts them */
    unsigned char *samples;
    unsigned char *blocks; /* one for each plane, and then a spare row */
    size_t block_bytes;
};

static bool decode_with_libtiff(const struct band *band, uint32_t index, int rows, unsigned char *block,
                                struct error *error)
{
    const tmsize_t bytes = (tmsize_t)((size_t)rows * band->layout.block_row_bytes);
    const tmsize_t decoded = (band->layout.is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
        band->source.tiff, index, block, bytes);
    return tiff_source_check(&band->source, decoded == bytes, error);
}

/* Decodes each plane of the block whose corner is given; `wanted` counts from its first row. A compressed
 * block is decoded to its end, since only its length and its checksum can show damage in the wanted rows. */
static bool decode_block(struct band *band, int column, int first_row, struct span wanted,
                         struct error *error)
{
    TIFF *tiff = band->source.tiff;
    const struct tiff_layout *layout = &band->layout;
    const int rows = layout->is_tiled ? layout->block_rows
                     : layout->compression == COMPRESSION_NONE
                         ? span_end(wanted)
                         : int_min(layout->block_rows, layout->format.rows - first_row);
    unsigned char *spare_row = band->blocks + (size_t)layout->planes * band->block_bytes;
    for (int plane = 0; plane < layout->planes; plane++) {
        unsigned char *block = band->blocks + (size_t)plane * band->block_bytes;
        const uint32_t index =
            layout->is_tiled
                ? TIFFComputeTile(tiff, (uint32_t)column, (uint32_t)first_row, 0, (uint16_t)plane)
                : TIFFComputeStrip(tiff, (uint32_t)first_row, (uint16_t)plane);
        if (tiff_is_deflated(layout) ? !tiff_inflate_block(&band->source, layout, index, rows, block, error)
                                     : !decode_with_libtiff(band, index, rows, block, error))
            return false;
        for (int row = wanted.first; tiff_is_deflated(layout) && row < span_end(wanted); row++)
            tiff_restore_row(layout, block + (size_t)row * layout->block_row_bytes, spare_row);
    }
    return true;
}

static bool deliver_block(struct band *band, int column, int first_row, struct error *error)
{
    const struct tiff_layout *layout = &band->layout;
    const struct span rows = span_overlap(band->stored_rows, (struct span){first_row, layout->block_rows});
    const size_t count = (size_t)int_min(layout->block_columns, layout->format.columns - column);
    if (!decode_block(band, column, first_row, (struct span){rows.first - first_row, rows.count}, error))
        return false;
    for (int row = rows.first; row < span_end(rows); row++) {
        const unsigned char *stored = band->blocks + (size_t)(row - first_row) * layout->block_row_bytes;
        if (!is_grey_row(layout, stored, band->block_bytes, count))
            return REFUSE(error, "%s is a colour image; " GREY_ADVICE,
                          page_name(band->source.file.path, band->source.page).text);
        const int place =
            layout->is_upside_down ? span_end(band->stored_rows) - 1 - row : row - band->stored_rows.first;
        const size_t first = (size_t)place * (size_t)layout->format.columns + (size_t)column;
        convert_row(layout, stored, count, band->page->wants_doubles,
                    band->samples + first * delivered_sample_bytes(band->page));
    }
    return true;
}

static bool deliver_band(struct band *band, struct span rows, struct error *error)
{
    const struct tiff_layout *layout = &band->layout;
    band->stored_rows = rows;
    if (layout->is_upside_down)
        band->stored_rows.first = layout->format.rows - span_end(rows);
    band->block_bytes = (size_t)layout->block_rows * layout->block_row_bytes;
    band->blocks = calloc((size_t)layout->planes * band->block_bytes + layout->block_row_bytes, 1);

    bool ok = band->blocks || OUT_OF_MEMORY(error, band->source.file.path);
    for (int row = band->stored_rows.first / layout->block_rows * layout->block_rows;
         ok && row < span_end(band->stored_rows); row += layout->block_rows)
        for (int column = 0; ok && column < layout->format.columns; column += layout->block_columns)
            ok = deliver_block(band, column, row, error);
    const size_t columns = (size_t)layout->format.columns, bytes = delivered_sample_bytes(band->page);
    for (int row = 0; ok && layout->is_mirrored && row < rows.count; row++)
        mirror_row(band->samples + (size_t)row * columns * bytes, columns, bytes);
    free(band->blocks);
    return ok;
}

bool tiff_decode_rows(const struct image_page *page, const struct input_file *file, struct span rows,
                      void *samples, struct error *error)
{
    struct band band = {.page = page, .samples = samples};
    if (!tiff_source_attach(file, page->locator, &band.source, error))
        return false;
    band.source.page = page->index_in_file;
    const bool ok = tiff_source_layout(&band.source, &band.layout, error) &&
                    image_check_unchanged(page, &band.layout.format, error) &&
                    deliver_band(&band, rows, error);
    tiff_source_close(&band.source);
    return ok;
}
