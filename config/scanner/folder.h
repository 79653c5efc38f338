/* Tells a folder's images apart by their names. */
#ifndef FDK_CONFIG_SCANNER_FOLDER_H
#define FDK_CONFIG_SCANNER_FOLDER_H

#include "core/text.h"

struct cJSON;

enum role { ROLE_UNKNOWN, ROLE_VIEWS, ROLE_FLATS, ROLE_DARKS, ROLE_OTHER /* slices, previews, masks */ };

/* Files whose names differ in their numbers alone. */
struct family {
    struct text_list paths;
    const char *name; /* the first path, from the surveyed folder on */
    enum role role;
    int64_t image_count;
    int columns, rows; /* 0 if the first file has no header that can be read */
};

struct families {
    struct family *items;
    int count;
};

/* Looks in the folder and in those directly inside it. Refuses one that holds a scan only in a format that
 * cannot be read. Free the result whether or not this succeeds. */
bool families_survey(const char *folder, struct families *families, struct error *error);

/* The same for a folder without a scanner's file, which is also refused if it has no images. */
bool families_survey_scan(const char *folder, struct families *families, struct error *error);

void families_free(struct families *families);

/* What the name suggests, leaving out the words that `sample_name` has too. That may be "". */
enum role role_of_name(const char *name, const char *sample_name);

/* A config's value for exactly these files: one name, a pattern, or their list. NULL if memory is out. */
struct cJSON *files_to_json(char *const *paths, int count);

#endif
