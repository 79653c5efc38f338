#include "io/file/file.h"

#include "core/size.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void file_explain(struct error *error, int code, const char *verb, const char *path)
{
    enum error_kind kind = ERROR_FAILED;
    const char *reason = strerror(code);
    switch (code) {
    case ENOSPC:
        reason = "the disk is full; free some space or write elsewhere";
        break;
    case EDQUOT:
        reason = "the disk quota is reached; free some space or write elsewhere";
        break;
    case EFBIG:
        reason = "the limit on a file's size is reached (ulimit -f, or the file system's own); raise it or "
                 "write smaller files";
        break;
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case EACCES:
    case EPERM:
    case EROFS:
    case ELOOP:
    case ENXIO:
    case EEXIST:
    case ENAMETOOLONG:
        kind = ERROR_REFUSED;
        break;
    default:
        break;
    }
    error_set(error, kind, "cannot %s %s: %s", verb, path, reason);
}

bool file_blames_path(int code, const char *verb, const char *path, struct error *error)
{
    struct error cause;
    file_explain(&cause, code, verb, path);
    if (cause.kind != ERROR_REFUSED)
        *error = cause;
    return cause.kind == ERROR_REFUSED;
}

bool input_open(const char *path, struct input_file *file, struct error *error)
{
    *file = (struct input_file){.path = path, .descriptor = os_open(path, OPEN_READ | OPEN_NO_WAIT)};
    if (file->descriptor < 0)
        return FILE_ERROR(error, errno, "open", path);

    struct file_status status;
    if (!os_descriptor_status(file->descriptor, &status)) {
        file_explain(error, errno, "examine", path);
    } else if (status.type != FILE_REGULAR) {
        error_set(error, ERROR_REFUSED, "%s is a %s; a regular file is needed", path,
                  status.type == FILE_FOLDER ? "folder" : "pipe or device");
    } else {
        file->bytes = status.bytes;
        return true;
    }
    input_close(file);
    return false;
}

void input_close(const struct input_file *file)
{
    os_close(file->descriptor);
}

static bool refuse_cut(const char *path, uint64_t found_bytes, uint64_t needed_bytes, struct error *error)
{
    return REFUSE(error,
                  "%s is cut short: it has %" PRIu64 " bytes and needs at least %" PRIu64
                  "; copy it again, or wait until it is written",
                  path, found_bytes, needed_bytes);
}

bool input_holds(const struct input_file *file, uint64_t offset, uint64_t count, struct error *error)
{
    const uint64_t end = size_add(offset, count);
    return end <= file->bytes || refuse_cut(file->path, file->bytes, end, error);
}

bool input_read(const struct input_file *file, uint64_t offset, void *bytes, size_t count,
                struct error *error)
{
    if (!input_holds(file, offset, count, error))
        return false;
    for (size_t done = 0; done < count;) {
        const int64_t got = os_read_at(file->descriptor, offset + done, (char *)bytes + done, count - done);
        if (got == 0)
            return refuse_cut(file->path, offset + done, offset + count, error);
        if (got < 0)
            return FILE_ERROR(error, errno, "read", file->path);
        done += (size_t)got;
    }
    return true;
}

char *input_read_text(const struct input_file *file, uint64_t limit, struct error *error)
{
    const size_t count = size_min(file->bytes, limit);
    char *text = calloc(count + 1, 1);
    if ((text || OUT_OF_MEMORY(error, file->path)) && input_read(file, 0, text, count, error))
        return text;
    free(text);
    return NULL;
}

bool output_write(int descriptor, const char *path, uint64_t offset, const void *bytes, size_t count,
                  struct error *error)
{
    for (size_t done = 0; done < count;) {
        const int64_t put = os_write_at(descriptor, offset + done, (const char *)bytes + done, count - done);
        if (put <= 0)
            return FILE_ERROR(error, put == 0 ? ENOSPC : errno, "write", path);
        done += (size_t)put;
    }
    return true;
}

bool output_sync(int descriptor, const char *path, struct error *error)
{
    return os_sync(descriptor) || FILE_ERROR(error, errno, "sync", path);
}

bool output_create(const char *path, int *descriptor, struct error *error)
{
    *descriptor = os_open(path, OPEN_WRITE | OPEN_CREATE | OPEN_TRUNCATE | OPEN_NO_WAIT);
    return *descriptor >= 0 || FILE_ERROR(error, errno, "create", path);
}

bool output_close(int descriptor, const char *path, bool was_ok, struct error *error)
{
    const bool ok = was_ok && output_sync(descriptor, path, error);
    if (!os_close(descriptor) && ok)
        return FILE_ERROR(error, errno, "write", path);
    return ok;
}

bool folder_sync(const char *path, struct error *error)
{
    const int descriptor = os_open(path, OPEN_READ | OPEN_FOLDER);
    return descriptor < 0 ? file_blames_path(errno, "sync", path, error)
                          : output_close(descriptor, path, true, error);
}

bool parent_sync(const char *path, struct error *error)
{
    char *parent = path_parent(path);
    const bool ok = (parent || OUT_OF_MEMORY(error, "a path")) && folder_sync(parent, error);
    free(parent);
    return ok;
}

bool descriptor_has_name(int descriptor, const char *path, bool *has_name, struct error *error)
{
    struct file_status opened, named;
    const bool is_known = os_descriptor_status(descriptor, &opened) && os_link_status(path, &named);
    *has_name = is_known && os_is_same_file(&opened, &named);
    return is_known || file_blames_path(errno, "examine", path, error);
}

bool folder_visit(const char *path,
                  bool (*visit)(void *context, const char *name, bool is_regular, struct error *error),
                  void *context, struct error *error)
{
    struct folder_listing *listing = os_listing_open(path);
    if (!listing)
        return FILE_ERROR(error, errno, "list", path);
    bool ok = true, is_regular = false;
    for (const char *name = ""; ok && name;) {
        name = os_listing_next(listing, &is_regular);
        ok = name ? visit(context, name, is_regular, error)
                  : errno == 0 || FILE_ERROR(error, errno, "list", path);
    }
    os_listing_close(listing);
    return ok;
}

bool path_examine(const char *path, struct path_facts *facts, struct error *error)
{
    struct file_status status;
    *facts = (struct path_facts){.exists = os_link_status(path, &status)};
    if (!facts->exists || (status.type == FILE_LINK && !os_status(path, &status)))
        return file_blames_path(errno, "examine", path, error);
    facts->is_folder = status.type == FILE_FOLDER;
    return true;
}

bool path_exists(const char *path)
{
    struct file_status status;
    return os_link_status(path, &status);
}

bool path_is_folder(const char *path)
{
    struct file_status status;
    return os_status(path, &status) && status.type == FILE_FOLDER;
}

bool path_is_in_memory(const char *path)
{
    struct disk_status disk;
    return os_disk_status(path, &disk) && disk.is_memory;
}

char *nearest_existing_folder(const char *path)
{
    char *folder = path_parent(path);
    while (folder && !path_is_folder(folder) && strcmp(folder, ".") != 0 && strcmp(folder, "/") != 0) {
        char *parent = path_parent(folder);
        free(folder);
        folder = parent;
    }
    return folder;
}

bool path_create_parents(const char *path, struct error *error)
{
    char *folder = strdup(path);
    if (!folder)
        return OUT_OF_MEMORY(error, "a path");
    bool ok = true;
    for (char *slash = strchr(folder + strspn(folder, "/"), '/'); ok && slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const int code = os_create_folder(folder) ? 0 : errno;
        struct path_facts facts = {.is_folder = true};
        ok = !code || path_examine(folder, &facts, error);
        if (ok && !facts.is_folder)
            ok = FILE_ERROR(error, code == EEXIST ? ENOTDIR : code, "create the folder", folder);
        *slash = '/';
    }
    free(folder);
    return ok;
}
