/* Detects that an input file has changed, from its size, times and inode and a sample of its bytes. */
#ifndef FDK_IO_FILE_FILE_STAMP_H
#define FDK_IO_FILE_FILE_STAMP_H

#include "io/file/file.h"

struct file_stamp {
    uint64_t bytes, inode;
    uint64_t written_ns, changed_ns; /* mtime and ctime */
    uint32_t attributes;             /* a checksum of the mode, the owner, the group and the link count */
    uint32_t sample; /* a checksum of some bytes from the middle; only from file_stamp_take() */
};

/* All zero if there is no such file, or no path. */
struct file_stamp file_stamp_of(const char *path);

/* Whether the size, the inode or the modification time differs. */
bool file_stamp_is_rewritten(struct file_stamp a, struct file_stamp b);

/* Take it before anything else is read from the file. */
bool file_stamp_take(const struct input_file *file, struct file_stamp *stamp, struct error *error);

/* Refuses a file whose content may have changed since the stamp was taken. Call it after reading, so that it
 * covers the read too. */
bool file_stamp_check(const struct input_file *file, const struct file_stamp *stamp, struct error *error);

/* Whether the file at `path` has this very stamp. If not, only file_stamp_check() can tell. */
bool file_stamp_is_current(const char *path, const struct file_stamp *stamp);

/* Whether the file has changed although its size and modification time are those of the stamp. */
bool file_stamp_hides_change(const char *path, const struct file_stamp *stamp);

/* The rest of the message, after the name of such a file. */
#define CHANGED_ADVICE "changed during the run; run again once nothing writes to the scan"

#endif
