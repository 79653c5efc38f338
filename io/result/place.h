/* A result's final name, and the atomic move to it from NAME.partial. An earlier result stays whole until
 * then. Private to this layer. */
#ifndef FDK_IO_RESULT_PLACE_H
#define FDK_IO_RESULT_PLACE_H

#include "core/error.h"

#include <stdint.h>

/* Whether an entry of a folder is the result's. Within a folder that is, `name` is a relative path. */
typedef bool (*entry_test)(const char *name, bool is_folder);

struct result_place {
    char *name;            /* without a final slash, and with a symbolic link followed */
    char *partial;         /* beside it, hence on the same file system */
    entry_test owns_entry; /* NULL for a file */
    bool overwrite;
    int descriptor; /* of the partial, while it is claimed; else -1 */
};

/* Free the place whether or not this succeeds. */
bool result_place_find(const char *path, entry_test owns_entry, bool overwrite, struct result_place *place,
                       struct error *error);

/* Freeing also removes a partial that was claimed and not published. Releasing it first keeps it. */
void result_place_free(struct result_place *place);
void result_place_release(struct result_place *place);

/* Checks that the result can be written here, and writes nothing. `stale_bytes` is the space that clearing a
 * dead run's partial will free. A partial with no journal beside it may be the user's own file, and is
 * refused. */
bool result_place_check(const struct result_place *place, bool has_journal, uint64_t *stale_bytes,
                        struct error *error);

/* The part of that check which concerns an existing file or folder of the result's name. */
bool result_place_check_name(const struct result_place *place, struct error *error);

/* Creates the partial, or clears a stale one, and locks it. */
bool result_place_claim(struct result_place *place, struct error *error);

/* Opens the partial as it stands, and locks it for this MPI rank. */
bool result_place_rejoin(struct result_place *place, int rank, struct error *error);

/* Whether there is a file of the result's name, or a folder with some of a result in it. */
bool result_place_is_filled(const struct result_place *place, bool *is_filled, struct error *error);

/* Whether the partial that had this inode has taken the result's name. */
bool result_place_is_published(const struct result_place *place, uint64_t inode);

/* For a published result: removes what it replaced, if a crash left that behind. */
bool result_place_tidy(const struct result_place *place, uint64_t inode, struct error *error);

/* Syncs the partial and gives it the result's name. */
bool result_place_publish(struct result_place *place, struct error *error);

/* Publishes a header and the data file that it names, so that the result is whole at every instant (pair.c).
 * `data_path` is the data file as the header names it, with no link followed. A file whose partial is not
 * claimed has been renamed already, so this can be repeated after a crash at any point. */
bool result_pair_publish(struct result_place *header, struct result_place *data, const char *data_path,
                         struct error *error);

#endif
