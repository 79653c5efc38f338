#include "io/file/file_stamp.h"

#include "core/size.h"
#include "os/file.h"

#include <errno.h>
#include <zlib.h>

enum { SAMPLE_BYTES = 4096 };

static struct file_stamp stamp_of_status(const struct file_status *status)
{
    const uint64_t attributes[] = {status->mode, status->owner, status->group, status->link_count};
    return (struct file_stamp){.bytes = status->bytes,
                               .inode = status->inode,
                               .written_ns = (uint64_t)status->written_ns,
                               .changed_ns = (uint64_t)status->changed_ns,
                               .attributes =
                                   (uint32_t)crc32(0, (const Bytef *)attributes, sizeof attributes)};
}

struct file_stamp file_stamp_of(const char *path)
{
    struct file_status status;
    return path && os_status(path, &status) ? stamp_of_status(&status) : (struct file_stamp){0};
}

bool file_stamp_is_rewritten(struct file_stamp a, struct file_stamp b)
{
    return a.bytes != b.bytes || a.inode != b.inode || a.written_ns != b.written_ns;
}

bool file_stamp_is_current(const char *path, const struct file_stamp *stamp)
{
    const struct file_stamp now = file_stamp_of(path);
    return !file_stamp_is_rewritten(now, *stamp) && now.changed_ns == stamp->changed_ns;
}

/* NFS gives ESTALE for an open file that another machine has deleted or replaced. */
static bool examine(const struct input_file *file, struct file_stamp *stamp, struct error *error)
{
    struct file_status status;
    if (!os_descriptor_status(file->descriptor, &status))
        return errno == ESTALE ? REFUSE(error, "%s " CHANGED_ADVICE, file->path)
                               : FILE_ERROR(error, errno, "examine", file->path);
    *stamp = stamp_of_status(&status);
    return true;
}

static bool read_sample(const struct input_file *file, uint32_t *checksum, struct error *error)
{
    unsigned char bytes[SAMPLE_BYTES];
    const size_t count = size_min(file->bytes, sizeof bytes);
    if (!input_read(file, (file->bytes - count) / 2, bytes, count, error))
        return false;
    *checksum = (uint32_t)crc32_z(0, bytes, count);
    return true;
}

bool file_stamp_take(const struct input_file *file, struct file_stamp *stamp, struct error *error)
{
    return examine(file, stamp, error) && read_sample(file, &stamp->sample, error);
}

/* A file is unchanged if its size, mtime and ctime are. The ctime counts because a program can restore the
 * mtime. There are two exceptions, in which the sample of bytes must confirm the content: chmod, chown and
 * link move the ctime but show in the attributes, and FAT, SMB and FUSE may give an untouched file another
 * inode number. */
static bool compare(const struct input_file *file, const struct file_stamp *then,
                    const struct file_stamp *now, bool *is_same, struct error *error)
{
    const bool has_same_inode = now->inode == then->inode,
               has_same_ctime = now->changed_ns == then->changed_ns;
    *is_same = now->bytes == then->bytes && now->written_ns == then->written_ns &&
               (has_same_ctime || (has_same_inode && now->attributes != then->attributes));
    if (!*is_same || (has_same_inode && has_same_ctime))
        return true;
    uint32_t sample = 0;
    if (!read_sample(file, &sample, error))
        return false;
    *is_same = sample == then->sample;
    return true;
}

bool file_stamp_check(const struct input_file *file, const struct file_stamp *stamp, struct error *error)
{
    struct file_stamp now;
    bool is_same = false;
    return examine(file, &now, error) && compare(file, stamp, &now, &is_same, error) &&
           (is_same || REFUSE(error, "%s " CHANGED_ADVICE, file->path));
}

bool file_stamp_hides_change(const char *path, const struct file_stamp *stamp)
{
    struct input_file file;
    struct error error;
    if (!input_open(path, &file, &error))
        return false;
    struct file_stamp now;
    bool is_same = false;
    const bool hides = examine(&file, &now, &error) && now.bytes == stamp->bytes &&
                       now.written_ns == stamp->written_ns && compare(&file, stamp, &now, &is_same, &error) &&
                       !is_same;
    input_close(&file);
    return hides;
}
