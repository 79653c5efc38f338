#include "io/file/file_kind.h"

#include "core/size.h"

#include <ctype.h>
#include <string.h>

enum { START_BYTES = 352, LONGEST_WORD = 5 };

#define EXPORT_ADVICE "export the projections as 16-bit TIFF"
#define UNPACK_ADVICE "unpack it first"
#define VOLUME_ADVICE                                                                                        \
    "only `info` and `compare` read it, under its usual ending; save projections as TIFF or MetaImage"

#define SIGNATURE(offset, bytes) offset, sizeof(bytes) - 1, bytes

enum { DICOM_SIGNATURE, HDF5_SIGNATURE };

static const struct signature {
    size_t offset, length;
    const char *bytes;
    struct file_kind kind;
} SIGNATURES[] = {
    /* First, since DICOM's preamble may hold a TIFF's header. */
    [DICOM_SIGNATURE] = {SIGNATURE(128, "DICM"), {"a DICOM file", EXPORT_ADVICE}},
    [HDF5_SIGNATURE] = {SIGNATURE(0, "\x89HDF\r\n\x1A\n"),
                        {"an HDF5 file, such as NeXus or Data Exchange",
                         "save its images as TIFF and its angles as text, for example with h5py"}},
    {SIGNATURE(0, "II*\0"), {"a TIFF image", NULL}},
    {SIGNATURE(0, "MM\0*"), {"a TIFF image", NULL}},
    {SIGNATURE(0, "II+\0"), {"a TIFF image", NULL}},
    {SIGNATURE(0, "MM\0+"), {"a TIFF image", NULL}},
    {SIGNATURE(0, "\x89PNG"), {"a PNG image", NULL}},
    {SIGNATURE(0, "Pf\n"), {"a PFM image", NULL}},
    {SIGNATURE(0, "ObjectType = Image"), {"a MetaImage", NULL}},
    {SIGNATURE(0, "\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"),
     {"an OLE2 file, such as a Zeiss .txrm or .xrm or an Excel .xls",
      "export images as 16-bit TIFF, and a table as CSV"}},
    {SIGNATURE(0, "\x93NUMPY"),
     {"a NumPy .npy array", "save images with tifffile.imwrite, and angles or poses with numpy.savetxt"}},
    {SIGNATURE(0, "MATLAB 5.0 MAT-file"),
     {"a MATLAB .mat file", "save its images as TIFF and its angles as text"}},
    {SIGNATURE(0, "MATLAB 7.3 MAT-file"),
     {"a MATLAB .mat file", "save its images as TIFF and its angles as text"}},
    {SIGNATURE(0, "\xFF\xD8\xFF"), {"a JPEG image", EXPORT_ADVICE}},
    {SIGNATURE(0, "\0\0\0\x0CjP  "), {"a JPEG 2000 image", EXPORT_ADVICE}},
    {SIGNATURE(0, "BM"), {"a BMP image", EXPORT_ADVICE}},
    {SIGNATURE(0, "GIF8"), {"a GIF image", EXPORT_ADVICE}},
    {SIGNATURE(0, "SIMPLE  ="), {"a FITS image", EXPORT_ADVICE}},
    {SIGNATURE(0, "NRRD000"), {"an NRRD volume", VOLUME_ADVICE}},
    {SIGNATURE(344, "n+1\0"), {"a NIfTI volume", VOLUME_ADVICE}},
    {SIGNATURE(0, "PK\3\4"),
     {"a ZIP archive, such as an Excel .xlsx or a NumPy .npz", UNPACK_ADVICE ", or save a table as CSV"}},
    {SIGNATURE(0, "\x1F\x8B\x08"), {"a gzip file", UNPACK_ADVICE}},
    {SIGNATURE(257, "ustar"), {"a tar archive", UNPACK_ADVICE}},
    {SIGNATURE(0, "7z\xBC\xAF"), {"a 7-Zip archive", UNPACK_ADVICE}},
    {SIGNATURE(0, "%PDF-"), {"a PDF document", "copy what it says into a text file"}},
    {SIGNATURE(0, "{\\rtf"), {"an RTF document", "save it as plain text"}},
};

static bool is_alphanumeric(const char *bytes, size_t count)
{
    while (count && isalnum((unsigned char)bytes[count - 1]))
        count--;
    return count == 0;
}

static bool has_control_byte(const unsigned char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bytes[i] < '\t')
            return true;
    return false;
}

static size_t little_endian_16(const unsigned char *bytes)
{
    return bytes[0] | (size_t)bytes[1] << 8;
}

/* Without its preamble, a DICOM file starts with a data element of group 2 or 8: a tag, perhaps two capitals
 * for the type, a length and the value. Pixels may look like a tag and a length,
 * so without a type the value must be text, or the group's length with a further tag of the group after it.
 */
static bool is_bare_dicom(const unsigned char *start, size_t count)
{
    if (count < 8 || (little_endian_16(start) != 2 && little_endian_16(start) != 8) || start[3])
        return false;
    if (isupper(start[4]) && isupper(start[5]))
        return true;
    const size_t length = little_endian_16(start + 4), next = 8 + length;
    if (little_endian_16(start + 6) || length == 0 || length % 2 || next + 4 > count)
        return false;
    const bool has_text = length >= 8 && !has_control_byte(start + 8, length - 1);
    return has_text || (memcmp(start + next, start, 2) == 0 &&
                        little_endian_16(start + next + 2) > start[2] && length == 4 && start[2] <= 1);
}

/* An HDF5 file may start with a block of its writer's own, of 512 bytes times a power of two. */
static bool find_hdf5_after_user_block(const struct input_file *file, const struct file_kind **kind,
                                       struct error *error)
{
    const struct signature *hdf5 = &SIGNATURES[HDF5_SIGNATURE];
    char bytes[8];
    for (uint64_t offset = 512; !*kind && offset + sizeof bytes <= file->bytes; offset *= 2) {
        if (!input_read(file, offset, bytes, sizeof bytes, error))
            return false;
        *kind = memcmp(bytes, hdf5->bytes, sizeof bytes) == 0 ? &hdf5->kind : NULL;
    }
    return true;
}

bool file_kind_find(const struct input_file *file, const struct file_kind **kind, struct error *error)
{
    unsigned char start[START_BYTES];
    const size_t count = size_min(file->bytes, sizeof start);
    *kind = NULL;
    if (!input_read(file, 0, start, count, error))
        return false;
    for (const struct signature *at = SIGNATURES; !*kind && at < SIGNATURES + COUNT_OF(SIGNATURES); at++) {
        /* A text may hold a few such letters by chance, so a short word counts only in binary data. */
        const bool is_word = at->length <= LONGEST_WORD && is_alphanumeric(at->bytes, at->length);
        if (at->offset + at->length <= count && memcmp(start + at->offset, at->bytes, at->length) == 0 &&
            (!is_word || has_control_byte(start, count)))
            *kind = &at->kind;
    }
    if (!*kind && is_bare_dicom(start, count))
        *kind = &SIGNATURES[DICOM_SIGNATURE].kind;
    return find_hdf5_after_user_block(file, kind, error);
}
