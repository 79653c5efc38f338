/* Turns a config's files, folders and patterns into a list of paths. */
#ifndef FDK_IO_FILE_FILE_SET_H
#define FDK_IO_FILE_FILE_SET_H

#include "core/text.h"
#include "io/file/numbering.h"
#include "os/path.h"

/* Each entry is a file, a folder, or a pattern with *, ? and [...]. */
struct file_set {
    const char *base_folder; /* for relative entries; never taken as a pattern */
    const char **entries;
    int count;    /* 0 if there is no such set */
    bool is_list; /* written as a list, whose order is the user's */
};

/* A new string: the first `length` bytes of `text`, as a piece of a pattern that matches just them. */
char *pattern_of_literal(const char *text, size_t length);

/* Lists the files: entry by entry, each in natural order. Patterns and folders leave out hidden files,
 * thumbnails and the data files of .mhd headers. A folder gives its image files, and its raw files too where
 * they are the majority. An entry that matches nothing is refused. */
bool file_set_list(const struct file_set *set, struct text_list *paths, struct error *error);

/* Likewise, but a folder always gives its raw files. */
bool file_set_list_with_raw(const struct file_set *set, struct text_list *paths, struct error *error);

/* Moves the names of `others` to the end of `paths`. Free `others` afterwards. */
bool file_set_append(struct text_list *paths, struct text_list *others, struct error *error);

/* Drops from `paths` the files that are also in `others`, however each is spelled. */
bool file_set_exclude(struct text_list *paths, const struct text_list *others, struct error *error);

/* The same in steps, so that `others` are resolved once for many lists. Free them in any case. */
struct file_identities {
    struct text_list sorted;
};

bool file_identities_of(const struct text_list *paths, struct file_identities *identities,
                        struct error *error);
bool file_identities_exclude(const struct file_identities *identities, struct text_list *paths,
                             struct error *error);
void file_identities_free(struct file_identities *identities);

/* Makes up the names of `count` files that the set would list in that order, for writing a simulated scan. A
 * set that names a single file gives just that one, which is to hold every page. Any other list must have
 * `count` entries. */
bool file_set_invent(const struct file_set *set, int count, struct text_list *paths, struct error *error);

#endif
