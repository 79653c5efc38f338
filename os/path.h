/* The syntax of paths, symbolic links and wildcards. A `char *` result is a new string, or NULL on failure.
 */
#ifndef FDK_OS_PATH_H
#define FDK_OS_PATH_H

#include <stdbool.h>
#include <stddef.h>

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

struct path_matches {
    char **paths; /* in no order; a folder's ends with a slash */
    size_t count;
};

/* Expands the wildcards in `pattern`, whose first `literal` bytes are taken letter for letter. A backslash is
 * an ordinary character. A folder that is absent or closed to this user has no matches, but one that the disk
 * fails to list is an error, given in errno. Free the matches in any case. */
bool path_expand(const char *pattern, size_t literal, struct path_matches *matches);
void path_matches_free(struct path_matches *matches);

#endif
