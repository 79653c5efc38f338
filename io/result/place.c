#include "io/result/place.h"

#include "core/text.h"
#include "io/file/file.h"
#include "io/result/lock.h"
#include "io/result/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

static void drop_final_slashes(char *path)
{
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
}

/* Unlike realpath(), this follows a link to something that does not exist yet. */
static char *final_name(const char *path)
{
    char *name = strdup(path);
    for (int links = 0; name && links < MOST_LINKS; links++) {
        drop_final_slashes(name);
        char target[PATH_MAX] = "";
        if (readlink(name, target, sizeof target - 1) < 0)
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

bool result_place_find(const char *path, entry_test owns_entry, bool overwrite, struct result_place *place,
                       struct error *error)
{
    *place = (struct result_place){
        .name = final_name(path), .owns_entry = owns_entry, .overwrite = overwrite, .descriptor = -1};
    place->partial = place->name ? text_format("%s.partial", place->name) : NULL;
    return place->partial || OUT_OF_MEMORY(error, "a path");
}

void result_place_let_go(struct result_place *place)
{
    if (place->descriptor >= 0)
        close(place->descriptor);
    place->descriptor = -1;
}

void result_place_free(struct result_place *place)
{
    if (place->descriptor >= 0) {
        struct folder_contents contents;
        struct error ignored;
        if (place->owns_entry)
            result_walk(place, place->partial, CHORE_CLEAR, &contents, &ignored);
        remove(place->partial);
        close(place->descriptor);
    }
    free(place->name);
    free(place->partial);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_mount_point(const char *path, const struct stat *status)
{
#ifdef STATX_ATTR_MOUNT_ROOT /* a bind mount within one file system shows in no other way */
    struct statx details;
    if (statx(AT_FDCWD, path, 0, 0, &details) == 0 && (details.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return true;
#endif
    char *above = S_ISDIR(status->st_mode) ? path_within(path, "..") : NULL;
    struct stat parent;
    const bool is_mounted = above && stat(above, &parent) == 0 &&
                            (parent.st_dev != status->st_dev || is_same_file(&parent, status));
    free(above);
    return is_mounted;
}

static bool refuse_existing(const struct result_place *place, struct error *error)
{
    return REFUSE(error, "%s exists already; use --overwrite to replace it, or choose another path",
                  place->name);
}

static bool check_writable(const char *folder, struct error *error)
{
    return faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) == 0 ||
           FILE_ERROR(error, errno, "write in", folder);
}

static bool check_existing_folder(const struct result_place *place, const struct stat *status,
                                  struct error *error)
{
    struct stat working;
    if (stat(".", &working) == 0 && is_same_file(status, &working))
        return REFUSE(error,
                      "%s is the working folder, which cannot be replaced; name a new one, such as slices/",
                      place->name);
    struct folder_contents contents;
    if (!result_walk(place, place->name, CHORE_COUNT, &contents, error))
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
    struct stat status;
    if (stat(place->name, &status) != 0)
        return errno == ENOENT || FILE_ERROR(error, errno, "create", place->name);
    if (place->owns_entry && !S_ISDIR(status.st_mode))
        return REFUSE(error, "%s is a file, but the path asks for a folder; choose another name",
                      place->name);
    if (!place->owns_entry && !S_ISREG(status.st_mode))
        return REFUSE(error, "%s is a %s, but the path asks for a file; choose another name", place->name,
                      S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    if (is_mount_point(place->name, &status))
        return REFUSE(
            error,
            "%s is a mount point, which cannot be replaced; name something new inside a mounted folder",
            place->name);
    if (place->owns_entry)
        return check_existing_folder(place, &status, error);
    return place->overwrite || refuse_existing(place, error);
}

/* A folder takes no lock on bytes. Where a file system has no locks, the journal's lease keeps other runs
 * off. */
static bool is_folder_locked(int descriptor, int operation)
{
    return flock(descriptor, operation | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static bool refuse_busy(const struct result_place *place, struct error *error)
{
    return REFUSE(error, "another run is writing %s; wait for it, or choose another path", place->partial);
}

static bool check_partial(const struct result_place *place, bool has_journal, uint64_t *stale_bytes,
                          struct error *error)
{
    struct stat status;
    if (lstat(place->partial, &status) != 0)
        return errno == ENOENT || FILE_ERROR(error, errno, "create", place->partial);
    if (place->owns_entry ? !S_ISDIR(status.st_mode) : !S_ISREG(status.st_mode))
        return REFUSE(error, "%s is in the way, and is not an unfinished result; move it away",
                      place->partial);

    const int descriptor = open(place->partial, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return FILE_ERROR(error, errno, "open", place->partial);
    const bool is_busy =
        place->owns_entry ? is_folder_locked(descriptor, LOCK_SH) : run_lock_is_held(descriptor);
    close(descriptor);
    if (is_busy)
        return refuse_busy(place, error);

    struct folder_contents contents = {.owned_bytes = (uint64_t)status.st_blocks * STAT_BLOCK_BYTES};
    const bool ok = !place->owns_entry || result_walk(place, place->partial, CHORE_COUNT, &contents, error);
    *stale_bytes = contents.owned_bytes;
    const bool is_empty =
        place->owns_entry ? contents.owned_count + contents.other_count == 0 : status.st_size == 0;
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

static bool open_and_lock(struct result_place *place, bool creates, int seat, struct error *error)
{
    const int mode = place->owns_entry ? O_RDONLY | O_DIRECTORY : O_RDWR | (creates ? O_CREAT : 0);
    const int descriptor = open(place->partial, mode | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return FILE_ERROR(error, errno, creates ? "create" : "open", place->partial);
    const bool is_busy = place->owns_entry ? seat == 0 && is_folder_locked(descriptor, LOCK_EX)
                                           : run_lock_take(descriptor, seat) == LOCK_BUSY;
    /* A run that finished between the opening and the locking has made its result of what is open here. */
    bool has_name = false;
    const bool is_known = descriptor_has_name(descriptor, place->partial, &has_name, error);
    if (is_busy || !has_name) {
        close(descriptor);
        return is_known && refuse_busy(place, error);
    }
    place->descriptor = descriptor;
    return true;
}

bool result_place_claim(struct result_place *place, struct error *error)
{
    if (!path_create_parents(place->partial, error))
        return false;
    if (place->owns_entry && mkdir(place->partial, 0777) != 0 && errno != EEXIST)
        return FILE_ERROR(error, errno, "create", place->partial);
    if (!open_and_lock(place, true, 0, error))
        return false;
    struct folder_contents contents;
    if (place->owns_entry)
        return result_walk(place, place->partial, CHORE_CLEAR, &contents, error);
    /* A stale file is replaced and not emptied, since a run whose lease has lapsed may still write to it. */
    struct stat status;
    if (fstat(place->descriptor, &status) != 0)
        return FILE_ERROR(error, errno, "examine", place->partial);
    if (status.st_size == 0)
        return true;
    if (unlink(place->partial) != 0)
        return FILE_ERROR(error, errno, "remove", place->partial);
    result_place_let_go(place);
    return open_and_lock(place, true, 0, error);
}

bool result_place_rejoin(struct result_place *place, int seat, struct error *error)
{
    return open_and_lock(place, false, seat, error);
}

bool result_place_is_filled(const struct result_place *place, bool *is_filled, struct error *error)
{
    struct folder_contents contents = {0};
    struct path_facts facts = {0};
    const bool ok = place->owns_entry ? result_walk(place, place->name, CHORE_COUNT, &contents, error)
                                      : path_examine(place->name, &facts, error);
    *is_filled = ok && (contents.owned_count || facts.exists);
    return ok;
}

bool result_place_is_published(const struct result_place *place, uint64_t inode)
{
    struct stat status;
    return lstat(place->name, &status) == 0 && status.st_ino == inode;
}

/* A new string: where an old folder steps aside to. A run that goes on after a crash can find it again. */
static char *aside_name(const struct result_place *place, uint64_t inode)
{
    return text_format("%s.old-%06" PRIx64, place->name, inode & 0xFFFFFF);
}

/* For file systems that cannot exchange two names at once. */
static bool exchange_in_steps(const struct result_place *place, const char *aside, struct error *error)
{
    const bool is_aside = rename(place->name, aside) == 0;
    if (is_aside && rename(place->partial, place->name) == 0)
        return true;
    file_explain(error, errno, "replace", place->name);
    if (is_aside && rename(aside, place->name) != 0)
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
    /* The new folder's name must last before the old one's slices go. */
    struct folder_contents contents;
    const bool ok =
        (parent_sync(place->name, error) && result_walk(place, remains, CHORE_HAND_OVER, &contents, error)) ||
        WITHIN(error, "%s is complete, but some of what it replaced is left in %s", place->name, remains);
    rmdir(remains);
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
    /* The old folder is about to bear the partial's name, and must not be taken for a stale one. */
    const int old = open(place->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (old < 0)
        return FILE_ERROR(error, errno, "replace", place->name);
    flock(old, LOCK_EX | LOCK_NB);

    char *aside = aside_name(place, inode);
    bool ok = (aside || OUT_OF_MEMORY(error, "a path")) &&
              (renameat2(AT_FDCWD, place->partial, AT_FDCWD, place->name, RENAME_EXCHANGE) == 0 ||
               exchange_in_steps(place, aside, error));
    if (ok) {
        result_place_let_go(place);
        ok = result_place_tidy(place, inode, error);
    }
    free(aside);
    close(old);
    return ok;
}

static bool take_name(struct result_place *place, struct error *error)
{
    struct stat old, new;
    if (fstat(place->descriptor, &new) != 0)
        return FILE_ERROR(error, errno, "examine", place->partial);
    const bool is_taken = lstat(place->name, &old) == 0;
    if (!is_taken && errno != ENOENT)
        return FILE_ERROR(error, errno, "examine", place->name);
    if (is_taken) {
        /* It may have appeared while the work went on. */
        struct folder_contents contents = {.owned_count = 1};
        if (place->owns_entry && !result_walk(place, place->name, CHORE_COUNT, &contents, error))
            return false;
        if (contents.owned_count && !place->overwrite)
            return refuse_existing(place, error);
        /* Who may use a folder is its owner's choice. Some file systems have no modes, so this may fail. */
        if (place->owns_entry)
            fchmod(place->descriptor, old.st_mode & ALLPERMS);
        if (place->owns_entry && contents.owned_count + contents.other_count > 0)
            return replace_folder(place, new.st_ino, error);
    }
    if (rename(place->partial, place->name) != 0)
        return FILE_ERROR(error, errno, "create", place->name);
    result_place_let_go(place);
    /* An earlier run may have been killed between the two steps of an exchange. */
    char *aside = place->owns_entry ? aside_name(place, new.st_ino) : NULL;
    const bool ok = !aside || clear_remains(place, aside, error);
    free(aside);
    return ok;
}

bool result_place_publish(struct result_place *place, struct error *error)
{
    return output_sync(place->descriptor, place->partial, error) && take_name(place, error) &&
           parent_sync(place->name, error);
}
