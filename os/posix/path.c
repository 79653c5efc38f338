#include "os/path.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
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
    char *joined = NULL;
    return asprintf(&joined, "%s%s%s", folder, path_name(folder)[0] ? "/" : "", path) < 0 ? NULL : joined;
}

char *path_resolve(const char *path)
{
    return realpath(path, NULL);
}

static char *drop_final_slashes(char *path)
{
    for (size_t length = path ? strlen(path) : 0; length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    return path;
}

char *path_whole_name(const char *path)
{
    char *name = drop_final_slashes(strdup(path));
    const bool is_dots = name && (strcmp(path_name(name), ".") == 0 || strcmp(path_name(name), "..") == 0);
    char *resolved = is_dots ? path_resolve(name) : NULL;
    if (!resolved)
        return name;
    free(name);
    return resolved;
}

char *path_follow_links(const char *path)
{
    char *name = strdup(path);
    for (int links = 0; name && links < MOST_LINKS; links++) {
        char target[PATH_MAX] = "";
        if (readlink(drop_final_slashes(name), target, sizeof target - 1) < 0)
            break;
        char *parent = path_parent(name);
        free(name);
        name = parent ? path_within(parent, target) : NULL;
        free(parent);
    }
    char *whole = name ? path_whole_name(name) : NULL;
    free(name);
    return whole;
}

/* Even with GLOB_ERR, glob() takes a failed readdir() for the end of the folder and a failed stat() for a
 * missing file, so a scan would seem to have fewer projections. It gets versions that record the failure. */
static _Thread_local int disk_failure;

static bool record(bool has_failed)
{
    if (has_failed && errno && errno != ENOENT && errno != ENOTDIR && errno != EACCES && errno != EPERM &&
        errno != ELOOP && errno != ENAMETOOLONG)
        disk_failure = errno;
    return has_failed;
}

static void *open_folder(const char *path)
{
    DIR *folder = opendir(path);
    return record(!folder) ? NULL : folder;
}

static struct dirent *read_folder(void *folder)
{
    errno = 0;
    struct dirent *entry = readdir(folder);
    return record(!entry) ? NULL : entry;
}

static void close_folder(void *folder)
{
    closedir(folder);
}

static int examine(const char *path, struct stat *status)
{
    return record(stat(path, status) != 0) ? -1 : 0;
}

static int examine_link(const char *path, struct stat *status)
{
    return record(lstat(path, status) != 0) ? -1 : 0;
}

bool path_expand(const char *pattern, size_t literal, struct path_matches *matches)
{
    *matches = (struct path_matches){0};
    char *escaped = calloc(2 * strlen(pattern) + 1, 1);
    if (!escaped)
        return false;
    for (size_t i = 0, length = 0; pattern[i]; i++) {
        if (pattern[i] == '\\' || (i < literal && strchr(WILDCARDS, pattern[i])))
            escaped[length++] = '\\';
        escaped[length++] = pattern[i];
    }
    glob_t found = {.gl_opendir = open_folder,
                    .gl_readdir = read_folder,
                    .gl_closedir = close_folder,
                    .gl_stat = examine,
                    .gl_lstat = examine_link};
    disk_failure = 0;
    const int result = glob(escaped, GLOB_ALTDIRFUNC | GLOB_MARK | GLOB_NOSORT, NULL, &found);
    free(escaped);
    *matches = (struct path_matches){found.gl_pathv, found.gl_pathc};
    errno = result == 0 || result == GLOB_NOMATCH ? disk_failure : ENOMEM;
    return errno == 0;
}

void path_matches_free(struct path_matches *matches)
{
    globfree(&(glob_t){.gl_pathv = matches->paths, .gl_pathc = matches->count});
}
