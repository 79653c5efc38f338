#include "os/path.h"

#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

bool path_name_matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_PERIOD | FNM_NOESCAPE) == 0;
}
