#include "io/text/text_file.h"

#include "core/size.h"
#include "core/text.h"
#include "io/file/file_kind.h"

#include <stdlib.h>
#include <string.h>

/* Room for the matrices of 200,000 views at full precision. */
#define LARGEST_TEXT_BYTES (64 * MIB)

#define TEXT_ADVICE "a config, a scanner's file or a table must be text"

enum encoding { ENCODING_BYTES, ENCODING_UTF16_LITTLE, ENCODING_UTF16_BIG };

static enum encoding encoding_of(const unsigned char *bytes, size_t count)
{
    if (count < 2 || count % 2)
        return ENCODING_BYTES;
    if (bytes[0] == 0xFF && bytes[1] == 0xFE)
        return ENCODING_UTF16_LITTLE;
    if (bytes[0] == 0xFE && bytes[1] == 0xFF)
        return ENCODING_UTF16_BIG;

    /* Without a mark, Latin letters and digits give it away: every second byte is zero. */
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < count; i++)
        zeros[i % 2] += bytes[i] == 0;
    if (zeros[1] > count / 4 && zeros[0] <= count / 64)
        return ENCODING_UTF16_LITTLE;
    if (zeros[0] > count / 4 && zeros[1] <= count / 64)
        return ENCODING_UTF16_BIG;
    return ENCODING_BYTES;
}

static size_t put_utf8(uint32_t code, unsigned char *out)
{
    static const unsigned char lead_marks[] = {0x00, 0xC0, 0xE0, 0xF0};
    const int followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out[0] = (unsigned char)(lead_marks[followers] | code >> 6 * followers);
    for (int i = 1; i <= followers; i++)
        out[i] = (unsigned char)(0x80 | (code >> 6 * (followers - i) & 0x3F));
    return (size_t)followers + 1;
}

static uint32_t utf16_unit(const unsigned char *bytes, enum encoding encoding)
{
    return encoding == ENCODING_UTF16_BIG ? bytes[0] * 256U + bytes[1] : bytes[1] * 256U + bytes[0];
}

/* `out` has room for three bytes a unit. */
static size_t utf16_to_utf8(const unsigned char *bytes, size_t count, enum encoding encoding,
                            unsigned char *out)
{
    enum { HIGH_HALF = 0xD800, LOW_HALF = 0xDC00, HALF_MASK = 0xFC00, REPLACEMENT = 0xFFFD };
    size_t length = 0;
    for (size_t i = 0; i < count; i += 2) {
        uint32_t code = utf16_unit(bytes + i, encoding);
        const uint32_t next = i + 2 < count ? utf16_unit(bytes + i + 2, encoding) : 0;
        if ((code & HALF_MASK) == HIGH_HALF && (next & HALF_MASK) == LOW_HALF) {
            code = 0x10000 + ((code - HIGH_HALF) << 10) + (next - LOW_HALF);
            i += 2;
        } else if ((code & HALF_MASK) == HIGH_HALF || (code & HALF_MASK) == LOW_HALF) {
            code = REPLACEMENT;
        }
        length += put_utf8(code, out + length);
    }
    return length;
}

/* Works in place; `text` has room for a terminator after `length`. */
static bool tidy(const char *path, char *text, size_t length, struct error *error)
{
    enum { DOS_END_OF_FILE = 0x1A };
    if (memchr(text, '\0', length))
        return REFUSE(error,
                      "%s is not a text file: it holds a zero byte, so it is binary or damaged; " TEXT_ADVICE,
                      path);
    if (length && text[length - 1] == DOS_END_OF_FILE)
        length--;
    text[length] = '\0';

    const char *from = text;
    while (strncmp(from, "\xEF\xBB\xBF", 3) == 0)
        from += 3;
    char *to = text;
    for (; *from; from++) {
        /* Text that went through Windows' line-end translation twice has "\r\r\n". */
        if (from[0] == '\r' && (from[1] == '\n' || (from[1] == '\r' && from[2] == '\n')))
            continue;
        *to++ = *from == '\r' ? '\n' : *from;
    }
    *to = '\0';
    return true;
}

static bool check_kind(const struct input_file *file, struct error *error)
{
    const struct file_kind *kind = NULL;
    if (!file_kind_find(file, &kind, error))
        return false;
    if (kind && !kind->advice)
        return REFUSE(error,
                      "%s is %s, but " TEXT_ADVICE "; `fdkrecon init` drafts a config for a folder of images",
                      file->path, kind->name);
    return !kind ||
           REFUSE(error, "%s is %s, which cannot be read here; %s", file->path, kind->name, kind->advice);
}

static bool check_length(const struct input_file *file, struct error *error)
{
    return file->bytes <= LARGEST_TEXT_BYTES ||
           REFUSE(error, "%s has %s, too much for a text file; the limit is %s", file->path,
                  text_bytes(file->bytes).text, text_bytes(LARGEST_TEXT_BYTES).text);
}

bool text_file_read(const char *path, char **text, struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;

    bool ok = check_kind(&file, error) && check_length(&file, error);
    size_t length = (size_t)file.bytes;
    unsigned char *bytes = ok ? calloc(length + 1, 1) : NULL;
    ok = ok && (bytes || OUT_OF_MEMORY(error, path)) && input_read(&file, 0, bytes, length, error);
    input_close(&file);

    const enum encoding encoding = ok ? encoding_of(bytes, length) : ENCODING_BYTES;
    if (encoding != ENCODING_BYTES) {
        unsigned char *converted = calloc(length / 2 * 3 + 1, 1);
        ok = converted || OUT_OF_MEMORY(error, path);
        length = ok ? utf16_to_utf8(bytes, length, encoding, converted) : 0;
        free(bytes);
        bytes = converted;
    }
    if (ok && tidy(path, (char *)bytes, length, error)) {
        *text = (char *)bytes;
        return true;
    }
    free(bytes);
    return false;
}
