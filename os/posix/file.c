#include "os/file.h"

#include "os/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { STAT_BLOCK_BYTES = 512 };

int os_open(const char *path, unsigned flags)
{
    const int access = !(flags & OPEN_WRITE) ? O_RDONLY : flags & OPEN_READ ? O_RDWR : O_WRONLY;
    const int options = (flags & OPEN_CREATE ? O_CREAT : 0) | (flags & OPEN_NEW ? O_CREAT | O_EXCL : 0) |
                        (flags & OPEN_TRUNCATE ? O_TRUNC : 0) | (flags & OPEN_NO_WAIT ? O_NONBLOCK : 0) |
                        (flags & OPEN_NO_FOLLOW ? O_NOFOLLOW : 0) | (flags & OPEN_FOLDER ? O_DIRECTORY : 0) |
                        (flags & OPEN_UNNAMED ? O_TMPFILE : 0);
    return open(path, access | options | O_CLOEXEC, flags & OPEN_UNNAMED ? 0600 : 0666);
}

bool os_close(int descriptor)
{
    return close(descriptor) == 0 || errno == EINTR;
}

static _Thread_local uint64_t thread_bytes_read;

int64_t os_read_at(int descriptor, uint64_t offset, void *bytes, size_t count)
{
    const int64_t got = TEMP_FAILURE_RETRY(pread(descriptor, bytes, count, (off_t)offset));
    thread_bytes_read += got > 0 ? (uint64_t)got : 0;
    return got;
}

uint64_t os_thread_bytes_read(void)
{
    return thread_bytes_read;
}

bool os_is_cached(int descriptor, uint64_t offset)
{
    char byte;
    return preadv2(descriptor, &(struct iovec){&byte, 1}, 1, (off_t)offset, RWF_NOWAIT) == 1;
}

/* Linux cuts each request down to the device's largest transfer or its read-ahead window, which can be as
 * small as this. */
void os_read_ahead(int descriptor, uint64_t offset, uint64_t count)
{
    const uint64_t step = 128 << 10;
    for (uint64_t done = 0; done < count; done += step)
        posix_fadvise(descriptor, (off_t)(offset + done), (off_t)(count - done < step ? count - done : step),
                      POSIX_FADV_WILLNEED);
}

int64_t os_write_at(int descriptor, uint64_t offset, const void *bytes, size_t count)
{
    return TEMP_FAILURE_RETRY(pwrite(descriptor, bytes, count, (off_t)offset));
}

bool os_sync(int descriptor)
{
    return TEMP_FAILURE_RETRY(fsync(descriptor)) == 0 || errno == EINVAL || errno == ENOTSUP;
}

void os_start_writeback(int descriptor, uint64_t offset, uint64_t count)
{
    sync_file_range(descriptor, (off_t)offset, (off_t)count, SYNC_FILE_RANGE_WRITE);
}

bool os_sync_file_system(int descriptor)
{
    return syncfs(descriptor) == 0;
}

/* Network and FUSE file systems need not pass syncfs() on to their server, and before Linux 5.8 it did not
 * report failed writes. */
bool os_can_sync_file_system(int descriptor)
{
    struct statfs disk;
    struct utsname system;
    if (fstatfs(descriptor, &disk) != 0 || uname(&system) != 0 || strverscmp(system.release, "5.8") < 0)
        return false;
    const uint32_t type = (uint32_t)disk.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC;
}

bool os_set_length(int descriptor, uint64_t bytes)
{
    return ftruncate(descriptor, (off_t)bytes) == 0;
}

bool os_touch(int descriptor)
{
    return futimens(descriptor, NULL) == 0;
}

bool os_copy(int from_descriptor, int to_descriptor)
{
    ssize_t sent = 1;
    while (sent > 0)
        sent = sendfile(to_descriptor, from_descriptor, NULL, 1 << 30);
    return sent == 0;
}

int os_duplicate_at(int descriptor, uint64_t offset)
{
    return lseek(descriptor, (off_t)offset, SEEK_SET) < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

/* Unsigned, so that an absurd date wraps around and does not overflow. */
static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec);
}

static bool convert_status(int result, const struct stat *found, struct file_status *status)
{
    *status = (struct file_status){0};
    if (result != 0)
        return false;
    *status = (struct file_status){.type = S_ISREG(found->st_mode)   ? FILE_REGULAR
                                           : S_ISDIR(found->st_mode) ? FILE_FOLDER
                                           : S_ISLNK(found->st_mode) ? FILE_LINK
                                                                     : FILE_SPECIAL,
                                   .bytes = (uint64_t)found->st_size,
                                   .disk_bytes = (uint64_t)found->st_blocks * STAT_BLOCK_BYTES,
                                   .device = found->st_dev,
                                   .inode = found->st_ino,
                                   .written_ns = nanoseconds(found->st_mtim),
                                   .changed_ns = nanoseconds(found->st_ctim),
                                   .mode = found->st_mode,
                                   .owner = found->st_uid,
                                   .group = found->st_gid,
                                   .link_count = found->st_nlink};
    return true;
}

bool os_status(const char *path, struct file_status *status)
{
    struct stat found;
    return convert_status(stat(path, &found), &found, status);
}

bool os_link_status(const char *path, struct file_status *status)
{
    struct stat found;
    return convert_status(lstat(path, &found), &found, status);
}

bool os_descriptor_status(int descriptor, struct file_status *status)
{
    struct stat found;
    return convert_status(fstat(descriptor, &found), &found, status);
}

bool os_copy_permissions(int descriptor, const struct file_status *from)
{
    return fchmod(descriptor, (mode_t)from->mode & ALLPERMS) == 0;
}

bool os_rename(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

bool os_exchange(const char *a, const char *b)
{
    return renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE) == 0;
}

bool os_hard_link(const char *from, const char *to)
{
    return link(from, to) == 0;
}

bool os_remove(const char *path)
{
    return unlink(path) == 0;
}

bool os_create_folder(const char *path)
{
    return mkdir(path, 0777) == 0;
}

bool os_create_unique_folder(char *pattern)
{
    return mkdtemp(pattern);
}

bool os_remove_folder(const char *path)
{
    return rmdir(path) == 0;
}

bool os_may_write_in(const char *folder)
{
    return faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) == 0;
}

bool os_is_mount_point(const char *path, const struct file_status *status)
{
#ifdef STATX_ATTR_MOUNT_ROOT /* a bind mount within one file system shows in no other way */
    struct statx details;
    if (statx(AT_FDCWD, path, 0, 0, &details) == 0 && (details.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return true;
#endif
    char above[PATH_MAX + 4];
    snprintf(above, sizeof above, "%s/..", path);
    struct file_status parent;
    return status->type == FILE_FOLDER && os_status(above, &parent) &&
           (parent.device != status->device || os_is_same_file(&parent, status));
}

struct folder_listing *os_listing_open(const char *folder)
{
    return (struct folder_listing *)opendir(folder);
}

void os_listing_close(struct folder_listing *listing)
{
    closedir((DIR *)listing);
}

const char *os_listing_next(struct folder_listing *listing, bool *is_regular)
{
    const struct dirent *entry = NULL;
    do {
        errno = 0;
        entry = readdir((DIR *)listing);
    } while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    *is_regular = entry && entry->d_type == DT_REG;
    return entry ? entry->d_name : NULL;
}

static bool convert_disk_status(int result, const struct statfs *disk, struct disk_status *status)
{
    if (result != 0)
        return false;
    const uint64_t block_bytes = (uint64_t)(disk->f_frsize ? disk->f_frsize : disk->f_bsize);
    /* A file system without a limit reports no blocks at all. */
    if (!disk->f_blocks || __builtin_mul_overflow(disk->f_bavail, block_bytes, &status->free_bytes))
        status->free_bytes = INT64_MAX;
    status->is_memory = disk->f_type == TMPFS_MAGIC || (uint32_t)disk->f_type == RAMFS_MAGIC;
    return true;
}

bool os_disk_status(const char *path, struct disk_status *status)
{
    struct statfs disk;
    return convert_disk_status(statfs(path, &disk), &disk, status);
}

bool os_descriptor_disk_status(int descriptor, struct disk_status *status)
{
    struct statfs disk;
    return convert_disk_status(fstatfs(descriptor, &disk), &disk, status);
}

/* /tmp is often a memory file system. */
const char *os_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && folder[0] ? folder : "/var/tmp";
}
