/* Reads grey PNG images through libpng. Stored values are delivered: gamma and transparency are ignored. */
#include "io/file/file.h"
#include "io/file/zlib_index.h"
#include "io/image/page.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { SIGNATURE_BYTES = 8, CHUNK_FRAME_BYTES = 12, READ_BYTES = 64 << 10, INFLATE_BYTES = 64 << 10 };

struct decoder {
    struct input_file file; /* not owned */
    uint64_t position;
    png_structp png;
    png_infop info;
    struct error *error;

    struct image_format format;
    int passes, channels;
    size_t row_bytes;
    bool has_palette;
    uint8_t palette[PNG_MAX_PALETTE_LENGTH];

    const struct image_page *page; /* NULL to read the header alone */
    struct span rows;
    unsigned char *samples, *buffer;
};

static bool recognises(const struct file_start *start)
{
    return png_sig_cmp((png_const_bytep)start->text, 0, SIGNATURE_BYTES) == 0;
}

static void on_error(png_structp png, png_const_charp message)
{
    const struct decoder *decoder = png_get_error_ptr(png);
    error_set(decoder->error, ERROR_REFUSED, "%s is damaged (%s); copy or export it again",
              decoder->file.path, message);
    png_longjmp(png, 1);
}

/* Once it has the last row, libpng only warns of faults in the pixels' stream, a wrong checksum among them.
 * Bytes after the stream's end, and a chunk that is longer than it need be, do no harm. */
static void on_warning(png_structp png, png_const_charp message)
{
    if (strstr(message, "IDAT: ") && !strstr(message, "Extra compressed data") &&
        !strstr(message, "too large"))
        on_error(png, message);
}

static void read_bytes(png_structp png, png_bytep bytes, size_t count)
{
    struct decoder *decoder = png_get_io_ptr(png);
    if (!input_read(&decoder->file, decoder->position, bytes, count, decoder->error))
        png_longjmp(png, 1);
    decoder->position += count;
}

static bool read_palette(struct decoder *decoder)
{
    png_colorp colours = NULL;
    int count = 0;
    png_get_PLTE(decoder->png, decoder->info, &colours, &count);
    for (int i = 0; i < count; i++) {
        if (colours[i].red != colours[i].green || colours[i].red != colours[i].blue)
            return REFUSE(decoder->error, "%s has a colour palette; " GREY_ADVICE, decoder->file.path);
        decoder->palette[i] = colours[i].red;
    }
    png_set_packing(decoder->png);
    return true;
}

static bool read_header(struct decoder *decoder)
{
    png_structp png = decoder->png;
    png_infop info = decoder->info;
    png_set_read_fn(png, decoder, read_bytes);
    png_set_compression_buffer_size(png, READ_BYTES);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);

    const uint32_t columns = png_get_image_width(png, info), rows = png_get_image_height(png, info);
    const int bits = png_get_bit_depth(png, info);
    decoder->has_palette = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
    if (!image_check_size(decoder->file.path, columns, rows, decoder->error) ||
        (decoder->has_palette && !read_palette(decoder)))
        return false;
    if (bits < 8 && !decoder->has_palette)
        return REFUSE(decoder->error, "%s has %d-bit pixels; grey images of at least 8 bits are needed",
                      decoder->file.path, bits);
    decoder->format = bits == 16 ? (struct image_format){(int)columns, (int)rows, SAMPLE_UINT16, "uint16"}
                                 : (struct image_format){(int)columns, (int)rows, SAMPLE_UINT8, "uint8"};
    const uint64_t stored_bytes =
        size_times3(columns, rows, (uint64_t)bits * png_get_channels(png, info)) / 8;
    if (!image_check_ratio(decoder->file.path, &decoder->format, stored_bytes, decoder->file.bytes,
                           DEFLATE_BEST_RATIO, decoder->error))
        return false;

    if (!HOST_IS_BIG_ENDIAN)
        png_set_swap(png);
    decoder->passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    decoder->channels = png_get_channels(png, info);
    decoder->row_bytes = png_get_rowbytes(png, info);
    return true;
}

static bool deliver_row(const struct decoder *decoder, const unsigned char *row, unsigned char *samples)
{
    const size_t columns = (size_t)decoder->format.columns, bytes = sample_bytes(decoder->format.type);
    if (decoder->has_palette) {
        for (size_t i = 0; i < columns; i++)
            samples[i] = decoder->palette[row[i]];
    } else if (decoder->channels == 1) {
        memcpy(samples, row, columns * bytes);
    } else {
        for (size_t i = 0; i < columns; i++, row += (size_t)decoder->channels * bytes) {
            /* Red and green equal green and blue only if all three are equal. */
            if (decoder->channels >= 3 && memcmp(row, row + bytes, 2 * bytes) != 0)
                return REFUSE(decoder->error, "%s is a colour image; " GREY_ADVICE, decoder->file.path);
            memcpy(samples + i * bytes, row, bytes);
        }
    }
    return true;
}

/* Each pass of an interlaced image adds pixels to the rows, so they are kept until the last. */
static size_t buffer_bytes(const struct decoder *decoder, int rows)
{
    return decoder->row_bytes * (size_t)(decoder->passes > 1 ? rows : 1);
}

/* All rows are decoded, since the checksums that cover the wanted ones come after the last. */
static bool decode_rows(struct decoder *decoder)
{
    const struct span rows = decoder->rows;
    decoder->buffer = calloc(1, buffer_bytes(decoder, rows.count));
    if (!decoder->buffer)
        return OUT_OF_MEMORY(decoder->error, decoder->file.path);
    for (int pass = 1; pass <= decoder->passes; pass++) {
        const bool is_last_pass = pass == decoder->passes;
        for (int row = 0; row < decoder->format.rows; row++) {
            if (!span_holds(rows, row)) {
                png_read_row(decoder->png, NULL, NULL);
                continue;
            }
            const size_t place = (size_t)(row - rows.first);
            unsigned char *stored = decoder->buffer + (decoder->passes > 1 ? place * decoder->row_bytes : 0);
            png_read_row(decoder->png, stored, NULL);
            if (is_last_pass &&
                !deliver_row(decoder, stored, decoder->samples + place * image_row_bytes(&decoder->format)))
                return false;
        }
    }
    return true;
}

/* Refuses a file without its closing chunk. */
static bool check_end(const struct input_file *file, struct error *error)
{
    static const unsigned char closing[CHUNK_FRAME_BYTES] = {0,   0,   0,    0,    'I',  'E',
                                                             'N', 'D', 0xAE, 0x42, 0x60, 0x82};
    unsigned char frame[CHUNK_FRAME_BYTES];
    if (!input_read(file, size_less(file->bytes, sizeof frame), frame, sizeof frame, error))
        return false;

    /* If the file does not end with IEND, padding may follow it, so the chunks are walked. */
    for (uint64_t offset = SIGNATURE_BYTES; memcmp(frame, closing, sizeof frame) != 0;
         offset += sizeof frame + png_get_uint_32(frame)) {
        if (!input_read(file, offset, frame, sizeof frame, error))
            return false;
        if (frame[4] == '\0')
            return REFUSE(error, "%s is damaged or unfinished (it has no end); copy or export it again",
                          file->path);
    }
    return true;
}

/* libpng's errors jump back here, so all that must be released afterwards lives in the decoder. */
static bool decode_guarded(struct decoder *decoder)
{
    if (setjmp(png_jmpbuf(decoder->png)))
        return false;
    if (!read_header(decoder))
        return false;
    if (!decoder->page)
        return check_end(&decoder->file, decoder->error);
    return image_check_unchanged(decoder->page, &decoder->format, decoder->error) && decode_rows(decoder);
}

static bool decode(struct decoder *decoder)
{
    decoder->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, decoder, on_error, on_warning);
    decoder->info = png_create_info_struct(decoder->png);
    const bool ok =
        (decoder->info || OUT_OF_MEMORY(decoder->error, decoder->file.path)) && decode_guarded(decoder);
    png_destroy_read_struct(&decoder->png, &decoder->info, NULL);
    free(decoder->buffer);
    return ok;
}

static bool index_file(const struct input_file *file, struct page_list *list, struct error *error)
{
    struct decoder decoder = {.file = *file, .error = error};
    if (!decode(&decoder))
        return false;
    const struct image_page page = {
        .path = file->path,
        .format = decoder.format,
        .rows_per_decode = decoder.format.rows,
        .scratch_bytes =
            buffer_bytes(&decoder, decoder.format.rows) + 2 * decoder.row_bytes + READ_BYTES + INFLATE_BYTES,
    };
    return page_list_add(list, &page, error);
}

static bool read_rows(const struct image_page *page, const struct input_file *file, struct span rows,
                      void *samples, struct error *error)
{
    struct decoder decoder = {.file = *file, .error = error, .page = page, .rows = rows, .samples = samples};
    return decode(&decoder);
}

const struct image_reader png_reader = {
    .name = "PNG",
    .endings = {".png"},
    .recognises = recognises,
    .index = index_file,
    .read_rows = read_rows,
};
