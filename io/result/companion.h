/* The companions of a result: its saved config, report and previews, which are replaced along with it.
 *
 * A file of such a name may also be the user's own, or one of ours that the user has edited. So each
 * companion holds a checksum of itself, and only one whose checksum is right may be replaced without
 * --overwrite. */
#ifndef FDK_IO_RESULT_COMPANION_H
#define FDK_IO_RESULT_COMPANION_H

#include "core/error.h"

#include <stddef.h>

/* A new string: the output's whole name, without a folder's final slash, and then `ending`. */
char *result_companion_path(const char *output_path, const char *ending);

/* Replaces a file atomically: a reader finds the old file or the new one, never a part. */
bool result_file_replace(const char *path, const void *bytes, size_t count, struct error *error);

/* Stands within the first 4 KiB of a companion, for result_companion_sign() to fill in. The checksum leaves
 * out the four bytes that follow it, where a PNG chunk has a checksum of its own. */
#define COMPANION_CHECKSUM_LABEL "fdkrecon-crc32:"
#define COMPANION_CHECKSUM COMPANION_CHECKSUM_LABEL "00000000"

void result_companion_sign(void *bytes, size_t count);

/* Signs and replaces it. If this fails, the old one is gone too, since it describes another result. */
bool result_companion_save(const char *path, void *bytes, size_t count, struct error *error);

enum companion_state {
    COMPANION_ABSENT,
    COMPANION_INTACT, /* as fdkrecon wrote it */
    COMPANION_EDITED,
    COMPANION_UNSIGNED, /* from release 0.1.0, which wrote no checksum, so it may have been edited */
    COMPANION_FOREIGN,  /* with no checksum, or a link or a folder */
};

bool result_companion_examine(const char *path, enum companion_state *state, struct error *error);

/* Refuses a file that may be replaced only with --overwrite. */
bool result_companion_check(const char *path, struct error *error);

/* As result_companion_check(), just before the file is replaced. An unsigned one is copied to its name with
 * COMPANION_BACKUP_ENDING added, and `is_kept` tells so. */
#define COMPANION_BACKUP_ENDING ".0.1.0"
bool result_companion_make_way(const char *path, bool *is_kept, struct error *error);

/* Removes one that is intact or, after copying it as above, unsigned; with `overwrite`, any file.
 * Succeeds if there is none. */
bool result_companion_remove(const char *output_path, const char *ending, bool overwrite,
                             struct error *error);

#endif
