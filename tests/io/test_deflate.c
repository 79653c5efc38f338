/* Deflate, as read from TIFF and PNG and as written. zlib is the judge of what is damaged and of what is
 * written, and libtiff of what sound files hold. */
#include "io/file/deflate.h"
#include "io/file/file.h"
#include "io/image/image.h"
#include "tests/io/fixtures.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { COLUMNS = 48, ROWS = 32, ROW_BYTES = 2 * COLUMNS, BYTES = ROWS * ROW_BYTES };

struct stream {
    unsigned char bytes[4 * BYTES];
    uLongf count;
};

/* Noise of a few levels, so that there are both matches and literals. Each row opens with a zero, which is a
 * PNG's filter type. */
static struct stream stream_of(size_t count, size_t row_bytes)
{
    unsigned char pixels[2 * BYTES];
    uint32_t seed = 1;
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        pixels[i] = i % row_bytes ? (unsigned char)(seed >> 29) : 0;
    }
    struct stream stream = {.count = sizeof stream.bytes};
    assert_int_equal(compress(stream.bytes, &stream.count, pixels, count), Z_OK);
    return stream;
}

static bool zlib_accepts(const struct stream *stream)
{
    unsigned char pixels[8 * BYTES];
    uLongf count = sizeof pixels;
    return uncompress(pixels, &count, stream->bytes, stream->count) == Z_OK;
}

enum container { STRIP, TILE, PNG, CONTAINERS };

static void write_tiff(struct stream *stream, enum container container, int rows, uint32_t rows_per_strip)
{
    TIFF *tiff = TIFFOpen("image", container == TILE ? "wb" : "wl");
    assert_non_null(tiff);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, COLUMNS);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, rows);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 16);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    if (container == TILE) {
        TIFFSetField(tiff, TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL);
        TIFFSetField(tiff, TIFFTAG_TILEWIDTH, COLUMNS);
        TIFFSetField(tiff, TIFFTAG_TILELENGTH, ROWS);
    } else {
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, rows_per_strip);
    }
    assert_true((container == TILE ? TIFFWriteRawTile : TIFFWriteRawStrip)(tiff, 0, stream->bytes,
                                                                           (tmsize_t)stream->count) > 0);
    TIFFClose(tiff);
}

/* The chunks' own checksums are right, whatever the stream holds. */
static void write_png(const struct stream *stream)
{
    FILE *file = fopen("image", "wb");
    assert_non_null(file);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_init_io(png, file);
    png_write_sig(png);
    const unsigned char header[13] = {0, 0, 0, COLUMNS, 0, 0, 0, ROWS, 16};
    png_write_chunk(png, (png_const_bytep) "IHDR", header, sizeof header);
    png_write_chunk(png, (png_const_bytep) "IDAT", stream->bytes, 4);
    png_write_chunk(png, (png_const_bytep) "IDAT", stream->bytes + 4, stream->count - 4);
    png_write_chunk(png, (png_const_bytep) "IEND", NULL, 0);
    png_destroy_write_struct(&png, NULL);
    fclose(file);
}

static bool reads_rows(struct span rows)
{
    struct page_list list = {0};
    struct error error;
    unsigned char samples[BYTES];
    const bool ok = image_index("image", &list, &error) && image_read_rows(list.pages, rows, samples, &error);
    page_list_free(&list);
    require(ok || (error.kind == ERROR_REFUSED && strstr(error.message, "image is damaged")), "%s",
            error.message);
    return ok;
}

static void check_verdict(struct stream *stream, enum container container, bool is_sound, const char *what)
{
    if (container == PNG)
        write_png(stream);
    else
        write_tiff(stream, container, ROWS, ROWS);
    require(reads_rows((struct span){0, ROWS}) == is_sound && reads_rows((struct span){0, 1}) == is_sound,
            "container %d, %s: wrongly %s", container, what, is_sound ? "refused" : "read");
}

static void refuses_what_zlib_rejects(void **state)
{
    (void)state;
    for (enum container container = 0; container < CONTAINERS; container++) {
        const size_t row_bytes = ROW_BYTES + (container == PNG);
        const struct stream sound = stream_of(ROWS * row_bytes, row_bytes);
        struct stream stream = sound;
        check_verdict(&stream, container, true, "as written");
        stream.count += 7;
        check_verdict(&stream, container, true, "zeros after the stream");

        for (size_t at = 0; at < sound.count; at += at < 40 || at + 20 > sound.count ? 1 : 13) {
            stream = sound;
            stream.bytes[at] ^= 1 << at % 8;
            if (!zlib_accepts(&stream))
                check_verdict(&stream, container, false, "a flipped bit");
            stream = sound;
            memset(stream.bytes + at, 0, 64);
            if (!zlib_accepts(&stream))
                check_verdict(&stream, container, false, "a zeroed block");
        }
        for (stream = sound; stream.count-- > sound.count - 8;)
            check_verdict(&stream, container, false, "cut");
        stream = stream_of(ROWS * row_bytes + 1, row_bytes);
        check_verdict(&stream, container, false, "a byte too many");
        stream = stream_of(ROWS * row_bytes - 1, row_bytes);
        check_verdict(&stream, container, false, "a byte too few");
    }
}

static void a_last_strip_may_be_padded(void **state)
{
    (void)state;
    struct stream stream = stream_of(BYTES, ROW_BYTES);
    write_tiff(&stream, STRIP, ROWS - 5, ROWS);
    assert_true(reads_rows((struct span){0, ROWS - 5}));
    write_tiff(&stream, STRIP, ROWS - 5, UINT32_MAX);
    assert_false(reads_rows((struct span){0, 1}));
    stream.bytes[stream.count - 1] ^= 1;
    write_tiff(&stream, STRIP, ROWS - 5, ROWS);
    assert_false(reads_rows((struct span){0, 1}));
}

static void check_against_pattern(struct tiff_parameters parameters)
{
    make_tiff("image", parameters);
    struct page_list list = {0};
    struct error error;
    const struct span rows = {3, ROWS - 5};
    double values[ROWS * COLUMNS];
    assert_ok(image_index("image", &list, &error) && image_read_exact_rows(list.pages, rows, values, &error),
              &error);
    for (int i = 0; i < rows.count * parameters.columns; i++)
        require(values[i] == pattern_value(parameters.bits, parameters.number_format != SAMPLEFORMAT_UINT,
                                           i % parameters.columns, rows.first + i / parameters.columns, 0),
                "%s, %d bits, predictor %d, %d channels: sample %d is wrong", parameters.mode,
                parameters.bits, parameters.predictor, parameters.channels, i);
    page_list_free(&list);
}

static void undoes_every_predictor(void **state)
{
    (void)state;
    for (int bits = 8; bits <= 64; bits *= 2)
        for (int predictor = PREDICTOR_NONE; predictor <= (bits < 32 ? 2 : 3); predictor++)
            for (int form = 0; form < 16; form++) {
                const bool is_big_endian = form & 1, is_float = predictor == PREDICTOR_FLOATINGPOINT;
                /* libtiff swaps the bytes before it applies this predictor, and cannot read such files back.
                 */
                if (is_big_endian && is_float)
                    continue;
                check_against_pattern((struct tiff_parameters){.mode = is_big_endian ? "wb" : "wl",
                                                               .columns = COLUMNS - 5,
                                                               .rows = ROWS,
                                                               .bits = bits,
                                                               .number_format = is_float ? SAMPLEFORMAT_IEEEFP
                                                                                         : SAMPLEFORMAT_UINT,
                                                               .compression = COMPRESSION_ADOBE_DEFLATE,
                                                               .predictor = predictor,
                                                               .rows_per_strip = 7,
                                                               .tile_side = form & 2 ? 16 : 0,
                                                               .channels = form & 4 ? 3 : 1,
                                                               .is_planar = form & 8});
            }
}

/* Returns what was written, as a new array. */
static unsigned char *deflate_and_read_back(enum deflate_form form, const void *bytes, size_t count,
                                            struct deflated *deflated)
{
    struct shared_output output = {.path = "stream",
                                   .descriptor = os_open("stream", OPEN_READ | OPEN_WRITE | OPEN_CREATE)};
    struct error error;
    assert_ok(deflate_to_file(&output, 0, form, bytes, count, deflated, &error), &error);
    assert_true(deflated->bytes <= deflate_most_bytes(count));
    unsigned char *stream = malloc(deflated->bytes);
    assert_int_equal(os_read_at(output.descriptor, 0, stream, deflated->bytes), deflated->bytes);
    os_close(output.descriptor);
    return stream;
}

/* Each byte has this many random bits. */
static void fill_with_noise(unsigned char *bytes, size_t count, int bits)
{
    uint64_t seed = count;
    for (size_t i = 0; i < count; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        bytes[i] = (unsigned char)(seed >> 56 >> (8 - bits));
    }
}

static void check_round_trip(enum deflate_form form, const unsigned char *bytes, size_t count,
                             double most_bytes)
{
    struct deflated deflated;
    unsigned char *stream = deflate_and_read_back(form, bytes, count, &deflated), *back = malloc(count + 1);
    const bool is_piece = form == DEFLATE_ZLIB_PIECE || form == DEFLATE_GZIP_PIECE;
    z_stream z = {
        .next_in = stream, .avail_in = (uInt)deflated.bytes, .next_out = back, .avail_out = (uInt)count + 1};
    assert_int_equal(inflateInit2(&z, is_piece ? -MAX_WBITS : MAX_WBITS), Z_OK);
    assert_int_equal(inflate(&z, Z_NO_FLUSH), is_piece ? Z_OK : Z_STREAM_END);
    /* 128 is zlib's sign for "between blocks, not after the last, and with no bits left over". */
    assert_true(z.avail_in == 0 && z.total_out == count && (!is_piece || z.data_type == 128));
    assert_memory_equal(back, bytes, count);
    assert_int_equal(deflated.checksum,
                     form == DEFLATE_GZIP_PIECE ? crc32_z(0, bytes, count) : adler32_z(1, bytes, count));
    assert_true(form == DEFLATE_ZLIB_STORED ? deflated.bytes > count : (double)deflated.bytes <= most_bytes);
    inflateEnd(&z);
    free(back);
    free(stream);
}

static void writes_what_zlib_reads(void **state)
{
    (void)state;
    static const size_t counts[] = {1, 8, 9, 300, 65535, 65536, 512 << 10, (512 << 10) + 1, 1200000};
    for (int i = 0; i < COUNT_OF(counts); i++)
        for (int bits = 0; bits <= 8; bits += 4) {
            unsigned char *bytes = malloc(counts[i]);
            fill_with_noise(bytes, counts[i], bits);
            for (enum deflate_form form = DEFLATE_ZLIB; form <= DEFLATE_GZIP_PIECE; form++)
                check_round_trip(form, bytes, counts[i], (double)counts[i] * (bits * 0.15 + 0.003) + 100);
            free(bytes);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(refuses_what_zlib_rejects),
        scratch_test(a_last_strip_may_be_padded),
        scratch_test(undoes_every_predictor),
        scratch_test(writes_what_zlib_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
