#include "io/result/walk.h"

#include "io/file/file.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct walk {
    const struct result_place *place;
    enum chore chore;
    struct folder_contents *contents;
};

static bool walk_folder(const struct walk *walk, const char *path, const char *name, struct error *error);

static bool hand_over(const struct walk *walk, const char *path, const char *name, struct error *error)
{
    char *to = path_within(walk->place->name, name);
    const bool ok = (to || OUT_OF_MEMORY(error, "a path")) && path_create_parents(to, error) &&
                    (rename(path, to) == 0 || FILE_ERROR(error, errno, "move", path));
    free(to);
    return ok;
}

/* `name` leads from the root to `path`. Links are never followed. */
static bool visit(const struct walk *walk, const char *path, const char *name, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || FILE_ERROR(error, errno, "examine", path);
    if (!walk->place->owns_entry(name, S_ISDIR(status.st_mode))) {
        walk->contents->other_count++;
        return walk->chore != CHORE_HAND_OVER || hand_over(walk, path, name, error);
    }
    walk->contents->owned_bytes += (uint64_t)status.st_blocks * STAT_BLOCK_BYTES;
    if (S_ISDIR(status.st_mode)) {
        const bool ok = walk_folder(walk, path, name, error);
        if (walk->chore != CHORE_COUNT)
            rmdir(path); /* it stays if it holds anything else */
        return ok;
    }
    walk->contents->owned_count++;
    return walk->chore == CHORE_COUNT || unlink(path) == 0 || FILE_ERROR(error, errno, "remove", path);
}

/* One entry's failure does not spare the others. */
static bool walk_folder(const struct walk *walk, const char *path, const char *name, struct error *error)
{
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, NULL);
    bool ok = count >= 0 || FILE_ERROR(error, errno, "list", path);
    for (int i = 0; i < count; free(entries[i++])) {
        const char *last = entries[i]->d_name;
        if (strcmp(last, ".") == 0 || strcmp(last, "..") == 0)
            continue;
        char *inner_path = path_within(path, last), *inner_name = path_within(name, last);
        ok = ((inner_path && inner_name) || OUT_OF_MEMORY(error, "a path")) &&
             visit(walk, inner_path, inner_name, error) && ok;
        free(inner_path);
        free(inner_name);
    }
    free(entries);
    return ok;
}

bool result_walk(const struct result_place *place, const char *path, enum chore chore,
                 struct folder_contents *contents, struct error *error)
{
    *contents = (struct folder_contents){0};
    return walk_folder(&(struct walk){place, chore, contents}, path, ".", error);
}
