/* Sorts a folder's images into groups by their names, and guesses which are projections, flat fields or dark
 * fields. */
#ifndef FDK_CONFIG_SCANNER_IMAGES_GROUPS_H
#define FDK_CONFIG_SCANNER_IMAGES_GROUPS_H

#include "core/text.h"

struct cJSON;

enum image_role {
    ROLE_UNKNOWN,
    ROLE_VIEWS,
    ROLE_FLATS,
    ROLE_DARKS,
    ROLE_OTHER /* slices, previews, masks */
};

/* Files whose names differ only in their numbers. */
struct image_group {
    struct text_list paths;
    const char *name; /* the first path, relative to the folder that was searched */
    enum image_role role;
    int64_t image_count;
    int columns, rows; /* 0 if the first file has no header that can be read */
};

struct image_groups {
    struct image_group *items;
    int count;
};

/* Searches the folder and its direct subfolders. A folder whose only scan is in an unsupported format is
 * refused. Free the result whether or not this succeeds. */
bool image_groups_find(const char *folder, struct image_groups *groups, struct error *error);

/* The same for a folder without a scanner file, which is also refused if it has no images. */
bool image_groups_find_scan(const char *folder, struct image_groups *groups, struct error *error);

void image_groups_free(struct image_groups *groups);

/* The role that a file's name suggests. Words that also occur in `sample_name`, which may be "", are ignored.
 */
enum image_role role_of_name(const char *name, const char *sample_name);

/* A config value that names exactly these files: one name, a pattern if one fits, or else a list. NULL if
 * memory is out. */
struct cJSON *files_to_json(char *const *paths, int count);

#endif
