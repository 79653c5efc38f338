#include "io/result/walk.h"

#include "core/text.h"
#include "io/file/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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
                    (os_rename(path, to) || FILE_ERROR(error, errno, "move", path));
    free(to);
    return ok;
}

/* `name` leads from the root to `path`. Links are never followed. */
static bool visit(const struct walk *walk, const char *path, const char *name, struct error *error)
{
    struct file_status status;
    if (!os_link_status(path, &status))
        return errno == ENOENT || FILE_ERROR(error, errno, "examine", path);
    if (!walk->place->owns_entry(name, status.type == FILE_FOLDER)) {
        walk->contents->other_count++;
        return walk->chore != CHORE_HAND_OVER || hand_over(walk, path, name, error);
    }
    walk->contents->owned_bytes += status.disk_bytes;
    if (status.type == FILE_FOLDER) {
        const bool ok = walk_folder(walk, path, name, error);
        if (walk->chore != CHORE_COUNT)
            os_remove_folder(path); /* it stays if it holds anything else */
        return ok;
    }
    walk->contents->owned_count++;
    return walk->chore == CHORE_COUNT || os_remove(path) || FILE_ERROR(error, errno, "remove", path);
}

static bool collect_name(void *names, const char *name, bool is_regular, struct error *error)
{
    (void)is_regular;
    return text_list_take(names, strdup(name), error);
}

/* The names are listed first, since the folder changes as it is visited. A failure on one entry does not stop
 * the others from being visited. */
static bool walk_folder(const struct walk *walk, const char *path, const char *name, struct error *error)
{
    struct text_list names = {0};
    bool ok = folder_visit(path, collect_name, &names, error);
    for (int i = 0; i < names.count; i++) {
        char *inner_path = path_within(path, names.items[i]), *inner_name = path_within(name, names.items[i]);
        ok = ((inner_path && inner_name) || OUT_OF_MEMORY(error, "a path")) &&
             visit(walk, inner_path, inner_name, error) && ok;
        free(inner_path);
        free(inner_name);
    }
    text_list_free(&names);
    return ok;
}

bool result_walk(const struct result_place *place, const char *path, enum chore chore,
                 struct folder_contents *contents, struct error *error)
{
    *contents = (struct folder_contents){0};
    return walk_folder(&(struct walk){place, chore, contents}, path, ".", error);
}
