#include "tests/faults/snapshot.h"

#include "core/text.h"
#include "tests/support/support.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_ENTRIES = 1024 };

static struct entry read_entry(char *path)
{
    struct stat status;
    const int file = path ? open(path, O_RDONLY) : -1;
    require(file >= 0 && fstat(file, &status) == 0, "cannot open %s", path);
    struct entry entry = {.path = path, .changed = status.st_mtim};
    if (!S_ISDIR(status.st_mode)) {
        entry.count = (size_t)status.st_size;
        entry.bytes = allocate_zeroed(entry.count + 1, 1);
        require(read(file, entry.bytes, entry.count) == status.st_size, "cannot read %s", path);
    }
    close(file);
    return entry;
}

static void add_folder(struct snapshot *snapshot, const char *path)
{
    DIR *folder = opendir(path);
    require(folder, "cannot list %s", path);
    for (const struct dirent *item; (item = readdir(folder));) {
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        require(snapshot->count < MOST_ENTRIES, "too many files");
        const struct entry entry = read_entry(text_format("%s/%s", path, item->d_name));
        snapshot->entries[snapshot->count++] = entry;
        if (!entry.bytes)
            add_folder(snapshot, entry.path);
    }
    closedir(folder);
}

struct snapshot snapshot_take(void)
{
    struct snapshot snapshot = {allocate_zeroed(MOST_ENTRIES, sizeof *snapshot.entries), 0};
    add_folder(&snapshot, ".");
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    for (int i = 0; i < snapshot->count; i++) {
        free(snapshot->entries[i].path);
        free(snapshot->entries[i].bytes);
    }
    free(snapshot->entries);
    *snapshot = (struct snapshot){0};
}

const struct entry *snapshot_find(const struct snapshot *snapshot, const char *path)
{
    for (int i = 0; i < snapshot->count; i++)
        if (strcmp(snapshot->entries[i].path, path) == 0)
            return &snapshot->entries[i];
    return NULL;
}

bool entries_agree(const struct entry *a, const struct entry *b)
{
    if (!a || !b)
        return a == b;
    if (!a->bytes || !b->bytes)
        return a->bytes == b->bytes;
    return a->count == b->count && memcmp(a->bytes, b->bytes, a->count) == 0;
}

void snapshot_restore(const struct snapshot *wanted, const struct snapshot *present)
{
    for (int i = present->count - 1; i >= 0; i--) {
        const struct entry *entry = &present->entries[i];
        if (!entries_agree(entry, snapshot_find(wanted, entry->path)))
            require(remove(entry->path) == 0, "cannot remove %s", entry->path);
    }
    for (int i = 0; i < wanted->count; i++) {
        const struct entry *entry = &wanted->entries[i];
        if (entries_agree(entry, snapshot_find(present, entry->path)))
            continue;
        if (entry->bytes)
            write_bytes(entry->path, entry->bytes, entry->count);
        else
            require(mkdir(entry->path, 0777) == 0, "cannot create %s", entry->path);
        utimensat(AT_FDCWD, entry->path, (struct timespec[]){entry->changed, entry->changed}, 0);
    }
}
