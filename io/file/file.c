#include "io/file/file.h"

#include "core/size.h"
#include "core/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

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
    *file = (struct input_file){.path = path, .descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (file->descriptor < 0)
        return FILE_ERROR(error, errno, "open", path);

    struct stat status;
    if (fstat(file->descriptor, &status) != 0) {
        file_explain(error, errno, "examine", path);
    } else if (!S_ISREG(status.st_mode)) {
        error_set(error, ERROR_REFUSED, "%s is a %s; a regular file is needed", path,
                  S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    } else {
        file->bytes = (uint64_t)status.st_size;
        return true;
    }
    input_close(file);
    return false;
}

void input_close(const struct input_file *file)
{
    close(file->descriptor);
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
        const ssize_t got =
            pread(file->descriptor, (char *)bytes + done, count - done, (off_t)(offset + done));
        if (got == 0)
            return refuse_cut(file->path, offset + done, offset + count, error);
        if (got < 0 && errno != EINTR)
            return FILE_ERROR(error, errno, "read", file->path);
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool output_write(int descriptor, const char *path, uint64_t offset, const void *bytes, size_t count,
                  struct error *error)
{
    for (size_t done = 0; done < count;) {
        const ssize_t put =
            pwrite(descriptor, (const char *)bytes + done, count - done, (off_t)(offset + done));
        if (put == 0 || (put < 0 && errno != EINTR))
            return FILE_ERROR(error, put == 0 ? ENOSPC : errno, "write", path);
        done += put > 0 ? (size_t)put : 0;
    }
    return true;
}

bool output_sync(int descriptor, const char *path, struct error *error)
{
    while (fsync(descriptor) != 0 && errno != EINVAL && errno != ENOTSUP)
        if (errno != EINTR)
            return FILE_ERROR(error, errno, "sync", path);
    return true;
}

/* Without O_NONBLOCK, a pipe of this name would wait for a reader. */
bool output_create(const char *path, int *descriptor, struct error *error)
{
    *descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0666);
    return *descriptor >= 0 || FILE_ERROR(error, errno, "create", path);
}

bool output_close(int descriptor, const char *path, bool was_ok, struct error *error)
{
    const bool ok = was_ok && output_sync(descriptor, path, error);
    /* Network file systems may report a full disk only now. */
    if (close(descriptor) != 0 && errno != EINTR && ok)
        return FILE_ERROR(error, errno, "write", path);
    return ok;
}

bool folder_sync(const char *path, struct error *error)
{
    const int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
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
    struct stat opened, named;
    const bool is_known = fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0;
    *has_name = is_known && opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
    return is_known || file_blames_path(errno, "examine", path, error);
}

bool folder_visit(const char *path,
                  bool (*visit)(void *context, const char *name, bool is_plain, struct error *error),
                  void *context, struct error *error)
{
    DIR *folder = opendir(path);
    if (!folder)
        return FILE_ERROR(error, errno, "list", path);
    bool ok = true;
    while (ok) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            ok = errno == 0 || FILE_ERROR(error, errno, "list", path);
            break;
        }
        ok = visit(context, entry->d_name, entry->d_type == DT_REG, error);
    }
    closedir(folder);
    return ok;
}

bool path_examine(const char *path, struct path_facts *facts, struct error *error)
{
    struct stat status;
    *facts = (struct path_facts){.exists = lstat(path, &status) == 0};
    if (!facts->exists || (S_ISLNK(status.st_mode) && stat(path, &status) != 0))
        return file_blames_path(errno, "examine", path, error);
    facts->is_folder = S_ISDIR(status.st_mode);
    return true;
}

bool path_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_in_memory(const char *path)
{
    struct statfs disk;
    return statfs(path, &disk) == 0 && (disk.f_type == TMPFS_MAGIC || (uint32_t)disk.f_type == RAMFS_MAGIC);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_whole_name(const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    char *name = strndup(path, length);
    const bool is_dots = name && (strcmp(path_name(name), ".") == 0 || strcmp(path_name(name), "..") == 0);
    char *spelled_out = is_dots ? realpath(name, NULL) : NULL;
    if (!spelled_out)
        return name;
    free(name);
    return spelled_out;
}

char *path_parent(const char *path)
{
    char *copy = strdup(path);
    char *parent = copy ? strdup(dirname(copy)) : NULL;
    free(copy);
    return parent;
}

char *path_within(const char *folder, const char *path)
{
    if (path[0] == '/' || !folder || !folder[0] || strcmp(folder, ".") == 0)
        return strdup(path);
    return text_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", path);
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
        const int code = mkdir(folder, 0777) == 0 ? 0 : errno;
        struct path_facts facts = {.is_folder = true};
        ok = !code || path_examine(folder, &facts, error);
        if (ok && !facts.is_folder)
            ok = FILE_ERROR(error, code == EEXIST ? ENOTDIR : code, "create the folder", folder);
        *slash = '/';
    }
    free(folder);
    return ok;
}
