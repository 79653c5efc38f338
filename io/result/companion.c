#include "io/result/companion.h"

#include "core/size.h"
#include "core/text.h"
#include "io/file/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { CHECKSUM_DIGITS = 8, UNCHECKED_BYTES = CHECKSUM_DIGITS + 4, HEAD_BYTES = 4096, READ_BYTES = 64 << 10 };

char *result_companion_path(const char *output_path, const char *ending)
{
    char *name = path_whole_name(output_path);
    char *path = name ? text_format("%s%s", name, ending) : NULL;
    free(name);
    return path;
}

bool result_file_replace(const char *path, const void *bytes, size_t count, struct error *error)
{
    char *partial = text_format("%s.partial~", path);
    if (!partial)
        return OUT_OF_MEMORY(error, "a path");
    os_remove(partial);
    const int descriptor = os_open(partial, OPEN_WRITE | OPEN_NEW);
    const bool ok =
        (descriptor >= 0 || FILE_ERROR(error, errno, "create", partial)) &&
        output_close(descriptor, path, output_write(descriptor, path, 0, bytes, count, error), error) &&
        (os_rename(partial, path) || FILE_ERROR(error, errno, "replace", path));
    if (!ok)
        os_remove(partial);
    free(partial);
    return ok;
}

/* Where the checksum's digits are, or NULL. */
static char *find_digits(char *bytes, size_t count)
{
    const size_t label_bytes = strlen(COMPANION_CHECKSUM_LABEL);
    char *label = memmem(bytes, size_less(size_min(count, HEAD_BYTES), UNCHECKED_BYTES),
                         COMPANION_CHECKSUM_LABEL, label_bytes);
    return label ? label + label_bytes : NULL;
}

static uLong checksum_around(const char *bytes, size_t count, const char *digits)
{
    const size_t before = (size_t)(digits - bytes);
    return crc32_z(crc32_z(0, (const Bytef *)bytes, before), (const Bytef *)digits + UNCHECKED_BYTES,
                   count - before - UNCHECKED_BYTES);
}

void result_companion_sign(void *bytes, size_t count)
{
    char *digits = find_digits(bytes, count);
    if (digits)
        memcpy(digits, text_short("%08lx", checksum_around(bytes, count, digits)).text, CHECKSUM_DIGITS);
}

bool result_companion_save(const char *path, void *bytes, size_t count, struct error *error)
{
    result_companion_sign(bytes, count);
    const bool ok = result_file_replace(path, bytes, count, error);
    if (!ok)
        os_remove(path);
    return ok;
}

static bool starts_as_unsigned(const char *bytes, size_t count)
{
    static const char *const starts[] = {
        "{\n\t\"_made_by\":\t\"fdkrecon 0.1.0 (",
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" "
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (count >= strlen(starts[i]) && memcmp(bytes, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static bool examine_content(const struct input_file *file, enum companion_state *state, struct error *error)
{
    char bytes[READ_BYTES];
    size_t count = size_min(file->bytes, sizeof bytes);
    if (!input_read(file, 0, bytes, count, error))
        return false;
    const char *digits = find_digits(bytes, count);
    if (!digits) {
        *state = starts_as_unsigned(bytes, count) ? COMPANION_UNSIGNED : COMPANION_FOREIGN;
        return true;
    }
    const struct short_text stated = text_short("%.*s", CHECKSUM_DIGITS, digits);
    uLong checksum = checksum_around(bytes, count, digits);
    for (uint64_t offset = count; offset < file->bytes; offset += count) {
        count = size_min(file->bytes - offset, sizeof bytes);
        if (!input_read(file, offset, bytes, count, error))
            return false;
        checksum = crc32_z(checksum, (const Bytef *)bytes, count);
    }
    *state =
        strcmp(stated.text, text_short("%08lx", checksum).text) == 0 ? COMPANION_INTACT : COMPANION_EDITED;
    return true;
}

bool result_companion_examine(const char *path, enum companion_state *state, struct error *error)
{
    struct file_status status;
    *state = COMPANION_ABSENT;
    if (!os_link_status(path, &status))
        return file_blames_path(errno, "examine", path, error);
    *state = COMPANION_FOREIGN;
    if (status.type != FILE_REGULAR)
        return true;
    struct input_file file;
    if (!input_open(path, &file, error))
        return error->kind == ERROR_REFUSED;
    const bool ok = examine_content(&file, state, error);
    input_close(&file);
    return ok;
}

static bool check_state(const char *path, enum companion_state state, struct error *error)
{
    return (state != COMPANION_EDITED && state != COMPANION_FOREIGN) ||
           REFUSE(error,
                  "%s is in the way, and %s; rename it, choose another output.path, or use --overwrite", path,
                  state == COMPANION_EDITED ? "has been edited since fdkrecon wrote it" : "may be your own");
}

bool result_companion_check(const char *path, struct error *error)
{
    enum companion_state state;
    return result_companion_examine(path, &state, error) && check_state(path, state, error);
}

/* It is copied and not renamed, since a new saved config takes notes from the one that it replaces. */
static bool keep_as_backup(const char *path, struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    char *backup = text_format("%s" COMPANION_BACKUP_ENDING, path),
         *bytes = input_read_text(&file, file.bytes, error);
    const bool ok = bytes && (backup || OUT_OF_MEMORY(error, path)) &&
                    result_file_replace(backup, bytes, (size_t)file.bytes, error);
    free(bytes);
    free(backup);
    input_close(&file);
    return ok;
}

bool result_companion_make_way(const char *path, bool *is_kept, struct error *error)
{
    enum companion_state state;
    const bool ok = result_companion_examine(path, &state, error) && check_state(path, state, error) &&
                    (state != COMPANION_UNSIGNED || keep_as_backup(path, error));
    *is_kept = ok && state == COMPANION_UNSIGNED;
    return ok;
}

bool result_companion_remove(const char *output_path, const char *ending, bool overwrite, struct error *error)
{
    char *path = result_companion_path(output_path, ending);
    enum companion_state state = COMPANION_INTACT;
    const bool ok =
        (path || OUT_OF_MEMORY(error, "a path")) &&
        (overwrite || result_companion_examine(path, &state, error)) &&
        (state != COMPANION_UNSIGNED || keep_as_backup(path, error)) &&
        ((state != COMPANION_INTACT && state != COMPANION_UNSIGNED) || os_remove(path) || errno == ENOENT ||
         errno == EISDIR || errno == ENAMETOOLONG || FILE_ERROR(error, errno, "remove", path));
    free(path);
    return ok;
}
