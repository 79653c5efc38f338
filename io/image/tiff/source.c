#include "io/image/tiff/source.h"

#include "io/image/page.h"
#include "os/thread.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Not mapped, since a file that shrinks under a mapping kills the process. One long uncompressed strip is
 * presented as many, so that a band of it can be read alone. */
#define OPEN_MODE "rmC"

/* Some releases of libtiff walk the whole chain of directories to reach one, even by its offset. So it is
 * shown a header whose first directory is the wanted one. `bytes` have just been read, up to the position. */
static void redirect_header(const struct tiff_source *source, unsigned char *bytes, size_t count)
{
    const uint64_t start = source->position - count;
    unsigned char mark[4];
    if (!source->directory_offset || start >= sizeof(TIFFHeaderBig) ||
        os_read_at(source->file.descriptor, 0, mark, sizeof mark) != (int64_t)sizeof mark)
        return;
    /* The link is as long as what stands before it. */
    const bool is_big_endian = mark[0] == 'M';
    const uint64_t link_bytes = mark[is_big_endian ? 3 : 2] == TIFF_VERSION_BIG ? 8 : 4;
    for (uint64_t at = size_max(start, link_bytes); at < size_min(source->position, 2 * link_bytes); at++)
        bytes[at - start] = (unsigned char)(source->directory_offset >>
                                            8 * (is_big_endian ? 2 * link_bytes - 1 - at : at - link_bytes));
}

/* libtiff reads through these, which lets a failing disk and a cut file be told from a damaged one. */
static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t count)
{
    struct tiff_source *source = handle;
    tmsize_t done = 0;
    while (done < count) {
        const int64_t got = source->position < source->file.bytes
                                ? os_read_at(source->file.descriptor, source->position, (char *)bytes + done,
                                             (size_t)(count - done))
                                : 0;
        if (got < 0)
            source->read_errno = errno;
        if (got == 0)
            source->wanted_end = size_add(source->position, (uint64_t)(count - done));
        if (got <= 0)
            break;
        done += got;
        source->position += (uint64_t)got;
    }
    redirect_header(source, bytes, (size_t)done);
    return done;
}

static tmsize_t write_nothing(thandle_t handle, void *bytes, tmsize_t count)
{
    (void)handle, (void)bytes, (void)count;
    return -1;
}

static toff_t seek_to(thandle_t handle, toff_t offset, int origin)
{
    struct tiff_source *source = handle;
    source->position = offset + (origin == SEEK_CUR   ? source->position
                                 : origin == SEEK_END ? source->file.bytes
                                                      : 0);
    return source->position;
}

static int leave_open(thandle_t handle)
{
    (void)handle;
    return 0;
}

static toff_t file_bytes(thandle_t handle)
{
    return ((const struct tiff_source *)handle)->file.bytes;
}

__attribute__((format(printf, 2, 0))) static void record_error(struct tiff_source *source, const char *format,
                                                               va_list arguments)
{
    if (errno == ENOMEM)
        source->read_errno = ENOMEM;
    if (source->first_error[0])
        return;
    vsnprintf(source->first_error, sizeof source->first_error, format, arguments);
    /* Cameras write 0 for "not set", and private tags of any type. libtiff reads on as if they were absent.
     */
    static const char *const harmless[] = {"\"ResolutionUnit\" tag", "Bad value 0 for \"Orientation\"",
                                           "Bad value 0 for \"FillOrder\"", "of custom tag"};
    for (int i = 0; i < COUNT_OF(harmless); i++)
        if (strstr(source->first_error, harmless[i]))
            source->first_error[0] = '\0';
}

#if TIFFLIB_VERSION >= 20221213 /* 4.5 */

__attribute__((format(printf, 4, 0))) static int on_error(TIFF *tiff, void *source, const char *module,
                                                          const char *format, va_list arguments)
{
    (void)tiff, (void)module;
    record_error(source, format, arguments);
    return 1;
}

/* Warnings are mostly about vendors' private tags. But libtiff also drops a tag for which it has no memory.
 */
static int on_warning(TIFF *tiff, void *source, const char *module, const char *format, va_list arguments)
{
    (void)tiff, (void)module, (void)arguments;
    if (errno == ENOMEM && strcasestr(format, "memory"))
        ((struct tiff_source *)source)->read_errno = ENOMEM;
    return 1;
}

static TIFF *open_handle(struct tiff_source *source)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) {
        source->read_errno = ENOMEM;
        return NULL;
    }
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, source);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, source);
    TIFF *tiff = TIFFClientOpenExt(path_name(source->file.path), OPEN_MODE, source, read_bytes, write_nothing,
                                   seek_to, leave_open, file_bytes, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return tiff;
}

static void forget_handle(const struct tiff_source *source)
{
    (void)source;
}

#else

/* Older releases have one handler for the whole process, and pass it the handle of the file. The program that
 * calls this library may use libtiff too, with handles of any kind. So the open sources are listed, and
 * messages about other files go to the handlers that were there before. */
static struct {
    struct mutex lock;
    struct tiff_source *first;
    TIFFErrorHandler earlier_error, earlier_warning;
    TIFFErrorHandlerExt earlier_error_ext, earlier_warning_ext;
} shared;

static struct tiff_source **link_to(const void *handle)
{
    struct tiff_source **link = &shared.first;
    while (*link && *link != handle)
        link = &(*link)->next;
    return link;
}

/* Returns whether the handle is that of a source. A message without a handle may be about one, so it is
 * dropped. */
static bool claim(thandle_t handle, TIFFErrorHandler earlier, TIFFErrorHandlerExt earlier_ext,
                  const char *module, const char *format, va_list arguments)
{
    mutex_lock(&shared.lock);
    const bool is_source = *link_to(handle);
    mutex_unlock(&shared.lock);
    if (is_source || !handle)
        return is_source;
    va_list copy;
    va_copy(copy, arguments);
    if (earlier)
        earlier(module, format, copy);
    va_end(copy);
    if (earlier_ext)
        earlier_ext(handle, module, format, arguments);
    return false;
}

__attribute__((format(printf, 3, 0))) static void on_error(thandle_t handle, const char *module,
                                                           const char *format, va_list arguments)
{
    if (claim(handle, shared.earlier_error, shared.earlier_error_ext, module, format, arguments))
        record_error(handle, format, arguments);
}

static void on_warning(thandle_t handle, const char *module, const char *format, va_list arguments)
{
    claim(handle, shared.earlier_warning, shared.earlier_warning_ext, module, format, arguments);
}

static void install_handlers(void)
{
    shared.earlier_warning = TIFFSetWarningHandler(NULL);
    shared.earlier_error = TIFFSetErrorHandler(NULL);
    shared.earlier_warning_ext = TIFFSetWarningHandlerExt(on_warning);
    shared.earlier_error_ext = TIFFSetErrorHandlerExt(on_error);
}

static TIFF *open_handle(struct tiff_source *source)
{
    static struct once once;
    run_once(&once, install_handlers);
    mutex_lock(&shared.lock);
    source->next = shared.first;
    shared.first = source;
    mutex_unlock(&shared.lock);
    return TIFFClientOpen(path_name(source->file.path), OPEN_MODE, source, read_bytes, write_nothing, seek_to,
                          leave_open, file_bytes, NULL, NULL);
}

static void forget_handle(const struct tiff_source *source)
{
    mutex_lock(&shared.lock);
    struct tiff_source **link = link_to(source);
    if (*link)
        *link = source->next;
    mutex_unlock(&shared.lock);
}

#endif

bool tiff_source_attach(const struct input_file *file, uint64_t directory_offset, struct tiff_source *source,
                        struct error *error)
{
    *source = (struct tiff_source){.file = *file, .directory_offset = directory_offset};
    errno = 0; /* libtiff words a failed allocation in many ways, but errno is always ENOMEM */
    source->tiff = open_handle(source);
    /* Where libtiff has no memory for a text, it says that the tag is there and gives none. */
    const char *description = "";
    if (source->tiff && TIFFGetField(source->tiff, TIFFTAG_IMAGEDESCRIPTION, &description) && !description)
        source->read_errno = ENOMEM;
    if (tiff_source_check(source, source->tiff != NULL, error))
        return true;
    tiff_source_close(source);
    return false;
}

bool tiff_source_open(const char *path, struct tiff_source *source, struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    source->owns_file = tiff_source_attach(&file, 0, source, error);
    if (!source->owns_file)
        input_close(&file);
    return source->owns_file;
}

void tiff_source_close(struct tiff_source *source)
{
    if (source->tiff)
        TIFFClose(source->tiff);
    forget_handle(source);
    if (source->owns_file)
        input_close(&source->file);
}

bool tiff_source_check(const struct tiff_source *source, bool call_succeeded, struct error *error)
{
    const int code = !call_succeeded && errno == ENOMEM ? ENOMEM : source->read_errno;
    if (code)
        return FILE_ERROR(error, code, "read", source->file.path);
    if (call_succeeded && !source->first_error[0])
        return true;
    return input_holds(&source->file, 0, source->wanted_end, error) &&
           REFUSE(error, "%s is damaged or unfinished (%s); copy or export it again",
                  page_name(source->file.path, source->page).text,
                  source->first_error[0] ? source->first_error : "its structure makes no sense");
}

static int short_tag(TIFF *tiff, uint32_t tag, int fallback)
{
    uint16_t value = 0;
    return TIFFGetField(tiff, tag, &value) ? value : fallback;
}

static uint32_t long_tag(TIFF *tiff, uint32_t tag, uint32_t fallback)
{
    uint32_t value = 0;
    return TIFFGetField(tiff, tag, &value) ? value : fallback;
}

static bool read_sample_type(TIFF *tiff, const char *name, struct tiff_layout *layout, struct error *error)
{
    const int bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    int number_format = short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    if (number_format == SAMPLEFORMAT_VOID)
        number_format = SAMPLEFORMAT_UINT;
    if (bits < 8)
        return REFUSE(error, "%s has %d-bit pixels; grey images of at least 8 bits are needed", name, bits);

    const bool is_unsigned = number_format == SAMPLEFORMAT_UINT,
               is_signed = number_format == SAMPLEFORMAT_INT;
    if (!is_unsigned && !is_signed && number_format != SAMPLEFORMAT_IEEEFP)
        return REFUSE(error, "%s holds complex pixels, which cannot be read; export it as uint16 or float32",
                      name);
    layout->stored = (struct stored_type){is_unsigned ? NUMBER_UNSIGNED
                                          : is_signed ? NUMBER_SIGNED
                                                      : NUMBER_FLOAT,
                                          bits};
    stored_type_describe(layout->stored, &layout->format);
    return bits == 16 || bits == 32 || bits == 64 || (is_unsigned && bits < 16) || (is_signed && bits == 8) ||
           REFUSE(error, "%s holds %s pixels, which cannot be read; export it as uint16 or float32", name,
                  layout->format.stored_type);
}

static bool read_palette(TIFF *tiff, const char *name, struct tiff_layout *layout, struct error *error)
{
    const uint16_t *red = NULL, *green = NULL, *blue = NULL;
    bool is_grey =
        layout->format.type == SAMPLE_UINT8 && TIFFGetField(tiff, TIFFTAG_COLORMAP, &red, &green, &blue);
    int shift = 0; /* some writers leave the levels at 8 bits */
    for (int i = 0; is_grey && i < COUNT_OF(layout->palette); i++) {
        is_grey = red[i] == green[i] && red[i] == blue[i];
        shift = red[i] > UINT8_MAX ? 8 : shift;
    }
    if (!is_grey)
        return REFUSE(error, "%s has a colour palette; " GREY_ADVICE, name);
    for (int i = 0; i < COUNT_OF(layout->palette); i++) {
        layout->palette[i] = (uint8_t)(red[i] >> shift);
        layout->has_palette |= layout->palette[i] != i;
    }
    return true;
}

static bool read_channels(TIFF *tiff, const char *name, struct tiff_layout *layout, struct error *error)
{
    const int channels = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
    const int meaning =
        short_tag(tiff, TIFFTAG_PHOTOMETRIC, channels >= 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    if (meaning != PHOTOMETRIC_MINISBLACK && meaning != PHOTOMETRIC_MINISWHITE &&
        meaning != PHOTOMETRIC_RGB && meaning != PHOTOMETRIC_PALETTE)
        return REFUSE(error, "%s is a colour image; " GREY_ADVICE, name);
    layout->is_white_zero = meaning == PHOTOMETRIC_MINISWHITE;
    layout->colours = meaning == PHOTOMETRIC_RGB && channels >= 3 ? 3 : 1;

    uint16_t extra_count = 0;
    const uint16_t *extras = NULL;
    const bool has_alpha = TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras) &&
                           extra_count == 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
    if (channels > layout->colours + (has_alpha || layout->colours == 3))
        return REFUSE(error, "%s has %d channels; save each image as a grey page of its own", name, channels);
    const bool is_planar =
        short_tag(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) == PLANARCONFIG_SEPARATE;
    layout->interleaved = is_planar ? 1 : channels;
    layout->planes = is_planar ? layout->colours : 1;
    return meaning != PHOTOMETRIC_PALETTE || read_palette(tiff, name, layout, error);
}

static bool read_orientation(TIFF *tiff, const char *name, struct tiff_layout *layout, struct error *error)
{
    const int orientation = short_tag(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    layout->is_mirrored = orientation == ORIENTATION_TOPRIGHT || orientation == ORIENTATION_BOTRIGHT;
    layout->is_upside_down = orientation == ORIENTATION_BOTLEFT || orientation == ORIENTATION_BOTRIGHT;
    return orientation <= ORIENTATION_BOTLEFT ||
           REFUSE(error,
                  "%s has Orientation %d, which exchanges rows and columns; reset the tag (tiffset -s 274 1 "
                  "FILE) and use projections.rotate_deg instead",
                  name, orientation);
}

static bool read_blocks(TIFF *tiff, const char *name, struct tiff_layout *layout, struct error *error)
{
    const int compression = short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    if (!TIFFIsCODECConfigured((uint16_t)compression))
        return REFUSE(error,
                      "%s uses compression %d, which this libtiff lacks; export it uncompressed, or with LZW "
                      "or Deflate",
                      name, compression);
    layout->compression = compression;
    layout->is_bit_reversed = short_tag(tiff, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) != FILLORDER_MSB2LSB;
    layout->is_byte_swapped = layout->stored.bits > 8 && TIFFIsByteSwapped(tiff);
    layout->is_tiled = TIFFIsTiled(tiff);
    layout->stated_block_rows = layout->is_tiled ? long_tag(tiff, TIFFTAG_TILELENGTH, 0)
                                                 : long_tag(tiff, TIFFTAG_ROWSPERSTRIP, UINT32_MAX);

    uint64_t columns = (uint64_t)layout->format.columns, rows = (uint64_t)layout->format.rows;
    const uint64_t page_pixels = columns * rows, spare_pixels = 16 * MIB;
    if (layout->is_tiled) {
        columns = long_tag(tiff, TIFFTAG_TILEWIDTH, 0);
        rows = layout->stated_block_rows;
    } else {
        rows = size_min(rows, layout->stated_block_rows);
    }
    if (!columns || !rows || size_max(columns, rows) > IMAGE_LONGEST_SIDE ||
        columns * rows > 4 * page_pixels + spare_pixels || long_tag(tiff, TIFFTAG_IMAGEDEPTH, 1) != 1)
        return REFUSE(
            error, "%s has strips or tiles of a shape that cannot be read; export it again in strips", name);
    layout->block_columns = (int)columns;
    layout->block_rows = (int)rows;
    layout->block_row_bytes = (columns * (uint64_t)(layout->interleaved * layout->stored.bits) + 7) / 8;
    return true;
}

static bool read_predictor(TIFF *tiff, const char *name, struct tiff_layout *layout, struct error *error)
{
    layout->predictor =
        tiff_is_deflated(layout) ? short_tag(tiff, TIFFTAG_PREDICTOR, PREDICTOR_NONE) : PREDICTOR_NONE;
    return layout->predictor == PREDICTOR_NONE ||
           (layout->predictor == PREDICTOR_HORIZONTAL && layout->stored.bits % 8 == 0) ||
           (layout->predictor == PREDICTOR_FLOATINGPOINT && layout->stored.kind == NUMBER_FLOAT) ||
           REFUSE(error,
                  "%s has Predictor %d with %s pixels, which cannot be read; export it without a predictor",
                  name, layout->predictor, layout->format.stored_type);
}

bool tiff_source_layout(const struct tiff_source *source, struct tiff_layout *layout, struct error *error)
{
    TIFF *tiff = source->tiff;
    const struct page_name name = page_name(source->file.path, source->page);
    const uint32_t columns = long_tag(tiff, TIFFTAG_IMAGEWIDTH, 0),
                   rows = long_tag(tiff, TIFFTAG_IMAGELENGTH, 0);
    *layout = (struct tiff_layout){.format = {.columns = (int)columns, .rows = (int)rows}};
    return image_check_size(name.text, columns, rows, error) &&
           read_sample_type(tiff, name.text, layout, error) &&
           read_channels(tiff, name.text, layout, error) &&
           read_orientation(tiff, name.text, layout, error) && read_blocks(tiff, name.text, layout, error) &&
           read_predictor(tiff, name.text, layout, error);
}
