#include "io/text/text_file.h"

#include "core/size.h"
#include "core/text.h"
#include "io/file/file_kind.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

/* Room for the matrices of 200,000 projections at full precision. */
#define LARGEST_TEXT_BYTES (64 * MIB)

#define TEXT_ADVICE "a config, a scanner file or a table must be text"

/* iconv's name for the kind of UTF-16 that these bytes are, or NULL. */
static const char *utf16_kind(const unsigned char *bytes, size_t count)
{
    if (count < 2 || count % 2)
        return NULL;
    /* Without a byte-order mark, Latin letters and digits give it away: every second byte is zero. */
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < count; i++)
        zeros[i % 2] += bytes[i] == 0;
    if (bytes[0] == 0xFE && bytes[1] == 0xFF)
        return "UTF-16BE";
    if ((bytes[0] == 0xFF && bytes[1] == 0xFE) || (zeros[1] > count / 4 && zeros[0] <= count / 64))
        return "UTF-16LE";
    return zeros[0] > count / 4 && zeros[1] <= count / 64 ? "UTF-16BE" : NULL;
}

/* Converts `*length` bytes to a new UTF-8 string, and updates the length. Returns NULL on failure. */
static char *convert(const char *encoding, const char *bytes, size_t *length)
{
    static const char replacement[] = "\xEF\xBF\xBD"; /* U+FFFD */
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return NULL;
    size_t left = *length, room = 2 * left;
    char *text = calloc(room + 1, 1), *from = (char *)bytes, *to = text;
    /* The only invalid input is half of a UTF-16 surrogate pair. */
    while (text && iconv(converter, &from, &left, &to, &room) == (size_t)-1 && left >= 2) {
        memcpy(to, replacement, sizeof replacement);
        to += 3, room -= 3, from += 2, left -= 2;
    }
    iconv_close(converter);
    *length = (size_t)(to - text);
    return text;
}

char *text_decode(const char *bytes)
{
    size_t length = strlen(bytes);
    return text_is_utf8(bytes) ? strdup(bytes) : convert("ISO-8859-1", bytes, &length);
}

/* Removes byte-order marks and unifies line ends, in place. `text` has room for a terminator after `length`.
 */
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

    size_t length = (size_t)file.bytes;
    char *bytes =
        check_kind(&file, error) && check_length(&file, error) ? input_read_text(&file, length, error) : NULL;
    bool ok = bytes;
    input_close(&file);

    const char *encoding = ok ? utf16_kind((unsigned char *)bytes, length) : NULL;
    if (encoding) {
        char *converted = convert(encoding, bytes, &length);
        ok = converted || FAIL(error, "cannot convert %s from UTF-16: %s", path, strerror(errno));
        free(bytes);
        bytes = converted;
    }
    if (ok && tidy(path, bytes, length, error)) {
        *text = bytes;
        return true;
    }
    free(bytes);
    return false;
}
