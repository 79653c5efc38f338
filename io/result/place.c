#include "io/result/place.h"

#include "core/text.h"
#include "io/file/file.h"
#include "os/lock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A result's folder may hold the user's own files too. A walk counts, removes or moves the two kinds
 * apart. */
struct folder_contents {
    int owned_count, other_count;
    uint64_t owned_bytes;
};

enum walk_action {
    WALK_COUNT,
    WALK_CLEAR,          /* remove the result's entries */
    WALK_CLEAR_AND_MOVE, /* ... and move all others into the folder that has the result's name */
};

struct walk {
    const struct result_place *place;
    enum walk_action action;
    struct folder_contents *contents;
};

static bool walk_folder(const struct walk *walk, const char *path, const char *name, struct error *error);

static bool move_to_new_folder(const struct walk *walk, const char *path, const char *name,
                               struct error *error)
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
        return walk->action != WALK_CLEAR_AND_MOVE || move_to_new_folder(walk, path, name, error);
    }
    walk->contents->owned_bytes += status.disk_bytes;
    if (status.type == FILE_FOLDER) {
        const bool ok = walk_folder(walk, path, name, error);
        if (walk->action != WALK_COUNT)
            os_remove_folder(path); /* it stays if it holds anything else */
        return ok;
    }
    walk->contents->owned_count++;
    return walk->action == WALK_COUNT || os_remove(path) || FILE_ERROR(error, errno, "remove", path);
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

static bool result_walk(const struct result_place *place, const char *path, enum walk_action action,
                        struct folder_contents *contents, struct error *error)
{
    *contents = (struct folder_contents){0};
    return walk_folder(&(struct walk){place, action, contents}, path, ".", error);
}

bool result_place_find(const char *path, entry_test owns_entry, bool overwrite, struct result_place *place,
                       struct error *error)
{
    *place = (struct result_place){
        .name = path_follow_links(path), .owns_entry = owns_entry, .overwrite = overwrite, .descriptor = -1};
    place->partial = place->name ? text_format("%s.partial", place->name) : NULL;
    return place->partial || OUT_OF_MEMORY(error, "a path");
}

void result_place_release(struct result_place *place)
{
    if (place->descriptor >= 0)
        os_close(place->descriptor);
    place->descriptor = -1;
}

void result_place_free(struct result_place *place)
{
    if (place->descriptor >= 0) {
        struct folder_contents contents;
        struct error ignored;
        if (place->owns_entry)
            result_walk(place, place->partial, WALK_CLEAR, &contents, &ignored);
        (place->owns_entry ? os_remove_folder : os_remove)(place->partial);
        os_close(place->descriptor);
    }
    free(place->name);
    free(place->partial);
}

static bool refuse_existing(const struct result_place *place, struct error *error)
{
    return REFUSE(error, "%s exists already; use --overwrite to replace it, or choose another path",
                  place->name);
}

static bool check_writable(const char *folder, struct error *error)
{
    return os_may_write_in(folder) || FILE_ERROR(error, errno, "write in", folder);
}

static bool check_existing_folder(const struct result_place *place, const struct file_status *status,
                                  struct error *error)
{
    struct file_status working;
    if (os_status(".", &working) && os_is_same_file(status, &working))
        return REFUSE(error,
                      "%s is the working folder, which cannot be replaced; name a new one, such as slices/",
                      place->name);
    struct folder_contents contents;
    if (!result_walk(place, place->name, WALK_COUNT, &contents, error))
        return false;
    if (contents.other_count && !contents.owned_count)
        return REFUSE(
            error,
            "the folder %s holds other files and no earlier result; name a new one, such as %s/slices/",
            place->name, place->name);
    if (!contents.owned_count)
        return true;
    return place->overwrite ? check_writable(place->name, error) : refuse_existing(place, error);
}

bool result_place_check_name(const struct result_place *place, struct error *error)
{
    struct file_status status;
    if (!os_status(place->name, &status))
        return errno == ENOENT || FILE_ERROR(error, errno, "create", place->name);
    if (place->owns_entry && status.type != FILE_FOLDER)
        return REFUSE(error, "%s is a file, but the path asks for a folder; choose another name",
                      place->name);
    if (!place->owns_entry && status.type != FILE_REGULAR)
        return REFUSE(error, "%s is a %s, but the path asks for a file; choose another name", place->name,
                      status.type == FILE_FOLDER ? "folder" : "pipe or device");
    if (os_is_mount_point(place->name, &status))
        return REFUSE(
            error,
            "%s is a mount point, which cannot be replaced; name something new inside a mounted folder",
            place->name);
    if (place->owns_entry)
        return check_existing_folder(place, &status, error);
    return place->overwrite || refuse_existing(place, error);
}

static bool refuse_busy(const struct result_place *place, struct error *error)
{
    return REFUSE(error, "another run is writing %s; wait for it, or choose another path", place->partial);
}

static bool check_partial(const struct result_place *place, bool has_journal, uint64_t *stale_bytes,
                          struct error *error)
{
    struct file_status status;
    if (!os_link_status(place->partial, &status))
        return errno == ENOENT || FILE_ERROR(error, errno, "create", place->partial);
    if (place->owns_entry ? status.type != FILE_FOLDER : status.type != FILE_REGULAR)
        return REFUSE(error, "%s is in the way, and is not an unfinished result; move it away",
                      place->partial);

    const int descriptor = os_open(place->partial, OPEN_READ | OPEN_NO_WAIT);
    if (descriptor < 0)
        return FILE_ERROR(error, errno, "open", place->partial);
    const bool is_busy =
        place->owns_entry ? whole_lock_take(descriptor, false) == LOCK_BUSY : run_lock_is_held(descriptor);
    os_close(descriptor);
    if (is_busy)
        return refuse_busy(place, error);

    struct folder_contents contents = {.owned_bytes = status.disk_bytes};
    const bool ok = !place->owns_entry || result_walk(place, place->partial, WALK_COUNT, &contents, error);
    *stale_bytes = contents.owned_bytes;
    const bool is_empty =
        place->owns_entry ? contents.owned_count + contents.other_count == 0 : status.bytes == 0;
    return ok &&
           (has_journal || is_empty || place->overwrite ||
            REFUSE(error,
                   "%s is in the way, and no .resume marks it as an unfinished result; move it away, or use "
                   "--overwrite to replace it",
                   place->partial));
}

bool result_place_check(const struct result_place *place, bool has_journal, uint64_t *stale_bytes,
                        struct error *error)
{
    *stale_bytes = 0;
    char *folder = nearest_existing_folder(place->name);
    const bool ok = (folder || OUT_OF_MEMORY(error, "a path")) && result_place_check_name(place, error) &&
                    check_writable(folder, error) && check_partial(place, has_journal, stale_bytes, error);
    free(folder);
    return ok;
}

/* Where a file system has no locks, the journal's lease keeps other runs off. */
static bool open_and_lock(struct result_place *place, bool creates, int rank, struct error *error)
{
    const unsigned mode =
        place->owns_entry ? OPEN_READ | OPEN_FOLDER : OPEN_READ | OPEN_WRITE | (creates ? OPEN_CREATE : 0);
    const int descriptor = os_open(place->partial, mode | OPEN_NO_FOLLOW);
    if (descriptor < 0)
        return FILE_ERROR(error, errno, creates ? "create" : "open", place->partial);
    const bool is_busy = place->owns_entry ? rank == 0 && whole_lock_take(descriptor, true) == LOCK_BUSY
                                           : run_lock_take(descriptor, rank) == LOCK_BUSY;
    /* If another run finished between the opening and the locking, the open file is now that run's result. */
    bool has_name = false;
    const bool is_known = descriptor_has_name(descriptor, place->partial, &has_name, error);
    if (is_busy || !has_name) {
        os_close(descriptor);
        return is_known && refuse_busy(place, error);
    }
    place->descriptor = descriptor;
    return true;
}

bool result_place_claim(struct result_place *place, struct error *error)
{
    if (!path_create_parents(place->partial, error))
        return false;
    if (place->owns_entry && !os_create_folder(place->partial) && errno != EEXIST)
        return FILE_ERROR(error, errno, "create", place->partial);
    if (!open_and_lock(place, true, 0, error))
        return false;
    struct folder_contents contents;
    if (place->owns_entry)
        return result_walk(place, place->partial, WALK_CLEAR, &contents, error);
    /* A stale file is replaced and not emptied, since a run whose lease has expired may still write to it. */
    struct file_status status;
    if (!os_descriptor_status(place->descriptor, &status))
        return FILE_ERROR(error, errno, "examine", place->partial);
    if (status.bytes == 0)
        return true;
    if (!os_remove(place->partial))
        return FILE_ERROR(error, errno, "remove", place->partial);
    result_place_release(place);
    return open_and_lock(place, true, 0, error);
}

bool result_place_rejoin(struct result_place *place, int rank, struct error *error)
{
    return open_and_lock(place, false, rank, error);
}

bool result_place_is_filled(const struct result_place *place, bool *is_filled, struct error *error)
{
    struct folder_contents contents = {0};
    struct path_facts facts = {0};
    const bool ok = place->owns_entry ? result_walk(place, place->name, WALK_COUNT, &contents, error)
                                      : path_examine(place->name, &facts, error);
    *is_filled = ok && (contents.owned_count || facts.exists);
    return ok;
}

bool result_place_is_published(const struct result_place *place, uint64_t inode)
{
    struct file_status status;
    return os_link_status(place->name, &status) && status.inode == inode;
}

/* A new string: the temporary name of the old folder. It follows from the new one's inode, so that a run that
 * resumes after a crash can find it. */
static char *aside_name(const struct result_place *place, uint64_t inode)
{
    return text_format("%s.old-%06" PRIx64, place->name, inode & 0xFFFFFF);
}

/* For file systems that cannot exchange two names at once. */
static bool exchange_in_steps(const struct result_place *place, const char *aside, struct error *error)
{
    const bool is_aside = os_rename(place->name, aside);
    if (is_aside && os_rename(place->partial, place->name))
        return true;
    file_explain(error, errno, "replace", place->name);
    if (is_aside && !os_rename(aside, place->name))
        text_append(error->message, sizeof error->message, "; the earlier result is now in %s", aside);
    return false;
}

static bool clear_remains(const struct result_place *place, const char *remains, struct error *error)
{
    struct path_facts facts;
    if (!path_examine(remains, &facts, error))
        return false;
    if (!facts.is_folder)
        return true;
    /* The new folder's name must be durable before the old one's slices are removed. */
    struct folder_contents contents;
    const bool ok =
        (parent_sync(place->name, error) &&
         result_walk(place, remains, WALK_CLEAR_AND_MOVE, &contents, error)) ||
        WITHIN(error, "%s is complete, but some of what it replaced is left in %s", place->name, remains);
    os_remove_folder(remains);
    return ok;
}

bool result_place_tidy(const struct result_place *place, uint64_t inode, struct error *error)
{
    if (!place->owns_entry)
        return true;
    char *aside = aside_name(place, inode);
    const bool ok = (aside || OUT_OF_MEMORY(error, "a path")) &&
                    clear_remains(place, place->partial, error) && clear_remains(place, aside, error);
    free(aside);
    return ok;
}

/* At no time does the name lead to a mixture of old and new slices. */
static bool replace_folder(struct result_place *place, uint64_t inode, struct error *error)
{
    /* The old folder is about to get the partial's name. The lock keeps another run from clearing it as
     * stale. */
    const int old = os_open(place->name, OPEN_READ | OPEN_FOLDER);
    if (old < 0)
        return FILE_ERROR(error, errno, "replace", place->name);
    whole_lock_take(old, true);

    char *aside = aside_name(place, inode);
    bool ok = (aside || OUT_OF_MEMORY(error, "a path")) &&
              (os_exchange(place->partial, place->name) || exchange_in_steps(place, aside, error));
    if (ok) {
        result_place_release(place);
        ok = result_place_tidy(place, inode, error);
    }
    free(aside);
    os_close(old);
    return ok;
}

static bool take_name(struct result_place *place, struct error *error)
{
    struct file_status old, new;
    if (!os_descriptor_status(place->descriptor, &new))
        return FILE_ERROR(error, errno, "examine", place->partial);
    const bool is_taken = os_link_status(place->name, &old);
    if (!is_taken && errno != ENOENT)
        return FILE_ERROR(error, errno, "examine", place->name);
    if (is_taken) {
        /* It may have appeared while the work went on. */
        struct folder_contents contents = {.owned_count = 1};
        if (place->owns_entry && !result_walk(place, place->name, WALK_COUNT, &contents, error))
            return false;
        if (contents.owned_count && !place->overwrite)
            return refuse_existing(place, error);
        /* The new folder keeps the old one's permissions. Some file systems have none, so this may fail. */
        if (place->owns_entry)
            os_copy_permissions(place->descriptor, &old);
        if (place->owns_entry && contents.owned_count + contents.other_count > 0)
            return replace_folder(place, new.inode, error);
    }
    if (!os_rename(place->partial, place->name))
        return FILE_ERROR(error, errno, "create", place->name);
    result_place_release(place);
    /* An earlier run may have been killed between the two steps of an exchange. */
    char *aside = place->owns_entry ? aside_name(place, new.inode) : NULL;
    const bool ok = !aside || clear_remains(place, aside, error);
    free(aside);
    return ok;
}

bool result_place_publish(struct result_place *place, struct error *error)
{
    return output_sync(place->descriptor, place->partial, error) && take_name(place, error) &&
           parent_sync(place->name, error);
}
