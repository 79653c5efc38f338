/* Reading and writing files through os/file.h, with each failure turned into a message. */
#ifndef FDK_IO_FILE_FILE_H
#define FDK_IO_FILE_FILE_H

#include "core/error.h"
#include "os/file.h"
#include "os/path.h"

/* Sets the error "cannot VERB PATH: reason" from an errno value. It is ERROR_REFUSED if the cause lies in the
 * path (missing, no permission, ...), and ERROR_FAILED if it lies in the disk. */
void file_explain(struct error *error, int code, const char *verb, const char *path);
#define FILE_ERROR(error, code, verb, path) (file_explain(error, code, verb, path), false)

/* For a call whose failure may just mean "no such file": returns true if the cause lies in the path, and else
 * sets the error. */
bool file_blames_path(int code, const char *verb, const char *path, struct error *error);

struct input_file {
    const char *path; /* not owned */
    int descriptor;
    uint64_t bytes;
};

/* Refuses anything but a regular file, without waiting on a pipe. */
bool input_open(const char *path, struct input_file *file, struct error *error);
void input_close(const struct input_file *file);

/* Both refuse a file that ends before the last of these bytes. */
bool input_holds(const struct input_file *file, uint64_t offset, uint64_t count, struct error *error);
bool input_read(const struct input_file *file, uint64_t offset, void *bytes, size_t count,
                struct error *error);

/* A new string: the file's first `limit` bytes, or all if it has fewer, and then a zero. NULL on failure. */
char *input_read_text(const struct input_file *file, uint64_t limit, struct error *error);

bool output_write(int descriptor, const char *path, uint64_t offset, const void *bytes, size_t count,
                  struct error *error);

/* Succeeds on file systems that have no way to sync. */
bool output_sync(int descriptor, const char *path, struct error *error);

/* Creates the file for writing, or empties it. */
bool output_create(const char *path, int *descriptor, struct error *error);

/* Closes the file in any case. If all was well so far, success means that its data is on the disk. */
bool output_close(int descriptor, const char *path, bool was_ok, struct error *error);

/* Makes a folder's entries durable. It succeeds on a folder that may be written but not read, which cannot be
 * synced. */
bool folder_sync(const char *path, struct error *error);

/* Likewise for the folder that holds `path`. */
bool parent_sync(const char *path, struct error *error);

/* Whether `path` itself, and not a link, is still the file that is open. */
bool descriptor_has_name(int descriptor, const char *path, bool *has_name, struct error *error);

/* Calls `visit` for each entry, in no order, until one call fails. `is_regular` is as in
 * os_listing_next(). */
bool folder_visit(const char *path,
                  bool (*visit)(void *context, const char *name, bool is_regular, struct error *error),
                  void *context, struct error *error);

struct path_facts {
    bool exists, is_folder; /* a link exists even if it leads nowhere, and is a folder if it leads to one */
};

/* Fails only if the disk does. Use it wherever a wrong "no" would change what is read, kept or said. */
bool path_examine(const char *path, struct path_facts *facts, struct error *error);

/* These return false if the disk fails, so use them only where that failure will show later anyway. */
bool path_exists(const char *path);
bool path_is_folder(const char *path);

/* Whether it lies on a file system that is held in the host's memory. */
bool path_is_in_memory(const char *path);

/* A new string: the nearest folder above `path` that exists. */
char *nearest_existing_folder(const char *path);

/* Creates the missing folders that lead to `path`: all that stand before its last slash. */
bool path_create_parents(const char *path, struct error *error);

#endif
