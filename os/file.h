/* System calls on files and folders.
 *
 * Each function is one call of the system's. It reports failure by returning false, NULL or -1, and then
 * errno holds the cause; io/file/file.h puts that into words. Open files are C run-time descriptors, and are
 * not inherited by child processes. */
#ifndef FDK_OS_FILE_H
#define FDK_OS_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum open_flag {
    OPEN_READ = 1 << 0,
    OPEN_WRITE = 1 << 1,
    OPEN_CREATE = 1 << 2,    /* if it does not exist */
    OPEN_NEW = 1 << 3,       /* create it, and fail with EEXIST if it exists */
    OPEN_TRUNCATE = 1 << 4,  /* empty it */
    OPEN_NO_WAIT = 1 << 5,   /* if it is a pipe, do not wait for the other end */
    OPEN_NO_FOLLOW = 1 << 6, /* fail with ELOOP if it is a symbolic link */
    OPEN_FOLDER = 1 << 7,    /* fail with ENOTDIR unless it is a folder */
    OPEN_UNNAMED = 1 << 8,   /* the path is a folder; create a file in it that vanishes when closed */
};

int os_open(const char *path, unsigned flags);

/* The descriptor is gone even if this fails. Network file systems may report a full disk only here. */
bool os_close(int descriptor);

/* These return the number of bytes transferred, which may be less than `count`. Any number of threads may
 * use one descriptor. */
int64_t os_read_at(int descriptor, uint64_t offset, void *bytes, size_t count);
int64_t os_write_at(int descriptor, uint64_t offset, const void *bytes, size_t count);

/* How many bytes os_read_at() has given this thread. Take the difference across a call, to count all that it
 * and the libraries below it have read. */
uint64_t os_thread_bytes_read(void);

/* Has the system start reading these bytes into its file cache. It is only a hint. */
void os_read_ahead(int descriptor, uint64_t offset, uint64_t count);

/* Whether that byte is in the file cache. False if the file system does not tell. */
bool os_is_cached(int descriptor, uint64_t offset);

/* Waits until the data is on the disk. Succeeds on file systems that have no way to sync. */
bool os_sync(int descriptor);

/* Starts writing a range of a file to the disk, and waits only while the disk's queue is full. A `count` of 0
 * reaches to the end. It is a hint: it makes nothing durable, and the next sync reports any failure. */
void os_start_writeback(int descriptor, uint64_t offset, uint64_t count);

/* Syncs all files and folders of the file system that holds this one, other programs' too. */
bool os_sync_file_system(int descriptor);

/* Whether that is as safe as os_sync() on each of them. */
bool os_can_sync_file_system(int descriptor);

bool os_set_length(int descriptor, uint64_t bytes);

/* Sets the modification time to now, by the file server's clock. */
bool os_touch(int descriptor);

/* Copies all of a file that was just opened. */
bool os_copy(int from_descriptor, int to_descriptor);

/* A second descriptor positioned at `offset`, for a library that reads sequentially and closes it. */
int os_duplicate_at(int descriptor, uint64_t offset);

enum file_type { FILE_ABSENT, FILE_REGULAR, FILE_FOLDER, FILE_LINK, FILE_SPECIAL };

struct file_status {
    enum file_type type;
    uint64_t bytes;
    uint64_t disk_bytes;            /* actually allocated: less than `bytes` if the file has holes */
    uint64_t device, inode;         /* together they identify the file */
    int64_t written_ns, changed_ns; /* mtime and ctime, since 1970 */
    uint64_t mode, owner, group, link_count;
};

/* These zero the status if they fail. Only the first follows a symbolic link. */
bool os_status(const char *path, struct file_status *status);
bool os_link_status(const char *path, struct file_status *status);
bool os_descriptor_status(int descriptor, struct file_status *status);

static inline bool os_is_same_file(const struct file_status *a, const struct file_status *b)
{
    return a->device == b->device && a->inode == b->inode;
}

bool os_copy_permissions(int descriptor, const struct file_status *from);

/* Replaces `to` atomically if it exists. */
bool os_rename(const char *from, const char *to);

/* Swaps two names atomically. Many file systems cannot. */
bool os_exchange(const char *a, const char *b);

bool os_hard_link(const char *from, const char *to);
bool os_remove(const char *path);

bool os_create_folder(const char *path);

/* Replaces the "XXXXXX" that ends `pattern` so as to make a new name. */
bool os_create_unique_folder(char *pattern);

/* The folder must be empty. */
bool os_remove_folder(const char *path);

bool os_may_write_in(const char *folder);
bool os_is_mount_point(const char *path, const struct file_status *status);

struct folder_listing;

struct folder_listing *os_listing_open(const char *folder);
void os_listing_close(struct folder_listing *listing);

/* The next name, in no order and without "." and "..". At the end it returns NULL with errno 0. `is_regular`
 * is true if the listing itself shows the entry to be a regular file, which saves an os_status(). */
const char *os_listing_next(struct folder_listing *listing, bool *is_regular);

struct disk_status {
    uint64_t free_bytes; /* INT64_MAX on a file system without a limit */
    bool is_memory;      /* it keeps its files in host memory, as tmpfs does */
};

bool os_disk_status(const char *path, struct disk_status *status);
bool os_descriptor_disk_status(int descriptor, struct disk_status *status);

/* The system's folder for temporary files that are large. */
const char *os_temporary_folder(void);

#endif
