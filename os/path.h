/* The syntax of paths, symbolic links and wildcards. A `char *` result is a new string, or NULL on failure.
 */
#ifndef FDK_OS_PATH_H
#define FDK_OS_PATH_H

#include <stdbool.h>

/* What follows the last slash. */
const char *path_name(const char *path);

/* The folder that holds `path`, which may be "." or "/". */
char *path_parent(const char *path);

/* The two joined, or just `path` if it is absolute or the folder is ".", empty or NULL. */
char *path_within(const char *folder, const char *path);

/* The absolute path without links, "." or "..". The file must exist. */
char *path_resolve(const char *path);

/* `path` without final slashes, and resolved if it ends in "." or "..", so that an ending can be added. */
char *path_whole_name(const char *path);

/* As path_whole_name(), but if `path` is a symbolic link, what that leads to, which need not exist yet. */
char *path_follow_links(const char *path);

#define WILDCARDS "*?["

/* Whether a file's name matches a pattern with *, ? and [...]. A backslash is an ordinary character, and no
 * wildcard matches a leading dot. */
bool path_name_matches(const char *pattern, const char *name);

#endif
